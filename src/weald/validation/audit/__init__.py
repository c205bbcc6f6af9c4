"""`audit`: the reasons, if any, not to believe a score from these tables."""

from collections.abc import Iterable
from typing import Any

from weald.table.encode import ColumnTypes
from weald.table.frames import Name
from weald.validation.audit import drift, entities, giveaways, timing, twins
from weald.validation.audit.evidence import gather
from weald.validation.audit.findings import Audit, Finding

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
    found = timing.check(evidence)
    repeats = entities.check_groups(evidence) + twins.check_copies(evidence)
    # One cause of repetition shows in several ways. The plainest is enough.
    if not any(finding.kind == "leak" for finding in repeats):
        repeats += entities.check_columns(evidence)
    if thorough and not any(finding.kind == "leak" for finding in repeats):
        repeats += twins.check_near_copies(evidence)
    found += repeats + giveaways.check_columns(evidence)
    if thorough:
        found += giveaways.check_sums(evidence) + drift.check(evidence)
    return Audit(tuple(found))
