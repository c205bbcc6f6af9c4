"""Hyperparameter tuning: chooses what the user left at "auto", one hyperparameter after another, by trial forests."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from weald.cart.out_of_bag import out_of_bag_raw
from weald.cart.params import tree_limits
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.harm import does_harm
from weald.dataset.params import is_auto
from weald.dataset.sampling import sample_rows
from weald.dataset.target_encoding import categorical_slots
from weald.dataset.validation_sample import ValidationSample
from weald.forest.members import trend_values
from weald.forest.params import ForestParams
from weald.forest.rare_effects import find_rare_effects
from weald.forest.sizing import FEWEST_ROWS_TO_TUNE, WIDE, TuningScore, starting_params, takes_residual_trees
from weald.forest.trends import fit_trend
from weald.forest.trials import Trials, trial_seeds

# These bound the time that tuning takes.
_VALIDATION_CELLS, _MOST_OUT_OF_BAG_ROWS = 60_000, 8_000  # The first is rows times outputs.
_ROWS_A_TRIAL_TREE = 20_000
_FEWEST_TRIAL_TREES, _MOST_TRIAL_TREES, _FULL_SIZE_TRIAL_TREES = 12, 48, 4
_RARE_EFFECT_TREES, _MOST_RARE_EFFECT_CELLS = 8, 2**25
_LEAF_SIZES = (1, 3, 8, 20, 50, 120)

# The share by which a change must lower the squared error. More features cost time and smaller leaves memory, and
# residual trees or temperature scaling recover most of what either would gain.
_GAIN_FOR_FEATURES, _GAIN_FOR_FEATURES_IF_REFINED = 0.01, 0.08
_GAIN_FOR_LEAVES, _GAIN_FOR_LEAVES_WITH_RESIDUALS = 0.003, 0.03
_GAIN_FOR_TIME = 0.08  # The latest rows are few and alike, and a wrong trend is costly.
_NOISE_OF_A_TRIAL = 0.015  # A loss this small does not end the search for larger leaves.
_MOST_LOSS_TO_UNDO_HARM = 0.1


def validation_size(ranked: RankedDataset) -> int:
    return max(1000, _VALIDATION_CELLS // ranked.n_outputs)


def tune(
    ranked: RankedDataset, latest: ValidationSample | None, asked: ForestParams, seed: int
) -> tuple[ForestParams, TuningScore | None]:
    """Trials are scored on the `latest` rows or, without them, out of bag."""
    dataset = ranked.dataset
    is_open = any(map(is_auto, (asked.max_features, asked.min_samples_leaf, asked.n_estimators)))
    if dataset.n_rows < FEWEST_ROWS_TO_TUNE or not (is_open or (asked.refine and dataset.times is not None)):
        return starting_params(asked, dataset), None
    validation = latest
    if validation is None:
        rows = sample_rows(dataset.n_rows, min(_MOST_OUT_OF_BAG_ROWS, validation_size(ranked)))
        validation = ValidationSample.of(ranked.out_of_bag, rows, trained_on=True)
    if dataset.has_outliers:
        ranked = replace(ranked, dataset=replace(dataset, targets=dataset.capped_targets)).with_targets(
            dataset.capped_targets
        )

    n_trees = int(np.clip(2 * (_ROWS_A_TRIAL_TREE // dataset.n_rows), _FEWEST_TRIAL_TREES, _MOST_TRIAL_TREES))
    search = _Search(
        Trials(ranked, validation, _ROWS_A_TRIAL_TREE, trial_seeds(seed, n_trees)),
        starting_params(asked, dataset),
    )
    if is_auto(asked.max_features):
        _tune_max_features(search)
    if is_auto(asked.min_samples_leaf):
        _tune_min_samples_leaf(search, asked)
    if latest is not None and asked.refine:
        _tune_for_time(search, asked)
    score = search.score
    if len(search.params.dropped_features) or search.params.trend is not None:
        search = _confirmed_at_full_size(search)
    return _with_forced_splits(search), score


class _Search:
    """The best hyperparameters so far, with their score and their trial forest."""

    def __init__(self, trials: Trials, params: ForestParams) -> None:
        self.trials, self.dataset, self.params = trials, trials.ranked.dataset, params
        self.score, self.forest = trials.run(params)

    def climb(
        self, name: str, values: Iterable[Any], least_gain: float, noise: float = 0, *, finer: bool = False
    ) -> bool:
        """Takes each value that gains, until one falls short by more than `noise`. Returns whether any was taken."""
        start = self.params
        for value in values:
            if (
                self.attempt(replace(self.params, **{name: value}), least_gain, finer=finer)
                <= least_gain - noise
            ):
                break
        return self.params is not start

    def attempt(self, params: ForestParams, least_gain: float, *, finer: bool = False) -> float:
        """Returns the share by which `params` lower the error, and adopts them if that is above `least_gain`.

        A change that clearly hurts by another score gains nothing. A `finer` one, to more features or smaller
        leaves, is also adopted if it undoes such harm.
        """
        score, forest = self.trials.run(params)
        gain = 1 - score.error / self.score.error if self.score.error else -1.0
        if gain > least_gain:
            gain = (
                -1.0
                if self._does_harm(self.score, score, by_category=params.trend is not self.params.trend)
                else gain
            )
        elif finer and gain > -_MOST_LOSS_TO_UNDO_HARM and self._does_harm(score, self.score):
            gain = 1.0
        if gain > least_gain:
            self.params, self.score, self.forest = params, score, forest
        return gain

    def _does_harm(self, before: TuningScore, after: TuningScore, *, by_category: bool = False) -> bool:
        if self.dataset.classes_per_target:
            return False
        rows, slots = self.trials.validation, categorical_slots(self.dataset.schema) if by_category else []
        segments = [np.nan_to_num(rows.features[:, slot] + 1).astype(np.intp) for slot in slots]
        return does_harm(rows.capped_targets[:, 0], before.predicted, after.predicted, rows.weights, segments)


def _tune_max_features(search: _Search) -> None:
    start, most = search.params.max_features, search.dataset.n_features
    more = sorted({min(most, start << step) for step in range(1, 5)} - {start})
    refined = search.params.refine and search.dataset.classes_per_target != (2,)
    least_gain = _GAIN_FOR_FEATURES_IF_REFINED if refined or most >= WIDE else _GAIN_FOR_FEATURES
    if not search.climb("max_features", more, least_gain, finer=True):
        search.climb("max_features", [start // 2] if start > 3 else [], _GAIN_FOR_FEATURES)


def _tune_min_samples_leaf(search: _Search, asked: ForestParams) -> None:
    start, dataset = search.params.min_samples_leaf, search.dataset
    least_gain = _GAIN_FOR_LEAVES_WITH_RESIDUALS if takes_residual_trees(asked, dataset) else _GAIN_FOR_LEAVES
    before = search.score.error
    search.climb("min_samples_leaf", [leaf for leaf in _LEAF_SIZES if leaf < start], least_gain, finer=True)
    # A gain within the noise of a trial must not hide a real one from larger leaves.
    if not 0 <= before - search.score.error <= _NOISE_OF_A_TRIAL * before:
        return
    # The validation rows may hold none of a rare class, and would not show that leaves are too large for it.
    counts = np.bincount(dataset.targets[:, 0]) if dataset.classes_per_target else np.empty(0)
    largest = min(
        search.trials.bags.share * dataset.n_rows / 20, counts[counts > 3].min(initial=dataset.n_rows) / 4
    )
    larger = [leaf for leaf in _LEAF_SIZES if start < leaf <= largest]
    search.climb("min_samples_leaf", larger, -_GAIN_FOR_LEAVES, _NOISE_OF_A_TRIAL)


def _tune_for_time(search: _Search, asked: ForestParams) -> None:
    """Tries dropping the features that only count time, and then following trends."""
    dataset = search.dataset
    if 0 < len(dataset.clock_features) < dataset.n_features:
        search.attempt(replace(search.params, dropped_features=dataset.clock_features), _GAIN_FOR_TIME)
    # A trend's tree knows nothing of monotonic constraints.
    may_trend = takes_residual_trees(asked, dataset) and not tree_limits(search.params, dataset).monotonic
    if may_trend and (trend := fit_trend(search.trials.ranked, asked.splitter)) is not None:
        search.attempt(replace(search.params, trend=trend), _GAIN_FOR_TIME)


def _confirmed_at_full_size(search: _Search) -> _Search:
    """Trees on a thin sample misjudge time, so fresh trees of full size decide."""
    proposed, trials, n_rows = search.params, search.trials, search.dataset.n_rows
    seeds = ~trials.seeds[: _FULL_SIZE_TRIAL_TREES if n_rows > 4 * _ROWS_A_TRIAL_TREE else None]
    without = replace(proposed, dropped_features=proposed.dropped_features[:0], trend=None)
    confirmed = _Search(Trials(trials.ranked, trials.validation, n_rows, seeds), without)
    confirmed.attempt(proposed, _GAIN_FOR_TIME)
    return confirmed


def _with_forced_splits(search: _Search) -> ForestParams:
    """Adds splits for the rare strong effects that the best trial forest missed, unless the user limits the trees."""
    params, trials, ranked = search.params, search.trials, search.trials.ranked
    dataset = ranked.out_of_bag
    limited = params.max_depth or params.max_leaf_nodes or params.min_weight_fraction_leaf
    if (
        limited
        or tree_limits(params, dataset).monotonic
        or dataset.n_rows * ranked.n_outputs > _MOST_RARE_EFFECT_CELLS
    ):
        return params
    forest, seeds = search.forest.members(0, _RARE_EFFECT_TREES), trials.seeds[:_RARE_EFFECT_TREES]
    targets = trials.as_outputs(dataset.targets) - trend_values(params, ranked)
    residuals = np.nan_to_num(
        targets - out_of_bag_raw(forest, trials.bags, seeds, dataset.features, ranked.n_threads)
    )
    return replace(
        params, forced=params.forced._replace(splits=find_rare_effects(dataset, targets, residuals))
    )
