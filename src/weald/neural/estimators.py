"""Networks as scikit-learn estimators. PyTorch is imported when one trains, and not before."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ClassVar, cast

import numpy as np
import pandas as pd

from weald.dataset.dataset import Dataset
from weald.dataset.prepare import prepare
from weald.estimators import parameters as allowed
from weald.estimators.base import Classifier, Estimator, Regressor, parameters
from weald.estimators.parameters import RULES, Allowed, Rules, check_parameters
from weald.neural.network import Network
from weald.neural.params import NetworkSettings, SharedNetworkSettings
from weald.neural.results import Embedding, Losses, RangeTest
from weald.table.frames import as_table

if TYPE_CHECKING:
    from weald.neural.fit import Learned, Learner

_WIDEST = 8192


def _are_widths(values: Any) -> bool:
    return all(allowed.whole(1).holds(value) and value <= _WIDEST for value in values)


def _is_range(value: Any) -> bool:
    is_pair = isinstance(value, list | tuple | np.ndarray) and len(value) == 2
    return is_pair and all(map(allowed.number(-np.inf, above=True).holds, value)) and value[0] < value[1]


_BELOW_ONE = Allowed("a number from 0 below 1", lambda value: allowed.number(0).holds(value) and value < 1)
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
    "validation_fraction": (allowed.FRACTION, allowed.whole(1)),
    "n_iter_no_change": (allowed.whole(1), allowed.AUTO),
    "device": (allowed.instance("'auto', 'cpu', 'cuda', 'cuda:N' or 'mps'", str),),
    "y_range": (Allowed("a pair (low, high)", _is_range), allowed.NONE),
}


@parameters
class NetworkEstimator(Estimator, SharedNetworkSettings):
    _rules: ClassVar[Rules] = NETWORK_RULES
    _saved_attributes = (*Estimator._saved_attributes, "epochs_", "train_loss_", "validation_loss_")

    def _learner(self, training: Dataset) -> "AbstractContextManager[Learner]":
        from weald.neural.fit import learner

        return learner(training, self._settings(NetworkSettings), self._seed(), self._n_threads)

    def _learn(self, training: Dataset) -> dict[str, Any]:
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
    """A network with an embedding for each categorical column, that predicts numbers.

    Training needs PyTorch, and predicting does not. It also takes the parameters of every
    `weald.estimators.base.Estimator`.

    Parameters
    ----------
    layers : sequence of int, default (500, 250)
        The widths of the hidden layers.
    dropout : float, default 0.1
        The share of each hidden layer that a step leaves out.
    weight_decay : float, default 0.05
        AdamW's.
    learning_rate : float, default 0.005
        The peak of the one cycle. `find_learning_rate` suggests one.
    batch_size : int, default "auto"
        Rows a step.
    epochs : int, default "auto"
        Passes over the table.
    max_levels : int, default "auto"
        Columns of whole numbers with at most this many values are embedded too.
    embedding_sizes : dict, optional
        Widths by column.
    embed_numbers : bool, default True
        Give each number a piecewise linear embedding.
    y_range : (float, float), optional
        Bounds for predictions, in the target's own units.
    early_stopping : bool, default "auto"
        Find the number of epochs on held-out rows, and then train on all.
    validation_fraction : float or int, default 0.15
        The share or number of those rows.
    n_iter_no_change : int, default "auto"
        The epochs to wait for a lower loss on them.
    device : str, default "auto"
        "cpu", "cuda", "cuda:N" or "mps". By default a GPU if there is one.
    verbose : int, default 0
        From 1, show progress.
    """

    y_range: Any = None


@parameters
class NetworkClassifier(Classifier, NetworkEstimator):
    """A network with an embedding for each categorical column, that predicts classes.

    It takes the parameters of `NetworkRegressor`, with `class_weight` in place of `target_transform` and `y_range`.
    """
