"""The inverse link function: from a raw score to a mean on the fitted scale, or to probabilities."""

import operator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from weald.errors import require_intact


@dataclass(frozen=True)
class Bounds:
    """The least and the greatest value of each target, on the fitted scale. Either may be infinite."""

    lows: tuple[float, ...]
    highs: tuple[float, ...]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.lows, self.highs)

    def union(self, other: "Bounds") -> "Bounds":
        return Bounds(tuple(map(min, self.lows, other.lows)), tuple(map(max, self.highs, other.highs)))

    def check(self, n_outputs: int) -> None:
        sized = len(self.lows) == len(self.highs) == n_outputs
        require_intact(sized and all(map(operator.le, self.lows, self.highs)), "the bounds")


@dataclass(frozen=True)
class Link:
    """identity  the raw score itself, kept within `bounds`
    exp       its exponential
    shares    the raw scores are probabilities. If `power` is not 1 (temperature scaling), each becomes
              (p + `floor`) ** `power`, and they are scaled to add up to one
    softmax   the raw scores are logarithms of probabilities, up to a constant

    After scaling, each class gets its minimum probability in `least`, and the rest is divided in proportion.
    A single target with two classes has one raw score, the second class's. The first class's is 1 minus it
    under "shares", and 0 under "softmax". `classes_per_target` is empty for regression.
    """

    kind: Literal["identity", "exp", "shares", "softmax"] = "identity"
    classes_per_target: tuple[int, ...] = ()
    power: float = 1.0
    floor: float = 0.0
    least: tuple[float, ...] = ()
    bounds: Bounds | None = None

    @property
    def plain(self) -> "Link":
        """Without calibration or bounds: the link of one member."""
        return Link(self.kind, self.classes_per_target)

    @property
    def has_one_score(self) -> bool:
        return len(self.classes_per_target) == 1 and self.classes_per_target[0] <= 2

    def __call__(self, raw: np.ndarray) -> np.ndarray:
        """Outputs are along the last axis. For classes, each target's probabilities follow the last's."""
        if not self.classes_per_target:
            values = np.exp(raw) if self.kind == "exp" else raw
            return values if self.bounds is None else self.bounds(values)
        if self.classes_per_target == (1,):
            return np.ones_like(raw)
        if self.has_one_score:
            raw = np.concatenate([1 - raw if self.kind == "shares" else np.zeros_like(raw), raw], axis=-1)
        if self.kind == "shares" and self.power == 1:
            return raw
        scores = self.power * np.log(np.maximum(raw, 0) + self.floor) if self.kind == "shares" else raw
        odds = [np.exp(own - own.max(axis=-1, keepdims=True)) for own in self.by_target(scores)]
        shares = np.concatenate([own / own.sum(axis=-1, keepdims=True) for own in odds], axis=-1)
        return shares * (1 - sum(self.least)) + self.least if self.least else shares

    def by_target(self, probabilities: np.ndarray) -> list[np.ndarray]:
        if len(self.classes_per_target) == 1:
            return [probabilities]
        return np.split(probabilities, np.cumsum(self.classes_per_target[:-1]), axis=-1)

    def check(self, n_outputs: int) -> None:
        for_classes = self.kind in ("shares", "softmax")
        require_intact(
            for_classes == bool(self.classes_per_target) and min(self.classes_per_target, default=1) > 0,
            "the link",
        )
        require_intact(
            0 < self.power < 1e3 and 0 <= self.floor <= 1 and (self.floor or self.power == 1), "the link"
        )
        sized = len(self.least) in (0, *self.classes_per_target[:1]) and len(self.classes_per_target) <= 1
        require_intact(
            not self.least or (sized and min(self.least) >= 0 and sum(self.least) <= 1), "the link"
        )
        if self.bounds is not None:
            self.bounds.check(0 if for_classes else n_outputs)
        require_intact(
            not for_classes or n_outputs == (1 if self.has_one_score else sum(self.classes_per_target)),
            "the outputs",
        )
