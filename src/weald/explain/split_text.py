"""One tree in words: what each split asks of the user's columns, and what each node predicts."""

import calendar
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from weald.explain import subject
from weald.model.model import Model
from weald.runtime.results import printable
from weald.table.categories import MISSING, UNSEEN
from weald.table.column import Column
from weald.table.features import Feature, Lookup, WordFlag
from weald.trees.nodes import NONE

GAPS_NOTE = "A missing value or an unseen level follows the branch with more rows, unless a rule names it."

_PARTS = {"day": "day of the month", "dayofyear": "day of the year", "week": "ISO week"}

_ROLES = {"residual": "its residual tree", "trend": "the trend in time", "outlier": "its tree of outliers"}


class Questions:
    """`number` counts a forest's members, or any other model's trees."""

    def __init__(self, model: Model, number: int) -> None:
        ensemble = self._ensemble = model.ensemble
        step = ensemble.trees_per_member if ensemble.averaged else 1
        self.number = subject.require_position(number, ensemble.n_trees // step, "tree")
        self.model, self.tree = model, self.number * step
        self.nodes = ensemble.nodes(self.tree)
        # A booster's tree predicts nothing alone: it adds to a score.
        self.is_addend = not ensemble.averaged

    def column_at(self, node: int) -> Column:
        return self.model.schema.columns[self._feature(node).source]

    def _feature(self, node: int) -> Feature:
        return self.model.schema.features[self.nodes.feature[node]]

    def asks_for_word(self, node: int) -> bool:
        """Whether a split is on a word among numbers or dates."""
        return self._feature(node).operation == "word"

    def name_at(self, node: int) -> str:
        """What a split asks about."""
        feature, name = self._feature(node), self.column_at(node).name
        name = name if isinstance(name, str) else f"column {name}"
        if feature.operation == "remainder":
            return f"{name} modulo {feature.step}"
        return (
            name
            if feature.part in (None, "elapsed")
            else f"{_PARTS.get(feature.part, feature.part)} of {name}"
        )

    def answers_at(self, node: int, most_levels: int = 12) -> list[str]:
        """What holds on a split's left and on its right, to follow its name."""
        nodes, column, feature = self.nodes, self.column_at(node), self._feature(node)
        gap_side = int(nodes.missing_right[node])
        if column.kind == "category":
            sent, gap_side = self._sides_of_levels(node)
            possible = self._levels_reaching(node)
            sets = [np.flatnonzero(possible & (sent == side)) for side in (0, 1)]
            answers = [_one_of(column, own, other, most_levels) for own, other in (sets, sets[::-1])]
        else:
            answers = _either_side(column, feature, float(nodes.threshold[node]))
        if self.asks_for_word(node):  # A flag is never missing.
            return answers
        if not answers[gap_side]:
            return ["is present", "is missing"] if gap_side else ["is missing", "is present"]
        # Training rows saw cross-fitted scores, so a cut can leave every level's final score on one side.
        answers = [answer or "is none of its levels" for answer in answers]
        sizes = nodes.size[[nodes.left[node], nodes.right[node]]]
        if sizes[gap_side] <= sizes[1 - gap_side]:
            answers[gap_side] += " or missing"
        return answers

    def _sides_of_levels(self, node: int) -> tuple[np.ndarray, int]:
        """The side to which each level goes, and that of a gap."""
        feature, cut = self._feature(node), self.nodes.threshold[node]
        assert isinstance(feature, Lookup)
        values = feature.by_code(len(self.column_at(node).categories))
        sides = np.where(np.isnan(values), self.nodes.missing_right[node], values > cut)
        return sides[:UNSEEN], int(sides[MISSING])

    def _levels_reaching(self, node: int) -> np.ndarray:
        possible, source = np.ones(len(self.column_at(node).categories), bool), self._feature(node).source
        while (parent := self.nodes.parent[node]) != NONE:
            if self._feature(parent).source == source:
                possible &= self._sides_of_levels(parent)[0] == (node == self.nodes.right[parent])
            node = parent
        return possible

    @cached_property
    def values(self) -> np.ndarray:
        """Nodes by outputs: class shares, values in the target's units, or what a booster's tree adds."""
        nodes, model = self.nodes, self.model
        if self.is_addend:
            return nodes.value * nodes.weight
        linked = model.link.plain(nodes.value + self._ensemble.base)
        return model.outcome.to_own_units(linked)

    def verdict_at(self, node: int) -> str:
        values, classes = self.values[node], self.model.outcome.classes
        if self.is_addend:
            return ", ".join(f"{value:+.4g}" for value in values)
        if not classes:
            return ", ".join(map(subject.shown_value, values))
        heads = zip(classes, self.model.link.by_target(values), strict=True)
        return ", ".join(
            f"{printable(labels[shares.argmax()])} ({shares.max():.0%})" for labels, shares in heads
        )

    def heading(self) -> str:
        model = self.model
        if not self.is_addend:
            others = [_ROLES[role] for role in self._ensemble.roles[1:]]
            rest = f" before {' and '.join(others)}" if others else ""
            return f"Tree {self.number}, which predicts {subject.target_name(model)}{rest}"
        scale = subject.raw_scale(model, self.nodes.slot if self.nodes.width == 1 else None)
        return f"Tree {self.number}, which adds to {scale.removesuffix(' (up to a constant)')}"


def _one_of(column: Column, own: np.ndarray, other: np.ndarray, most: int) -> str:
    def quoted(codes: Any) -> list[str]:
        return [f'"{printable(column.categories[code], 40)}"' for code in codes]

    if len(own) <= 1:
        return "".join(f"is {level}" for level in quoted(own))
    if column.ordered and len(own) > 2 and own[-1] - own[0] == len(own) - 1:
        return "is from {} to {}".format(*quoted(own[[0, -1]]))
    if len(own) > max(len(other), min(most, 3)) and len(other):
        return "is not " + _one_of(replace(column, ordered=False), other, own, most).removeprefix("is ")
    more = f" and {len(own) - most:,} more" if len(own) > most else ""
    return f"is one of {', '.join(quoted(own[:most]))}{more}"


def _either_side(column: Column, feature: Feature, cut: float) -> list[str]:
    """An empty answer means that no value goes that way."""
    if isinstance(feature, WordFlag):
        word = f'"{printable(column.words[feature.word], 40)}"'
        return [f"is not {word}", f"is {word}"]
    if np.isinf(cut) and cut > 0:
        return ["is present", ""]
    if column.kind == "boolean":
        return ["is False", "is True"] if 0 <= cut < 1 else ["is present", ""][:: 1 if cut >= 1 else -1]
    if feature.part == "elapsed":
        last = pd.Timestamp(feature.origin + int(np.floor(cut)) * feature.step, unit="s")
        shown = str(last) if last.second else subject.shown_value(last)
        return [f"is up to {shown}", f"is after {shown}"]
    if feature.part in ("month", "weekday"):
        names, first = (
            (list(calendar.month_name), 1) if feature.part == "month" else (list(calendar.day_name), 0)
        )
        spans = names[first : int(cut) + 1], names[int(cut) + 1 :]
        return [f"is {' to '.join(dict.fromkeys(span[:1] + span[-1:]))}" if span else "" for span in spans]
    if feature.part or feature.origin:
        shown = str(feature.origin + int(np.floor(cut)))
    else:
        shown = f"{cut:.7g}" if abs(cut) < 1e5 else f"{cut:.15g}"
    return [f"<= {shown}", f"> {shown}"]
