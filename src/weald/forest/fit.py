"""Fits a forest: encode, split, tune, grow, calibrate."""

from dataclasses import dataclass, replace

import numpy as np

from weald.calibration.conformal import MOST_CALIBRATION_ROWS, calibrate_forest
from weald.calibration.temperature import temperature_scaled
from weald.cart.bags import Bags, tree_seeds
from weald.cart.out_of_bag import out_of_bag_raw, unseen_by_members
from weald.cart.params import tree_limits
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.dataset import Dataset
from weald.dataset.encoder import Encoder
from weald.dataset.sampling import at_rows, sample_rows
from weald.dataset.steps import choose_encoder
from weald.dataset.validation_sample import ValidationSample
from weald.forest.folds import encode_and_rank
from weald.forest.members import grow_members
from weald.forest.params import ForestParams
from weald.forest.sizing import sized, starting_params
from weald.forest.time_validation import Calibration, split_by_time, validate_on_latest
from weald.forest.tuning import tune
from weald.model.link import Link
from weald.model.model import Model
from weald.model.origin import Bagging
from weald.model.uncertainty import Uncertainty
from weald.runtime.deferred import Deferred

_MOST_TEMPERATURE_CELLS = 2**20  # Rows times classes.
# Cells of the table that a fitted forest keeps for calibrating its intervals later. A plain one must stay quick.
_KEPT_CELLS, _KEPT_CELLS_IF_PLAIN = 3_000_000, 50_000


@dataclass(frozen=True, eq=False)
class FittedForest:
    model: Model
    params: ForestParams  # With nothing left to choose.
    bags: Bags
    dataset: Dataset  # As trees see the rows that are out of their bags.
    out_of_bag: np.ndarray | None  # Raw scores of the training rows.


def fit_forest(
    dataset: Dataset, asked: ForestParams, seed: int, n_threads: int, *, score: bool
) -> FittedForest:
    """Out-of-bag predictions are made if the forest is refined, or else if asked for by `score`."""
    tree_limits(starting_params(asked, dataset), dataset)  # Bad parameters are refused before any work.
    encoder = choose_encoder(dataset, n_threads, refine=asked.refine)
    ranked = encode_and_rank(encoder, asked, seed)
    params, calibration = choose_params(encoder, ranked, asked, seed)
    forest = grow_forest(ranked, params, tree_seeds(seed, 0, params.n_estimators))
    return calibrated(forest, calibration, n_threads, score=score)


def choose_params(
    encoder: Encoder, ranked: RankedDataset, asked: ForestParams, seed: int
) -> tuple[ForestParams, Calibration | None]:
    """Tunes out of bag or, with `time`, on the latest rows, which then give the calibration too."""
    earlier, latest = split_by_time(encoder, asked, seed) or (ranked, None)
    params, score = tune(earlier, latest, asked, seed)
    params = sized(params, asked, ranked.dataset, score)
    return (params, None) if latest is None else validate_on_latest(earlier, latest, ranked, params, seed)


def grow_forest(ranked: RankedDataset, params: ForestParams, seeds: np.ndarray) -> FittedForest:
    dataset, bags = ranked.dataset, ranked.bags(params.bootstrap, params.max_samples)
    ensemble, out_of_bag = grow_members(ranked, params, bags, seeds)
    bagging = Bagging(seeds, bags.n_draws, bags.replace, dataset.copies, ranked.fold_encodings)
    if ranked.fold_features is not None and (slots := dataset.schema.text_score_slots):
        scores = np.ascontiguousarray(ranked.fold_features[:, slots], np.float32)
        bagging = replace(bagging, text_scores=scores, n_text_folds=len(ranked.ranks))
    model = Model(dataset.schema, ensemble, params.link(dataset), dataset.outcome, ranked.origin(), bagging)
    return FittedForest(model, params, bags, ranked.out_of_bag, out_of_bag)


def calibrated(
    forest: FittedForest, given: Calibration | None, n_threads: int, *, score: bool
) -> FittedForest:
    """Scores the forest out of bag and calibrates it there, unless a calibration is `given`."""
    model, params, dataset, raw = forest.model, forest.params, forest.dataset, forest.out_of_bag
    if given:
        model = given.applied_to(model)
    if model.bagging is None or not forest.bags.leaves_rows_out:
        return replace(forest, model=model)
    if raw is None and (score or params.refine):
        raw = out_of_bag_raw(model.ensemble, forest.bags, model.bagging.seeds, dataset.features, n_threads)
    if not given:
        if raw is not None and params.scales_temperature and dataset.classes_per_target:
            model = replace(model, link=_temperature_scaled(model.link, dataset, raw))
        model = replace(model, uncertainty=_deferred_uncertainty(model, forest, n_threads))
    return replace(forest, model=model, out_of_bag=raw)


def _temperature_scaled(link: Link, dataset: Dataset, raw: np.ndarray) -> Link:
    rows = np.flatnonzero(~np.isnan(raw[:, 0]))
    rows = rows[sample_rows(len(rows), max(2000, _MOST_TEMPERATURE_CELLS // raw.shape[1]))]
    return temperature_scaled(
        link, raw[rows], dataset.targets[rows, 0], at_rows(dataset.capped_weights, rows)
    )


def _deferred_uncertainty(model: Model, forest: FittedForest, n_threads: int) -> Deferred[Uncertainty | None]:
    """Most fits are never asked for an interval, so only its rows are set aside now."""
    dataset, bags = forest.dataset, forest.bags
    n_rows = (_KEPT_CELLS if forest.params.refine else _KEPT_CELLS_IF_PLAIN) // dataset.n_features
    rows = sample_rows(dataset.n_rows, min(MOST_CALIBRATION_ROWS, max(1000, n_rows)))
    validation = ValidationSample.of(dataset, rows, trained_on=True)

    def compute() -> Uncertainty | None:
        assert model.bagging is not None
        unseen = unseen_by_members(validation, bags, model.bagging.seeds, n_threads)
        return calibrate_forest(validation, model.ensemble, unseen, model.link, n_threads)

    return Deferred(compute)
