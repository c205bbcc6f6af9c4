"""Building a SQL query: a chain of WITH steps, each of which names values for the later ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.errors import InputError
from weald.export.dialects import Dialect
from weald.export.program import Value
from weald.table.categories import UNSEEN

_GROUP = 50  # Operands in one bracket. Databases limit a function's arguments and an expression's depth.
_ARMS = 16  # Of one CASE, which is searched from the top.
_TEMPLATES = {
    "exp": "EXP({0})",
    "log": "LN({0})",
    "round": "ROUND({0})",
    "null_if": "NULLIF({0}, {1})",
    "if_less": "CASE WHEN {0} < {1} THEN {2} ELSE {3} END",
}


@dataclass(frozen=True, eq=False)
class Expression(Value):
    needs: frozenset[str] = frozenset()  # The named values that it reads. With none, it may read the table.


class Query:
    def __init__(self, dialect: Dialect) -> None:
        self.dialect, self.title = dialect, dialect.title
        self._named: dict[str, Expression] = {}
        self._step_of: dict[str, int] = {}

    def expression(self, text: str, *reads: Any) -> Expression:
        needs = (one.needs for one in reads if isinstance(one, Expression))
        return Expression(self, text, frozenset().union(*needs))

    def share(self, value: Any) -> Expression:
        if value.text in self._named:
            return value
        name = f"v{len(self._named) + 1}"
        self._named[name] = value
        self._step_of[name] = 1 + max(map(self._step_of.__getitem__, value.needs), default=0)
        return Expression(self, name, frozenset([name]))

    def select(self, table: str, outputs: dict[str, Any]) -> str:
        """The finished query. Each step passes on only the values that a later one reads."""
        needed = set().union(*(value.needs for value in outputs.values()))
        last = max(map(self._step_of.__getitem__, needed))
        steps = []
        for step in range(last, 0, -1):
            names = [name for name in self._named if name in needed]
            new = {name: self._named[name] for name in names if self._step_of[name] == step}
            self._require_room(len(names))
            listed = ",\n    ".join(f"{new[name].text} AS {name}" if name in new else name for name in names)
            source = f"weald_step_{step - 1}" if step > 1 else f"{table} AS t"
            steps.append(
                f"  weald_step_{step} AS (SELECT\n    {listed}\n  FROM {source} {self.dialect.fence})"
            )
            needed = (needed - new.keys()).union(*(value.needs for value in new.values()))
        self._require_room(len(outputs))
        listed = ",\n  ".join(f"{value.text} AS {self.dialect.name(name)}" for name, value in outputs.items())
        chain = ",\n".join(reversed(steps))
        return f"SELECT\n  {listed}\nFROM (WITH\n{chain}\nSELECT * FROM weald_step_{last}) AS scored"

    def _require_room(self, n_values: int) -> None:
        if n_values > self.dialect.most_columns:
            raise InputError(
                f"The model is too wide for {self.dialect.title}: it works on {n_values:,} values at once, "
                f"and the limit is {self.dialect.most_columns:,}. Fit on fewer columns, or use ONNX."
            )

    def apply(self, operation: str, *operands: Any) -> Expression:
        dialect = self.dialect
        texts = [one.text if isinstance(one, Value) else dialect.constant(one) for one in operands]
        if operation == "sum":
            text = _grouped(texts, lambda *some: f"({' + '.join(some)})")
        elif operation == "max":
            text = _grouped(texts, dialect.greatest)
        elif operation == "real":
            text = dialect.cast(texts[0], "double")
        elif operation == "floor":
            text = dialect.cast(f"FLOOR({texts[0]})", "bigint")
        elif operation in _TEMPLATES:
            text = _TEMPLATES[operation].format(*texts)
        else:
            text = f"({texts[0]} {dialect.whole_division if operation == '//' else operation} {texts[1]})"
        return self.expression(text, *operands)

    def look_up(self, code: Any, table: np.ndarray) -> Expression:
        """Only the entries that differ from their codes are listed."""
        pairs = [
            (str(at), "NULL" if np.isnan(table[at]) else self.dialect.exact_double(table.item(at)))
            for at in range(UNSEEN, len(table) + UNSEEN)
            if table[at] != at
        ]
        return self.expression(binary_search(code.text, pairs, "=", code.text), code)

    def step(self, value: Any, starts: Sequence[int], results: Sequence[int]) -> Expression:
        pairs = [(str(start), str(result)) for start, result in zip(starts, results[1:], strict=True)]
        return self.expression(binary_search(value.text, pairs, ">=", str(results[0])), value)


def binary_search(key: str, pairs: list[tuple[str, str]], test: str, otherwise: str) -> str:
    """The result of the last of the sorted pairs whose bound passes the test. A join would reorder rows."""
    if len(pairs) <= _ARMS:
        arms = [f"WHEN {key} {test} {bound} THEN {result}" for bound, result in reversed(pairs)]
    else:
        size = max(_ARMS, -(-len(pairs) // _ARMS))
        parts = [pairs[start : start + size] for start in range(0, len(pairs), size)]
        arms = [
            f"WHEN {key} >= {part[0][0]} THEN {binary_search(key, part, test, otherwise)}"
            for part in parts[::-1]
        ]
    return f"CASE {' '.join(arms)} ELSE {otherwise} END" if arms else otherwise


def _grouped(texts: list[str], join: Callable[..., str]) -> str:
    while len(texts) > 1:
        groups = (texts[start : start + _GROUP] for start in range(0, len(texts), _GROUP))
        texts = [join(*group) if group[1:] else group[0] for group in groups]
    return texts[0]
