"""Cross-fits a network's embeddings, so that no row's vector is learned from its own target.

Separately trained networks have embeddings that cannot be compared. So one network is trained on every row
and then frozen, except for the vectors of rare categories. For each fold, those start again from the unseen
category's vector and are trained on the other folds. The frozen layers give the vectors of every fold the
same meaning. A common category keeps its vector, since one target has little effect on it.
"""

from dataclasses import replace

import numpy as np
import torch

from weald.dataset.splits import folds
from weald.neural.cross_fitted_network import CrossFittedNetwork, row_hashes
from weald.neural.fit import NetworkFitter
from weald.neural.inputs import UNKNOWN
from weald.neural.network import Network
from weald.neural.trainer import Trainer

N_FOLDS = 5
_COMMON = 200  # A category with this many rows is common.


def cross_fit(network: Network, fitter: NetworkFitter, trainer: Trainer, epochs: int) -> CrossFittedNetwork:
    table, member = fitter.table, network.members[0]
    embedding_rows = member.inputs.embedding_rows(table.features)
    is_rare = [
        np.bincount(column, minlength=len(vectors)) < _COMMON
        for column, vectors in zip(embedding_rows.T, member.tables, strict=True)
    ]
    has_rare = np.zeros(table.n_rows, bool)
    for marks, column in zip(is_rare, embedding_rows.T, strict=True):
        marks[UNKNOWN] = False
        has_rare |= marks[column]
    rare = tuple(map(np.flatnonzero, is_rare))
    n_folds = min(N_FOLDS, table.n_rows if table.groups is None else len(np.unique(table.groups)))
    if not has_rare.any() or n_folds < 2:
        nothing = tuple(rows[:0] for rows in rare)
        return CrossFittedNetwork(
            (member,), network.output, nothing, (), np.empty(0, np.int8), np.empty(0, np.uint64)
        )

    if fitter.training is not table:  # A tiny table was trained on in another order.
        trained, trainer = trainer.module, fitter.trainer(table, member.inputs)
        trainer.module = trained
    fold_of, vectors = np.empty(table.n_rows, np.int8), []
    for fold, (trained_rows, held) in enumerate(
        folds(table.n_rows, n_folds, groups=table.groups, seed=fitter.random)
    ):
        fold_of[held] = fold
        task = f"Embedding fold {fold + 1} of {n_folds}"
        vectors.append(
            _refit_rare(trainer, member.tables, rare, trained_rows[has_rare[trained_rows]], epochs, task)
        )

    # New rows get the mean of the folds, which lies among the vectors that the next model is trained on.
    tables = tuple(one.copy() for one in member.tables)
    for at, rows in enumerate(rare):
        tables[at][rows] = np.mean([fold[at] for fold in vectors], axis=0)
    members = (replace(member, tables=tables),)
    return CrossFittedNetwork(
        members, network.output, rare, tuple(vectors), fold_of, row_hashes(table.features)
    )


def _refit_rare(
    trainer: Trainer,
    tables: tuple[np.ndarray, ...],
    rare: tuple[np.ndarray, ...],
    rows: np.ndarray,
    epochs: int,
    task: str,
) -> tuple[np.ndarray, ...]:
    """The vectors of the rare categories, trained on these rows only."""
    embeddings = trainer.module.embeddings
    trainer.module.eval().requires_grad_(False)
    embeddings.requires_grad_(True)
    starts, is_free = [], []
    for view, table, free in zip(embeddings.by_input(), tables, rare, strict=True):
        starts.append(table.copy())
        starts[-1][free] = table[UNKNOWN]
        view.copy_(torch.from_numpy(starts[-1]))
        is_free.append(np.isin(np.arange(len(table)), free))
    masks = torch.from_numpy(np.concatenate(is_free)[:, None]).to(trainer.device, torch.float32)
    shared = list(zip(embeddings.tables, masks.split(list(map(sum, embeddings.sizes))), strict=True))

    def freeze_common_categories() -> None:
        for table, mask in shared:
            table.grad.mul_(mask)

    trainer.params = replace(trainer.params, weight_decay=0.0)  # Decay would change the frozen vectors.
    if len(rows):
        list(trainer.cycle(rows, epochs, task, freeze_common_categories))
    return tuple(view.cpu().numpy()[free] for view, free in zip(embeddings.by_input(), rare, strict=True))
