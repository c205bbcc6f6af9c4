"""One tree in words: each split as a condition on the user's columns, and each node's prediction."""

import calendar
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from weald.explain.arguments import require_position
from weald.explain.labels import raw_scale, shown_value, target_name
from weald.model.model import Model
from weald.runtime.results import printable
from weald.table.categories import MISSING, UNSEEN
from weald.table.column import Column
from weald.table.features import Feature, Lookup, WordFlag
from weald.table.text_features import NormalisedTextFunction, TextScore
from weald.trees.nodes import NONE

MISSING_NOTE = (
    "A missing value follows the branch with more rows, unless a rule names it. "
    "Unseen categories are not listed."
)

_PARTS = {"day": "day of the month", "dayofyear": "day of the year", "week": "ISO week"}

_ROLES = {"residual": "its residual tree", "trend": "the trend in time", "outlier": "its tree of outliers"}


class SplitText:
    """The text of one tree. `number` is the position of a forest's member, or of another model's tree."""

    def __init__(self, model: Model, number: int) -> None:
        ensemble = self._ensemble = model.ensemble
        step = ensemble.trees_per_member if ensemble.averaged else 1
        self.number = require_position(number, ensemble.n_trees // step, "tree")
        self.model, self.tree = model, self.number * step
        self.nodes = ensemble.nodes(self.tree)
        # A booster's tree is not a prediction by itself: it adds to a raw score.
        self.is_additive = not ensemble.averaged

    def column_at(self, node: int) -> Column:
        return self.model.schema.columns[self._feature(node).source]

    def _feature(self, node: int) -> Feature:
        return self.model.schema.features[self.nodes.feature[node]]

    def is_word_split(self, node: int) -> bool:
        """Whether a split is on a word, such as "unknown", in a column of numbers or dates."""
        return self._feature(node).operation == "word"

    def name_at(self, node: int) -> str:
        """The name of the column, or of the part of a date, that a split tests."""
        feature, name = self._feature(node), self.column_at(node).name
        name = name if isinstance(name, str) else f"column {name}"
        if isinstance(feature, NormalisedTextFunction):
            return f"{name} ({feature.name.rpartition('.')[2]}{' score' * isinstance(feature, TextScore)})"
        if feature.operation == "remainder":
            return f"{name} modulo {feature.step}"
        return (
            name
            if feature.part in (None, "elapsed")
            else f"{_PARTS.get(feature.part, feature.part)} of {name}"
        )

    def conditions_at(self, node: int, most_categories: int = 12) -> list[str]:
        """The conditions of the left and right branches, such as "<= 5" and "> 5"."""
        nodes, column, feature = self.nodes, self.column_at(node), self._feature(node)
        missing_side = int(nodes.missing_right[node])
        if column.kind == "category" and isinstance(feature, Lookup):
            sent, missing_side = self._sides_of_categories(node)
            possible = self._categories_reaching(node)
            sets = [np.flatnonzero(possible & (sent == side)) for side in (0, 1)]
            conditions = [_one_of(column, own, other, most_categories) for own, other in (sets, sets[::-1])]
        else:
            conditions = _either_side(column, feature, float(nodes.threshold[node]))
        if self.is_word_split(node):  # A flag is never missing.
            return conditions
        if not conditions[missing_side]:
            return ["is present", "is missing"] if missing_side else ["is missing", "is present"]
        # The tree was grown on cross-fitted target encodings, so all the final ones may be on one side.
        conditions = [condition or "is none of its categories" for condition in conditions]
        sizes = nodes.size[[nodes.left[node], nodes.right[node]]]
        if sizes[missing_side] <= sizes[1 - missing_side]:
            conditions[missing_side] += " or missing"
        return conditions

    def _sides_of_categories(self, node: int) -> tuple[np.ndarray, int]:
        """The side (0 is left) of each category, and the side of a missing value."""
        feature, threshold = self._feature(node), self.nodes.threshold[node]
        assert isinstance(feature, Lookup)
        values = feature.by_code(len(self.column_at(node).categories))
        sides = np.where(np.isnan(values), self.nodes.missing_right[node], values > threshold)
        return sides[:UNSEEN], int(sides[MISSING])

    def _categories_reaching(self, node: int) -> np.ndarray:
        possible, source = np.ones(len(self.column_at(node).categories), bool), self._feature(node).source
        while (parent := self.nodes.parent[node]) != NONE:
            if self._feature(parent).source == source and isinstance(self._feature(parent), Lookup):
                possible &= self._sides_of_categories(parent)[0] == (node == self.nodes.right[parent])
            node = parent
        return possible

    @cached_property
    def values(self) -> np.ndarray:
        """Shape (nodes, outputs): class shares, values in the target's units, or a booster's increments."""
        nodes, model = self.nodes, self.model
        if self.is_additive:
            return nodes.value * nodes.weight
        linked = model.link.plain(nodes.value + self._ensemble.base)
        return model.outcome.to_own_units(linked)

    def prediction_at(self, node: int) -> str:
        values, classes = self.values[node], self.model.outcome.classes
        if self.is_additive:
            return ", ".join(f"{value:+.4g}" for value in values)
        if not classes:
            return ", ".join(map(shown_value, values))
        heads = zip(classes, self.model.link.by_target(values), strict=True)
        return ", ".join(
            f"{printable(labels[shares.argmax()])} ({shares.max():.0%})" for labels, shares in heads
        )

    def heading(self) -> str:
        model = self.model
        if not self.is_additive:
            others = [_ROLES[role] for role in self._ensemble.roles[1:]]
            rest = f" before {' and '.join(others)}" if others else ""
            return f"Tree {self.number}, which predicts {target_name(model)}{rest}"
        scale = raw_scale(model, self.nodes.slot if self.nodes.width == 1 else None)
        return f"Tree {self.number}, which adds to {scale.removesuffix(' (up to a constant)')}"


def _one_of(column: Column, own: np.ndarray, other: np.ndarray, most: int) -> str:
    def quoted(codes: Any) -> list[str]:
        return [f'"{printable(column.categories[code], 40)}"' for code in codes]

    if len(own) <= 1:
        return "".join(f"is {category}" for category in quoted(own))
    if column.ordered and len(own) > 2 and own[-1] - own[0] == len(own) - 1:
        return "is from {} to {}".format(*quoted(own[[0, -1]]))
    if len(own) > max(len(other), min(most, 3)) and len(other):
        return "is not " + _one_of(replace(column, ordered=False), other, own, most).removeprefix("is ")
    more = f" and {len(own) - most:,} more" if len(own) > most else ""
    return f"is one of {', '.join(quoted(own[:most]))}{more}"


def _either_side(column: Column, feature: Feature, threshold: float) -> list[str]:
    """The conditions for the two sides of a threshold. One is empty if no value goes that way."""
    if isinstance(feature, WordFlag):
        word = f'"{printable(column.words[feature.word], 40)}"'
        return [f"is not {word}", f"is {word}"]
    if np.isinf(threshold) and threshold > 0:
        return ["is present", ""]
    if column.kind == "boolean":
        return (
            ["is False", "is True"]
            if 0 <= threshold < 1
            else ["is present", ""][:: 1 if threshold >= 1 else -1]
        )
    if feature.part == "elapsed":
        last = pd.Timestamp(feature.origin + int(np.floor(threshold)) * feature.step, unit="s")
        shown = str(last) if last.second else shown_value(last)
        return [f"is up to {shown}", f"is after {shown}"]
    if feature.part in ("month", "weekday"):
        names, first = (
            (list(calendar.month_name), 1) if feature.part == "month" else (list(calendar.day_name), 0)
        )
        spans = names[first : int(threshold) + 1], names[int(threshold) + 1 :]
        return [f"is {' to '.join(dict.fromkeys(span[:1] + span[-1:]))}" if span else "" for span in spans]
    if feature.part or feature.origin:
        shown = str(feature.origin + int(np.floor(threshold)))
    else:
        shown = f"{threshold:.7g}" if abs(threshold) < 1e5 else f"{threshold:.15g}"
    return [f"<= {shown}", f"> {shown}"]
