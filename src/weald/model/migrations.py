"""Upgrades the description in a model file of an earlier format, so that the model answers as it did.

A description is plain data: {"model": ..., "estimator": ...}, as `records.to_plain` and the estimator wrote it.
Each step changes it in place. A step may assume a sound description, and the result is checked like any other.
"""

from collections.abc import Callable
from typing import Any

Description = dict[str, Any]


def _keep_reading_rules(described: Description) -> None:
    """Format 1 read 12% as 12, matched categories exactly, and had no summer time after 2037.

    Its century for two-digit years, and its reading of offsets in the zone's local time, are the defaults.
    """
    for column in described["model"]["schema"].get("columns", ()):
        kind = column.get("kind", "number")
        if kind == "number":
            column["whole_percents"] = True
        elif kind == "levels":
            column["exact_match"] = True
        elif "zone" in column:
            column["last_zone_year"] = 2037


def _name_member_trees(described: Description) -> None:
    """Format 1 knew a forest member's trees by their positions."""
    core = described["model"]["core"]
    if core.get("averaged") and core["trees_per_member"] > 1:
        core["roles"] = ["main", "residual", "trend"][: core["trees_per_member"]]


# Fields that format 1 named otherwise. Each key is a set of fields by which their record is known.
_OLD_FIELDS = {
    ("cut", "children"): {"cut": "threshold"},
    ("kind", "heads"): {"heads": "classes_per_target"},
    ("fingerprint", "seen"): {"seen": "row_sketch"},
    ("categories", "knots"): {"categories": "categoricals"},
    ("name", "levels"): {"levels": "categories"},
    ("source", "operation"): {"scores": "encodings", "otherwise": "unseen_encoding"},
}
_OLD_VALUES = [("kind", "levels", "category"), ("operation", "score", "target_encoding")]


def _rename_fields(plain: Any) -> None:
    """Renames at every depth: the calibration holds trees too, and a parameter may hold a column."""
    if isinstance(plain, dict):
        for marks, names in _OLD_FIELDS.items():
            if plain.keys() >= set(marks):
                plain.update({new: plain.pop(old) for old, new in names.items() if old in plain})
        for key, old, new in _OLD_VALUES:
            if isinstance(plain.get(key), str) and plain[key] == old:
                plain[key] = new
    if isinstance(plain, dict | list):
        for part in plain.values() if isinstance(plain, dict) else plain:
            if isinstance(part, dict | list):
                _rename_fields(part)


def _name_divergences(plain: Any) -> None:
    """Format 1 had a flag for entropy and Poisson deviance, in the core and in the calibration's forest."""
    if isinstance(plain, dict):
        if "logarithmic" in plain and "two_classes" in plain:
            plain["divergence"] = "kullback_leibler" if plain.pop("logarithmic") else "squared"
        for part in plain.values():
            _name_divergences(part)


# For each earlier format, the steps that lead to the next.
_STEPS: dict[int, list[Callable[[Description], None]]] = {
    1: [_keep_reading_rules, _name_member_trees, _rename_fields, _name_divergences]
}


def upgrade(described: Description, version: int) -> None:
    """Brings a description in the format `version` to the current one."""
    for source, steps in _STEPS.items():
        if source >= version:
            for step in steps:
                step(described)
