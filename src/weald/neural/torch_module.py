"""The network as PyTorch trains it. `freeze` turns it into the arrays of `weald.neural.network`."""

from itertools import groupby

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from weald.neural.inputs import Inputs
from weald.neural.network import Member

N_NOISE_PATTERNS = 4096
_NUMBER_WIDTH = 6
_EMBEDDING_DEVIATION = 0.01  # Small, so that distances between categories are learned, not random.
_EPSILON = 1e-5


def tensor(values: np.ndarray) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


class Buffered(nn.Module):
    def keep(self, **tensors: Tensor) -> None:
        """Holds tensors that are not trained, but move to the device with the module."""
        for name, value in tensors.items():
            self.register_buffer(name, value)


class Embeddings(Buffered):
    """Embeddings of one width share a table, so that a wide frame needs few lookups."""

    offsets: Tensor

    def __init__(self, inputs: Inputs, random: np.random.Generator) -> None:
        super().__init__()
        self.tables = nn.ParameterList()
        self.sizes: list[list[int]] = []
        for width, alike in groupby(inputs.categoricals, lambda categorical: categorical.width):
            self.sizes.append([categorical.n_rows for categorical in alike])
            start = random.standard_normal((sum(self.sizes[-1]), width), np.float32) * _EMBEDDING_DEVIATION
            self.tables.append(nn.Parameter(tensor(start)))
        offsets = [sum(sizes[:at]) for sizes in self.sizes for at in range(len(sizes))]
        self.keep(offsets=torch.tensor(offsets, dtype=torch.int64))

    def forward(self, embedding_rows: Tensor) -> list[Tensor]:
        groups = (embedding_rows + self.offsets).split(list(map(len, self.sizes)), 1) if self.sizes else ()
        return [
            table.index_select(0, rows.flatten()).view(len(embedding_rows), -1)
            for table, rows in zip(self.tables, groups, strict=True)
        ]

    def by_input(self) -> list[Tensor]:
        """Views of the tables, one for each categorical input."""
        pairs = zip(self.tables, self.sizes, strict=True)
        return [part for table, sizes in pairs for part in table.detach().split(sizes)]


class Pieces(Buffered):
    """The piecewise linear embedding of numbers (Gorishniy, Rubachev and Babenko, 2022)."""

    starts: Tensor
    slopes: Tensor
    means: Tensor

    def __init__(self, inputs: Inputs, sample: Tensor, random: np.random.Generator) -> None:
        super().__init__()
        starts, slopes = inputs.pieces()
        self.keep(starts=tensor(starts[:, None]), slopes=tensor(slopes[:, None]))
        self.keep(means=self._filled(sample).mean(1, keepdim=True))
        deviation = 0.5 / starts.shape[1] ** 0.5
        self.vectors = nn.Parameter(tensor(random.normal(0, deviation, (*starts.shape, _NUMBER_WIDTH))))

    def _filled(self, numbers: Tensor) -> Tensor:
        columns = numbers.T[: len(self.starts)].contiguous()
        return (columns[:, :, None] - self.starts).mul_(self.slopes).clamp_(0, 1)

    def forward(self, numbers: Tensor) -> Tensor:
        return (self._filled(numbers).sub_(self.means) @ self.vectors).transpose(0, 1).flatten(1)


class Layer(Buffered):
    """Linear, ReLU, batch normalisation and dropout.

    Generating a dropout mask is slower than the matrix product. So masks are generated once, and `patterns`
    picks one for each row.
    """

    masks: Tensor

    def __init__(self, n_in: int, n_out: int, dropout: float, random: np.random.Generator) -> None:
        super().__init__()
        bound = max(n_in, 1) ** -0.5
        self.weight = nn.Parameter(tensor(random.uniform(-bound, bound, (n_out, n_in))))
        self.bias = nn.Parameter(tensor(random.uniform(-bound, bound, n_out)))
        self.norm = nn.BatchNorm1d(n_out, _EPSILON)
        self.kept_share = 1 - dropout
        uniforms = random.random(N_NOISE_PATTERNS + n_out, np.float32) < self.kept_share
        self.keep(masks=tensor(uniforms / self.kept_share))

    def forward(self, values: Tensor, patterns: Tensor | None) -> Tensor:
        values = self.norm(functional.linear(values, self.weight, self.bias).relu_())
        if patterns is None or self.kept_share == 1:
            return values
        return values * self.masks.to(values.dtype).unfold(0, values.shape[1], 1).index_select(0, patterns)


class Module(nn.Module):
    def __init__(
        self,
        inputs: Inputs,
        sample: Tensor,
        layers: tuple[int, ...],
        dropout: float,
        start: np.ndarray,
        random: np.random.Generator,
    ) -> None:
        """`sample` is some rows' scaled numbers, and `start` is the last layer's first bias."""
        super().__init__()
        self.inputs = inputs
        self.embeddings = Embeddings(inputs, random)
        self.pieces = Pieces(inputs, sample, random)
        embedded = len(inputs.knots) * _NUMBER_WIDTH + sum(
            categorical.width for categorical in inputs.categoricals
        )
        widths = [sample.shape[1] + embedded, *layers]
        self.layers = nn.ModuleList(
            Layer(n_in, n_out, dropout, random) for n_in, n_out in zip(widths, layers, strict=False)
        )
        deviation = 0.1 / max(widths[-1], 1) ** 0.5
        self.weight = nn.Parameter(tensor(random.normal(0, deviation, (len(start), widths[-1]))))
        self.bias = nn.Parameter(tensor(start))

    def forward(
        self, numbers: Tensor, embedding_rows: Tensor, patterns: Tensor | None = None, half: bool = False
    ) -> Tensor:
        """With `half`, the hidden layers multiply in bfloat16. Weights and the last layer never do."""
        pieces = [self.pieces(numbers)] if len(self.inputs.knots) else []
        values = torch.cat([numbers, *pieces, *self.embeddings(embedding_rows)], 1)
        with torch.autocast("cuda" if values.is_cuda else "cpu", torch.bfloat16, half):
            for layer in self.layers:
                values = layer(values, patterns)
        return functional.linear(values.float(), self.weight, self.bias)

    def freeze(self) -> Member:
        """Each normalisation, and the centring of the pieces, is affine, so it folds into the next layer."""
        vectors = _array(self.pieces.vectors)
        centres = (_array(self.pieces.means) @ vectors).ravel()
        n_plain = len(self.inputs.numbers) + len(self.inputs.flagged)
        n_embedded = sum(categorical.width for categorical in self.inputs.categoricals)
        scale, shift = np.ones(1, np.float32), np.pad(-centres, (n_plain, n_embedded))
        weights, biases = [], []
        for layer in (*self.layers, self):
            weight = _array(layer.weight)
            weights.append((weight * scale).T.copy())
            biases.append(_array(layer.bias) + (weight * shift).sum(axis=1))
            if isinstance(layer, Layer):
                scale = _array(layer.norm.weight) / np.sqrt(_array(layer.norm.running_var) + _EPSILON)
                shift = _array(layer.norm.bias) - scale * _array(layer.norm.running_mean)
        tables = tuple(map(_array, self.embeddings.by_input()))
        return Member(self.inputs, tables, vectors, tuple(weights), tuple(biases))


def _array(values: object) -> np.ndarray:
    assert isinstance(values, Tensor)
    return values.detach().cpu().numpy().copy()
