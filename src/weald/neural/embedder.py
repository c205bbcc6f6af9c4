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
from weald.neural.cross_fitted_network import FoldedNetwork
from weald.neural.estimators import NETWORK_RULES, NetworkEstimator, fitted_attributes
from weald.neural.network import Network, require_dense
from weald.neural.results import axis_names
from weald.table.arrays import as_arrow
from weald.table.frames import Table


@parameters
class EntityEmbedder(TransformerMixin, NetworkEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Replaces each categorical column by the embedding that a network learns for it.

    A training row gets vectors that were learned without its own target, so the next model, and its
    out-of-bag score, meet the same kind of vector in training as afterwards. It takes the parameters of
    `NetworkRegressor`.

    Parameters
    ----------
    task : {"auto", "regression", "classification"}, default "auto"
        By default text, yes and no, and up to 10 whole numbers are classes.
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
        with self._learner(training) as learner:
            from weald.neural.cross_fitting import cross_fit

            learned, trainer = learner.learn()
            core = cross_fit(cast(Network, learned.model.core), learner, trainer, learned.epochs)
        return fitted_attributes(learned) | {"model_": replace(learned.model, core=core)}

    def transform(self, X: Any) -> pd.DataFrame:
        """A frame of numbers: `name.0`, `name.1`, ... for each category, beside the other features."""
        core, features = self._core, self._model.encode(X, self.n_jobs)
        require_dense(features)
        layout, folds = self._layout(), core.folds_of(features)
        names = self.get_feature_names_out()
        vectors = np.empty((len(features), len(names)), features.dtype, order="F")
        start = 0
        for slot, category, some in layout:
            if category is None:
                vectors[:, start] = features[:, slot]
            else:
                core.embed(category, features, folds, vectors[:, start : start + len(some)])
            start += len(some)
        return pd.DataFrame(vectors, X.index if isinstance(X, pd.DataFrame) else None, names, copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        if input_features is not None and len(input_features) != self.n_features_in_:
            raise InputError(
                f"input_features should have length equal to the {self.n_features_in_} fitted on."
            )
        layout = self._layout()
        taken = {some[0] for _, category, some in layout if category is None}
        names = []
        for _, category, some in layout:
            for name in some:
                while category is not None and name in taken:  # A column may already be called "shop.0".
                    name += "_"
                names.append(name)
        return np.array(names, object)

    def set_output(self, *, transform: Any = None) -> "EntityEmbedder":
        """The output is always a pandas frame."""
        return self

    @property
    def _core(self) -> FoldedNetwork:
        return cast(FoldedNetwork, self._model.core)

    def _layout(self) -> list[tuple[int, int | None, list[str]]]:
        """Each run of output columns: its feature, its category unless it is passed on, and its names."""
        categories = self._core.members[0].inputs.categories
        embedded = {category.feature: at for at, category in enumerate(categories)}
        layout: list[tuple[int, int | None, list[str]]] = []
        for slot, feature in enumerate(self._model.schema.features):
            if feature.operation not in ("code", "unseen"):
                layout.append((slot, None, [feature.name]))
            if slot in embedded:
                layout.append(
                    (slot, embedded[slot], axis_names(feature.name, categories[embedded[slot]].width))
                )
        return layout

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = []
        return tags
