"""The ranks of a dense table, computed once for all the trees."""

from typing import NamedTuple

import numpy as np

from weald.dataset.ranks.columns import (
    BRIEF_VALUES,
    MOST_SHORT_RANKS,
    VALUES_A_THREAD,
    rank_columns,
    spans_of,
    top_rank,
    varying_features,
)
from weald.dataset.ranks.sorting import FIBONACCI
from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers
from weald.runtime.simd import LANES, PADDING
from weald.runtime.threads import thread_map
from weald.trees.matrix import as_matrix


class Ranks(NamedTuple):
    """The ranks, stored twice: by column for partitions of large nodes, and by row for the split search.

    A row is a series of blocks, each of `block_width` columns that one SIMD vector holds. A column's position in the
    row is its "place". Places are random, so that neighbouring columns, which are often alike, are not tried together.
    """

    by_column: Buffer
    by_row: Buffer
    n_rows: int
    n_blocks: int
    block_width: int
    features: Buffer  # The feature at each place of a row,
    places: Buffer  # and the place of each feature. A constant one has none.
    n_places: int
    columns: Buffer
    values: Buffer  # Column after column, the largest value of each rank.
    top: int  # Above every rank: the rank that missing values get when they are to go right.


def most_ranks(n_rows: int, n_features: int) -> int:
    """The most ranks a column for the sampled search: few enough that their values are small beside the table."""
    return min(MOST_SHORT_RANKS, max(1024, max(1 << 20, 2 * n_rows) // n_features))


def rank_table(features: np.ndarray, limit: int, seed: int, n_threads: int) -> Ranks:
    n_rows, n_features = features.shape
    matrix, numbers = as_matrix(features), np.arange(n_features + 1)
    by_column, columns, values = rank_columns(
        matrix, numbers * matrix.feature_step, numbers * n_rows, limit, n_threads
    )
    varying = varying_features(columns)
    order = varying[np.argsort((varying + seed % 1009) ** 2 * FIBONACCI, kind="stable")]
    unarranged = Ranks(by_column, by_column, n_rows, 0, 0, order, order, 0, columns, values, 0)
    return arranged(unarranged, order, n_threads)


def arranged(ranks: Ranks, features: np.ndarray, n_threads: int) -> Ranks:
    """The ranks with rows that hold these features, in this order. No search sees any other."""
    n_blocks, places = -(-len(features) // LANES), np.zeros(len(ranks.columns), np.int64)
    places[features] = np.arange(len(features))
    ranks = ranks._replace(
        by_row=np.empty(ranks.n_rows * len(features) + PADDING, ranks.by_column.dtype),
        n_blocks=n_blocks,
        block_width=-(-len(features) // max(1, n_blocks)),
        features=features,
        places=places,
        n_places=len(features),
        top=top_rank(ranks.by_column),
    )
    n_threads = max(1, min(n_threads, ranks.by_row.size // (4 * VALUES_A_THREAD)))
    spans = spans_of(ranks.n_rows, n_threads)
    thread_map(
        lambda span: _transpose(ranks, *span), spans, n_threads, brief=ranks.by_row.size < BRIEF_VALUES
    )
    return ranks


@kernel
def _transpose(table: Ranks, first: int, last: int) -> None:
    ranks = pointers(table)
    for start in range(first, last, 128):
        for place in range(ranks.n_places):
            column = ranks.by_column + ranks.features[place] * ranks.n_rows
            for row in range(start, min(start + 128, last)):
                ranks.by_row[row * ranks.n_places + place] = column[row]
