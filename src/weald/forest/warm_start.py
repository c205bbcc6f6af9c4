"""A forest's `choices_`, and the warm start that goes on from them."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.cart.bags import tree_seeds
from weald.cart.forced_splits import ForcedSplit, ForcedSplits
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.dataset import Dataset
from weald.dataset.encoder import apply_encoding
from weald.dataset.params import is_auto
from weald.dataset.steps import encoder_like
from weald.errors import InputError
from weald.forest.fit import FittedForest, calibrated, grow_forest
from weald.forest.folds import encode_and_rank
from weald.forest.params import FORCED_MIN_LEAF, ForestParams
from weald.forest.time_validation import Calibration
from weald.model.model import Model
from weald.model.origin import Bagging
from weald.model.row_sketch import merged
from weald.table.fingerprint import fingerprint
from weald.trees.storage import concatenate

_OF_A_TREE = ("max_features", "min_samples_leaf")
_PARAMS = ("n_estimators", *_OF_A_TREE, "bootstrap", "max_samples")


def choices(params: ForestParams, model: Model) -> dict[str, Any]:
    """What a forest chose, as plain data. Users and saved models have these keys."""
    ensemble, features = model.ensemble, model.schema.features
    has_residuals, scores = "residual" in ensemble.roles, features[model.schema.n_target_free :]
    return {
        **{name: getattr(params, name) for name in _PARAMS},
        "correction_weight": float(ensemble.only("residual").trees.index["weight"][0])
        if has_residuals
        else 0.0,
        "correction_leaf": params.residual_leaf if has_residuals else None,
        "probability_power": model.link.power,
        "scored_columns": [
            model.schema.columns[feature.source].name
            for feature in scores
            if feature.operation == "target_encoding"
        ],
        "features_left_out": [features[slot].name for slot in params.dropped_features.tolist()],
        "forced_splits": [(features[slot].name, *rest) for slot, *rest in params.forced.splits],
        "isolates_outliers": params.isolates_outliers,
        "follows_trend": params.trend is not None,
    }


def continued(asked: ForestParams, chosen: dict[str, Any], earlier: Model) -> ForestParams:
    """Hyperparameters for more members like the earlier ones, in whatever is not asked to be otherwise."""
    kept = [name for name in _OF_A_TREE if is_auto(getattr(asked, name))]
    kept += ["bootstrap", "max_samples"] if is_auto(asked.bootstrap) and is_auto(asked.max_samples) else []
    forced, dropped = chosen.get("forced_splits", ()), chosen["features_left_out"]
    names = earlier.schema.feature_names if forced or dropped else []
    splits = tuple(ForcedSplit(names.index(name), *rest) for name, *rest in forced)
    return replace(
        asked,
        **{name: chosen[name] for name in kept},
        residual_leaf=chosen["correction_leaf"],
        residual_weight=chosen["correction_weight"],
        dropped_features=np.array([names.index(name) for name in dropped], np.int64),
        trend=earlier.ensemble.only("trend").trees.select([0]) if chosen["follows_trend"] else None,
        forced=ForcedSplits(splits, FORCED_MIN_LEAF if is_auto(asked.min_samples_leaf) else None),
        isolates_outliers=chosen.get("isolates_outliers", False),
    )


def extend_forest(
    earlier: Model, params: ForestParams, given: Dataset, seed: int, n_threads: int, *, score: bool
) -> FittedForest:
    """Adds members, up to `params.n_estimators`. `given` has the earlier schema's codes."""
    now, before = ([labels.tolist() for labels in one.outcome.classes] for one in (given, earlier))
    if now != before:
        raise InputError("warm_start needs the same classes as the earlier fit.")
    dataset = replace(
        given, schema=earlier.schema, features=apply_encoding(earlier.schema, given.schema, given.features)
    )
    same_rows = fingerprint(earlier.schema.target_free(dataset.features)) == earlier.origin.fingerprint
    if same_rows:
        ranked = encode_and_rank(encoder_like(earlier.schema, given, n_threads), params, seed)
    else:
        ranked = RankedDataset.of(dataset, params, seed, n_threads)
    old, n_wanted = earlier.ensemble, params.n_estimators
    new = grow_forest(ranked, params, tree_seeds(seed, old.n_members, max(n_wanted, old.n_members + 1)))
    ensemble = replace(old, trees=concatenate([old.trees, new.model.ensemble.trees]), grown_importances=None)

    # On other rows, or by another rule, the earlier bags cannot be drawn again.
    bagging, was = new.model.bagging, earlier.bagging
    if bagging and was and same_rows and _rule(bagging) == _rule(was):
        bagging = replace(bagging, seeds=np.concatenate([was.seeds, bagging.seeds])[:n_wanted])
    else:
        bagging = None
    link, origin = new.model.link, new.model.origin
    if link.bounds is not None and earlier.link.bounds is not None:
        link = replace(link, bounds=link.bounds.union(earlier.link.bounds))
    if not same_rows:
        origin = replace(
            origin,
            row_sketch=merged(
                earlier.row_sketch, dataset.features, dataset.outcome.to_own_units(dataset.targets)
            ),
        )
    model = Model(earlier.schema, ensemble.members(0, n_wanted), link, dataset.outcome, origin, bagging)
    calibration = (
        Calibration(earlier.link, earlier.uncertainty) if given.times is not None or bagging is None else None
    )
    return calibrated(replace(new, model=model, out_of_bag=None), calibration, n_threads, score=score)


def _rule(bagging: Bagging) -> tuple[int, bool, int, bool]:
    return bagging.n_draws, bagging.replace, bagging.n_folds, bagging.copies is None
