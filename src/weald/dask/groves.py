"""A forest as groves: each grows on a sample of its own, by one plan, and together they are one model."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from weald.dask.samples import Rows, gather
from weald.dask.survey import Survey
from weald.learn.forest import choose_plan, grow_forest
from weald.learn.jury import Jury
from weald.learn.members import UNDERRATED_BY, Plan, best_weight
from weald.learn.planting import Ground
from weald.learn.rehearsal import Lessons, rehearse
from weald.learn.settings import ForestSettings
from weald.learn.sharpening import sharpened
from weald.learn.target_encoding import CategoryEncoder, ColumnEncoding
from weald.learn.uncertainty import calibrate_forest
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.trees.storage import concatenate


@dataclass(frozen=True, eq=False)
class Design:
    """What is settled once, so that the groves' trees mean the same by each feature."""

    plan: Plan
    columns: list[ColumnEncoding]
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
    encoder = CategoryEncoder(gather(pieces, found)[0], n_threads).choose(merge_rare=True, score=asked.refine)
    ground = Ground.encoded(encoder, asked, seed, n_threads)
    lessons = rehearse(encoder, ground, asked, seed) if encoder.given.times is not None else None
    return Design(lessons.plan if lessons else choose_plan(ground, asked, seed), encoder.columns, lessons)


def grow(
    pieces: list[Rows | None],
    found: Survey,
    chosen: Design,
    seeds: np.ndarray,
    jury_share: float,
    n_threads: int,
) -> Grove:
    given, tickets = gather(pieces, found)
    encoder = CategoryEncoder(given, n_threads).using(chosen.columns)
    ground = Ground.encoded(encoder, chosen.plan.settings, int(seeds[0] % 2**31), n_threads)
    forest = grow_forest(ground, replace(chosen.plan, correction_weight=1.0), seeds)
    jury = Jury.of(ground.out_of_bag, np.flatnonzero(tickets < jury_share), trained_on=True)
    return Grove(forest.model, jury, tickets[jury.rows], jury.left_out(forest.bags, seeds, n_threads))


def joined(groves: list[Grove], n_rows: int) -> Model:
    """One ordinary model. A category's score is the mean of the groves' estimates, and it is rare if it is in all."""
    models = [grove.model for grove in groves]
    first, ensembles, origins = models[0], [one.ensemble for one in models], [one.origin for one in models]
    features, link = list(first.schema.features), first.link
    for slot in first.schema.lookup_tables():
        own = [one.schema.features[slot] for one in models]
        if own[0].operation == "score":
            mean = np.mean([[*one.scores, one.missing_score or 0.0] for one in own], axis=0).astype(
                np.float32
            )
            features[slot] = replace(own[0], scores=mean[:-1], missing_score=mean.item(-1))
        else:
            features[slot] = replace(
                own[0], rare=tuple(sorted(set(own[0].rare).intersection(*(one.rare for one in own))))
            )
    for model in models if link.bounds else ():
        link = replace(link, bounds=link.bounds.union(model.link.bounds))  # type: ignore[union-attr, arg-type]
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
    return Model(replace(first.schema, features=tuple(features)), core, link, first.outcome, origin)


def calibrated(model: Model, groves: list[Grove], chosen: Design, n_threads: int) -> tuple[Model, np.ndarray]:
    """The model with all that is settled out of bag, and the raw scores there of the first grove's jury."""
    jury, order = groves[0].jury, groves[0].tickets.argsort()
    # A row outside a grove's sample is new to its members, unless its group may be in their bags.
    left_out = [np.full((len(one.left_out), len(order)), model.origin.group is None) for one in groves]
    for marks, grove in zip(left_out, groves, strict=True):
        marks[:, order[groves[0].tickets.searchsorted(grove.tickets, sorter=order)]] = grove.left_out
    unseen = np.vstack(left_out)
    if chosen.plan.correction_leaf is not None:
        model = replace(model, core=_weighed(model, chosen.plan, jury, unseen, n_threads))
    raw, counts = jury.mean_raw(model.ensemble, unseen, n_threads)
    raw[counts == 0], scored = np.nan, counts > 0
    if chosen.lessons:
        link = chosen.lessons.link if model.link.heads else model.link
        return replace(model, link=link, uncertainty=chosen.lessons.uncertainty), raw
    if not scored.any():
        return model, raw
    link = model.link
    if chosen.plan.settings.sharpens and link.heads:
        weights = None if jury.weights is None else jury.weights[scored]
        link = sharpened(link, raw[scored], jury.targets[scored, 0], weights)
    uncertainty = calibrate_forest(jury, model.ensemble, unseen, link, n_threads)
    return replace(model, link=link, uncertainty=uncertainty), raw


def _weighed(model: Model, plan: Plan, jury: Jury, unseen: np.ndarray, n_threads: int) -> Ensemble:
    """Corrections are weighed for the whole forest, where they are less noisy than in any one grove."""
    ensemble = model.ensemble
    weight, every = plan.correction_weight, ensemble.trees_per_member
    if weight is None:
        trees, corrections = (
            replace(ensemble, trees=ensemble.trees.select(slice(at, None, every)), trees_per_member=1)
            for at in (0, 1)
        )
        raw, corrected = (jury.mean_raw(one, unseen, n_threads)[0] for one in (trees, corrections))
        if not (
            weight := best_weight(jury.tame_targets, raw, corrected, jury.weights, model.link, UNDERRATED_BY)
        ):
            ensemble = trees if every == 2 else ensemble
    if ensemble.trees_per_member > 1:
        ensemble.trees.index["weight"][1::every] = weight
    return ensemble
