"""The features before a model's trees and the link after them, written once for SQL and ONNX."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from weald.errors import InputError
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.model.model import Model
from weald.table.column import Column
from weald.table.features import Combination, DateFormula, Feature, Lookup, NumberFormula, null_if
from weald.table.missing import missing_numbers, missing_seconds
from weald.table.schema import Schema
from weald.table.zones import FIRST_YEAR, zone_offsets

_LEAST_EXPONENT = -700.0  # PostgreSQL calls an underflow an error.


class Arithmetic(Protocol):
    """Builds values that stand for one number per row. Arithmetic on a missing value gives a missing value."""

    def apply(self, operation: str, *operands: Any) -> "Value":
        """An operator, or exp, log, floor (to an integer), round, real (to a double), max, sum, if_less or null_if."""


class Engine(Arithmetic, Protocol):
    """What an export format must provide: `Graph` for ONNX, and `TableQuery` for SQL."""

    title: str  # Its name in messages.

    def share(self, value: "Value") -> "Value":
        """The same value, computed once however often it is used."""

    def number(self, column: Column, *, whole: bool) -> "Value": ...
    def boolean(self, column: Column) -> "Value": ...
    def code(self, column: Column) -> "Value":
        """Each category's code, UNSEEN or MISSING."""

    def word(self, column: Column) -> "Value":
        """The code of each word among numbers or dates, and a negative code for any other value."""

    def look_up(self, code: "Value", table: np.ndarray) -> "Value":
        """The table's entry for each code, counted from its end if negative."""

    def timestamp(self, column: Column) -> tuple["Value", Any]:
        """Seconds since 1970, and 1 where those are Unix time or 0 where they are in the column's local time."""

    def step(self, value: "Value", starts: Sequence[int], results: Sequence[int]) -> "Value":
        """A step function: the first result before the first start, and each further one from its start on."""


def _operator(symbol: str) -> Callable[["Value", Any], "Value"]:
    return lambda value, other: value.engine.apply(symbol, value, other)


def _reflected(symbol: str) -> Callable[["Value", Any], "Value"]:
    return lambda value, other: value.engine.apply(symbol, other, value)


@dataclass(frozen=True, eq=False)
class Value:
    engine: Arithmetic
    text: str  # An expression, or a tensor's name.

    __add__, __sub__, __mul__ = _operator("+"), _operator("-"), _operator("*")
    __truediv__, __floordiv__, __mod__ = _operator("/"), _operator("//"), _operator("%")
    __radd__, __rsub__, __rmul__ = _reflected("+"), _reflected("-"), _reflected("*")
    __rtruediv__, __rfloordiv__, __rmod__ = _reflected("/"), _reflected("//"), _reflected("%")
    null_if = _operator("null_if")

    def __neg__(self) -> "Value":
        return self * -1


def model_of_trees(given: Any) -> Model:
    """The model of a fitted estimator."""
    model = given if isinstance(given, Model) else getattr(given, "_model", None)
    if not isinstance(model, Model):
        raise InputError(
            f"Only a fitted weald model can be exported, not a {type(given).__name__}. "
            "Read a saved one with weald.load."
        )
    if not isinstance(model.core, Ensemble):
        raise InputError(
            f"Only models made of trees can be exported, and this is a {model.core.kind}. "
            "Serve it with predict_row, or fit a forest or a booster."
        )
    return model


def features(engine: Engine, schema: Schema, slots: Iterable[int]) -> dict[int, Value]:
    """Some of the schema's features, as doubles, by slot."""
    wanted = {slot: schema.features[slot] for slot in slots}
    inputs = [one for feature in wanted.values() for one in getattr(feature, "inputs", [feature])]
    exact = {one.source for one in inputs if isinstance(one, NumberFormula) and one.needs_integers}

    # Each column is read once, however many features use it.
    @cache
    def number(source: int) -> Value:
        column = schema.columns[source]
        read = (
            engine.boolean(column)
            if column.kind == "boolean"
            else engine.number(column, whole=source in exact)
        )
        return reduce(null_if, missing_numbers(column.missing_values), read)

    @cache
    def seconds(source: int) -> tuple[Value, Value]:
        return _local_seconds(engine, schema.columns[source])

    @cache
    def code(source: int) -> Value:
        column = schema.columns[source]
        return engine.share(engine.code(column) if column.kind == "category" else engine.word(column))

    def compute(feature: Feature) -> Value:
        column = schema.columns[feature.source]
        if isinstance(feature, NumberFormula):
            value = number(feature.source)
            value = feature.compute(
                value if feature.needs_integers or feature.is_plain else engine.apply("real", value)
            )
        elif isinstance(feature, DateFormula):
            value = feature.compute(*seconds(feature.source))
        elif isinstance(feature, Lookup):
            value = engine.look_up(code(feature.source), feature.by_code(column.n_codes))
        elif isinstance(feature, Combination):
            value = feature.compute(*map(compute, feature.inputs))
        else:
            raise InputError(
                f"{engine.title} cannot compute the feature {feature.name!r} ({feature.operation}) of column "
                f"{column.name!r}. {feature.export_remedy}"
            )
        return engine.share(engine.apply("real", value))

    return {slot: compute(feature) for slot, feature in wanted.items()}


