"""Early stopping: finds the number of stages with the least loss on validation rows."""

from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any

import numpy as np

from weald.boosting.binned_dataset import BinnedDataset
from weald.boosting.booster import Booster
from weald.boosting.params import FEWEST_ROWS_TO_HOLD_OUT, WIDE_TABLE_FEATURES, BoostingParams
from weald.dataset.dataset import Dataset
from weald.dataset.params import count_rows, is_auto
from weald.dataset.sampling import first_rows, sample_rows
from weald.dataset.splits import Split, folds, hold_out
from weald.dataset.validation_sample import ValidationSample
from weald.errors import InputError
from weald.model.ensemble import Ensemble
from weald.runtime.progress import Progress
from weald.runtime.threads import thread_map
from weald.trees.matrix import stacked

_N_FOLDS = 4
# One split of fewer rows stops at a noisy place. On a wide table, folds cost too much sooner.
_MOST_ROWS_FOR_FOLDS, _MOST_WIDE_ROWS_FOR_FOLDS = 10_000, 3_000
_MOST_SCORED_ROWS, _MOST_SCORED_CELLS = 32_000, 200_000  # For calibrating and blending.


@dataclass(frozen=True, eq=False)
class EarlyStopping:
    """The result of boosters that each trained without some of the rows, and were scored on them."""

    n_stages: int  # With the least validation loss.
    curves: np.ndarray  # The mean loss on training and on validation rows, after each stage.
    ensemble: Ensemble  # The first booster's.
    validation: ValidationSample  # Some of the validation rows, as their boosters saw them,
    rows: np.ndarray  # their positions,
    raw: np.ndarray  # and the raw scores that they got.


def validation_splits(params: BoostingParams, dataset: Dataset, seed: int) -> list[Split]:
    """The rows to stop on: none if they are too few, or if times and groups allow no split."""
    n_rows, size = dataset.n_rows, params.validation_fraction
    if not params.early_stopping or (is_auto(size) and n_rows < FEWEST_ROWS_TO_HOLD_OUT):
        return []
    keys: dict[str, Any] = dataset.split_keys | {"seed": seed}
    if dataset.classes_per_target:
        codes = dataset.targets[:, 0]
        keys["strata"] = (
            first_rows(codes, dataset.classes_per_target[0]).argsort(kind="stable").argsort()[codes]
        )
    if not is_auto(size):
        return [hold_out(n_rows, count_rows(size, n_rows), **keys)]
    wide = dataset.n_features > WIDE_TABLE_FEATURES
    try:
        if dataset.times is None and n_rows < (_MOST_WIDE_ROWS_FOR_FOLDS if wide else _MOST_ROWS_FOR_FOLDS):
            n_units = n_rows if dataset.units is None else int(dataset.units.max()) + 1
            return folds(n_rows, int(np.clip(n_units, 2, _N_FOLDS)), **keys)
        return [hold_out(n_rows, n_rows // 7, **keys)]
    except InputError:
        return []


def stop_early(tables: list[BinnedDataset], splits: list[Split], seconds: float) -> EarlyStopping:
    """A booster for each split and its table. They advance in step, and stop when their pooled loss has stalled.

    They stop sooner if that leaves the final fit too few of the `seconds`.
    """
    dataset, params, n_threads = tables[0].dataset, tables[0].params, tables[0].n_threads
    deadline = monotonic() + seconds * (0.4 if len(splits) == 1 else 0.6)
    boosters = [
        table.booster(*split, max(1, n_threads // len(splits)))
        for table, split in zip(tables, splits, strict=True)
    ]
    weights, most, done = dataset.capped_weights, params.n_estimators, 0
    sizes = [len(held) if weights is None else weights[held].sum() for _, held in splits]
    with Progress("Finding the number of stages", most, verbose=params.verbose > 0) as progress:
        while True:
            step = min(boosters[0].stages_a_call, most - done)
            thread_map(partial(Booster.advance, n_stages=step), boosters, n_threads)
            progress.advance(step)
            done += step
            final = done == most or monotonic() > deadline
            curves = np.average([one.curves(up_to_date=final) for one in boosters], 0, sizes)[1:]
            last = _end_of_patience(curves[:, 1], params)
            if final or last:
                break
    best = int(curves[:last, 1].argmin()) + 1 if params.early_stopping else done

    most_rows = min(
        _MOST_SCORED_ROWS, max(2000, _MOST_SCORED_CELLS // max(dataset.classes_per_target, default=1))
    )
    ensembles, scored, features, raws = [], [], [], []
    for booster, table, (trained, held) in zip(boosters, tables, splits, strict=True):
        ensembles.append(table.with_outlier_tree(booster.ensemble(best), trained))
        scored.append(held[sample_rows(len(held), most_rows // len(splits))])
        features.append(table.features(scored[-1]))
        raws.append(ensembles[-1].raw(features[-1], n_threads))
    rows, raw = np.concatenate(scored), np.concatenate(raws)
    validation = ValidationSample.of(dataset, rows, stacked(features))
    if tables[
        0
    ].isolates_outliers:  # The curve is of the capped targets, and must not pass for the whole error.
        whole = np.average(np.square(validation.targets - raw)[:, 0], weights=validation.weights)
        curves[:, 1] += max(0, whole - curves[best - 1, 1])
    return EarlyStopping(best, curves[:last], ensembles[0], validation, rows, raw)


def _end_of_patience(losses: np.ndarray, params: BoostingParams) -> int | None:
    """The first number of stages whose last `n_iter_no_change` lowered the loss by `tol` of it or less."""
    lowest, patience = np.minimum.accumulate(losses), params.n_iter_no_change
    stalled = lowest[patience:] >= lowest[:-patience] * (1 - params.tol)
    return int(stalled.argmax()) + patience + 1 if params.early_stopping and stalled.any() else None
