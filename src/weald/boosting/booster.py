"""One run of boosting on a binned table. It advances a few stages a call, so that Python can stop it."""

from dataclasses import dataclass, replace

import numpy as np

from weald.boosting.kernels.inputs import COVER_UNIT, NEWTON_STEP, RowState, StageOutput, StageParams
from weald.boosting.kernels.layout import Layout
from weald.boosting.kernels.losses import Loss
from weald.boosting.kernels.simd_sums import whole_vectors
from weald.boosting.kernels.stages import run_stages
from weald.boosting.kernels.thread_group import ThreadGroup, new_flags, run_in_threads
from weald.boosting.kernels.workspace import TreeLimits, new_workspaces
from weald.model.ensemble import Ensemble
from weald.runtime.pointers import aligned_zeros
from weald.trees.storage import SPLIT, TREE, Trees, allocate, as_bytes, pack_index

_MIN_HESSIAN = 1e-3
_CELLS_A_CALL = 300_000_000  # About a tenth of a second.


@dataclass(frozen=True)
class BoosterParams:
    loss: Loss
    learning_rate: float
    max_leaves: int
    max_depth: int
    min_leaf: int
    column_share: float
    subsample: float
    l2: float


def _useful_threads(layout: Layout, limits: TreeLimits) -> int:
    """Threads share the work on rows, but must pass their histograms from core to core at every split."""
    on_rows = layout.n_cells + 6 * layout.n_rows
    return 1 + int((on_rows / (limits.max_leaves * (4 * layout.n_bins + 6_000))) ** 0.6)


