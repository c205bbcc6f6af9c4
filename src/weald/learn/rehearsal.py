"""With `time`, a forest's choices are rehearsed on the earlier rows and judged on the latest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.errors import InputError
from weald.learn.holdout import hold_out
from weald.learn.jury import Jury
from weald.learn.members import Plan, best_weight, grow_members
from weald.learn.pilots import JURY_CELLS, Pilots, has_choices
from weald.learn.planting import Ground, tree_seeds
from weald.learn.sampling import sample_rows
from weald.learn.settings import ForestSettings
from weald.learn.sharpening import sharpened
from weald.learn.sizing import first_plan, sized
from weald.learn.target_encoding import CategoryEncoder, apply_encoding
from weald.learn.trends import fit_trend, time_feature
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


def rehearse(encoder: CategoryEncoder, whole: Ground, asked: ForestSettings, seed: int) -> Lessons | None:
    """`whole` is the table as `encoder` encodes it. Gives None if the rows cannot be split by time."""
    given, n_threads = encoder.given, whole.n_threads
    size = max(1, min(_MOST_LATE_ROWS, round(_LATE_SHARE * given.n_rows)))
    try:
        early_rows, late_rows = hold_out(given.n_rows, size, **given.split_keys)
    except InputError:
        return None
    ground = Ground.encoded(
        CategoryEncoder(given.take(early_rows), n_threads).using(encoder.columns), asked, seed, n_threads
    )
    early, most = ground.training, min(MOST_ROWS, max(1000, JURY_CELLS // ground.n_outputs))
    jury = Jury.of(given, late_rows[sample_rows(len(late_rows), most)])
    jury = replace(jury, features=apply_encoding(early.schema, jury.features))

    plan, verdict = first_plan(asked, early), None
    if has_choices(asked, early):
        pilots = Pilots(ground, jury, asked, seed)
        pilots.choose()
        plan, verdict = pilots.plan, pilots.verdict
    plan = sized(plan, asked, whole.training, verdict)

    # A smaller forest of the same kind shows how much correcting and sharpening help, and how wrong it is.
    settings, link = plan.settings, plan.link(early)
    drawn = whole.bags(settings.bootstrap, settings.max_samples)
    bags = ground.bags(drawn.replace, drawn.share)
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
        raw = forest.raw(jury.features, n_threads) - corrected
        plan = replace(
            plan, correction_weight=best_weight(jury.tame_targets, raw, corrected, jury.weights, link, 0)
        )
        forest.trees.index["weight"][1 :: forest.trees_per_member] = plan.correction_weight
        if plan.trend is None and not (plan.correction_weight or plan.isolates_wild):
            plan = replace(plan, correction_leaf=None)
    elif asked.sharpens:
        link = sharpened(link, forest.raw(jury.features, n_threads), jury.targets[:, 0], jury.weights)
    # How far members spread past the end of their rows differs between forests, so widths here do without it.
    uncertainty = calibrate(jury, link(forest.raw(jury.features, n_threads)))

    feature = time_feature(given)
    if plan.trend is not None and feature is not None:
        plan = replace(plan, trend=fit_trend(whole, asked.splitter, feature))
    return Lessons(plan, link if given.heads else plan.link(whole.training), uncertainty)
