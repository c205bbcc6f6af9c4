"""`audit`: looks for data leakage and drift, which make a score misleading."""

from collections.abc import Iterable
from typing import Any

from weald.table.encode import ColumnTypes
from weald.table.frames import Name
from weald.validation.audit import (
    drift,
    duplicate_rows,
    group_leakage,
    near_duplicates,
    target_leakage,
    temporal_leakage,
)
from weald.validation.audit.findings import Audit, Finding
from weald.validation.audit.tables import encode_tables

__all__ = ["Audit", "Finding", "audit"]


def audit(
    train: Any,
    valid: Any = None,
    *,
    target: Name,
    time: Name | None = None,
    group: Name | None = None,
    thorough: bool = True,
    ignore: Name | Iterable[Name] = (),
    column_types: ColumnTypes | None = None,
) -> Audit:
    """Look for leakage in a training table, and between it and a validation table.

    The result's `leaks` make a score too good, and there are none if the tables are clean. Its `cautions`
    limit what a score means, and its `drift` lists the columns that differ between the tables.

    Parameters
    ----------
    train : table
        The training rows.
    valid : table, optional
        The validation rows. They may lack the target.
    target : str
        The name of the target's column.
    time : str, optional
        The column of times. By default every column of dates is checked.
    group : str, optional
        The column whose groups must not be in both tables.
    thorough : bool, default True
        False skips the searches for near duplicates, for sums of columns and for drift.
    ignore : list, optional
        Columns that the model does not use.
    column_types : dict, optional
        Types by column, as for an estimator.
    """
    ignored = [ignore] if isinstance(ignore, str | int) else list(ignore or ())
    tables = encode_tables(train, valid, target, time, group, ignored, column_types)
    found = temporal_leakage.check(tables)
    repeats = group_leakage.check_groups(tables) + duplicate_rows.check(tables)
    # Repeated rows would fail several checks, so only the first leak is reported.
    if not any(finding.kind == "leak" for finding in repeats):
        repeats += group_leakage.check_columns(tables)
    if thorough and not any(finding.kind == "leak" for finding in repeats):
        repeats += near_duplicates.check(tables)
    found += repeats + target_leakage.check_columns(tables)
    if thorough:
        found += target_leakage.check_sums(tables) + drift.check(tables)
    return Audit(tuple(found))
