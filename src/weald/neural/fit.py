"""Fits a network: early stopping finds the number of epochs, and then it is trained on all the rows."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, count
from math import ceil
from numbers import Integral

import numpy as np

from weald.dataset.dataset import Dataset
from weald.dataset.params import is_auto
from weald.dataset.splits import Split, hold_out
from weald.errors import InputError, needing_extra
from weald.model.model import Model
from weald.neural.input_selection import select_inputs
from weald.neural.inputs import Inputs
from weald.neural.network import Member, Network, require_dense
from weald.neural.objective import Objective
from weald.neural.params import FEWEST_ROWS_TO_HOLD_OUT, NetworkParams
from weald.table.features import UnseenFlag

with needing_extra("neural"):
    from weald.neural.devices import choose_device, training_with
    from weald.neural.trainer import Trainer

_RANGE_TESTED = np.geomspace(1e-6, 10, 120)


@dataclass(frozen=True, eq=False)
class NetworkFit:
    model: Model
    epochs: int
    train_loss: np.ndarray
    validation_loss: np.ndarray


class NetworkFitter:
    """Trains networks on one table with one set of parameters. Use it through `fitter`."""

    def __init__(self, training: Dataset, params: NetworkParams, seed: int) -> None:
        require_dense(training.features)
        self.table = _with_unseen_flags(training)
        # One outlier would set the scale of the loss, and so spoil every prediction.
        capped = replace(self.table, targets=self.table.capped_targets)
        self.training = _canonical(capped) if training.n_rows < FEWEST_ROWS_TO_HOLD_OUT else capped
        self.params = params.settled(self.training.n_rows)
        self.must_stop = not is_auto(params.early_stopping)
        self.objective = Objective.of(self.training, params.y_range)
        self.device = choose_device(params.device)
        self.random = np.random.default_rng(seed)

    def trainer(self, training: Dataset, inputs: Inputs | None = None) -> Trainer:
        inputs = inputs or select_inputs(training, self.params)
        return Trainer(training, inputs, self.objective, self.params, self.device, self.random)

    def fit(self) -> tuple[NetworkFit, Trainer]:
        """The model, and the trainer of its first member."""
        epochs, others, curves = self.params.epochs, [], np.empty((0, 2))
        if split := self._validation_split():
            best, curves = self._fit_with_early_stopping(*map(self.training.take, split))
            epochs = int(curves[:, 1].argmin()) + 1
            # Averaging with this network costs nothing and lowers the error. With `time`, it is out of date.
            others = [best] if self.training.times is None else []
        trainer = self.trainer(self.training)
        losses = np.array(list(trainer.cycle(np.arange(self.training.n_rows), epochs, "Training")))
        table, core = self.table, Network((self._frozen(trainer), *others), self.objective.output)
        lows, highs = (pick.reduce(table.features).astype(np.float64) for pick in (np.fmin, np.fmax))
        model = Model(
            table.schema,
            core,
            replace(self.objective.link, bounds=table.bounds),
            table.outcome,
            table.origin(lows, highs),
        )
        return NetworkFit(model, epochs, curves[:, 0] if split else losses, curves[:, 1]), trainer

    def _frozen(self, trainer: Trainer) -> Member:
        trainer.require_finite_loss(all(one.isfinite().all() for one in trainer.module.state_dict().values()))
        return trainer.module.freeze()

    def _validation_split(self) -> Split | None:
        if not self.params.early_stopping:
            return None
        training, size = self.training, self.params.validation_fraction
        try:
            return hold_out(
                training.n_rows,
                int(size) if isinstance(size, Integral) else ceil(size * training.n_rows),
                **training.split_keys,
                strata=training.targets[:, 0] if training.classes_per_target else None,
                seed=self.random,
            )
        except InputError:
            if self.must_stop:
                raise
            return None

    def _fit_with_early_stopping(self, trained: Dataset, held: Dataset) -> tuple[Member, np.ndarray]:
        """The network at its best epoch, and each epoch's loss on the trained and on the held-out rows."""
        trainer, curves, best_epoch = self.trainer(trained), [], 0
        cycle = trainer.cycle(np.arange(trained.n_rows), self.params.epochs, "Finding the number of epochs")
        score = trainer.scorer(held)
        with closing(cycle):
            for epoch, loss in enumerate(cycle):
                curves.append((loss, score()))
                if not epoch or curves[epoch][1] < curves[best_epoch][1]:
                    best, best_epoch = self._frozen(trainer), epoch
                if epoch - best_epoch >= self.params.n_iter_no_change:
                    break
        return best, np.array(curves)

    def range_test(self) -> tuple[np.ndarray, np.ndarray]:
        """Rising rates and the loss of one batch at each, until the loss has exploded."""
        trainer, rows = self.trainer(self.training), np.arange(self.training.n_rows)
        step, losses = trainer.stepper(), []
        batches = chain.from_iterable(trainer.batches(rows) for _ in count())
        for rate, batch in zip(_RANGE_TESTED.tolist(), batches, strict=False):
            step(batch, rate)
            losses.append(trainer.take_total())
            if len(losses) > 10 and not losses[-1] <= 10 * max(losses[:10]):
                losses.pop()
                break
        return _RANGE_TESTED[: len(losses)], np.array(losses)


@contextmanager
def fitter(training: Dataset, params: NetworkParams, seed: int, n_threads: int) -> Iterator[NetworkFitter]:
    with training_with(n_threads):
        yield NetworkFitter(training, params, seed)


def _with_unseen_flags(training: Dataset) -> Dataset:
    """Adds a flag for unseen categories where missing values have a vector, since both are encoded as NaN."""
    flags = [
        UnseenFlag(feature.source, f"{feature.name}.unseen")
        for feature, column in zip(training.schema.features, training.features.T, strict=True)
        if feature.operation == "code" and np.isnan(column).any()
    ]
    if not flags:
        return training
    features = np.pad(training.features, ((0, 0), (0, len(flags))))
    return replace(training, schema=training.schema.with_features(flags), features=features)


def _canonical(training: Dataset) -> Dataset:
    """A tiny table sorted, with duplicates merged into weights, so that row order cannot affect the fit."""
    keys = [one for one in (training.times, training.groups) if one is not None]
    cells = np.column_stack([training.features, training.targets, *keys]).astype(np.float64)
    _, first, copy_of = np.unique(cells.view(np.int64), axis=0, return_index=True, return_inverse=True)
    return replace(training.take(first), weights=np.bincount(copy_of.ravel(), training.weights).astype(float))
