"""Learns a booster: a trial on held-out rows finds the number of stages, and then all the rows are fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf
from time import monotonic
from typing import Any

import numpy as np
from scipy import sparse

from weald.boost.bins import Bins, bin_table
from weald.boost.booster import Booster, Recipe
from weald.boost.layout import Layout, lay_out
from weald.errors import InputError
from weald.learn.boost_settings import BoostSettings, make_recipe, settle, trial_splits
from weald.learn.holdout import Split
from weald.learn.jury import Jury
from weald.learn.sampling import sample_rows
from weald.learn.settings import is_auto
from weald.learn.target_encoding import CategoryEncoder, apply_encoding
from weald.learn.training import Training, monotonic_directions
from weald.learn.uncertainty import calibrate
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.runtime.progress import Progress
from weald.runtime.threads import thread_map
from weald.trees.matrix import by_rows
from weald.trees.routing import find_leaves
from weald.trees.storage import concatenate

_LAST_BIN_SHARE = 0.02
_WILD_LEAVES = 256
_MOST_SCORED_ROWS, _MOST_SCORED_CELLS = 32_000, 200_000  # For calibrating and blending.


@dataclass(frozen=True, eq=False)
class Trial:
    """Boosters that each trained without some of the rows, and were scored on them."""

    n_stages: int  # With the least held-out loss.
    curves: np.ndarray  # The mean loss on trained and on held-out rows, after each stage.
    ensemble: Ensemble  # The first booster's.
    rows: np.ndarray  # Some of the held-out rows,
    features: Any  # as their boosters saw them,
    raw: np.ndarray  # and the raw scores that they got.


@dataclass(frozen=True, eq=False)
class Field:
    """A table in the boosters' terms, for any number of them."""

    training: Training
    bins: Bins
    settings: BoostSettings
    recipe: Recipe
    seed: int
    n_threads: int
    sets_wild_apart: bool
    changed: dict[int, np.ndarray]  # Features whose values are not the table's.

    @classmethod
    def of(
        cls, training: Training, asked: BoostSettings, settings: BoostSettings, seed: int, n_threads: int
    ) -> "Field":
        recipe, bins = (
            make_recipe(settings, training),
            bin_table(training.features, settings.max_bins, n_threads),
        )
        apart = (
            asked.loss == "squared_error"
            and is_auto(asked.n_estimators)
            and training.tame_targets is not training.targets
        )
        return cls(training, bins, settings, recipe, seed, n_threads, apart, {})

    def with_columns(self, values: dict[int, np.ndarray]) -> "Field":
        if not values:
            return self
        new = bin_table(np.array(list(values.values())).T, self.settings.max_bins, self.n_threads)
        parts = {name: array.copy() for name, array in vars(self.bins).items()}
        for name, array in parts.items():
            array[list(values)] = getattr(new, name)
        return replace(self, bins=Bins(**parts), changed=values)

    @cached_property
    def layout(self) -> Layout:
        directions = monotonic_directions(self.settings.monotonic_cst, self.training)
        return lay_out(self.bins, directions, self.settings.min_samples_leaf)

    def features(self, rows: np.ndarray) -> Any:
        features = by_rows(self.training.features)[rows]
        for slot, values in self.changed.items():
            features[:, slot] = values[rows]
        return features

    def booster(self, trained: Any, held: Any, n_threads: int) -> Booster:
        targets = (self.training.tame_targets if self.sets_wild_apart else self.training.targets)[:, 0]
        return Booster(
            self.layout, targets, self.training.tame_weights, trained, held, self.recipe, self.seed, n_threads
        )

    def with_wild_targets(self, stages: Ensemble, trained: Any) -> Ensemble:
        """Boosting would spread a wild target over the whole table, so its excess gets one tree of its own."""
        if not self.sets_wild_apart:
            return stages
        excess, weights = (
            (self.training.targets - self.training.tame_targets)[:, 0],
            self.training.tame_weights,
        )
        recipe = replace(
            self.recipe, learning_rate=1.0, subsample=1.0, column_share=1.0, max_leaves=_WILD_LEAVES
        )
        booster = Booster(self.layout, excess, weights, trained, slice(0), recipe, self.seed, self.n_threads)
        booster.advance(1)
        tree = booster.ensemble(1)
        tree.trees.values[:] += tree.base
        if (
            self.settings.monotonic_cst is None
        ):  # Beside a wild target, the kernel's sums are too coarse for zero.
            rows = np.arange(self.training.n_rows)[trained]
            leaves, weights = (
                find_leaves(tree.trees, self.features(rows), self.n_threads)[:, 0],
                None if weights is None else weights[rows],
            )
            sums = np.bincount(leaves, excess[rows] * (1 if weights is None else weights))
            tree.trees.values[:] = sums / np.bincount(leaves, weights)
        return replace(stages, trees=concatenate([tree.trees, stages.trees]))

    def fit(self, n_stages: int) -> tuple[Ensemble, np.ndarray]:
        """A booster of all the rows, and its loss after each stage."""
        booster = self.booster(slice(None), slice(0), self.n_threads)
        with Progress("Boosting", n_stages, verbose=self.settings.verbose > 0) as progress:
            while step := min(booster.stages_a_call, n_stages - booster.n_stages):
                booster.advance(step)
                progress.advance(step)
        return self.with_wild_targets(booster.ensemble(n_stages), slice(None)), booster.curves(
            up_to_date=True
        )[1:, 0]


