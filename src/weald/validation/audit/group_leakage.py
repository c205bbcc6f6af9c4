"""Group leakage: several rows belong to one customer, patient or session, which a model can memorise."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.runtime.results import percent
from weald.table.categories import as_category_text
from weald.table.frames import Name, Table
from weald.validation.audit import temporal_leakage
from weald.validation.audit.findings import Finding
from weald.validation.audit.tables import NEW, AuditTables

_FEWEST_GROUPS = 20
_MOST_COLUMNS_TRIED = 16
_MOST_ROWS = 2**16
_MOST_EMPTY = 0.05
_ROWS_OF_A_SMALL_GROUP = 12


class _GroupEffect(NamedTuple):
    at: int
    memory: float
    """One minus the target's variation within a value over its variation between neighbouring values."""
    share: float
    """The share of all rows, including those with a missing value, whose value another row also has."""
    small: bool
    """Whether the values all have only a few rows."""


def check_groups(tables: AuditTables) -> list[Finding]:
    """The groups that the user named must not be on both sides."""
    if tables.group is None or tables.valid is None:
        return []
    name = tables.columns[tables.group].name
    if not (share := _share_known(tables, tables.group)):
        return []
    message = (
        f"{percent(share)} of the validation rows belong to a group of {name!r} that is also in training, so "
        "the score is not that of new groups."
    )
    return [Finding("leak", "entities", (name,), message, _remedy(name))]


def check_columns(tables: AuditTables) -> list[Finding]:
    """Finds a column that acts as a group: it has many values, each with similar targets."""
    if tables.group is not None:
        return []
    distinct = tables.train.distinct_in_sample
    kinds = np.array([column.kind for column in tables.columns])
    eligible = (distinct >= _FEWEST_GROUPS) & (kinds != "date")
    sample = np.nan_to_num(tables.train.sorted_sample[eligible], posinf=0, neginf=0)
    eligible[eligible] = (sample == np.floor(sample)).all(axis=1)  # An identifier is text or a whole number.
    tried = np.flatnonzero(eligible)[np.argsort(-distinct[eligible], kind="stable")][:_MOST_COLUMNS_TRIED]
    found = [candidate for at in tried if at != tables.time and (candidate := _group_effect(tables, at))]
    # A forecast is meant for known groups, and a number with few values is a measurement.
    found = [
        candidate
        for candidate in found
        if _is_memorised(candidate)
        or (
            not temporal_leakage.is_forecast(tables)
            and (kinds[candidate.at] == "category" or distinct[candidate.at] > 100)
        )
    ]
    if not found:
        return []
    worst = max(found, key=lambda candidate: (_is_memorised(candidate), candidate.memory * candidate.share))
    name = tables.columns[worst.at].name
    alike = "nearly the same target" if worst.memory > 0.9 else "similar targets"
    cause = f"Rows that share a value of {name!r} have {alike}"
    known = worst.share if tables.valid is None else _share_known(tables, worst.at)
    if tables.valid is None:
        effect = f"{percent(known)} of the rows share theirs, so an out-of-bag score"
    elif known >= 0.05:
        effect = f"{percent(known)} of the validation rows have a value that is in training, so the score"
    else:
        effect = "the validation rows are kept apart, but an out-of-bag score"
    leaks = _is_memorised(worst) and known >= 0.05 and not temporal_leakage.is_forecast(tables)
    message = f"{cause}, and {effect} is better than it would be for new values of {name!r}."
    remedy = _remedy(name) if leaks else f"If new ones are what matters, split and fit with group={name!r}."
    if (empty := float(np.isnan(tables.train.X[:, worst.at]).mean())) > _MOST_EMPTY:
        remedy += f" First fill in the {percent(empty)} of rows that lack a value, or they form one group."
    return [Finding("leak" if leaks else "caution", "entities", (name,), message, remedy)]


def _remedy(name: Name) -> str:
    return f"Split with weald.split(table, group={name!r}), and fit with group={name!r}."


def _is_memorised(candidate: _GroupEffect) -> bool:
    """Unlike a useful category, a group determines the target or has only a few rows."""
    return candidate.memory >= 0.97 or (candidate.small and candidate.share >= 0.5)


def _group_effect(tables: AuditTables, at: int) -> _GroupEffect | None:
    values, y = tables.train.X[:, at], tables.y
    kept = ~np.isnan(values)
    filled = float(kept.mean())
    if len(values) > _MOST_ROWS:  # Whole groups are sampled, or their repeats would be lost.
        ranked = tables.train.sorted_sample[at]
        ranked = np.unique(ranked[~np.isnan(ranked)])
        width = max(_FEWEST_GROUPS - 1, len(ranked) * _MOST_ROWS // len(values))
        start = (len(ranked) - 1 - width) // 2
        kept = (values >= ranked[start]) & (values <= ranked[start + width])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(kept))[: 2 * _MOST_ROWS]
    rows = rows[np.argsort(values[rows])]
    same = values[rows[1:]] == values[rows[:-1]]
    sizes = np.diff(np.flatnonzero(np.concatenate([[True], ~same, [True]])))
    share = filled * float(sizes[sizes > 1].sum() / len(rows))
    if share < 0.2 or np.count_nonzero(sizes > 1) < _FEWEST_GROUPS:
        return None
    y = tables.comparable(y[rows])
    dissimilarity = tables.dissimilarity(y[1:], y[:-1])
    # Comparing with neighbouring values keeps a smooth effect of the column from counting as memory.
    within, between = dissimilarity[same].mean(), dissimilarity[~same].mean()
    chance = tables.chance_dissimilarity(y)
    if (
        np.count_nonzero(dissimilarity[~same]) < 10
        or between < 0.25 * chance
        or within > 0.5 * min(between, chance)
    ):
        return None
    # An ordinary column with many rare categories also has a few very common ones.
    typical = np.average(sizes, weights=sizes)
    small = typical <= min(_ROWS_OF_A_SMALL_GROUP, 2 * sizes.mean())
    return _GroupEffect(at, float(1 - within / between), share, bool(small))


def _share_known(tables: AuditTables, at: int) -> float:
    """Of the validation rows, those whose value in a column is also in training."""
    assert tables.valid is not None

    def labels(table: Table) -> pa.Array:
        return table.column(tables.columns[at].name)

    if tables.columns[at].kind == "category":
        return float(np.mean(tables.valid.X[:, at] > NEW))
    valid, train = labels(tables.valid.table), labels(tables.train.table)
    if valid.type != train.type:
        valid, train = as_category_text(valid), as_category_text(train)
    return pc.mean(pc.is_in(valid, pc.unique(train), skip_nulls=True)).as_py()
