"""Networks as scikit-learn estimators. PyTorch is imported when one trains, and not before."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd

from weald.estimators import parameters as allowed
from weald.estimators.base import Classifier, Estimator, Regressor, parameters
from weald.estimators.parameters import RULES, Allowed, Rules, check_parameters
from weald.learn.settings import AUTO
from weald.learn.training import Training, prepare
from weald.neural.core import Network
from weald.neural.results import Embedding, Losses, RangeTest
from weald.neural.settings import NetworkSettings
from weald.table.frames import as_table

if TYPE_CHECKING:
    from weald.neural.learning import Learned, Learner

_WIDEST = 8192


def _are_widths(values: Any) -> bool:
    return all(allowed.whole(1).holds(value) and value <= _WIDEST for value in values)


def _is_range(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple | np.ndarray) and len(value) == 2
    return is_pair and all(map(allowed.number(-np.inf, above=True).holds, value)) and value[0] < value[1]


_BELOW_ONE = Allowed("a number from 0 below 1", lambda value: allowed.number(0).holds(value) and value < 1)
_FRACTION = Allowed("a share between 0 and 1", lambda value: allowed.SHARE.holds(value) and value < 1)
NETWORK_RULES: Rules = RULES | {
    "layers": (
        Allowed(
            f"a list of widths from 1 to {_WIDEST:,}",
            lambda value: isinstance(value, list | tuple) and _are_widths(value),
        ),
    ),
    "dropout": (_BELOW_ONE,),
    "weight_decay": (allowed.number(0),),
    "learning_rate": (allowed.number(0, above=True),),
    "batch_size": (allowed.whole(1), allowed.AUTO),
    "epochs": (allowed.whole(1), allowed.AUTO),
    "max_levels": (allowed.whole(0), allowed.AUTO),
    "embedding_sizes": (
        Allowed(
            f"a dict of widths from 1 to {_WIDEST:,}",
            lambda value: isinstance(value, Mapping) and _are_widths(value.values()),
        ),
        allowed.NONE,
    ),
    "embed_numbers": (allowed.FLAG,),
    "early_stopping": (allowed.FLAG, allowed.AUTO),
    "validation_fraction": (_FRACTION, allowed.whole(1)),
    "n_iter_no_change": (allowed.whole(1), allowed.AUTO),
    "device": (allowed.instance("'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'", str),),
    "y_range": (Allowed("a pair (low, high)", _is_range), allowed.NONE),
}


@parameters
class NetworkEstimator(Estimator):
    _rules: ClassVar[Rules] = NETWORK_RULES
    _saved_attributes = (*Estimator._saved_attributes, "epochs_", "train_loss_", "validation_loss_")

    layers: Any = (500, 250)
    dropout: float = 0.1
    weight_decay: float = 0.05
    learning_rate: float = 0.005
    batch_size: Any = AUTO
    epochs: Any = AUTO
    max_levels: Any = AUTO
    embedding_sizes: Any = None
    embed_numbers: bool = True
    early_stopping: Any = AUTO
    validation_fraction: Any = 0.15
    n_iter_no_change: Any = AUTO
    device: str = AUTO
    verbose: int = 0

    def _learner(self, training: Training) -> "AbstractContextManager[Learner]":
        from weald.neural.learning import learner

        return learner(training, self._settings(NetworkSettings), self._seed(), self._n_threads)

    def _learn(self, training: Training) -> dict[str, Any]:
        with self._learner(training) as learner:
            return fitted_attributes(learner.learn()[0])

    def find_learning_rate(self, X: Any, y: Any = None, sample_weight: Any = None) -> RangeTest:
        """Trains a throwaway network for a batch at each of some rising rates. The estimator is unchanged."""
        check_parameters(type(self).__name__, self._parameters(), self._rules)
        table = as_table(X)
        training = prepare(table, y, sample_weight, self._roles_for(table, y), self._n_threads)
        with self._learner(training) as learner:
            return RangeTest.of(*learner.range_test())

    def embedding(self, column: Any) -> Embedding:
        """A categorical column's embedding, with `.table`, `.nearest(level)` and `.plot()`."""
        return Embedding.of(self._model, cast(Network, self._model.core).members[0], column)

    @property
    def embedding_sizes_(self) -> dict[str, int]:
        """The width of each categorical column's embedding."""
        categories = cast(Network, self._model.core).members[0].inputs.categories
        in_order = sorted(categories, key=lambda category: category.feature)
        return {self._model.schema.features[one.feature].name: one.width for one in in_order}

    @property
    def losses_(self) -> Losses:
        """The loss in each epoch, on trained rows and, with early stopping, on held-out ones."""
        measure = "Log loss" if self._model.outcome.classes else "Squared error over the target's variance"
        stopped = len(self.validation_loss_) > 0
        columns = {"train": self.train_loss_} | ({"held-out": self.validation_loss_} if stopped else {})
        table = pd.DataFrame(columns, pd.RangeIndex(1, len(self.train_loss_) + 1, name="epoch"))
        return Losses(table, measure, self.epochs_ if stopped else None)


def fitted_attributes(learned: "Learned") -> dict[str, Any]:
    return {
        "model_": learned.model,
        "epochs_": learned.epochs,
        "train_loss_": learned.train_loss,
        "validation_loss_": learned.validation_loss,
    }


@parameters
class NetworkRegressor(Regressor, NetworkEstimator):
    """A network with an embedding for each categorical column, that predicts numbers."""

    y_range: Any = None


@parameters
class NetworkClassifier(Classifier, NetworkEstimator):
    """A network with an embedding for each categorical column, that predicts classes."""
