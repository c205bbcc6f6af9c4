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
from weald.neural.params import NetworkParams, SharedNetworkParams
from weald.neural.results import Embedding, Losses, RangeTest
from weald.table.frames import as_table

if TYPE_CHECKING:
    from weald.neural.fit import NetworkFit, NetworkFitter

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
class NetworkEstimator(Estimator, SharedNetworkParams):
    _rules: ClassVar[Rules] = NETWORK_RULES
    _saved_attributes = (*Estimator._saved_attributes, "epochs_", "train_loss_", "validation_loss_")

    def _fitter(self, training: Dataset) -> "AbstractContextManager[NetworkFitter]":
        from weald.neural.fit import fitter

        return fitter(training, self._settings(NetworkParams), self._seed(), self._n_threads)

    def _learn(self, training: Dataset) -> dict[str, Any]:
        with self._fitter(training) as fitter:
            return fitted_attributes(fitter.fit()[0])

    def find_learning_rate(self, X: Any, y: Any = None, sample_weight: Any = None) -> RangeTest:
        """The learning rate range test: the loss of one batch at each of many rising rates.

        The result has a `suggestion`. The estimator is not changed.

        Parameters
        ----------
        X : table
            The training rows.
        y : str or array
            The target: a column's name or one value per row.
        sample_weight : str or array, optional
            The rows' weights: a column's name or one value per row.
        """
        check_parameters(type(self).__name__, self._parameters(), self._rules)
        table = as_table(X)
        training = prepare(table, y, sample_weight, self._roles_for(table, y), self._n_threads)
        with self._fitter(training) as fitter:
            return RangeTest.of(*fitter.range_test())

    def embedding(self, column: Any) -> Embedding:
        """A categorical column's embedding, with `.table`, `.nearest(category)` and `.plot()`.

        Parameters
        ----------
        column : str
            The column's name.
        """
        return Embedding.of(self._model, cast(Network, self._model.core).members[0], column)

    @property
    def embedding_sizes_(self) -> dict[str, int]:
        """The width of each categorical column's embedding."""
        categoricals = cast(Network, self._model.core).members[0].inputs.categoricals
        in_order = sorted(categoricals, key=lambda categorical: categorical.feature)
        return {self._model.schema.features[one.feature].name: one.width for one in in_order}

    @property
    def losses_(self) -> Losses:
        """The loss in each epoch, on trained rows and, with early stopping, on held-out ones."""
        measure = "Log loss" if self._model.outcome.classes else "Squared error over the target's variance"
        stopped = len(self.validation_loss_) > 0
        columns = {"train": self.train_loss_} | ({"held-out": self.validation_loss_} if stopped else {})
        table = pd.DataFrame(columns, pd.RangeIndex(1, len(self.train_loss_) + 1, name="epoch"))
        return Losses(table, measure, self.epochs_ if stopped else None)


def fitted_attributes(result: "NetworkFit") -> dict[str, Any]:
    return {
        "model_": result.model,
        "epochs_": result.epochs,
        "train_loss_": result.train_loss,
        "validation_loss_": result.validation_loss,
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
        The share of each hidden layer that is dropped in each training step.
    weight_decay : float, default 0.05
        The weight decay of the AdamW optimiser.
    learning_rate : float, default 0.005
        The highest rate of the one-cycle schedule. `find_learning_rate` suggests one.
    batch_size : int, default "auto"
        The number of rows in each training step.
    epochs : int, default "auto"
        The number of passes over the table.
    max_levels : int, default "auto"
        Columns of whole numbers with at most this many values are embedded too.
    embedding_sizes : dict, optional
        The width of each column's embedding, by name.
    embed_numbers : bool, default True
        Give each number a piecewise linear embedding.
    y_range : (float, float), optional
        Bounds for predictions, in the target's own units.
    early_stopping : bool, default "auto"
        Find the number of epochs on held-out rows, and then train on all.
    validation_fraction : float or int, default 0.15
        The share or number of rows held out for early stopping.
    n_iter_no_change : int, default "auto"
        Stop after this many epochs with no lower loss on the held-out rows.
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
