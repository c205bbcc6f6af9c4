"""Fits a booster: split, encode, stop early, grow on all the rows, calibrate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from time import monotonic

import numpy as np

from weald.boosting.binned_dataset import BinnedDataset, with_wide_last_bins
from weald.boosting.early_stopping import EarlyStopping, stop_early, validation_splits
from weald.boosting.params import BoostingParams, resolve_params
from weald.calibration.conformal import calibrate
from weald.calibration.temperature import with_least_shares
from weald.dataset.dataset import Dataset
from weald.dataset.splits import Split
from weald.dataset.steps import choose_encoder
from weald.model.ensemble import Ensemble
from weald.model.model import Model
from weald.runtime.progress import Progress
from weald.table.schema import Schema


@dataclass(frozen=True, eq=False)
class FittedBooster:
    model: Model
    params: BoostingParams  # With nothing left to choose.
    train_loss: np.ndarray
    validation_loss: np.ndarray


def fit_booster(dataset: Dataset, asked: BoostingParams, seed: int, n_threads: int) -> FittedBooster:
    dataset.require_one_target()
    _, fit_all_rows = validate_booster(
        dataset, asked, validation_splits(asked, dataset, seed), seed, n_threads
    )
    return fit_all_rows()


def validate_booster(
    given: Dataset,
    asked: BoostingParams,
    splits: list[Split],
    seed: int,
    n_threads: int,
    seconds: float = inf,
) -> tuple[EarlyStopping | None, Callable[[], FittedBooster]]:
    """Stops early, unless there are no splits. The final fit is a function, which `Auto` calls only if it needs to."""
    start, params = monotonic(), resolve_params(asked, given, stops=bool(splits))
    encoder = choose_encoder(given, n_threads)
    binned = BinnedDataset.of(encoder.fit_transform(), params, seed, n_threads)
    tables = [
        binned.with_columns(encoder.fit(rows).values | with_wide_last_bins(given, rows)) for rows, _ in splits
    ]
    stopping = stop_early(tables, splits, seconds - (monotonic() - start)) if splits else None

    def fit_all_rows() -> FittedBooster:
        table = binned.with_columns(with_wide_last_bins(given, slice(None)))
        ensemble, losses = _grow(table, stopping.n_stages if stopping else params.n_estimators)
        return _calibrated(binned.dataset, binned, ensemble, losses, stopping)

    return stopping, fit_all_rows


def fit_booster_until(
    given: Dataset, validation: Callable[[Schema], Dataset], asked: BoostingParams, seed: int, n_threads: int
) -> FittedBooster:
    """Stops on the user's own `validation` rows, and never trains on them."""
    given.require_one_target()
    dataset = choose_encoder(given, n_threads).fit_transform()
    both = dataset.followed_by(validation(dataset.schema))
    binned = BinnedDataset.of(both, resolve_params(asked, given, stops=asked.early_stopping), seed, n_threads)
    stopping = stop_early([binned], [(np.arange(given.n_rows), np.arange(given.n_rows, both.n_rows))], inf)
    return _calibrated(dataset, binned, stopping.ensemble, stopping.curves[: stopping.n_stages, 0], stopping)


def _grow(binned: BinnedDataset, n_stages: int) -> tuple[Ensemble, np.ndarray]:
    """A booster of all the rows, and its loss after each stage."""
    booster = binned.booster(slice(None), slice(0), binned.n_threads)
    with Progress("Boosting", n_stages, verbose=binned.params.verbose > 0) as progress:
        while step := min(booster.stages_a_call, n_stages - booster.n_stages):
            booster.advance(step)
            progress.advance(step)
    losses = booster.curves(up_to_date=True)[1:, 0]
    return binned.with_outlier_tree(booster.ensemble(n_stages), slice(None)), losses


def _calibrated(
    dataset: Dataset,
    binned: BinnedDataset,
    ensemble: Ensemble,
    losses: np.ndarray,
    stopping: EarlyStopping | None,
) -> FittedBooster:
    link, described = replace(binned.booster_params.loss.link, bounds=dataset.bounds), binned.bins.features
    origin = dataset.origin(described["least"].copy(), described["greatest"].copy())
    uncertainty, curve = None, np.empty(0)
    if stopping:
        rows, curve = stopping.validation, stopping.curves[:, 1].copy()
        link = with_least_shares(link, stopping.raw, rows.targets[:, 0], rows.weights)
        uncertainty = calibrate(rows, link(stopping.raw))
    if binned.isolates_outliers:  # Their tree counts as a first stage.
        losses, curve = (np.concatenate([one[:1], one]) for one in (losses, curve))
    model = Model(dataset.schema, ensemble, link, dataset.outcome, origin, uncertainty=uncertainty)
    return FittedBooster(model, binned.params, losses, curve)
