"""`describe`: a row for each column of a table."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.runtime.results import Result, percent, printable
from weald.runtime.threads import thread_count, thread_map
from weald.table.arrays import as_arrow
from weald.table.as_read import learn_as_read
from weald.table.categories import as_category_text
from weald.table.cells import Cells, one_array
from weald.table.column import Column
from weald.table.encode import ColumnTypes, declared_types
from weald.table.frames import Name, as_table
from weald.table.kinds import mostly_typed
from weald.table.missing import MissingValues, declare_missing
from weald.table.placeholders import find_placeholders
from weald.table.zones import local_clock

if TYPE_CHECKING:
    import pandas as pd

_CATEGORIES_LISTED = 5
_SAMPLE_SIZE = 200
_FEWEST_FOR_IDENTIFIER = 20
_NAMED_LIKE_IDENTIFIER = re.compile(r"(?:^|[\W_])(?i:id|key)$|[a-z](?:Id|ID)$")
_ADVICE = {
    "unreadable": "cannot be fitted on",
    "mostly numbers": "would be numbers but for a few values",
    "mostly dates": "would be dates but for a few values",
    "placeholder": "seem to hold a placeholder; consider declaring it in missing_values",
    "identifier": "name rows rather than describe them; consider ignoring",
    "constant": "hold one value",
    "empty": "hold no values",
}


class _Row(NamedTuple):
    column: Name
    type: str
    gaps: float = float("nan")
    distinct: int = 0
    values: str = ""
    flag: str = ""
    why: str = ""


@dataclass(frozen=True, repr=False)
class Description(Result):
    """`table` is indexed by column, and has its `type`, share of missing values (`gaps`), number of `distinct`
    values, the most frequent categories or the range of its `values`, a `flag`, and `why` it has that type."""

    table: "pd.DataFrame"
    n_rows: int

    def title(self) -> str:
        types = ", ".join(f"{count:,} {kind}" for kind, count in Counter(self.table["type"]).most_common())
        return f"{self.n_rows:,} rows, {len(self.table):,} columns" + (f": {types}" if types else "")

    def shown(self) -> "pd.DataFrame":
        table = self.table
        if len(table) > self.most_rows_shown:
            table = table.sort_values(
                "flag", key=lambda flags: flags.isin(["", "constant", "empty"]), kind="stable"
            )
        return table.assign(
            gaps=[percent(share) if share > 0 else "" for share in table["gaps"]],
            values=[printable(values, 36) for values in table["values"]],
            why=[printable(why, 48) for why in table["why"]],
        ).rename(index=lambda name: printable(name, 28))

    def notes(self) -> list[str]:
        notes = list(self.table["why"][self.table["flag"] == "unreadable"][:3])
        for flag, advice in _ADVICE.items():
            if names := [printable(name, 28) for name in self.table.index[self.table["flag"] == flag]]:
                more = f" and {len(names) - 6:,} more" if names[6:] else ""
                notes.append(f"Columns that {advice}: {', '.join(names[:6])}{more}")
        return notes


def describe(
    table: Any, column_types: ColumnTypes | None = None, *, missing_values: MissingValues = None
) -> Description:
    """Each column's type and the reason for it, its missing values, and its categories or range.

    Constants, identifiers and placeholders such as -9999 are flagged. So is a column that fitting would
    refuse, with the remedy. `table` is any that `fit` takes, and `column_types` and `missing_values` are as for
    the estimators.
    """
    import pandas as pd

    table = declare_missing(as_table(table), missing_values)
    declared = declared_types(table, column_types)

    def row(at: int) -> _Row:
        try:
            return _summarise(*learn_as_read(table, at, declared.get(at)), table.n_rows)
        except InputError as refusal:
            return _Row(table.labels[at], "unknown", flag="unreadable", why=str(refusal))

    rows = thread_map(row, range(table.n_columns), thread_count())
    return Description(pd.DataFrame(rows, columns=_Row._fields).set_index("column"), table.n_rows)


def _summarise(column: Column, cells: Cells, n_rows: int) -> _Row:
    if column.kind == "category":
        codes = cells.expand()
        counts = np.bincount(codes[codes >= 0], minlength=len(column.categories))
        n_present, n_distinct = int(counts.sum()), int(np.count_nonzero(counts))
        order = range(len(counts)) if column.ordered else np.argsort(-counts, kind="stable")
        listed = [column.categories[code] for code in order[:_CATEGORIES_LISTED]]
        listed += ["..."] * (len(counts) > _CATEGORIES_LISTED)
        values = (" < " if column.ordered else ", ").join(listed)
        identifies = n_distinct >= 0.95 * n_present
    else:
        present = one_array(as_arrow(cells.expand())).drop_null()
        present = local_clock(present) if column.kind == "date" else present
        different = pc.unique(present)
        n_present, n_distinct = len(present), len(different)
        values = _range(different)
        identifies = (
            column.kind == "number" and n_distinct == n_present > 0 and _counts_rows(column.name, present)
        )
    flag = _nearly_typed(column, codes) if column.kind == "category" else ""
    why = column.reason
    if column.kind == "category" and column.may_use_words(n_present):
        why = ("its words are used; " if column.use_words else "its words are used if they help; ") + why
        identifies = identifies and not column.use_words and " " not in values.replace(", ", "")
    if column.kind in ("number", "date") and len(suspects := find_placeholders(present, different)):
        flag, why = (
            "placeholder",
            f"{' and '.join(as_category_text(suspects).to_pylist())} may stand for missing; {why}",
        )
    if n_distinct == 0:
        flag = "empty"
    elif n_distinct == 1 and n_present == n_rows:  # Otherwise, whether it is missing may matter.
        flag = "constant"
    elif identifies and not flag and n_present >= _FEWEST_FOR_IDENTIFIER:
        flag = "identifier"
    kind = "text" if column.kind == "category" else column.kind
    return _Row(column.name, kind, 1 - n_present / n_rows if n_rows else 0.0, n_distinct, values, flag, why)


def _nearly_typed(column: Column, codes: np.ndarray) -> str:
    """Many different words turn a column of numbers or dates into text."""
    present = codes[codes >= 0]
    words = [column.categories[code] for code in present[:: len(present) // _SAMPLE_SIZE + 1]]
    found = mostly_typed(column, words) if len(words) >= 10 else None
    return f"mostly {found[0]}" if found else ""


def _range(values: pa.Array) -> str:
    if not len(values):
        return ""
    ends = pa.array(pc.min_max(values).values(), values.type)
    if pa.types.is_floating(values.type):
        words = [f"{end:.0f}" if 1e6 <= abs(end) < 1e15 else f"{end:.6g}" for end in ends.to_pylist()]
    else:
        words = as_category_text(ends).to_pylist()
    return (", " if pa.types.is_boolean(values.type) else " to ").join(dict.fromkeys(words))


def _counts_rows(name: Name, different: pa.Array) -> bool:
    """Whether numbers that never repeat are serial numbers. Prices may never repeat either."""
    numbers = different.to_numpy().astype(np.float64)
    if not (np.isfinite(numbers).all() and (numbers == np.floor(numbers)).all()):
        return False
    return bool(_NAMED_LIKE_IDENTIFIER.search(str(name)) or np.ptp(numbers) < 2 * len(numbers))