def run_trial(fields: list[Field], splits: list[Split], seconds: float) -> Trial:
    """A booster for each split. They advance in step, and stop together when their pooled loss has ceased to fall.

    They stop sooner if that leaves the final fit too few of the `seconds`.
    """
    training, settings, n_threads = fields[0].training, fields[0].settings, fields[0].n_threads
    deadline, pairs = (
        monotonic() + seconds * (0.4 if len(splits) == 1 else 0.6),
        list(zip(fields, splits, strict=True)),
    )
    boosters = [field.booster(*split, max(1, n_threads // len(splits))) for field, split in pairs]
    weights, most, done = training.tame_weights, settings.n_estimators, 0
    sizes = [len(held) if weights is None else weights[held].sum() for _, held in splits]
    with Progress("Finding the number of stages", most, verbose=settings.verbose > 0) as progress:
        while True:
            step = min(boosters[0].stages_a_call, most - done)
            thread_map(partial(Booster.advance, n_stages=step), boosters, n_threads)
            progress.advance(step)
            done += step
            final = done == most or monotonic() > deadline
            curves = np.average([one.curves(up_to_date=final) for one in boosters], 0, sizes)[1:]
            last = _end_of_patience(curves[:, 1], settings)
            if final or last:
                break
    best = int(curves[:last, 1].argmin()) + 1 if settings.early_stopping else done

    most_rows = min(_MOST_SCORED_ROWS, max(2000, _MOST_SCORED_CELLS // max(training.heads, default=1)))
    ensembles, rows, features, raws = [], [], [], []
    for booster, (field, (trained, held)) in zip(boosters, pairs, strict=True):
        ensembles.append(field.with_wild_targets(booster.ensemble(best), trained))
        rows.append(held[sample_rows(len(held), most_rows // len(splits))])
        features.append(field.features(rows[-1]))
        raws.append(ensembles[-1].raw(features[-1], n_threads))
    scored, raw = np.concatenate(rows), np.concatenate(raws)
    if fields[0].sets_wild_apart:  # The curve is of the tame targets, and must not pass for the whole error.
        squares = np.square(training.targets[scored] - raw)[:, 0]
        curves[:, 1] += max(
            0, np.average(squares, weights=None if weights is None else weights[scored]) - curves[best - 1, 1]
        )
    return Trial(best, curves[:last], ensembles[0], scored, _stacked(features), raw)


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
    given: Training, asked: BoostSettings, seed: int, n_threads: int, validation: Training | None = None
) -> Boosted:
    """The user's own `validation` rows are never trained on."""
    require_one_target(given)
    if validation is None:
        return rehearse_booster(given, asked, trial_splits(asked, given, seed), seed, n_threads)[1]()
    encoder = CategoryEncoder(given, n_threads).choose(merge_rare=True, score=True)
    training = encoder.training(encoder.fit())
    both = _joined(
        training, replace(validation, features=apply_encoding(training.schema, validation.features))
    )
    field = Field.of(both, asked, settle(asked, given, stops=asked.early_stopping), seed, n_threads)
    trial = run_trial([field], [(np.arange(given.n_rows), np.arange(given.n_rows, both.n_rows))], inf)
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
    encoder = CategoryEncoder(given, n_threads).choose(merge_rare=True, score=True)
    training = encoder.training(encoder.fit())
    field = Field.of(training, asked, settings, seed, n_threads)
    fields = [field.with_columns(encoder.fit(rows).values | _steady_ends(given, rows)) for rows, _ in splits]
    trial = run_trial(fields, splits, seconds - (monotonic() - start)) if splits else None

    def finish() -> Boosted:
        ensemble, losses = field.with_columns(_steady_ends(given, slice(None))).fit(
            trial.n_stages if trial else settings.n_estimators
        )
        return _boosted(training, field, ensemble, losses, trial)

    return trial, finish


def _steady_ends(training: Training, rows: Any) -> dict[int, np.ndarray]:
    """Clock features whose last bin is wide. All later rows fall in it, and would get the noise of a few."""
    values, features = {}, training.features
    for slot in training.clock_features.tolist() if isinstance(features, np.ndarray) else ():
        ends = np.nanquantile(features[rows, slot], [_LAST_BIN_SHARE, 1 - _LAST_BIN_SHARE], method="nearest")
        values[slot] = features[:, slot].clip(*ends)
    return values


def require_one_target(training: Training) -> None:
    if training.targets.shape[1] > 1:
        raise InputError("This model predicts one target. Fit one for each, or use a forest.")


def _boosted(
    training: Training, field: Field, ensemble: Ensemble, losses: np.ndarray, trial: Trial | None
) -> Boosted:
    link, described = replace(field.recipe.loss.link, bounds=training.bounds), field.bins.features
    origin = training.origin(described["least"].copy(), described["greatest"].copy())
    model, curve = Model(training.schema, ensemble, link, training.outcome, origin), np.empty(0)
    if trial is not None:
        jury = Jury.of(field.training, trial.rows, trial.features)
        model, curve = replace(model, uncertainty=calibrate(jury, link(trial.raw))), trial.curves[:, 1].copy()
    if field.sets_wild_apart:  # Their tree counts as a first stage.
        losses, curve = (np.concatenate([one[:1], one]) for one in (losses, curve))
    return Boosted(model, field.settings, losses, curve)


def _joined(first: Training, second: Training) -> Training:
    """The rows of both, whose weights get the same mean."""
    both = first, second

    def joined(arrays: list[np.ndarray | None]) -> np.ndarray | None:
        if all(one is None for one in arrays):
            return None
        parts = [
            np.ones(table.n_rows) if one is None else one for one, table in zip(arrays, both, strict=True)
        ]
        return np.concatenate([parts[0], parts[1] * (parts[0].mean() / parts[1].mean())])

    return replace(
        first,
        features=_stacked([one.features for one in both]),
        targets=np.concatenate([one.targets for one in both]),
        weights=joined([one.weights for one in both]),
        class_factors=joined([one.class_factors for one in both]),
        copies=None,
    )


def _stacked(matrices: list[Any]) -> Any:
    if any(map(sparse.issparse, matrices)):
        return sparse.vstack(list(map(sparse.csr_array, matrices)), format="csr")
    return np.vstack(matrices)
