"""`missing_values`: the words, numbers and dates that the user declares to stand for a missing value."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.table.arrays import Values
from weald.table.cells import is_text, keeping, one_array, to_mask
from weald.table.frames import Name, Table
from weald.table.zones import TICKS_A_SECOND, local_clock, ticks_of

MissingValues = Any
"""A value, a list of values, or a mapping from column names to either."""

_NUMBER = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|-?inf").fullmatch
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d)?)?").fullmatch


def missing_for(missing_values: MissingValues, name: Name) -> tuple[str, ...]:
    """What is declared for one column, as text."""
    if isinstance(missing_values, Mapping):
        missing_values = next((own for key, own in missing_values.items() if str(key) == str(name)), None)
    several = isinstance(missing_values, Iterable) and not isinstance(missing_values, str)
    given = [one for one in (missing_values if several else [missing_values]) if one is not None]
    for value in given:
        if not isinstance(value, str | Real | date):
            raise InputError(
                f"missing_values holds {value!r}. Give words, numbers or dates, as in ['unknown', -9999], "
                "or a dict of them by column."
            )
    return tuple(sorted({str(value).strip() for value in given}))


@lru_cache(256)
def missing_numbers(declared: tuple[str, ...]) -> list[float]:
    return [float(word) for word in declared if _NUMBER(word)]


@lru_cache(256)
def missing_seconds(declared: tuple[str, ...]) -> list[int]:
    """The dates, in seconds since 1970."""
    seconds = []
    for word in filter(_DATE, declared):
        with suppress(ValueError):
            seconds.append(int((datetime.fromisoformat(word) - datetime(1970, 1, 1)).total_seconds()))
    return seconds


@lru_cache(256)
def missing_texts(declared: tuple[str, ...]) -> list[str]:
    """The words, and the usual spellings of each whole number: -9999 is also -9999.0."""
    integers = [f"{number:.0f}" for number in missing_numbers(declared) if number.is_integer()]
    return sorted({*declared, *(one + zeros for one in integers for zeros in ("", ".0", ".00", ",0", ",00"))})


def blank(values: Values, declared: tuple[str, ...]) -> Values:
    """The column with the declared values missing. Text matches exactly, and numbers and dates by value."""
    if not declared:
        return values
    if isinstance(values, np.ndarray):
        found = _among(values, missing_numbers(declared))
        if not found.any():
            return values
        return np.where(found, np.nan, values) if values.dtype.kind == "f" else pa.array(values, mask=found)
    found = _is_declared(array := one_array(values), declared)
    return keeping(array, ~found) if found.any() else values


def _among(numbers: np.ndarray, declared: list[float]) -> np.ndarray:
    """A float32 column holds -999.9 as the nearest float32."""
    with np.errstate(over="ignore"):
        wanted = np.array(declared, numbers.dtype if numbers.dtype.kind == "f" else float)
    return np.isin(numbers, wanted) & (numbers.dtype.kind != "b")


def _is_declared(values: pa.Array, declared: tuple[str, ...]) -> np.ndarray:
    kind = values.type
    if pa.types.is_dictionary(kind):
        return to_mask(pa.array(_is_declared(values.dictionary, declared)).take(values.indices))
    if is_text(kind):
        return to_mask(pc.is_in(pc.utf8_trim_whitespace(values), pa.array(missing_texts(declared), kind)))
    if pa.types.is_decimal(kind):
        return _is_declared(values.cast(pa.string()).cast(pa.float64()), declared)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return _among(values.to_numpy(zero_copy_only=False), missing_numbers(declared))
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        clock = local_clock(values.cast(pa.timestamp("ms")) if pa.types.is_date(kind) else values)
        return np.isin(ticks_of(clock) // TICKS_A_SECOND[clock.type.unit], missing_seconds(declared))
    return np.zeros(len(values), bool)


def declare_missing(table: Table, missing_values: MissingValues) -> Table:
    """The table with those values missing, and with a note of them that a model fitted on it keeps."""
    if missing_values is None:
        return table
    if not isinstance(table.matrix, np.ndarray | None):
        raise InputError("missing_values does not take a sparse matrix. Store NaN in those cells.")
    for name in missing_values if isinstance(missing_values, Mapping) else ():
        if str(name) not in table.set_aside:
            table.position(name)
    noted, sources = dict(table.noted), []
    for at, name in enumerate(table.labels):
        if declared := missing_for(missing_values, name):
            earlier = noted.get(str(name), {})
            declared = tuple(sorted({*declared, *earlier.get("missing_values", ())}))
            noted[str(name)] = earlier | {"missing_values": declared}
        sources.append(blank(table.values(at), declared))
    return Table(
        table.n_rows,
        table.labels,
        named=table.named,
        sources=sources,
        set_aside=table.set_aside,
        note=json.dumps(noted),
    )