class Booster:
    """Trains on the rows `trained`, and scores the rows `held` as it goes. Other rows play no part."""

    def __init__(
        self,
        layout: Layout,
        targets: np.ndarray,
        weights: np.ndarray | None,
        trained: np.ndarray | slice,
        held: np.ndarray | slice,
        params: BoosterParams,
        seed: int,
        n_threads: int,
    ) -> None:
        self._layout, self._params, self._seed = layout, params, seed
        self._scaled = params.loss.scale(targets, None if weights is None else weights[trained], trained)
        self._weight_unit = 1.0 if weights is None else float(weights[trained].mean())
        self._rows = rows = self._new_rows(weights, trained, held)
        self._scaled = replace(self._scaled, targets=rows.targets)  # Frees the first copy.
        self._total_weights = np.array(
            [abs(rows.weights[: len(targets)][part].sum(dtype=float)) for part in (trained, held)]
        )
        most_leaves = min(params.max_leaves, layout.n_rows // params.min_leaf, 2 ** min(params.max_depth, 30))
        self._limits = TreeLimits(
            max_leaves=max(2, most_leaves),
            max_depth=params.max_depth,
            min_leaf=params.min_leaf,
            columns_tried=max(1, round(params.column_share * layout.n_columns)),
            l2=float(params.l2),
            min_hessian=_MIN_HESSIAN,
            max_step=params.loss.max_step / params.learning_rate,
        )

        cells = layout.n_cells + 4 * layout.n_rows + layout.n_bins * self._limits.max_leaves // 2
        self._brief = cells * rows.n_outputs < _CELLS_A_CALL
        most_stages = params.loss.most_stages_a_call
        self.stages_a_call = int(np.clip(_CELLS_A_CALL // (cells * rows.n_outputs), 1, most_stages))
        if rows.n_outputs >= n_threads:
            n_groups, group_size = n_threads, 1
        else:
            n_groups = 1
            group_size = max(1, min(n_threads, rows.n_blocks, _useful_threads(layout, self._limits)))
        self._flags = new_flags(n_groups * group_size)
        rows_a_thread = -(-rows.n_blocks // group_size) * rows.block
        self._workspaces = [
            workspace
            for _ in range(n_groups)
            for workspace in new_workspaces(
                layout, self._limits, self._flags, group_size, rows_a_thread, n_groups
            )
        ]
        self.n_stages = 0
        self._grown: list[tuple[np.ndarray, ...]] = []
        self._losses: list[np.ndarray] = []

    def _new_rows(
        self, weights: np.ndarray | None, trained: np.ndarray | slice, held: np.ndarray | slice
    ) -> RowState:
        n_rows, n_outputs = self._layout.n_rows, len(self._scaled.base)
        step, block = whole_vectors(n_rows), whole_vectors(min(max(n_rows // 32, 64), 8192))
        n_blocks = -(-step // block)
        targets, signed = aligned_zeros(step, np.float32), aligned_zeros(step, np.float32)
        targets[:n_rows] = self._scaled.targets
        for part, sign in ((trained, 1), (held, -1)):
            signed[:n_rows][part] = sign if weights is None else weights[part] * (sign / self._weight_unit)
        scores = aligned_zeros(n_outputs * step, np.float32)
        scores[: n_outputs * step].reshape(n_outputs, step)[:] = self._scaled.start[:, None]
        derivatives = aligned_zeros(2 * n_outputs * step, np.float32)
        sums = np.zeros(n_blocks * 2 * (1 + n_outputs))
        return RowState(
            step, block, n_blocks, n_outputs, weights is not None, targets, signed, scores, derivatives,
            derivatives.view(np.int32), sums,
        )  # fmt: skip

    def advance(self, n_stages: int) -> None:
        grown = self._run(n_stages)
        places = np.arange(self._limits.max_leaves)
        is_leaf = (places < grown.n_leaves[:, None]).ravel()
        is_split = (places < grown.n_leaves[:, None] - 1).ravel()
        sizes = grown.sizes[is_leaf]
        covers = grown.covers[is_leaf] * (COVER_UNIT * self._weight_unit) if self._rows.weighted else sizes
        splits = as_bytes(grown.splits).reshape(-1, SPLIT.itemsize).compress(is_split, axis=0)
        self._grown.append((grown.n_leaves, splits, grown.values[is_leaf], sizes, covers))
        self._losses.append(grown.losses)
        self.n_stages += n_stages

    def _run(self, n_stages: int) -> StageOutput:
        loss, rows, size = self._params.loss, self._rows, len(self._workspaces)
        n_trees = n_stages * rows.n_outputs
        room = n_trees * self._limits.max_leaves
        grown = StageOutput(
            np.empty(n_trees, np.int64), np.empty(room, SPLIT), np.empty(room), np.empty(room, np.uint32),
            np.zeros(room, np.int64), np.empty((max(1, n_stages), 2)),
        )  # fmt: skip
        params = StageParams(
            loss_code=loss.code,
            loss_parameter=float(loss.parameter(self._scaled, rows.scores, rows.weights)),
            leaf_quantile=NEWTON_STEP if loss.leaf_quantile is None else float(loss.leaf_quantile),
            learning_rate=float(self._params.learning_rate),
            subsample=float(self._params.subsample),
            seed=self._seed << 30,
            first_stage=self.n_stages,
            n_stages=n_stages,
        )

        def work(thread: int) -> None:
            group = ThreadGroup(thread, size, self._flags)
            run_stages(self._layout, rows, self._limits, params, group, self._workspaces[thread], grown)

        run_in_threads(work, size, self._flags, brief=self._brief)
        return grown

    def curves(self, *, up_to_date: bool) -> np.ndarray:
        """Mean losses on the trained and the held rows, after 0, 1, 2, ... stages.

        A stage measures the losses before it. So the last entry costs one more pass, and is there only if `up_to_date`.
        """
        sums = np.concatenate([*self._losses, self._run(0).losses] if up_to_date else self._losses)
        with np.errstate(invalid="ignore"):
            return sums / self._total_weights * self._scaled.loss_unit

    def ensemble(self, n_stages: int) -> Ensemble:
        """The trees of the first `n_stages`."""
        n_outputs = self._rows.n_outputs
        n_leaves, splits, values, sizes, covers = map(np.concatenate, zip(*self._grown, strict=True))
        index = np.zeros(n_stages * n_outputs, TREE)
        index["n_values"] = n_leaves[: len(index)]
        index["n_splits"], index["width"], index["weight"] = index["n_values"] - 1, 1, 1.0
        index["slot"] = np.tile(self._scaled.slots, n_stages)
        trees: Trees = allocate(index, pack_index(index))
        count = len(trees.values)
        as_bytes(trees.splits)[:] = splits[: len(trees.splits)].ravel()
        trees.values[:], trees.sizes[:] = values[:count] * self._scaled.unit, sizes[:count]
        trees.covers[:], trees.impurities[:] = np.maximum(covers[:count], 1e-20), 0
        return Ensemble(trees, self._scaled.base, averaged=False, trees_per_member=n_outputs)
