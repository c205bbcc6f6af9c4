"""A network's inputs: an embedding row for each categorical feature, and robustly scaled numbers."""

from dataclasses import dataclass

import numpy as np

from weald.errors import require_intact

UNKNOWN = 0  # The row of every embedding that stands for an unseen category.
LARGEST = 1e150  # Infinities become this, whose square is still finite.
_SOFT_LIMIT = 3


@dataclass(frozen=True, eq=False)
class CategoricalInput:
    """Row `i + 1` of the embedding is for `values[i]`. They are sorted, and NaN (missing) is last."""

    feature: int
    values: np.ndarray
    width: int
    unseen_feature: int | None = None  # A flag for unseen categories, which like missing values are NaN.

    @property
    def n_rows(self) -> int:
        return len(self.values) + 1

    def rows(self, features: np.ndarray) -> np.ndarray:
        given = features[:, self.feature]
        at = np.searchsorted(self.values, given)
        found = np.append(self.values, 0)[at]
        known = (at < len(self.values)) & ((found == given) | np.isnan(given))
        if self.unseen_feature is not None:
            known &= features[:, self.unseen_feature] == 0
        return np.where(known, at + 1, UNKNOWN)


@dataclass(frozen=True, eq=False)
class Inputs:
    categoricals: tuple[CategoricalInput, ...]
    numbers: np.ndarray  # Positions among the features.
    scaling: np.ndarray  # For each number: its median, its spread, and the least and most that it may be.
    knots: np.ndarray  # For each of the first few numbers, the ends of its linear pieces.
    flagged: np.ndarray  # The features whose missing values get a flag.

    def embedding_rows(self, features: np.ndarray) -> np.ndarray:
        """The row to look up in each embedding, of shape (rows, categoricals)."""
        found = np.empty((len(features), len(self.categoricals)), np.int32)
        for at, categorical in enumerate(self.categoricals):
            found[:, at] = categorical.rows(features)
        return found

    def scaled(self, features: np.ndarray) -> np.ndarray:
        """Shape (rows, numbers + flags): the scaled numbers, and then the flags for missing values."""
        return np.hstack(
            [robust_scale(features[:, self.numbers], self.scaling), np.isnan(features[:, self.flagged])]
        )

    def pieces(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each piece starts, and the slope that takes it from 0 to 1. An empty piece stays at 0."""
        lengths = np.diff(self.knots)
        return self.knots[:, :-1], (lengths > 1e-6) / np.maximum(lengths, 1e-6)

    def check(self, n_features: int) -> None:
        used = [one.feature for one in self.categoricals] + [
            one.unseen_feature or 0 for one in self.categoricals
        ]
        for positions in (np.array(used, object), self.numbers, self.flagged):
            inside = positions.ndim == 1 and positions.dtype.kind in "iO"
            require_intact(inside and all(0 <= at < n_features for at in positions), "the network's inputs")
        require_intact(
            all(is_matrix(one.values[None], 1, finite=False) for one in self.categoricals), "the categories"
        )
        require_intact(is_matrix(self.scaling, 4, len(self.numbers)) and self.scaling[1].all(), "the scaling")
        require_intact(is_matrix(self.knots) and len(self.knots) <= len(self.numbers), "the knots")


def robust_scale(values: np.ndarray, scaling: np.ndarray) -> np.ndarray:
    """Robust scaling with smooth clipping, as in RealMLP. A missing value becomes the median."""
    median, spread, least, most = scaling
    scaled = np.clip(values, least, most, dtype=np.float64)
    scaled -= median
    with np.errstate(over="ignore"):
        scaled /= spread
    scaled.clip(-LARGEST, LARGEST, out=scaled)
    scaled /= np.sqrt(1 + np.square(scaled / _SOFT_LIMIT))
    scaled[np.isnan(scaled)] = 0
    return scaled


def is_matrix(
    array: np.ndarray, n_rows: int | None = None, n_columns: int | None = None, *, finite: bool = True
) -> bool:
    """Whether a stored array is a matrix of floats, with as many rows and columns as are asked for."""
    return (
        array.ndim == 2
        and array.dtype.kind == "f"
        and n_rows in (None, array.shape[0])
        and n_columns in (None, array.shape[1])
        and (not finite or bool(np.isfinite(array).all()))
    )
