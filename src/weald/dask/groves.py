"""A forest as groves: each grows on a sample of its own, by one plan, and together they are one model."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from weald.dask.samples import Rows, gather
from weald.dask.survey import Survey
from weald.learn.forest import choose_plan, grow_forest
from weald.learn.jury import Jury
from weald.learn.level_scores import Scorer, code_slot, with_level_scores
from weald.learn.members import UNDERRATED_BY, Plan, best_weight
from weald.learn.planting import Ground
from weald.learn.rehearsal import Lessons, rehearse
from weald.learn.settings import ForestSettings
from weald.learn.sharpening import sharpened
from weald.learn.training import Training
from weald.learn.uncertainty import calibrate_forest
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.table.schema import Schema
from weald.trees.storage import concatenate


@dataclass(frozen=True, eq=False)
class Design:
    """What is settled once, so that the groves' trees mean the same by each feature."""

    plan: Plan
    schema: Schema  # With the level scores.
    class_values: np.ndarray | None  # Scores by classes: the number that each class counts as in each score.
    lessons: Lessons | None


class Grove(NamedTuple):
    model: Model
    jury: Jury  # The sample's share of the rows that judge the whole forest,
    tickets: np.ndarray  # their tickets,
    left_out: np.ndarray  # and which members never saw each.


def design(
    pieces: list[Rows | None], found: Survey, asked: ForestSettings, seed: int, n_threads: int
) -> Design:
    """Makes a forest's choices on a small sample, as `learn_forest` does on a table."""
    given = gather(pieces, found)[0]
    training = with_level_scores(given, n_threads) if asked.refine else given
    lessons = rehearse(given, training, asked, seed, n_threads) if given.times is not None else None
    plan = lessons.plan if lessons else choose_plan(Ground.of(training, asked, seed, n_threads), asked, seed)
    class_values = None
    if (n_classes := sum(training.heads)) > 2:
        classes, scores = training.targets[:, 0], training.features[:, given.n_features :].T
        sizes = np.maximum(np.bincount(classes, minlength=n_classes), 1)
        class_values = np.array([np.bincount(classes, score, n_classes) / sizes for score in scores])
    return Design(plan, training.schema, class_values, lessons)


def grow(
    pieces: list[Rows | None],
    found: Survey,
    chosen: Design,
    seeds: np.ndarray,
    jury_share: float,
    n_threads: int,
) -> Grove:
    training, tickets = gather(pieces, found)
    training = _with_scores(training, chosen)
    ground = Ground.of(training, chosen.plan.settings, int(seeds[0] % 2**31), n_threads)
    forest = grow_forest(ground, replace(chosen.plan, correction_weight=1.0), seeds)
    rows = np.flatnonzero(tickets < jury_share)
    weights = None if training.weights is None else training.weights[rows]
    jury = Jury(training.features[rows], training.targets[rows], weights, rows)
    return Grove(forest.model, jury, tickets[rows], jury.left_out(forest.bags, seeds, n_threads))


def _with_scores(training: Training, chosen: Design) -> Training:
    """The design's scores, cross-fitted afresh on this larger sample."""
    wanted = chosen.schema.features[training.n_features :]
    if not wanted:
        return training
    features = np.empty((training.n_rows, len(chosen.schema.features)), training.features.dtype, order="F")
    features[:, : training.n_features] = training.features
    scores = []
    for at, feature in enumerate(wanted):
        targets = (
            training.targets if chosen.class_values is None else chosen.class_values[at][training.targets]
        )
        scorer = Scorer(training.schema, training.features, targets, 0, training.groups)
        score, features[:, training.n_features + at], _ = scorer.score(code_slot(training.schema, feature))
        scores.append(score)
    return replace(training, schema=training.schema.with_features(scores), features=features)


def joined(groves: list[Grove], n_rows: int) -> Model:
    """One ordinary model. A level's score is the mean of the groves' estimates of it."""
    models = [grove.model for grove in groves]
    first, ensembles, origins = models[0], [one.ensemble for one in models], [one.origin for one in models]
    features = list(first.schema.features)
    for slot in range(first.schema.n_unscored, len(features)):
        mean = np.mean([one.schema.features[slot].scores for one in models], axis=0)
        features[slot] = replace(features[slot], scores=mean.astype(np.float32))
    origin = replace(
        first.origin,
        n_rows=min(n_rows, 2**31 - 1),
        n_given=min(n_rows, 2**31 - 1),
        baseline=np.mean([one.baseline for one in origins], axis=0),
        lows=np.fmin.reduce([one.lows for one in origins]),
        highs=np.fmax.reduce([one.highs for one in origins]),
    )
    core = replace(first.ensemble, trees=concatenate([one.trees for one in ensembles]))
    if core.grown_importances is not None:
        core = replace(
            core, grown_importances=np.mean([one.importances(len(features)) for one in ensembles], 0)
        )
    return replace(
        first, schema=replace(first.schema, features=tuple(features)), core=core, origin=origin, bagging=None
    )


def calibrated(model: Model, groves: list[Grove], chosen: Design, n_threads: int) -> tuple[Model, np.ndarray]:
    """The model with all that is settled out of bag, and the raw scores there of the first grove's jury."""
    jury, order = groves[0].jury, groves[0].tickets.argsort()
    # A row outside a grove's sample is new to its members, unless its group may be in their bags.
    left_out = [np.full((len(one.left_out), len(order)), model.origin.group is None) for one in groves]
    for marks, grove in zip(left_out, groves, strict=True):
        marks[:, order[groves[0].tickets.searchsorted(grove.tickets, sorter=order)]] = grove.left_out
    unseen = np.vstack(left_out)
    if chosen.plan.correction_leaf is not None:
        model = replace(model, core=_weighed(model.ensemble, chosen.plan, jury, unseen, n_threads))
    raw, counts = jury.mean_raw(model.ensemble, unseen, n_threads)
    raw[counts == 0], scored = np.nan, counts > 0
    if chosen.lessons:
        return replace(model, link=chosen.lessons.link, uncertainty=chosen.lessons.uncertainty), raw
    if not scored.any():
        return model, raw
    link = model.link
    if chosen.plan.settings.sharpens and link.heads:
        weights = None if jury.weights is None else jury.weights[scored]
        link = sharpened(link, raw[scored], jury.targets[scored, 0], weights)
    uncertainty = calibrate_forest(jury, model.ensemble, unseen, link, n_threads)
    return replace(model, link=link, uncertainty=uncertainty), raw


def _weighed(ensemble: Ensemble, plan: Plan, jury: Jury, unseen: np.ndarray, n_threads: int) -> Ensemble:
    """Corrections are weighed for the whole forest, where they are less noisy than in any one grove."""
    weight, every = plan.correction_weight, ensemble.trees_per_member
    if weight is None:
        trees, corrections = (
            replace(ensemble, trees=ensemble.trees.select(slice(at, None, every)), trees_per_member=1)
            for at in (0, 1)
        )
        raw, corrected = (jury.mean_raw(one, unseen, n_threads)[0] for one in (trees, corrections))
        if not (weight := best_weight(jury.targets - raw, corrected, jury.weights, UNDERRATED_BY)):
            return trees
    ensemble.trees.index["weight"][1::every] = weight
    return ensemble
