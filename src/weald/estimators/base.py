"""What all estimators share. Each is a dataclass of its parameters, so none is listed twice."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state

from weald.dataset.dataset import Dataset, Roles
from weald.dataset.prepare import prepare
from weald.dataset.targets import as_numbers, columns_of, read_labels, warn_if_column_vector
from weald.dataset.weights import read_weights
from weald.errors import InputError
from weald.estimators.parameters import RULES, Rules, check_parameters
from weald.estimators.saving import save_estimator
from weald.model.file import PathLike
from weald.model.model import Model
from weald.model.outcome import Transform
from weald.runtime.threads import thread_count
from weald.table.encode import ColumnTypes, unseen_counts
from weald.table.frames import Name, Table, as_table
from weald.table.missing import declare_missing, missing_for
from weald.table.schema import Schema

Settings = TypeVar("Settings")
Class = TypeVar("Class", bound=type)


@dataclass_transform(eq_default=False, kw_only_default=True)
def parameters(cls: Class) -> Class:
    """Makes a class's annotated fields, after those of its bases, the keywords of its constructor."""
    return dataclass(eq=False, repr=False, kw_only=True)(cls)  # type: ignore[return-value]


@parameters
class Estimator(BaseEstimator):
    """The parameters and methods of every weald model. It is a scikit-learn estimator that reads raw tables.

    In every method, `X` is a table: a pandas, polars or Arrow frame, an array or a list of rows. It may hold
    text, dates and missing values.

    Parameters
    ----------
    time : str, optional
        The column that orders the rows, for a model that will predict later ones. Hyperparameters and early
        stopping are then validated on the latest rows. The column stays a feature.
    group : str, optional
        The column whose rows belong together, such as a customer's. No group is in both the training and the
        validation rows. The column is not a feature.
    ignore : str or list of str, optional
        Columns not to learn from.
    column_types : dict, optional
        By column: "number", "text" (categorical), "date", "boolean", a list of ordered categories, or a date
        format.
    missing_values : str, number, list or dict, optional
        Words, numbers or dates that stand for a missing value, such as "unknown" or -9999: in every column,
        or in a dict by column. They apply to the target and to later tables too.
    target_transform : {"log", "log1p"}, optional
        For regressors: fit log(y) or log(1 + y). Predictions stay in the target's own units.
    class_weight : "balanced" or dict, optional
        For classifiers: a factor on the weight of each class's rows.
    n_jobs : int, optional
        The number of threads. The default is every core that the process may use.
    random_state : int or generator, optional
        The random seed.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns given to `fit`, without the target and the weights.
    text_columns_ : list
        The columns whose words the model uses. In `column_types`, "words" forces that and "category" forbids it.
    feature_names_in_ : ndarray
        Their names, if they had any.
    """

    _rules: ClassVar[Rules] = RULES
    _saved_attributes: ClassVar[tuple[str, ...]] = ("n_features_in_", "feature_names_in_")

    time: Name | None = None
    group: Name | None = None
    ignore: Any = None
    column_types: ColumnTypes | None = None
    missing_values: Any = None
    n_jobs: int | None = None
    random_state: Any = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fits the model to a table. `y` and `sample_weight` are values, or the names of columns of `X`."""
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, **extras: Any) -> Self:
        check_parameters(type(self).__name__, self._parameters(), self._rules)
        table = as_table(X)
        warn_if_column_vector(y)
        roles = self._roles_for(table, y)
        dataset = prepare(table, y, sample_weight, roles, self._n_threads, self._kept_schema())
        return self._keep(self._learn(dataset, **extras), dataset.given_columns, named=table.named)

    def _keep(self, fitted: dict[str, Any], given_columns: Any, *, named: bool) -> Self:
        fitted["n_features_in_"] = len(given_columns)
        if named and all(isinstance(name, str) for name in given_columns):
            fitted["feature_names_in_"] = np.array(given_columns, object)
        # Nothing of an earlier fit is touched until this one has succeeded, and then nothing of it remains.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update(fitted)
        return self

    def _learn(self, dataset: Dataset) -> dict[str, Any]:
        """What a subclass implements: the fitted attributes, `model_` among them. Every name ends in an underscore."""
        raise NotImplementedError

    def _kept_schema(self) -> Schema | None:
        """The schema to go on with, where a fit adds to an earlier one."""
        return None

    def _roles_for(self, table: Table, y: Any) -> Roles:
        """The roles, where they depend on what the target holds."""
        return self._roles()

    def _roles(self) -> Roles:
        return Roles(
            isinstance(self, Classifier),
            self.time,
            self.group,
            self.ignore,
            self.column_types,
            getattr(self, "target_transform", None),
            getattr(self, "class_weight", None),
            missing_values=self.missing_values,
        )

    def _parameters(self) -> dict[str, Any]:
        """As `get_params`, without inspecting the constructor, which takes as long as a small fit."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _settings(self, kind: type[Settings], **overrides: Any) -> Settings:
        """A learner's settings, from the parameters that have the same names."""
        shared = {name: getattr(self, name) for name in kind.__dataclass_fields__ if hasattr(self, name)}  # type: ignore[attr-defined]
        return kind(**shared | overrides)

    def _seed(self) -> int:
        source = self.random_state
        if isinstance(source, Integral):
            return int(source)
        if isinstance(source, np.random.Generator):
            return int(source.integers(2**31))
        return int(check_random_state(source).randint(2**31 - 1))

    @property
    def _n_threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def _model(self) -> Model:
        if "model_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")
        return self.model_

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def predict(self, X: Any) -> np.ndarray:
        """A value in the target's own units, or a class, for each row. Columns are matched by name."""
        return self._model.predict(X, self.n_jobs)

    def predict_row(self, record: Any) -> Any:
        """`predict` for one `record`, a mapping from column names to raw values. It is thread-safe."""
        return self._model.predict_row(record)

    @property
    def text_columns_(self) -> list[Name]:
        """The columns whose words the model uses."""
        schema = self._model.schema
        return list(dict.fromkeys(schema.names[schema.features[at].source] for at in schema.text_score_slots))

    def unseen_counts(self, X: Any) -> dict[Name, int]:
        """The number of rows whose category was not seen in training, for each column that has any."""
        return unseen_counts(self._model.schema, X)

    def save(self, path: PathLike) -> None:
        """Writes the model file to `path`. `weald.load` reads it, in this version and in later ones."""
        save_estimator(self, self._model, path)

    def _scored_table(self, X: Any) -> Table:
        """The table with the declared missing values of its targets blank, so that none is scored as an answer."""
        table = as_table(X)
        if self.missing_values is None:
            return table
        targets = [name for name in self._model.outcome.names if table.find(name) is not None]
        return declare_missing(
            table, {name: missing_for(self.missing_values, name) for name in targets} or None
        )

    def _actual(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[np.ndarray, np.ndarray | None]:
        """The targets and weights to score against. With no `y`, the model's own target is read from `X`."""
        table, outcome = self._scored_table(X), self._model.outcome
        if y is None and not outcome.names:
            raise InputError("The model does not know its target's name. Pass y.")
        y = y if y is not None else outcome.names[0] if len(outcome.names) == 1 else list(outcome.names)
        names, columns = columns_of(table, y, "target")
        actual = list(
            map(read_labels if outcome.classes else as_numbers, columns, names or ["y"] * len(columns))
        )
        return actual[0] if len(actual) == 1 else np.column_stack(actual), read_weights(table, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


@parameters
class Regressor(RegressorMixin, Estimator):
    target_transform: Transform | None = None

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² in the target's own units.

        `y` and `sample_weight` are values or column names. `y` defaults to the target column of `fit`.
        """
        return float(super().score(X, *self._actual(X, y, sample_weight)))


@parameters
class Classifier(ClassifierMixin, Estimator):
    class_weight: Any = None

    @property
    def classes_(self) -> Any:
        """The classes in sorted order, which is that of the columns of `predict_proba`."""
        return self._model.classes

    @property
    def n_classes_(self) -> Any:
        """The number of classes, or a list of them for several targets."""
        classes_per_target = self._model.link.classes_per_target
        return classes_per_target[0] if len(classes_per_target) == 1 else list(classes_per_target)

    def predict_proba(self, X: Any) -> Any:
        """Probabilities of shape (n, n_classes), or a list of such arrays for several targets."""
        return self._model.predict_proba(X, self.n_jobs)

    def predict_proba_row(self, record: Any) -> Any:
        """`predict_proba` for one `record`, as in `predict_row`. The result is a dict by class."""
        return self._model.predict_proba_row(record)

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`."""
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(head) for head in shares] if isinstance(shares, list) else np.log(shares)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Accuracy.

        `y` and `sample_weight` are values or column names. `y` defaults to the target column of `fit`.
        """
        actual, weights = self._actual(X, y, sample_weight)
        right = (self.predict(X) == actual).reshape(len(actual), -1).all(axis=1)
        return float(np.average(right, weights=weights))


class Staged(Estimator):
    """For models whose members add up one after another."""

    def _staged_raw(self, X: Any) -> Iterator[np.ndarray]:
        return self._model.ensemble.staged_raw(self._model.encode(X, self.n_jobs), self._n_threads)

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The prediction of the first member, of the first two, and so on, in one pass."""
        return map(self._model.answers, self._staged_raw(X))


class StagedClassifier(Staged):
    def staged_predict_proba(self, X: Any) -> Iterator[Any]:
        """The probabilities of the first member, of the first two, and so on, in one pass."""
        return map(self._model.probabilities, self._staged_raw(X))
