"""Which rows to hold out, as index arithmetic. `weald.table.keys` makes the arrays from columns.

`times` are sortable numbers; `groups` and `strata` are codes from 0. Positions come back in rising order.
"""

from itertools import pairwise

import numpy as np

from weald.errors import InputError

Split = tuple[np.ndarray, np.ndarray]
"""The positions of the training rows, and of the held-out rows."""
Seed = int | np.random.Generator | None

_CUTS_TRIED = 8


def hold_out(
    n_rows: int,
    size: int,
    *,
    times: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    strata: np.ndarray | None = None,
    seed: Seed = 0,
) -> Split:
    """As near `size` held-out rows as whole instants and groups allow, and at least one on each side.

    With `times` they are the latest rows, and `strata` is ignored. With `groups` as well, some rows may be
    on neither side. Raises `InputError` where no split exists.
    """
    random = np.random.default_rng(seed)
    if times is None:
        held = _assign_parts(n_rows, np.array([size]), groups, strata, random) == 0
    elif groups is None:
        held = latest(times, size)
    else:
        return _latest_groups(times, groups, size, random)
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds(
    n_rows: int,
    n_folds: int,
    *,
    times: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    strata: np.ndarray | None = None,
    seed: Seed = 0,
) -> list[Split]:
    """Splits in which no row is held out twice.

    With `times`, the rows form `n_folds + 1` periods, and each but the first is held out from those before
    it. Otherwise every row is held out once.
    """
    random = np.random.default_rng(seed)
    if times is None:
        fold = _assign_parts(n_rows, np.arange(1, n_folds) * n_rows / n_folds, groups, strata, random)
        return [(np.flatnonzero(fold != at), np.flatnonzero(fold == at)) for at in range(n_folds)]

    _, instant, sizes = np.unique(times, return_inverse=True, return_counts=True)
    period = _parts(sizes, np.arange(1, n_folds + 1) * n_rows / (n_folds + 1), "distinct times")[instant]
    splits = []
    for at in range(1, n_folds + 1):
        early, late = period < at, period == at
        if groups is not None:
            early, late = _part_groups(early, late, groups, int(late.sum()) // 2, random)
        splits.append(_both_sides(early, late))
    return splits


def latest(times: np.ndarray, size: int) -> np.ndarray:
    """A mask of about `size` latest rows. One instant is never on both sides."""
    at = np.clip(len(times) - size, 0, len(times) - 1)
    instant = np.partition(times, at)[at]
    masks = [mask for mask in (times >= instant, times > instant) if 0 < mask.sum() < len(times)]
    if not masks:
        raise InputError("Every row has the same time, so none is later than the rest. Leave out `time`.")
    return min(masks, key=lambda mask: abs(int(mask.sum()) - size))


def _parts(sizes: np.ndarray, ends: np.ndarray, units: str) -> np.ndarray:
    """The part that each unit falls in, when a line of them is cut near `ends` rows and no part is empty."""
    if len(sizes) <= len(ends):
        raise InputError(
            f"This split needs at least {len(ends) + 1} {units}, but the table has {len(sizes)}."
        )
    middles = np.cumsum(sizes) - sizes / 2
    steps = np.arange(len(ends))
    spare = np.clip(np.searchsorted(middles, ends) - steps, 1, len(sizes) - len(ends))
    bounds = [0, *(np.maximum.accumulate(spare) + steps), len(sizes)]
    return np.repeat(np.arange(len(ends) + 1), [stop - start for start, stop in pairwise(bounds)])


def _assign_parts(
    n_rows: int,
    ends: np.ndarray,
    groups: np.ndarray | None,
    strata: np.ndarray | None,
    random: np.random.Generator,
) -> np.ndarray:
    """Each row's part, when rows or whole groups are lined up at random and cut near `ends` rows."""
    sizes = np.ones(n_rows, np.int64) if groups is None else np.bincount(groups)
    line = random.permutation(np.flatnonzero(sizes))
    if strata is not None:
        line = _interleave(line, sizes, strata if groups is None else _rarest(strata, groups), random)
    part = np.empty(len(sizes), np.int64)
    part[line] = _parts(sizes[line], ends, "rows" if groups is None else "groups")
    return part if groups is None else part[groups]


def _interleave(
    line: np.ndarray, sizes: np.ndarray, strata: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Spread each stratum evenly along the line, so that any stretch of it holds each in proportion."""
    line = line[np.argsort(strata[line], kind="stable")]
    sizes, strata = sizes[line], strata[line]
    totals = np.bincount(strata, sizes)
    before = np.cumsum(totals) - totals
    # A random offset gives small strata their fair chance. A lone member stays mid-line, and so trains.
    offsets = random.random(len(totals))
    offsets = np.where(np.bincount(strata) > 1, offsets, 0.5 - offsets / 1000)
    along = (np.cumsum(sizes) - sizes * offsets[strata] - before[strata]) / totals[strata]
    return line[np.argsort(along, kind="stable")]


def _rarest(strata: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A group counts under the rarest stratum among its rows, since that is the one a side could lack."""
    rarity = np.bincount(strata).argsort(kind="stable").argsort()
    of_group = np.full(groups.max() + 1, len(rarity))
    np.minimum.at(of_group, groups, rarity[strata])
    return of_group


def _latest_groups(times: np.ndarray, groups: np.ndarray, size: int, random: np.random.Generator) -> Split:
    """An earlier cut in time needs fewer groups to fill the held-out side: keep the most training rows."""

    def cut_at(n_late: float) -> tuple[np.ndarray, np.ndarray]:
        late = latest(times, round(n_late))
        return _part_groups(~late, late, groups, size, random)

    def merit(sides: tuple[np.ndarray, np.ndarray]) -> float:
        n_train, n_held = (int(side.sum()) for side in sides)
        return n_train * min(1, n_held / size) ** 2

    tried = map(cut_at, np.geomspace(size, len(times), _CUTS_TRIED, endpoint=False))
    return _both_sides(*max(tried, key=merit))


def _part_groups(
    early: np.ndarray, late: np.ndarray, groups: np.ndarray, size: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The early rows of some groups and the late rows of the others.

    Groups with only late rows are held out. Those that lose the fewest early rows join them, up to `size`.
    """
    n_early, n_late = (np.bincount(groups[side], minlength=groups.max() + 1) for side in (early, late))
    line = random.permutation(np.flatnonzero(n_late))
    line = line[np.argsort(n_early[line] / n_late[line], kind="stable")]
    n_needed = np.searchsorted(np.cumsum(n_late[line]) - n_late[line] / 2, size)
    held = n_early == 0
    held[line[: max(1, n_needed)]] = True
    return early & ~held[groups], late & held[groups]


def _both_sides(train: np.ndarray, held: np.ndarray) -> Split:
    if not train.any():
        raise InputError(
            "There are too few groups to keep the held-out rows both later than the training rows and in "
            "other groups. Give only `time` or only `group`."
        )
    return np.flatnonzero(train), np.flatnonzero(held)
