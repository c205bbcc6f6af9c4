"""The words for outputs, classes, scales and values in explanations and pictures."""

from numbers import Integral, Real
from typing import Any

import pandas as pd

from weald.model.model import Model
from weald.runtime.results import counted
from weald.table.frames import Name


def rows_phrase(n_used: int, n_given: int, kind: str = "") -> str:
    given = counted(n_given, f"{kind} row".strip())
    return given if n_used == n_given else f"a sample of {n_used:,} of {given}"


def target_name(model: Model) -> str:
    return "the target" if model.target is None else str(model.target)


def output_names(model: Model) -> list[Any]:
    """The target or class that each raw score belongs to."""
    outcome = model.outcome
    if not outcome.classes:
        return list(outcome.names or range(model.core.n_outputs))
    if len(outcome.classes) == 1:
        return outcome.classes[0].tolist()[-model.core.n_outputs :]
    targets = zip(outcome.names or range(len(outcome.classes)), outcome.classes, strict=True)
    return [f"{name}={label}" for name, labels in targets for label in labels.tolist()]


def class_name(label: Any, target: Name | None = None) -> str:
    """A class's name. A short label, such as 1 or "yes", gets the name of its column too."""
    if isinstance(label, str) and len(label) > 3 and label.casefold() not in ("true", "false"):
        return label
    return f"class {label}" if target is None else f"{target} = {label}"


def raw_scale(model: Model, output: int | None = None) -> str:
    """The name of the scale on which the trees' values add up, for all outputs or for one."""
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
    """A value as short text for people to read."""
    if pd.isna(value):
        return "missing"
    if isinstance(value, pd.Timestamp):
        # `strftime` would drop the zeros of the year 0001.
        clock = value.tz_localize(None).isoformat(" ", "minutes")
        return clock.removesuffix(" 00:00")
    if isinstance(value, bool) or not isinstance(value, Real):
        return str(value)
    size = abs(float(value))
    if isinstance(value, Integral):
        return f"{value:,}" if size >= 1e4 else str(value)
    return f"{value:,.0f}" if 1e4 <= size < 1e15 else f"{value:.4g}"