def _local_seconds(engine: Engine, column: Column) -> tuple[Value, Value]:
    """Whole seconds in the column's local time, and the rest to the microsecond."""
    time, is_unix_time = engine.timestamp(column)
    seconds = engine.apply("floor", time)
    fraction = engine.apply("round", (time - seconds) * 1e6) / 1e6
    changes, offsets = zone_offsets(column.zone, FIRST_YEAR, column.last_zone_year)
    if changes or offsets[0]:
        seconds += engine.step(time, changes, offsets) * is_unix_time
    return engine.share(reduce(null_if, missing_seconds(column.missing_values), seconds)), fraction


def predictions(engine: Engine, model: Model, sums: Sequence[Value]) -> list[list[Value]]:
    """From the sum of each output's terms: for each target, its value or its classes' probabilities."""
    ensemble, link = model.ensemble, model.link
    divisor = float(ensemble.n_members if ensemble.averaged else 1)
    raw = [engine.share(one / divisor + base) for one, base in zip(sums, ensemble.base.tolist(), strict=True)]
    if link.classes_per_target:
        return _probabilities(engine, link, raw)
    if link.kind == "exp":
        raw = [_exp(engine, one) for one in raw]
    if link.bounds is not None:
        raw = [_clip(engine, *some) for some in zip(raw, link.bounds.lows, link.bounds.highs, strict=True)]
    undo = {None: lambda _, value: value, "log": _exp, "log1p": _exp_minus_one}[model.transform]
    return [[undo(engine, one)] for one in raw]


def _probabilities(engine: Engine, link: Link, raw: list[Value]) -> list[list[Value]]:
    if link.classes_per_target == (1,):
        return [[raw[0] * 0.0 + 1.0]]
    if link.has_one_score:
        raw = [engine.apply("-", 1.0, raw[0]) if link.kind == "shares" else raw[0] * 0.0, raw[0]]
    plain = link.kind == "shares" and link.power == 1
    if link.kind == "shares" and not plain:
        floored = (engine.apply("max", one, 0.0) + float(link.floor) for one in raw)
        raw = [engine.share(engine.apply("log", one) * float(link.power)) for one in floored]
    by_target = [raw[start:stop] for start, stop in pairwise(accumulate(link.classes_per_target, initial=0))]
    by_target = by_target if plain else [_softmax(engine, scores) for scores in by_target]
    if link.least:
        return [
            [
                one * (1.0 - sum(link.least)) + float(least)
                for one, least in zip(by_target[0], link.least, strict=True)
            ]
        ]
    return by_target


def _clip(engine: Engine, value: Value, low: float, high: float) -> Value:
    if low > -np.inf:
        value = engine.share(engine.apply("max", value, float(low)))
    return (
        engine.share(engine.apply("if_less", value, float(high), value, float(high)))
        if high < np.inf
        else value
    )


def _softmax(engine: Engine, scores: list[Value]) -> list[Value]:
    top = engine.share(engine.apply("max", *scores))
    odds = [engine.share(_exp(engine, score - top)) for score in scores]
    total = engine.share(engine.apply("sum", *odds))
    return [one / total for one in odds]


def _exp(engine: Engine, value: Value) -> Value:
    return engine.apply("exp", engine.apply("max", value, _LEAST_EXPONENT))


def _exp_minus_one(engine: Engine, value: Value) -> Value:
    """Near zero the subtraction would cancel every digit, and two terms of the series are exact enough."""
    size = engine.apply("max", value, value * -1.0)
    return engine.apply("if_less", size, 1e-5, value * (value / 2.0 + 1.0), _exp(engine, value) - 1.0)
