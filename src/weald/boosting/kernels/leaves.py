"""The values of the leaves of a grown tree."""

from weald.boosting.kernels.grower import ids_of, leaves_of
from weald.boosting.kernels.inputs import NEWTON_STEP, RowState, StageParams
from weald.boosting.kernels.splitting import best_step
from weald.boosting.kernels.thread_group import barrier
from weald.boosting.kernels.workspace import IN_BAG, ThreadWorkspace, TreeLimits
from weald.runtime.jit import inner
from weald.runtime.pointers import Buffer


@inner
def set_leaf_values(
    rows: RowState,
    params: StageParams,
    limits: TreeLimits,
    workspace: ThreadWorkspace,
    n_leaves: int,
    unit: float,
) -> bool:
    """Gives each leaf a Newton step or, if the loss asks for it, a quantile of its residuals."""
    tree_group, leaves = workspace.tree_group, leaves_of(workspace, limits, workspace.tree_group.thread)
    for number in range(n_leaves):
        leaf = leaves[number]
        leaf.value = params.learning_rate * unit * best_step(leaf.gradient, leaf.hessian, limits.l2, leaf)
    if params.leaf_quantile != NEWTON_STEP:
        if not barrier(tree_group):
            return False
        for number in range(tree_group.thread, n_leaves, tree_group.size):
            size = 0
            for thread in range(tree_group.size):
                leaf = leaves_of(workspace, limits, thread)[number]
                ids = ids_of(workspace, thread, IN_BAG) + leaf.starts[IN_BAG]
                for i in range(leaf.sizes[IN_BAG]):
                    workspace.residuals[size] = rows.targets[ids[i]] - rows.scores[ids[i]]
                    workspace.residual_weights[size] = rows.pairs[2 * ids[i] + 1]
                    size += 1
            leaf = leaves[number]
            step = _weighted_quantile(
                workspace.residuals, workspace.residual_weights, size, params.leaf_quantile * leaf.hessian
            )
            step = min(max(step, leaf.lowest * unit), leaf.highest * unit)
            for thread in range(tree_group.size):
                leaves_of(workspace, limits, thread)[number].value = params.learning_rate * step
    return barrier(tree_group)


@inner
def _weighted_quantile(values: Buffer, weights: Buffer, size: int, wanted: float) -> float:
    """The least value with at least the `wanted` weight at or below it (quickselect, without branches)."""
    pivot, passed = 0.0, 0
    while size and wanted > 0:
        pivot, below, equal = values[size * 5 // 13], passed, 0
        for i in range(size):
            below += weights[i] * (values[i] < pivot)
            equal += weights[i] * (values[i] == pivot)
        if below < wanted <= below + equal:
            break
        lower, n_kept = wanted <= below, 0
        passed = passed if lower else below + equal
        for i in range(size):
            value = values[i]
            values[n_kept], weights[n_kept] = value, weights[i]
            n_kept += value < pivot if lower else value > pivot
        size = n_kept
    return pivot
