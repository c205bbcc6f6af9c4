"""`audit`: the reasons, if any, not to believe a score from these tables."""

from collections.abc import Iterable
from typing import Any

from weald.table.encode import ColumnTypes
from weald.table.frames import Name
from weald.validation.audit import drift, duplicate_rows, group_leakage, target_leakage, temporal_leakage
from weald.validation.audit.findings import Audit, Finding
from weald.validation.audit.tables import gather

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
    """Look for leaks in a training table, and between it and a validation table.

    The result's `leaks` would flatter a score, and is empty if the tables are clean. Its `cautions` limit
    what a score means, and its `drift` lists the columns that differ between the tables. `valid` may lack
    the target. `thorough=False` skips the searches for near copies, for sums of columns and for drift.
    `ignore` and `column_types` are as for a model.
    """
    ignored = [ignore] if isinstance(ignore, str | int) else list(ignore or ())
    evidence = gather(train, valid, target, time, group, ignored, column_types)
    found = temporal_leakage.check(evidence)
    repeats = group_leakage.check_groups(evidence) + duplicate_rows.check_copies(evidence)
    # One cause of repetition shows in several ways. The plainest is enough.
    if not any(finding.kind == "leak" for finding in repeats):
        repeats += group_leakage.check_columns(evidence)
    if thorough and not any(finding.kind == "leak" for finding in repeats):
        repeats += duplicate_rows.check_near_copies(evidence)
    found += repeats + target_leakage.check_columns(evidence)
    if thorough:
        found += target_leakage.check_sums(evidence) + drift.check(evidence)
    return Audit(tuple(found))
