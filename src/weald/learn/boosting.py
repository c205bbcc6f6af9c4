"""Learns a booster: a trial on held-out rows finds the number of stages, and then all the rows are fitted."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from weald.boost.bins import bin_table
from weald.boost.booster import Booster, Recipe
from weald.boost.layout import Layout, lay_out
from weald.errors import InputError
from weald.learn.boost_settings import BoostSettings, make_recipe, settle, trial_splits
from weald.learn.holdout import Split
from weald.learn.training import Training, monotonic_directions
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.runtime.progress import Progress
from weald.runtime.threads import thread_map

_NO_ROWS = slice(0)


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded rows. Targets are on the fitted scale, or are the classes' positions."""

    features: Any
    targets: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Trial:
    """Boosters that each trained without some of the rows, and were scored on them."""

    n_stages: int  # With the least held-out loss.
    curves: np.ndarray  # The mean loss on trained and on held-out rows, after each stage.
    ensembles: list[Ensemble]
    held: list[np.ndarray]


@dataclass(frozen=True, eq=False)
class Field:
    """A table in the boosters' terms, for any number of them."""

    examples: Examples
    layout: Layout
    ranges: tuple[np.ndarray, np.ndarray]
    n_threads: int

    @classmethod
    def of(
        cls, examples: Examples, settings: BoostSettings, directions: np.ndarray, n_threads: int
    ) -> "Field":
        bins = bin_table(examples.features, settings.max_bins, n_threads)
        layout = lay_out(bins, directions, settings.min_samples_leaf)
        return cls(
            examples, layout, (bins.features["least"].copy(), bins.features["greatest"].copy()), n_threads
        )

    def _booster(self, trained: Any, held: Any, recipe: Recipe, seed: int, n_threads: int) -> Booster:
        return Booster(
            self.layout, self.examples.targets, self.examples.weights, trained, held, recipe, seed, n_threads
        )

    def fit(self, recipe: Recipe, n_stages: int, seed: int, verbose: bool) -> tuple[Ensemble, np.ndarray]:
        """A booster of all the rows, and its loss after each stage."""
        booster = self._booster(slice(None), _NO_ROWS, recipe, seed, self.n_threads)
        with Progress("Boosting", n_stages, verbose=verbose) as progress:
            while step := min(booster.stages_a_call, n_stages - booster.n_stages):
                booster.advance(step)
                progress.advance(step)
        return booster.ensemble(n_stages), booster.curves(up_to_date=True)[1:, 0]

    def trial(self, recipe: Recipe, splits: list[Split], settings: BoostSettings, seed: int) -> Trial:
        """The boosters advance in step, and stop together when their pooled loss has ceased to fall."""
        share = max(1, self.n_threads // len(splits))
        boosters = [self._booster(*split, recipe, seed, share) for split in splits]
        sizes = [len(held) for _, held in splits]
        most, done = settings.n_estimators, 0
        with Progress("Finding the number of stages", most, verbose=settings.verbose > 0) as progress:
            while True:
                step = min(boosters[0].stages_a_call, most - done)
                thread_map(lambda booster, step=step: booster.advance(step), boosters, self.n_threads)
                done += step
                curves = np.average([one.curves(up_to_date=done == most) for one in boosters], 0, sizes)[1:]
                best, last = _stop(curves[:, 1], settings) if len(curves) else (1, None)
                progress.advance(step)
                if last is not None or done == most:
                    break
        best = best if settings.early_stopping else most
        return Trial(
            best, curves[:last], [one.ensemble(best) for one in boosters], [held for _, held in splits]
        )


def _stop(losses: np.ndarray, settings: BoostSettings) -> tuple[int, int | None]:
    """The best number of stages, and the number at which patience ran out, if it has."""
    stages = np.arange(1, len(losses) + 1)
    lowest = np.minimum.accumulate(losses)
    patience = settings.n_iter_no_change
    stalled = lowest[patience:] >= lowest[: max(0, len(losses) - patience)] * (1 - settings.tol)
    last = int(stages[patience:][stalled][0]) if settings.early_stopping and stalled.any() else None
    return int(losses[:last].argmin()) + 1, last


@dataclass(frozen=True, eq=False)
class Boosted:
    model: Model
    settings: BoostSettings  # With nothing left to choose.
    train_loss: np.ndarray
    validation_loss: np.ndarray


def learn_booster(
    training: Training, settings: BoostSettings, seed: int, n_threads: int, validation: Examples | None = None
) -> Boosted:
    """The user's own `validation` rows are never trained on, so that they can still score the model."""
    if training.targets.shape[1] > 1:
        raise InputError("A booster predicts one target. Fit one for each, or use a forest.")
    examples, n_rows = Examples(training.features, training.targets[:, 0], training.weights), training.n_rows
    if validation is None:
        splits = trial_splits(settings, training, seed)
    else:
        examples = _joined(examples, validation)
        splits = [(np.arange(n_rows), np.arange(n_rows, len(examples.targets)))]
    settings = settle(settings, training, stops=bool(splits) and settings.early_stopping)
    recipe = make_recipe(settings, training)
    field = Field.of(examples, settings, monotonic_directions(settings.monotonic_cst, training), n_threads)

    trial = field.trial(recipe, splits, settings, seed) if splits else None
    if trial and validation:
        ensemble, train_loss = trial.ensembles[0], trial.curves[: trial.n_stages, 0]
    else:
        n_stages = trial.n_stages if trial else settings.n_estimators
        ensemble, train_loss = field.fit(recipe, n_stages, seed, settings.verbose > 0)
    model = Model(
        training.schema, ensemble, recipe.loss.link, training.outcome, training.origin(*field.ranges)
    )
    return Boosted(model, settings, train_loss, trial.curves[:, 1] if trial else np.empty(0))


def _joined(first: Examples, second: Examples) -> Examples:
    both = (first, second)
    weights = None
    if first.weights is not None or second.weights is not None:
        parts = [np.ones(len(one.targets)) if one.weights is None else one.weights for one in both]
        weights = np.concatenate([parts[0], parts[1] * (parts[0].mean() / parts[1].mean())])
    matrices = [one.features for one in both]
    features = (
        sparse.vstack(list(map(sparse.csr_array, matrices)))
        if any(map(sparse.issparse, matrices))
        else np.vstack(matrices)
    )
    return Examples(features, np.concatenate([one.targets for one in both]), weights)
