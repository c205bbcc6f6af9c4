"""A short digest of an encoded table, by which a model recognises the rows that it was fitted on."""

import hashlib
from typing import Any

import numpy as np

_MOST_ROWS = 256
_FEWEST_ROWS = 4
_MOST_CELLS = 2**13


def fingerprint(matrix: Any) -> str:
    """A digest of the shape and of evenly spaced rows, the same for any float type, order or storage."""
    n_rows, n_columns = matrix.shape
    n_sampled = min(n_rows, _MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // max(n_columns, 1)))
    sample = matrix[np.arange(n_sampled) * (n_rows - 1) // max(n_sampled - 1, 1)]
    if isinstance(sample, np.ndarray):
        cells = sample.ravel()
        places = np.flatnonzero(cells)
        values = cells[places]
    else:
        sample = sample.tocoo()
        sample.sum_duplicates()
        sample.eliminate_zeros()
        places = sample.row.astype(np.int64) * n_columns + sample.col
        order = places.argsort()
        places, values = places[order], sample.data[order]
    values = values.astype("<f8")
    values[values != values] = np.nan  # NaNs differ in their bits.
    digest = hashlib.sha256(f"{n_rows}x{n_columns}".encode())
    digest.update(places.astype("<i8").tobytes())
    digest.update(values.tobytes())
    return digest.hexdigest()[:32]
