"""A network's embeddings, as a transformer for a forest or any other model."""

from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.base import TransformerMixin
from sklearn.utils import Tags

from weald.dataset.dataset import Dataset, Roles
from weald.dataset.params import AUTO
from weald.dataset.targets import are_numbered_classes, columns_of
from weald.errors import InputError
from weald.estimators.base import parameters
from weald.estimators.parameters import Rules, one_of
from weald.model.outcome import Transform
from weald.neural.cross_fitted_network import CrossFittedNetwork
from weald.neural.estimators import NETWORK_RULES, NetworkEstimator, fitted_attributes
from weald.neural.network import Network, require_dense
from weald.neural.results import axis_names
from weald.table.arrays import as_arrow
from weald.table.frames import Table


@parameters
class EntityEmbedder(TransformerMixin, NetworkEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Replaces each categorical column by the embedding that a network learns for it.

    A training row gets vectors that were learned without its own target, so the next model
    does not overfit them, and its out-of-bag score is fair. It takes the parameters of
    `NetworkRegressor`.

    Parameters
    ----------
    task : {"auto", "regression", "classification"}, default "auto"
        By default the target is classes if it is text, boolean, or has at most 10 distinct whole numbers.
    """

    _rules: ClassVar[Rules] = NETWORK_RULES | {"task": (one_of("auto", "regression", "classification"),)}

    task: str = AUTO
    target_transform: Transform | None = None
    y_range: Any = None

    def _roles_for(self, table: Table, y: Any) -> Roles:
        if self.task != AUTO or self.target_transform or self.y_range is not None:
            return replace(self._roles(), classify=self.task == "classification")
        target = as_arrow(columns_of(table, y, "target")[1][0])
        kind = target.type
        numbers = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
        classify = not numbers or are_numbered_classes(np.asarray(target, np.float64))
        return replace(self._roles(), classify=classify)

    def _learn(self, training: Dataset) -> dict[str, Any]:
        with self._fitter(training) as fitter:
            from weald.neural.cross_fitting import cross_fit

            result, trainer = fitter.fit()
            core = cross_fit(cast(Network, result.model.core), fitter, trainer, result.epochs)
        return fitted_attributes(result) | {"model_": replace(result.model, core=core)}

    def transform(self, X: Any) -> pd.DataFrame:
        """A frame of numbers: `name.0`, `name.1`, ... for each categorical column, and the other features.

        Parameters
        ----------
        X : table
            The rows to transform.
        """
        core, features = self._core, self._model.encode(X, self.n_jobs)
        require_dense(features)
        layout, folds = self._layout(), core.folds_of(features)
        names = self.get_feature_names_out()
        vectors = np.empty((len(features), len(names)), features.dtype, order="F")
        start = 0
        for slot, categorical, some in layout:
            if categorical is None:
                vectors[:, start] = features[:, slot]
            else:
                core.embed(categorical, features, folds, vectors[:, start : start + len(some)])
            start += len(some)
        return pd.DataFrame(vectors, X.index if isinstance(X, pd.DataFrame) else None, names, copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the output columns.

        Parameters
        ----------
        input_features : list, optional
            The names of the input columns. Only their number is checked.
        """
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise InputError(
                f"input_features should have length equal to the {self.n_features_in_} fitted on."
            )
        layout = self._layout()
        taken = {some[0] for _, categorical, some in layout if categorical is None}
        names = []
        for _, categorical, some in layout:
            for name in some:
                while categorical is not None and name in taken:  # A column may already be called "shop.0".
                    name += "_"
                names.append(name)
        return np.array(names, object)

    def set_output(self, *, transform: Any = None) -> "EntityEmbedder":
        """The output is always a pandas frame.

        Parameters
        ----------
        transform : str, optional
            Ignored.
        """
        return self

    @property
    def _core(self) -> CrossFittedNetwork:
        return cast(CrossFittedNetwork, self._model.core)

    def _layout(self) -> list[tuple[int, int | None, list[str]]]:
        """For each block of output columns: its feature, its embedding if it has one, and their names."""
        categoricals = self._core.members[0].inputs.categoricals
        embedded = {categorical.feature: at for at, categorical in enumerate(categoricals)}
        layout: list[tuple[int, int | None, list[str]]] = []
        for slot, feature in enumerate(self._model.schema.features):
            if feature.operation not in ("code", "unseen"):
                layout.append((slot, None, [feature.name]))
            if slot in embedded:
                layout.append(
                    (slot, embedded[slot], axis_names(feature.name, categoricals[embedded[slot]].width))
                )
        return layout

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags
