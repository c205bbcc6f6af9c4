"""With `time`, a forest's choices are rehearsed on the earlier rows and judged on the latest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.errors import InputError
from weald.learn.holdout import hold_out
from weald.learn.jury import Jury
from weald.learn.level_scores import for_new_rows, with_level_scores
from weald.learn.members import Plan, best_weight, grow_members
from weald.learn.pilots import JURY_CELLS, Pilots, has_choices
from weald.learn.planting import Ground, tree_seeds
from weald.learn.settings import ForestSettings, make_bags
from weald.learn.sharpening import sharpened
from weald.learn.sizing import first_plan, sized
from weald.learn.training import Training
from weald.learn.trends import staircase, time_feature
from weald.learn.uncertainty import MOST_ROWS, calibrate
from weald.learn.voting import with_hard_votes
from weald.model.link import Link
from weald.model.uncertainty import Uncertainty

_LATE_SHARE, _MOST_LATE_ROWS = 0.15, 40_000
_MOST_MEMBERS, _FEWEST_MEMBERS = 32, 8


class Lessons(NamedTuple):
    plan: Plan
    link: Link
    uncertainty: Uncertainty | None


def rehearse(
    training: Training, whole: Training, asked: ForestSettings, seed: int, n_threads: int
) -> Lessons | None:
    """`whole` is `training` with its level scores. Gives None if the rows cannot be split by time."""
    size = max(1, min(_MOST_LATE_ROWS, round(_LATE_SHARE * training.n_rows)))
    try:
        early_rows, late_rows = hold_out(training.n_rows, size, times=training.times, groups=training.groups)
    except InputError:
        return None
    early, late = training.take(early_rows), training.take(late_rows)
    early = with_level_scores(early, n_threads) if asked.refine else early
    late = replace(late, features=for_new_rows(early.schema, late.features))
    ground = Ground.of(early, asked, seed, n_threads)
    jury = Jury.of(late, min(MOST_ROWS, max(1000, JURY_CELLS // ground.n_outputs)), trained_on=False)

    plan, verdict = first_plan(asked, early), None
    if has_choices(asked, early):
        pilots = Pilots(ground, jury, asked, seed)
        pilots.choose()
        plan, verdict = pilots.plan, pilots.verdict
    plan = sized(plan, asked, whole, verdict)

    # A smaller forest of the same kind shows how much correcting and sharpening help, and how wrong it is.
    settings, link = plan.settings, training.plain_link
    drawn = make_bags(settings.bootstrap, settings.max_samples, whole.n_rows, whole.groups)
    bags = make_bags(drawn.replace, drawn.n_draws / drawn.n_units, early.n_rows, early.groups)
    n_members = min(
        settings.n_estimators, int(np.clip(settings.n_estimators // 3, _FEWEST_MEMBERS, _MOST_MEMBERS))
    )
    seeds = tree_seeds(seed, 0, n_members)
    forest, _ = grow_members(
        ground, replace(plan, correction_weight=1.0, settings=replace(settings, verbose=0)), bags, seeds
    )
    if asked.voting == "hard":
        forest = with_hard_votes(forest, link, early.n_features)
    elif plan.correction_leaf is not None:
        corrections = replace(
            forest, trees=forest.trees.select(slice(1, None, forest.trees_per_member)), trees_per_member=1
        )
        corrected = corrections.raw(jury.features, n_threads)
        residuals = jury.targets - forest.raw(jury.features, n_threads) + corrected
        plan = replace(plan, correction_weight=best_weight(residuals, corrected, jury.weights, 0))
        forest.trees.index["weight"][1 :: forest.trees_per_member] = plan.correction_weight
        if plan.trend is None and not plan.correction_weight:
            plan = replace(plan, correction_leaf=None)
    elif asked.sharpens:
        link = sharpened(link, forest.raw(jury.features, n_threads), jury.targets[:, 0], jury.weights)
    # How far members spread past the end of their rows differs between forests, so widths here do without it.
    # The whole table may also score other columns than its early rows did.
    features = early.schema.unscored(jury.features) if jury.independent else None
    uncertainty = calibrate(link(forest.raw(jury.features, n_threads)), jury.targets, link, features)

    feature = time_feature(whole)
    trend = staircase(whole, feature) if plan.trend is not None and feature is not None else None
    left_out = plan.left_out[plan.left_out < training.n_features]
    return Lessons(replace(plan, trend=trend, left_out=left_out), link, uncertainty)
