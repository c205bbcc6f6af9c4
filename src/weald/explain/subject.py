"""What every explanation needs to know of a model and of a table's rows."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from weald.errors import InputError, suggestion
from weald.estimators.base import Estimator
from weald.forest.out_of_bag_scores import bags_of_model
from weald.model.model import Model
from weald.runtime.results import counted
from weald.runtime.threads import thread_count
from weald.table.column import Column
from weald.table.conversion import typed_values
from weald.table.encode import match_columns
from weald.table.frames import Name, Table, as_table
from weald.table.keys import group_codes
from weald.table.schema import Schema
from weald.trees.matrix import dense
from weald.validation import arrays


def fitted(estimator: Any, needed_for: str) -> Model:
    if not isinstance(estimator, Estimator):
        raise InputError(
            f"{needed_for} takes a fitted weald model first, such as a forest or the result of weald.load, "
            f"but got a {type(estimator).__name__}."
        )
    return estimator._model


def leaves_rows_out(model: Model, training: Table) -> bool:
    """Whether the model is a forest whose trees each miss some rows of this, its training table."""
    if model.bagging is None:
        return False
    group, kept = model.origin.group, model.origin.kept_rows()
    groups = None if group is None else group_codes(training if kept is None else training.take(kept), group)
    return bags_of_model(model, groups).leaves_rows_out


def threads_of(estimator: Any) -> int:
    return thread_count(getattr(estimator, "n_jobs", None))


def table_of(X: Any) -> Table:
    """A table with rows. One row may also come as a mapping, a series or a flat array."""
    if isinstance(X, pd.Series):
        X = X.to_dict()
    if isinstance(X, Mapping):
        X = pd.DataFrame([X])
    table = as_table(X[None] if isinstance(X, np.ndarray) and X.ndim == 1 else X)
    if not table.n_rows:
        raise InputError("The table has no rows, so there is nothing to explain.")
    return table


def row_labels(X: Any, n_rows: int) -> pd.Index:
    """A pandas frame's own index, or else positions."""
    own = isinstance(X, pd.DataFrame) and X.index.nlevels == 1
    return (X.index if own else pd.RangeIndex(n_rows)).rename("row")


def sample_rows(n_rows: int, most: int | None, seed: Any) -> np.ndarray:
    """The positions of all the rows, or of `most` of them at random, in order."""
    if most is not None:
        require_count(most, "max_rows")
    if most is None or n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, most, replace=False))


def rows_phrase(n_used: int, n_given: int, kind: str = "") -> str:
    given = counted(n_given, f"{kind} row".strip())
    return given if n_used == n_given else f"a sample of {n_used:,} of {given}"


def require_count(count: Any, name: str, least: int = 1) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < least:
        raise InputError(f"`{name}` must be a whole number from {least} up, not {count!r}.")


def require_position(position: Any, count: int, name: str) -> int:
    if (
        isinstance(position, bool)
        or not isinstance(position, Integral)
        or not -count <= int(position) < count
    ):
        raise InputError(f"`{name}` must be a position from 0 to {count - 1:,}, not {position!r}.")
    return int(position) % count


def position_of(name: Any, known: list[Any], what: str = "The model uses no column") -> int:
    """A name matches as it is or as text, since a file or a command line turns 1 into "1"."""
    for names, wanted in ((known, name), (list(map(str, known)), str(name))):
        if wanted in names:
            return names.index(wanted)
    raise InputError(f"{what} {name!r}. {suggestion(name, known)}")


def sources(schema: Schema) -> np.ndarray:
    """The position of each feature's column."""
    if schema.is_identity:
        return np.arange(len(schema.features))
    return np.array([feature.source for feature in schema.features], np.int64)


