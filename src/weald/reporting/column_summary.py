"""The report's table of the columns that the model reads."""

from typing import NamedTuple

from weald import explain
from weald.reporting.context import ReportContext, table_from
from weald.reporting.formatting import precise_percent
from weald.runtime.results import printable
from weald.table.description import describe
from weald.table.frames import Name

_MOST_LISTED = 100


class ColumnRow(NamedTuple):
    name: Name
    type: str
    missing: str
    distinct: int
    values: str


class ColumnSummary(NamedTuple):
    entries: list[ColumnRow]
    method: str


def of(context: ReportContext, importance: explain.Importance) -> ColumnSummary:
    table, ranked = context.train or context.table, importance.table.index
    columns, names = context.columns_of(table), ranked[:_MOST_LISTED]
    listed = table_from({name: columns[name] for name in names}, table.n_rows)
    rows = describe(listed, {name: context.column_types[name] for name in names}).table.itertuples()
    entries = [
        ColumnRow(
            row.Index,
            row.type,
            precise_percent(row.gaps) if row.gaps else "none",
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
    kind = "training" if context.train or context.is_training else "scored"
    return ColumnSummary(entries, f"{which}, as found in the {table.n_rows:,} {kind} rows.")
