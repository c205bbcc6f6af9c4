"""A forest as sub-forests: each grows on its own sample, and together they are one model."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from weald.calibration.conformal import calibrate_forest
from weald.calibration.temperature import temperature_scaled
from weald.cart.out_of_bag import mean_raw, unseen_by_members
from weald.dask.samples import EncodedRows, gather
from weald.dask.schema_inference import TableSummary
from weald.dataset.encoder import Encoder, Step, StepTarget
from weald.dataset.sampling import at_rows
from weald.dataset.steps import choose_encoder
from weald.dataset.validation_sample import ValidationSample
from weald.forest.fit import choose_params, grow_forest
from weald.forest.folds import encode_and_rank
from weald.forest.members import OUT_OF_BAG_SHORTFALL, residual_weight
from weald.forest.params import ForestParams
from weald.forest.time_validation import Calibration
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.trees.storage import concatenate


@dataclass(frozen=True, eq=False)
class SharedChoices:
    """What is chosen once, so that the sub-forests' trees mean the same by each feature."""

    params: ForestParams
    steps: list[Step]
    calibration: Calibration | None


class Subforest(NamedTuple):
    model: Model
    validation: ValidationSample  # The sample's share of the rows that judge the whole forest,
    keys: np.ndarray  # their random keys,
    left_out: np.ndarray  # and which members never saw each.


def choose(
    pieces: list[EncodedRows | None], summary: TableSummary, asked: ForestParams, seed: int, n_threads: int
) -> SharedChoices:
    """Makes a forest's choices on a small sample, as `fit_forest` does on a table."""
    encoder = choose_encoder(gather(pieces, summary)[0], n_threads, refine=asked.refine)
    params, calibration = choose_params(encoder, encode_and_rank(encoder, asked, seed), asked, seed)
    return SharedChoices(params, encoder.steps, calibration)


def grow(
    pieces: list[EncodedRows | None],
    summary: TableSummary,
    chosen: SharedChoices,
    seeds: np.ndarray,
    validation_share: float,
    n_threads: int,
) -> Subforest:
    given, keys = gather(pieces, summary)
    ranked = encode_and_rank(
        Encoder(StepTarget(given), chosen.steps, n_threads), chosen.params, int(seeds[0] % 2**31)
    )
    forest = grow_forest(ranked, replace(chosen.params, residual_weight=1.0), seeds)
    validation = ValidationSample.of(
        ranked.out_of_bag, np.flatnonzero(keys < validation_share), trained_on=True
    )
    unseen = unseen_by_members(validation, forest.bags, seeds, n_threads)
    return Subforest(forest.model, validation, keys[validation.rows], unseen)


def joined(subforests: list[Subforest], n_rows: int) -> Model:
    """One ordinary model. A category gets the mean of its target encodings, and is rare if it is in every sample."""
    models = [subforest.model for subforest in subforests]
    first, ensembles, origins = models[0], [one.ensemble for one in models], [one.origin for one in models]
    features, link = list(first.schema.features), first.link
    for slot in first.schema.lookup_tables():
        own: list[Any] = [one.schema.features[slot] for one in models]
        if own[0].operation == "target_encoding":
            mean = np.mean([[*one.encodings, one.missing_encoding or 0.0] for one in own], axis=0).astype(
                np.float32
            )
            features[slot] = replace(
                own[0], encodings=tuple(mean[:-1].tolist()), missing_encoding=mean.item(-1)
            )
        else:
            features[slot] = replace(
                own[0], rare=tuple(sorted(set(own[0].rare).intersection(*(one.rare for one in own))))
            )
    for slot in first.schema.text_score_slots:
        own = [one.schema.features[slot] for one in models]
        mean = np.mean([one.weights for one in own], axis=0, dtype=np.float32)
        features[slot] = replace(own[0], weights=mean.astype(np.float16))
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


def calibrated(
    model: Model, subforests: list[Subforest], chosen: SharedChoices, n_threads: int
) -> tuple[Model, np.ndarray]:
    """The model, calibrated out of bag, and the raw scores of the first sub-forest's validation rows."""
    validation, order = subforests[0].validation, subforests[0].keys.argsort()
    # A row outside a sub-forest's sample is new to its members, unless its group may be in their bags.
    left_out = [np.full((len(one.left_out), len(order)), model.origin.group is None) for one in subforests]
    for marks, subforest in zip(left_out, subforests, strict=True):
        marks[:, order[subforests[0].keys.searchsorted(subforest.keys, sorter=order)]] = subforest.left_out
    unseen = np.vstack(left_out)
    if chosen.params.residual_leaf is not None:
        model = replace(model, core=_weighted(model, chosen.params, validation, unseen, n_threads))
    raw, counts = mean_raw(model.ensemble, validation.features, unseen, n_threads)
    raw[counts == 0], scored = np.nan, counts > 0
    if chosen.calibration:
        return chosen.calibration.applied_to(model), raw
    if not scored.any():
        return model, raw
    link = model.link
    if chosen.params.scales_temperature and link.classes_per_target:
        weights = at_rows(validation.weights, scored)
        link = temperature_scaled(link, raw[scored], validation.targets[scored, 0], weights)
    uncertainty = calibrate_forest(validation, model.ensemble, unseen, link, n_threads)
    return replace(model, link=link, uncertainty=uncertainty), raw


def _weighted(
    model: Model, params: ForestParams, rows: ValidationSample, unseen: np.ndarray, n_threads: int
) -> Ensemble:
    """Residual trees are weighted for the whole forest, where they are less noisy than in any one sub-forest."""
    forest, weight = model.ensemble, params.residual_weight
    if weight is None:
        raw, residuals = (
            mean_raw(one, rows.features, unseen, n_threads)[0]
            for one in (forest.only("main"), forest.only("residual"))
        )
        weight = residual_weight(
            rows.capped_targets, raw, residuals, rows.weights, model.link, OUT_OF_BAG_SHORTFALL
        )
    return forest.with_weight("residual", weight) if weight or params.has_extra_trees else forest.only("main")
