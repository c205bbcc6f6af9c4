"""The columns that the model reads."""

from typing import NamedTuple

from weald import explain
from weald.reporting.context import Study, percent, table_from
from weald.runtime.results import printable
from weald.table.description import describe
from weald.table.frames import Name

_MOST_LISTED = 100


class Entry(NamedTuple):
    name: Name
    type: str
    gaps: str
    distinct: int
    values: str


class Inventory(NamedTuple):
    entries: list[Entry]
    method: str


def of(study: Study, importance: explain.Importance) -> Inventory:
    table, ranked = study.train or study.table, importance.table.index
    columns, names = study.columns_of(table), ranked[:_MOST_LISTED]
    listed = table_from({name: columns[name] for name in names}, table.n_rows)
    rows = describe(listed, {name: study.column_types[name] for name in names}).table.itertuples()
    entries = [
        Entry(
            row.Index,
            row.type,
            percent(row.gaps) if row.gaps else "none",
            row.distinct,
            printable(row.values, 70),
        )
        for row in rows
    ]
    which = (
        f"The {len(names)} most important of {len(ranked):,} columns"
        if len(ranked) > len(names)
        else "By importance"
    )
    kind = "training" if study.train or study.is_training else "scored"
    return Inventory(entries, f"{which}, as found in the {table.n_rows:,} {kind} rows.")