def grouped(schema: Schema, groups: Mapping[Any, Any] | None) -> tuple[list[Name], np.ndarray]:
    """The names of the groups and of the columns in none, and each column's position among those names."""
    names = schema.names
    if groups is None:
        return names, np.arange(len(names))
    if not isinstance(groups, Mapping):
        raise InputError("`groups` must map a name to columns, as in {'place': ['latitude', 'longitude']}.")
    group_of: dict[int, Name] = {}
    for group, members in groups.items():
        for member in [members] if isinstance(members, str | int) else members:
            if group_of.setdefault(position_of(member, names), group) != group:
                raise InputError(f"Column {member!r} is in two groups. Keep it in one.")
    if clashes := set(groups) & {name for at, name in enumerate(names) if at not in group_of}:
        raise InputError(f"The group {clashes.pop()!r} has the name of a column outside it. Rename it.")
    codes, labels = pd.factorize(pd.Series([group_of.get(*pair) for pair in enumerate(names)], dtype=object))
    return labels.tolist(), codes.astype(np.int64)


def readable(column: Column, values: Any) -> pd.Series:
    """A column as the model reads it: numbers, booleans, dates or levels."""
    cells = typed_values(column, values).to_pandas().rename(column.name)
    return cells.astype("boolean") if column.kind == "boolean" and cells.hasnans else cells


def readable_frame(schema: Schema, table: Table) -> pd.DataFrame:
    positions = list(match_columns(schema, table))
    if schema.is_identity and table.matrix is not None:
        return pd.DataFrame(dense(table.matrix[:, positions]), columns=schema.names)
    pairs = zip(schema.columns, positions, strict=True)
    return pd.DataFrame({column.name: readable(column, table.values(at)) for column, at in pairs})


def has_order(column: pd.Series) -> bool:
    return column.dtype.kind in "biufM" or getattr(column.dtype, "ordered", False)


def target_name(model: Model) -> str:
    return "the target" if model.target is None else str(model.target)


def output_names(model: Model) -> list[Any]:
    """What each raw score is of: a target or a class."""
    outcome = model.outcome
    if not outcome.classes:
        return list(outcome.names or range(model.core.n_outputs))
    if len(outcome.classes) == 1:
        return outcome.classes[0].tolist()[-model.core.n_outputs :]
    targets = zip(outcome.names or range(len(outcome.classes)), outcome.classes, strict=True)
    return [f"{name}={label}" for name, labels in targets for label in labels.tolist()]


def class_name(label: Any, target: Name | None = None) -> str:
    """A label such as 1 or "yes" means nothing without its column."""
    if isinstance(label, str) and len(label) > 3 and label.casefold() not in ("true", "false"):
        return label
    return f"class {label}" if target is None else f"{target} = {label}"


def raw_scale(model: Model, output: int | None = None) -> str:
    """The scale on which the trees add up, in words: that of all outputs, or of one."""
    link, label = model.link, None if output is None else output_names(model)[output]
    if link.classes_per_target:
        of = "" if output is None else f" of {class_name(label, model.target)}"
        if link.kind == "shares":
            return f"probability{of}" + " before calibration" * (link.power != 1)
        return f"log-odds{of}" if link.has_one_score else f"log-probability{of} (up to a constant)"
    name = str(label) if output is not None and model.outcome.names else target_name(model)
    scale = f"{model.transform}({name})" if model.transform else name
    return f"log({scale})" if link.kind == "exp" else scale


def shown_value(value: Any) -> str:
    """A cell for people to read."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, pd.Timestamp):
        clock = value.tz_localize(None).isoformat(
            " ", "minutes"
        )  # `strftime` drops the zeros of the year 0001.
        return clock.removesuffix(" 00:00")
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if isinstance(value, Integral):
        return f"{value:,}" if size >= 1e4 else str(value)
    return f"{value:,.0f}" if 1e4 <= size < 1e15 else f"{value:.4g}"


def class_codes(labels: Any, classes: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, or -1."""
    codes = arrays.positions(labels, classes)
    return np.where(codes < len(classes), codes, -1)
