"""What a forest chose for itself, as plain data that users read and that a warm start goes on from."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.grow.inputs import ForcedSplit
from weald.learn.members import FORCED_MIN_LEAF, Plan
from weald.learn.settings import ForestSettings, is_auto
from weald.model.model import Model

_OF_A_TREE = ("max_features", "min_samples_leaf")
_SETTINGS = ("n_estimators", *_OF_A_TREE, "bootstrap", "max_samples")


def choices(plan: Plan, model: Model) -> dict[str, Any]:
    ensemble, features = model.ensemble, model.schema.features
    corrected, scores = ensemble.trees_per_member > 1, features[model.schema.n_unscored :]
    return {
        **{name: getattr(plan.settings, name) for name in _SETTINGS},
        "correction_weight": float(ensemble.trees.index["weight"][1]) if corrected else 0.0,
        "correction_leaf": plan.correction_leaf if corrected else None,
        "probability_power": model.link.power,
        "scored_columns": [model.schema.columns[feature.source].name for feature in scores],
        "features_left_out": [features[slot].name for slot in plan.left_out.tolist()],
        "forced_splits": [(features[slot].name, *rest) for slot, *rest in plan.forced],
        "isolates_wild_targets": plan.isolates_wild,
        "follows_trend": plan.trend is not None,
    }


def continued(asked: ForestSettings, chosen: dict[str, Any], earlier: Model) -> Plan:
    """A plan for more members like the earlier ones, in whatever is not asked to be otherwise."""
    settings = replace(asked, **{name: chosen[name] for name in _OF_A_TREE if is_auto(getattr(asked, name))})
    if is_auto(asked.bootstrap) and is_auto(asked.max_samples):
        settings = replace(settings, bootstrap=chosen["bootstrap"], max_samples=chosen["max_samples"])
    forced_splits = chosen.get("forced_splits", ())
    names = earlier.schema.feature_names if chosen["features_left_out"] or forced_splits else []
    forced = tuple(ForcedSplit(names.index(name), *rest) for name, *rest in forced_splits)
    left_out = np.array([names.index(name) for name in chosen["features_left_out"]], np.int64)
    trend = earlier.ensemble.trees.select([2]) if chosen["follows_trend"] else None
    forced_min_leaf = FORCED_MIN_LEAF if is_auto(asked.min_samples_leaf) else None
    return Plan(
        settings,
        chosen["correction_leaf"],
        chosen["correction_weight"],
        left_out,
        trend,
        forced,
        forced_min_leaf,
        chosen.get("isolates_wild_targets", False),
    )
