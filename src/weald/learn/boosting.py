"""Learns a booster: a trial on held-out rows finds the number of stages, and then all the rows are fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from time import monotonic
from typing import Any

import numpy as np
from scipy import sparse

from weald.boost.bins import bin_table
from weald.boost.booster import Booster, Recipe
from weald.boost.layout import Layout, lay_out
from weald.errors import InputError
from weald.learn.boost_settings import BoostSettings, make_recipe, settle, trial_splits
from weald.learn.holdout import Split
from weald.learn.level_scores import for_new_rows, with_level_scores
from weald.learn.training import Training, monotonic_directions
from weald.learn.uncertainty import calibrate, features_for_widths
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.runtime.progress import Progress
from weald.runtime.threads import thread_map
from weald.trees.matrix import by_rows

_MOST_SCORED_ROWS, _MOST_SCORED_CELLS = 32_000, 200_000  # For calibrating and blending.


@dataclass(frozen=True, eq=False)
class Examples:
    """Encoded rows. Targets are on the fitted scale, or are the classes' positions."""

    features: Any
    targets: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def of(cls, training: Training) -> "Examples":
        return cls(training.features, training.targets[:, 0], training.weights)


@dataclass(frozen=True, eq=False)
class Trial:
    """Boosters that each trained without some of the rows, and were scored on them."""

    n_stages: int  # With the least held-out loss.
    curves: np.ndarray  # The mean loss on trained and on held-out rows, after each stage.
    ensemble: Ensemble  # The first booster's.
    rows: np.ndarray  # Some of the held-out rows,
    raw: np.ndarray  # and the raw scores that they got.


