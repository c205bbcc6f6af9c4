"""A model's raw scores when some features of each row are replaced.

Permutation importance, partial dependence and decision boundaries are all computed from these.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from weald.explain.kernels.perturbation import MOST_VARIANTS, varied_scores
from weald.model.ensemble import Ensemble
from weald.model.model import Core
from weald.runtime.threads import thread_map
from weald.trees.matrix import dense
from weald.trees.prediction import add_trees

Summary = TypeVar("Summary")

_CHUNK_CELLS = 1 << 19
_MOST_CHUNK_ROWS = 1 << 11


@dataclass(frozen=True, eq=False)
class PerturbedPredictor:
    core: Core
    features: Any  # An array, or sparse rows.
    n_threads: int
    counted: np.ndarray | None = None  # Shape (members, rows): who predicts each row. By default, all.

    @cached_property
    def raw(self) -> np.ndarray:
        """The raw scores with nothing replaced, of shape (rows, outputs)."""
        if self.counted is None:
            return self.core.raw(self.features, self.n_threads)
        assert isinstance(self.core, Ensemble)
        n_rows = self.counted.shape[1]
        words = np.packbits(np.pad(self.counted, [(0, 0), (0, -n_rows % 64)]), axis=1, bitorder="little")
        wanted, sums = np.ascontiguousarray(words).view(np.int64), np.zeros((n_rows, self.core.n_outputs))
        add_trees(self.core.trees, self.features, sums, self.n_threads, self.core.per_tree(wanted))
        return self.core.base + sums / self.counted.sum(axis=0)[:, None]

    def map(
        self,
        players: np.ndarray,
        n_variants: int,
        variants: Callable[[slice], np.ndarray],
        summarise: Callable[[slice, np.ndarray], Summary],
    ) -> list[Summary]:
        """Calls `summarise` on the raw scores of each chunk of rows, of shape (rows, players, variants,
        outputs).

        A player is a set of features that are replaced together. `players` has each feature's player, or
        `FIXED` if it is never replaced. `variants` gives a chunk's new values, of shape (rows, features,
        variants). It may give one row for all.
        """
        core, (n_rows, n_features) = self.core, self.features.shape
        cells = n_variants * (int(players.max()) + 1) * core.n_outputs + n_features * min(n_variants, 8)
        # The chunks do not depend on the threads, so neither do sums over them.
        step = int(np.clip(_CHUNK_CELLS // cells, 16, _MOST_CHUNK_ROWS))
        n_chunks = max(-(-n_rows // (2 * step)) * 2, min(8, n_rows // 128))
        step = -(-n_rows // n_chunks)
        chunks = [slice(start, start + step) for start in range(0, n_rows, step)]
        if not isinstance(core, Ensemble):
            return [summarise(rows, self._by_scoring(rows, players, variants(rows))) for rows in chunks]
        own = self.raw
        scales = np.full(n_rows, core.scale) if self.counted is None else 1 / self.counted.sum(axis=0)

        def work(rows: slice) -> Summary:
            cells, every = dense(self.features[rows]), variants(rows)
            wanted = None if self.counted is None else core.per_tree(self.counted[:, rows])
            parts = [
                varied_scores(core.trees, cells, some, players, own[rows], scales[rows], wanted)
                for some in np.array_split(every, -(-n_variants // MOST_VARIANTS), axis=2)
            ]
            return summarise(rows, (parts[0] if len(parts) == 1 else np.concatenate(parts, 3)).swapaxes(2, 3))

        return thread_map(work, chunks, self.n_threads)

    def _by_scoring(self, rows: slice, players: np.ndarray, variants: np.ndarray) -> np.ndarray:
        """For a model that is not made of trees."""
        cells = dense(self.features[rows])
        raw = np.empty((len(cells), players.max() + 1, variants.shape[2], self.core.n_outputs))
        for player, variant in np.ndindex(raw.shape[1:3]):
            varied = np.where(players == player, variants[:, :, variant], cells)
            raw[:, player, variant] = self.core.raw(varied, self.n_threads)
        return raw
