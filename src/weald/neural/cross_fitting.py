"""Cross-fits a network's embeddings.

Networks trained apart do not share axes. So one is trained on every row and then held still, but for the
vectors of rare levels. For each fold, those start again from the unknown level's and learn from the other
folds alone. The layers above, being the same, give every fold's vectors one meaning. A common level keeps
its vector, in which no single target counts for much.
"""

from dataclasses import replace

import numpy as np
import torch

from weald.dataset.splits import folds
from weald.neural.cross_fitted_network import FoldedNetwork, row_hashes
from weald.neural.fit import Learner
from weald.neural.inputs import UNKNOWN
from weald.neural.network import Network
from weald.neural.trainer import Trainer

N_FOLDS = 5
_COMMON = 200  # Rows of one level.


def cross_fit(network: Network, learner: Learner, trainer: Trainer, epochs: int) -> FoldedNetwork:
    table, member = learner.table, network.members[0]
    levels = member.inputs.levels(table.features)
    is_rare = [
        np.bincount(column, minlength=len(vectors)) < _COMMON
        for column, vectors in zip(levels.T, member.tables, strict=True)
    ]
    has_rare = np.zeros(table.n_rows, bool)
    for marks, column in zip(is_rare, levels.T, strict=True):
        marks[UNKNOWN] = False
        has_rare |= marks[column]
    rare = tuple(map(np.flatnonzero, is_rare))
    n_folds = min(N_FOLDS, table.n_rows if table.groups is None else len(np.unique(table.groups)))
    if not has_rare.any() or n_folds < 2:
        nothing = tuple(rows[:0] for rows in rare)
        return FoldedNetwork(
            (member,), network.output, nothing, (), np.empty(0, np.int8), np.empty(0, np.uint64)
        )

    if learner.training is not table:  # A tiny table was trained on in another order.
        trained, trainer = trainer.module, learner.trainer(table, member.inputs)
        trainer.module = trained
    fold_of, vectors = np.empty(table.n_rows, np.int8), []
    for fold, (trained_rows, held) in enumerate(
        folds(table.n_rows, n_folds, groups=table.groups, seed=learner.random)
    ):
        fold_of[held] = fold
        task = f"Embedding fold {fold + 1} of {n_folds}"
        vectors.append(
            _learn_again(trainer, member.tables, rare, trained_rows[has_rare[trained_rows]], epochs, task)
        )

    # New rows get the mean of the folds, which lies among the vectors that the next model is trained on.
    tables = tuple(one.copy() for one in member.tables)
    for at, rows in enumerate(rare):
        tables[at][rows] = np.mean([fold[at] for fold in vectors], axis=0)
    members = (replace(member, tables=tables),)
    return FoldedNetwork(members, network.output, rare, tuple(vectors), fold_of, row_hashes(table.features))


def _learn_again(
    trainer: Trainer,
    tables: tuple[np.ndarray, ...],
    rare: tuple[np.ndarray, ...],
    rows: np.ndarray,
    epochs: int,
    task: str,
) -> tuple[np.ndarray, ...]:
    """The vectors of the rare levels, as these rows alone teach them."""
    embeddings = trainer.module.embeddings
    trainer.module.eval().requires_grad_(False)
    embeddings.requires_grad_(True)
    starts, is_free = [], []
    for view, table, free in zip(embeddings.by_category(), tables, rare, strict=True):
        starts.append(table.copy())
        starts[-1][free] = table[UNKNOWN]
        view.copy_(torch.from_numpy(starts[-1]))
        is_free.append(np.isin(np.arange(len(table)), free))
    masks = torch.from_numpy(np.concatenate(is_free)[:, None]).to(trainer.device, torch.float32)
    shared = list(zip(embeddings.tables, masks.split(list(map(sum, embeddings.sizes))), strict=True))

    def hold_common_levels() -> None:
        for table, mask in shared:
            table.grad.mul_(mask)

    trainer.settings = replace(trainer.settings, weight_decay=0.0)  # It would move what must hold still.
    if len(rows):
        list(trainer.cycle(rows, epochs, task, hold_common_levels))
    return tuple(view.cpu().numpy()[free] for view, free in zip(embeddings.by_category(), rare, strict=True))