@dataclass(frozen=True, eq=False)
class Field:
    """A table in the boosters' terms, for any number of them."""

    examples: Examples
    layout: Layout
    ranges: tuple[np.ndarray, np.ndarray]
    settings: BoostSettings
    recipe: Recipe
    seed: int
    n_threads: int

    @classmethod
    def of(
        cls, training: Training, later: Examples | None, settings: BoostSettings, seed: int, n_threads: int
    ) -> "Field":
        """The training rows and then the `later` ones, whose targets have no part in any level's score."""
        examples = Examples.of(training)
        if later:
            examples = _joined(
                examples, replace(later, features=for_new_rows(training.schema, later.features))
            )
        recipe = make_recipe(settings, training)
        directions = monotonic_directions(settings.monotonic_cst, training)
        bins = bin_table(examples.features, settings.max_bins, n_threads)
        ranges = bins.features["least"].copy(), bins.features["greatest"].copy()
        layout = lay_out(bins, directions, settings.min_samples_leaf)
        return cls(examples, layout, ranges, settings, recipe, seed, n_threads)

    def _booster(self, trained: Any, held: Any, n_threads: int) -> Booster:
        targets, weights = self.examples.targets, self.examples.weights
        return Booster(self.layout, targets, weights, trained, held, self.recipe, self.seed, n_threads)

    def fit(self, n_stages: int) -> tuple[Ensemble, np.ndarray]:
        """A booster of all the rows, and its loss after each stage."""
        booster = self._booster(slice(None), slice(0), self.n_threads)
        with Progress("Boosting", n_stages, verbose=self.settings.verbose > 0) as progress:
            while step := min(booster.stages_a_call, n_stages - booster.n_stages):
                booster.advance(step)
                progress.advance(step)
        return booster.ensemble(n_stages), booster.curves(up_to_date=True)[1:, 0]

    def trial(self, splits: list[Split], seconds: float) -> Trial:
        """The boosters advance in step, and stop together when their pooled loss has ceased to fall.

        They stop sooner if that leaves the final fit too few of the `seconds`.
        """
        deadline = monotonic() + seconds * (0.4 if len(splits) == 1 else 0.6)
        boosters = [self._booster(*split, max(1, self.n_threads // len(splits))) for split in splits]
        sizes, most, done = [len(held) for _, held in splits], self.settings.n_estimators, 0
        with Progress("Finding the number of stages", most, verbose=self.settings.verbose > 0) as progress:
            while True:
                step = min(boosters[0].stages_a_call, most - done)
                thread_map(partial(Booster.advance, n_stages=step), boosters, self.n_threads)
                progress.advance(step)
                done += step
                final = done == most or monotonic() > deadline
                curves = np.average([one.curves(up_to_date=final) for one in boosters], 0, sizes)[1:]
                last = _end_of_patience(curves[:, 1], self.settings)
                if final or last:
                    break
        best = int(curves[:last, 1].argmin()) + 1 if self.settings.early_stopping else done
        ensembles = [booster.ensemble(best) for booster in boosters]
        most_rows = min(_MOST_SCORED_ROWS, max(2000, _MOST_SCORED_CELLS // ensembles[0].n_outputs))
        rows = [held[:: -(-sum(sizes) // most_rows)] for _, held in splits]
        features = by_rows(self.examples.features)
        raws = [one.raw(features[at], self.n_threads) for one, at in zip(ensembles, rows, strict=True)]
        return Trial(best, curves[:last], ensembles[0], np.concatenate(rows), np.concatenate(raws))


def _end_of_patience(losses: np.ndarray, settings: BoostSettings) -> int | None:
    """The first number of stages whose last `n_iter_no_change` lowered the loss by `tol` of it or less."""
    lowest, patience = np.minimum.accumulate(losses), settings.n_iter_no_change
    stalled = lowest[patience:] >= lowest[:-patience] * (1 - settings.tol)
    return int(stalled.argmax()) + patience + 1 if settings.early_stopping and stalled.any() else None


@dataclass(frozen=True, eq=False)
class Boosted:
    model: Model
    settings: BoostSettings  # With nothing left to choose.
    train_loss: np.ndarray
    validation_loss: np.ndarray


def learn_booster(
    given: Training, asked: BoostSettings, seed: int, n_threads: int, validation: Examples | None = None
) -> Boosted:
    """The user's own `validation` rows are never trained on."""
    require_one_target(given)
    if validation is None:
        return rehearse_booster(given, asked, trial_splits(asked, given, seed), seed, n_threads)[1]()
    training = with_level_scores(given, n_threads)
    field = Field.of(training, validation, settle(asked, given, stops=asked.early_stopping), seed, n_threads)
    trial = field.trial([_in_two(given.n_rows, len(validation.targets))], inf)
    return _boosted(training, field, trial.ensemble, trial.curves[: trial.n_stages, 0], trial)


def rehearse_booster(
    given: Training,
    asked: BoostSettings,
    splits: list[Split],
    seed: int,
    n_threads: int,
    seconds: float = inf,
) -> tuple[Trial | None, Callable[[], Boosted]]:
    """A trial, unless there are no splits, and a function that then fits all the rows."""
    start, settings = monotonic(), settle(asked, given, stops=bool(splits))
    training = with_level_scores(given, n_threads)
    field, trial = Field.of(training, None, settings, seed, n_threads), None
    if splits and given.times is not None and training is not given:
        # The latest rows would otherwise know their own period, through each other's part in the scores.
        early, late = splits[0]
        past = with_level_scores(given.take(early), n_threads)
        apart = Field.of(past, Examples.of(given.take(late)), settings, seed, n_threads)
        trial = apart.trial([_in_two(len(early), len(late))], seconds - (monotonic() - start))
        trial = replace(trial, rows=late[trial.rows - len(early)])
    elif splits:
        trial = field.trial(splits, seconds - (monotonic() - start))

    def finish() -> Boosted:
        ensemble, losses = field.fit(trial.n_stages if trial else settings.n_estimators)
        return _boosted(training, field, ensemble, losses, trial)

    return trial, finish


def require_one_target(training: Training) -> None:
    if training.targets.shape[1] > 1:
        raise InputError("This model predicts one target. Fit one for each, or use a forest.")


def _boosted(
    training: Training, field: Field, ensemble: Ensemble, losses: np.ndarray, trial: Trial | None
) -> Boosted:
    link = field.recipe.loss.link
    model = Model(training.schema, ensemble, link, training.outcome, training.origin(*field.ranges))
    if trial is None:
        return Boosted(model, field.settings, losses, np.empty(0))
    seen_by_widths = features_for_widths(training, field.examples.features, trial.rows)
    uncertainty = calibrate(link(trial.raw), field.examples.targets[trial.rows, None], link, seen_by_widths)
    return Boosted(replace(model, uncertainty=uncertainty), field.settings, losses, trial.curves[:, 1].copy())


def _in_two(n_first: int, n_second: int) -> Split:
    return np.arange(n_first), np.arange(n_first, n_first + n_second)


def _joined(first: Examples, second: Examples) -> Examples:
    both, weights = (first, second), None
    if first.weights is not None or second.weights is not None:
        parts = [np.ones(len(one.targets)) if one.weights is None else one.weights for one in both]
        weights = np.concatenate([parts[0], parts[1] * (parts[0].mean() / parts[1].mean())])
    matrices = [one.features for one in both]
    if any(map(sparse.issparse, matrices)):
        features = sparse.vstack(list(map(sparse.csr_array, matrices)))
    else:
        features = np.vstack(matrices)
    return Examples(features, np.concatenate([one.targets for one in both]), weights)
