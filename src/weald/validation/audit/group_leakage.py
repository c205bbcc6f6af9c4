"""Entities with several rows, which a column names: a model can remember them in place of learning."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.categories import as_category_text
from weald.table.frames import Name, Table
from weald.validation.audit import temporal_leakage
from weald.validation.audit.findings import Finding, percent
from weald.validation.audit.tables import NEW, Evidence

_FEWEST_ENTITIES = 20
_MOST_COLUMNS_TRIED = 16
_MOST_ROWS = 2**16
_MOST_EMPTY = 0.05
_ROWS_OF_A_SMALL_ENTITY = 12


class _Repeats(NamedTuple):
    at: int
    memory: float
    """The share of the target's variation between neighbouring values that vanishes within one value."""
    share: float
    """Of all the rows, with those that lack a value, the share whose value another row has."""
    small: bool
    """Whether the values all have only a few rows."""


def check_groups(evidence: Evidence) -> list[Finding]:
    """The groups that the user named must not be on both sides."""
    if evidence.group is None or evidence.valid is None:
        return []
    name = evidence.columns[evidence.group].name
    if not (share := _share_known(evidence, evidence.group)):
        return []
    message = (
        f"{percent(share)} of the validation rows belong to a group of {name!r} that is also in training, so "
        "the score is not that of new groups."
    )
    return [Finding("leak", "entities", (name,), message, _remedy(name))]


def check_columns(evidence: Evidence) -> list[Finding]:
    """A column with many values, each of whose rows have much the same target."""
    if evidence.group is not None:
        return []
    distinct = evidence.train.distinct_in_sample
    kinds = np.array([column.kind for column in evidence.columns])
    eligible = (distinct >= _FEWEST_ENTITIES) & (kinds != "date")
    sample = np.nan_to_num(evidence.train.sorted_sample[eligible], posinf=0, neginf=0)
    eligible[eligible] = (sample == np.floor(sample)).all(axis=1)  # An identifier is text or a whole number.
    tried = np.flatnonzero(eligible)[np.argsort(-distinct[eligible], kind="stable")][:_MOST_COLUMNS_TRIED]
    found = [repeats for at in tried if at != evidence.time and (repeats := _repeats(evidence, at))]
    # A forecast is meant for known entities, and a number with few values is a measurement.
    found = [
        repeats
        for repeats in found
        if _is_memorised(repeats)
        or (
            not temporal_leakage.in_order(evidence)
            and (kinds[repeats.at] == "category" or distinct[repeats.at] > 100)
        )
    ]
    if not found:
        return []
    worst = max(found, key=lambda repeats: (_is_memorised(repeats), repeats.memory * repeats.share))
    name = evidence.columns[worst.at].name
    alike = "nearly the same target" if worst.memory > 0.9 else "similar targets"
    cause = f"Rows that share a value of {name!r} have {alike}"
    known = worst.share if evidence.valid is None else _share_known(evidence, worst.at)
    if evidence.valid is None:
        effect = f"{percent(known)} of the rows share theirs, so an out-of-bag score"
    elif known >= 0.05:
        effect = f"{percent(known)} of the validation rows have a value that is in training, so the score"
    else:
        effect = "the validation rows are kept apart, but an out-of-bag score"
    leaks = _is_memorised(worst) and known >= 0.05 and not temporal_leakage.in_order(evidence)
    message = f"{cause}, and {effect} is better than it would be for new values of {name!r}."
    remedy = _remedy(name) if leaks else f"If new ones are what matters, split and fit with group={name!r}."
    if (empty := float(np.isnan(evidence.train.X[:, worst.at]).mean())) > _MOST_EMPTY:
        remedy += f" First fill in the {percent(empty)} of rows that lack a value, or they form one group."
    return [Finding("leak" if leaks else "caution", "entities", (name,), message, remedy)]


def _remedy(name: Name) -> str:
    return f"Split with weald.split(table, group={name!r}), and fit with group={name!r}."


def _is_memorised(repeats: _Repeats) -> bool:
    """Unlike a category that informs, an entity fixes the target, or has only a handful of rows."""
    return repeats.memory >= 0.97 or (repeats.small and repeats.share >= 0.5)


def _repeats(evidence: Evidence, at: int) -> _Repeats | None:
    values, y = evidence.train.X[:, at], evidence.y
    kept = ~np.isnan(values)
    filled = float(kept.mean())
    if len(values) > _MOST_ROWS:  # Whole entities are sampled, or their repeats would be lost.
        ranked = evidence.train.sorted_sample[at]
        ranked = np.unique(ranked[~np.isnan(ranked)])
        width = max(_FEWEST_ENTITIES - 1, len(ranked) * _MOST_ROWS // len(values))
        start = (len(ranked) - 1 - width) // 2
        kept = (values >= ranked[start]) & (values <= ranked[start + width])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(kept))[: 2 * _MOST_ROWS]
    rows = rows[np.argsort(values[rows])]
    same = values[rows[1:]] == values[rows[:-1]]
    sizes = np.diff(np.flatnonzero(np.concatenate([[True], ~same, [True]])))
    share = filled * float(sizes[sizes > 1].sum() / len(rows))
    if share < 0.2 or np.count_nonzero(sizes > 1) < _FEWEST_ENTITIES:
        return None
    y = evidence.comparable(y[rows])
    unlike = evidence.unlike(y[1:], y[:-1])
    # Set against neighbouring values, a smooth effect of the column does not count as memory.
    within, between = unlike[same].mean(), unlike[~same].mean()
    chance = evidence.unlike_by_chance(y)
    if np.count_nonzero(unlike[~same]) < 10 or between < 0.25 * chance or within > 0.5 * min(between, chance):
        return None
    # A category with many rare levels also has a few that are very common.
    typical = np.average(sizes, weights=sizes)
    small = typical <= min(_ROWS_OF_A_SMALL_ENTITY, 2 * sizes.mean())
    return _Repeats(at, float(1 - within / between), share, bool(small))


def _share_known(evidence: Evidence, at: int) -> float:
    """Of the validation rows, those whose value in a column is also in training."""
    assert evidence.valid is not None

    def labels(table: Table) -> pa.Array:
        return table.column(evidence.columns[at].name)

    if evidence.columns[at].kind == "category":
        return float(np.mean(evidence.valid.X[:, at] > NEW))
    valid, train = labels(evidence.valid.table), labels(evidence.train.table)
    if valid.type != train.type:
        valid, train = as_category_text(valid), as_category_text(train)
    return pc.mean(pc.is_in(valid, pc.unique(train), skip_nulls=True)).as_py()
