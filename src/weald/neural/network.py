"""A trained network as plain arrays. It predicts with NumPy, so a shipped model needs no PyTorch."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from weald.errors import InputError, require_intact
from weald.neural.inputs import Inputs, is_matrix

_BLOCK = 1024


@dataclass(frozen=True, eq=False)
class Output:
    """The raw score is `offset + scale * x`: x is the last layer's value or, if `bounded`, its sigmoid."""

    offset: float = 0.0
    scale: float = 1.0
    bounded: bool = False

    def __call__(self, last: np.ndarray) -> np.ndarray:
        return self.offset + self.scale * (expit(last) if self.bounded else last)


@dataclass(frozen=True, eq=False)
class Member:
    """Numbers and all the embeddings, side by side, pass through layers with ReLU between them."""

    inputs: Inputs
    tables: tuple[np.ndarray, ...]  # One embedding for each categorical input.
    # Shape (numbers, pieces, width). A number's embedding is the sum of the pieces below it.
    piece_vectors: np.ndarray
    weights: tuple[np.ndarray, ...]  # Shape (inputs, outputs), with batch normalisation folded in.
    biases: tuple[np.ndarray, ...]

    def __call__(self, features: np.ndarray) -> np.ndarray:
        # In float64, so that a row's prediction does not depend on the other rows in its batch.
        weights = [weight.astype(np.float64) for weight in self.weights]
        last = np.empty((len(features), len(self.biases[-1])))
        for start in range(0, len(features), _BLOCK):
            values = self._first(features[start : start + _BLOCK])
            for depth, (weight, bias) in enumerate(zip(weights, self.biases, strict=True)):
                values = (np.maximum(values, 0, out=values) if depth else values) @ weight
                values += bias
            last[start : start + _BLOCK] = values
        return last

    def _first(self, features: np.ndarray) -> np.ndarray:
        numbers, (starts, slopes) = self.inputs.scaled(features), self.inputs.pieces()
        filled = (numbers.T[: len(starts), :, None] - starts[:, None]) * slopes[:, None]
        looked_up = map(np.ndarray.__getitem__, self.tables, self.inputs.embedding_rows(features).T)
        return np.hstack([numbers, *(filled.clip(0, 1, out=filled) @ self.piece_vectors), *looked_up])

    def check(self, n_features: int) -> None:
        inputs, vectors = self.inputs, self.piece_vectors
        inputs.check(n_features)
        require_intact(len(self.tables) == len(inputs.categoricals), "the embeddings")
        for table, categorical in zip(self.tables, inputs.categoricals, strict=True):
            require_intact(is_matrix(table, categorical.n_rows, categorical.width), "an embedding")
        require_intact(vectors.shape[:-1] == inputs.knots[:, 1:].shape, "the numbers' embeddings")
        require_intact(is_matrix(vectors.reshape(1, -1)), "the numbers' embeddings")
        require_intact(0 < len(self.weights) == len(self.biases), "the layers")
        width = self._first(np.zeros((1, n_features))).shape[1]
        for weight, bias in zip(self.weights, self.biases, strict=True):
            require_intact(is_matrix(weight, width) and is_matrix(bias[None], 1, weight.shape[1]), "a layer")
            width = weight.shape[1]


@dataclass(frozen=True, eq=False)
class Network:
    """The mean of some members. The first was trained on every row, and its embeddings are the ones shown."""

    kind: ClassVar[str] = "network"

    members: tuple[Member, ...]
    output: Output

    @property
    def n_outputs(self) -> int:
        return len(self.members[0].biases[-1])

    def raw(self, features: Any, n_threads: int) -> np.ndarray:
        require_dense(features)
        return np.mean([self.output(member(features)) for member in self.members], axis=0)

    def check(self, n_features: int) -> None:
        for member in self.members:
            member.check(n_features)
        require_intact(len({len(member.biases[-1]) for member in self.members}) == 1, "the members")
        require_intact(np.isfinite([self.output.offset, self.output.scale]).all(), "the output")


def require_dense(features: Any) -> None:
    if not isinstance(features, np.ndarray):
        raise InputError("A network does not take a sparse matrix. Pass X.toarray(), or use a forest.")
