"""A query under construction: a chain of steps, each of which names values for the later ones."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from weald.errors import InputError
from weald.export.dialects import Dialect
from weald.export.program import Value
from weald.export.spellings import text_codes, typed_codes
from weald.table.cells import GAP_WORDS
from weald.table.levels import GAP, UNSEEN
from weald.table.number_text import BOOLEAN_WORDS
from weald.table.schema import Column

_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_GROUP = 50  # Operands in one bracket. Databases limit a function's arguments and an expression's depth.
_ARMS = 16  # Of one CASE, which is searched from the top.
_TEMPLATES = {
    "exp": "EXP({0})",
    "log": "LN({0})",
    "round": "ROUND({0})",
    "if_less": "CASE WHEN {0} < {1} THEN {2} ELSE {3} END",
}


@dataclass(frozen=True, eq=False)
class Expression(Value):
    needs: frozenset[str] = frozenset()  # The named values that it reads. With none, it may read the table.


class Query:
    def __init__(self, dialect: Dialect, spell: Callable[[Any], str]) -> None:
        """`spell` gives a column's name in the table."""
        self.dialect, self._spell = dialect, spell
        self._named: dict[str, Expression] = {}
        self._step_of: dict[str, int] = {}
        self._spaces = dialect.text(_SPACES)
        self._gap_words = ", ".join(map(dialect.text, GAP_WORDS))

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

    def raw(self, name: Any) -> str:
        """Qualified, since SQLite takes a bare name that it does not know for a text."""
        return f"t.{self.dialect.name(self._spell(name))}"

    def _text(self, column: Column) -> str:
        """Trimmed. Each column is read through its text, so that it may be stored as either."""
        return f"TRIM({self.dialect.cast(self.raw(column.name), 'text')}, {self._spaces})"

    def _unless_gap(self, column: Column, text: str, arms: str, noun: str) -> str:
        """A value that no arm reads stops the query, as it would stop `predict`."""
        message = f"{self.dialect.text(f'weald: column {column.name!r} must hold {noun}, not: ')} || {text}"
        gap = f"{text} IS NULL OR LOWER({text}) IN ({self._gap_words})"
        return f"CASE WHEN {gap} THEN NULL {arms} ELSE {self.dialect.fail.format(message)} END"

    def number(self, column: Column, *, whole: bool) -> Expression:
        dialect, raw, kind = self.dialect, self.raw(column.name), "bigint" if whole else "double"
        is_text = dialect.is_text.format(raw)
        text = self.share(self.expression(f"CASE WHEN {is_text} THEN {self._text(column)} END"))
        typed = dialect.cast(raw, kind)
        if not whole and dialect.key != "sqlite":
            typed = f"NULLIF({typed}, {dialect.cast(dialect.text('NaN'), kind)})"
        stored = self.share(self.expression(f"CASE WHEN NOT {is_text} THEN {typed} END"))
        digits = text.text if column.decimal == "." else f"REPLACE({text.text}, ',', '.')"
        plain = f"LTRIM({text.text}, '0123456789+-eE{column.decimal}') = ''"
        if dialect.key == "sqlite":  # Its casts read as much as they can, and never fail.
            plain += f" AND CAST({digits} AS NUMERIC) = {digits}"
        arm = f"WHEN {plain} THEN {dialect.cast(digits, kind)}"
        read = self._unless_gap(column, text.text, arm, "plain numbers")
        return self.share(self.expression(f"COALESCE({stored.text}, {read})", stored, text))

    def boolean(self, column: Column) -> Expression:
        text = self.share(self.expression(self._text(column)))
        arms = []
        for truth in (0, 1):
            words = [word for word, means in BOOLEAN_WORDS.items() if means == truth]
            listed = ", ".join(map(self.dialect.text, [*words, f"{truth}", f"{truth}.0"]))
            arms.append(f"WHEN LOWER({text.text}) IN ({listed}) THEN {truth}")
        return self.expression(self._unless_gap(column, text.text, " ".join(arms), "yes or no"), text)

    def moment(self, column: Column) -> tuple[Expression, Expression]:
        text = self.share(self.expression(self._text(column)))
        dialect, iso = self.dialect, f"{text.text} LIKE '____-__-__%'"
        zoned = f"LTRIM(SUBSTR({text.text}, 12), '0123456789:. ') <> ''"
        arms = []
        for test, template in ((f"{iso} AND {zoned}", dialect.unix_time), (iso, dialect.clock_time)):
            seconds = template.format(text.text)
            arms.append(f"WHEN {test} AND {seconds} IS NOT NULL THEN {seconds}")
        if re.match("%Y.%d", column.date_format or ""):
            raise InputError(
                f"Column {column.name!r} was read as {column.date_format}, which SQL would misread. "
                "Convert it to dates and fit again."
            )
        seconds = self._unless_gap(column, text.text, " ".join(arms), "dates, or text such as 2021-04-25")
        is_unix_time = self.expression(f"CASE WHEN {zoned} THEN 1 ELSE 0 END", text)
        return self.share(self.expression(seconds, text)), is_unix_time

    def code(self, column: Column) -> Expression:
        dialect, text, codes, typed = (
            self.dialect,
            self._text(column),
            text_codes(column),
            typed_codes(column),
        )
        if any(codes.get(spelling) != code for spelling, code in typed.items()):
            # A leading space, which no trimmed text has, marks what was stored as a number or a boolean.
            text = f"CASE WHEN {dialect.is_text.format(self.raw(column.name))} THEN '' ELSE ' ' END || {text}"
            codes |= {f" {spelling}": code for spelling, code in (codes | typed).items()}
        key = self.share(self.expression(f"({text}) COLLATE {dialect.by_bytes}"))
        pairs = [(dialect.text(spelling), str(code)) for spelling, code in sorted(codes.items())]
        stored_nan = (
            f"LOWER({self._text(column)}) = 'nan' AND NOT {dialect.is_text.format(self.raw(column.name))}"
        )
        missing = self.share(
            self.expression(f"CASE WHEN {self._text(column)} IS NULL OR {stored_nan} THEN 1 ELSE 0 END")
        )
        found = _search(key.text, pairs, "=", str(UNSEEN))
        return self.expression(
            f"CASE WHEN {missing.text} = 1 OR {key.text} = '' THEN {GAP} ELSE {found} END", key, missing
        )

    def look_up(self, code: Any, table: np.ndarray) -> Expression:
        """Only the entries that differ from their codes are listed."""
        pairs = [
            (str(at), "NULL" if np.isnan(table[at]) else self.dialect.exact_double(table.item(at)))
            for at in range(UNSEEN, len(table) + UNSEEN)
            if table[at] != at
        ]
        return self.expression(_search(code.text, pairs, "=", code.text), code)

    def step(self, value: Any, starts: Sequence[int], levels: Sequence[int]) -> Expression:
        pairs = [(str(start), str(level)) for start, level in zip(starts, levels[1:], strict=True)]
        return self.expression(_search(value.text, pairs, ">=", str(levels[0])), value)


def _search(key: str, pairs: list[tuple[str, str]], test: str, otherwise: str) -> str:
    """The result of the last of the sorted pairs whose bound passes the test. A join would reorder rows."""
    if len(pairs) <= _ARMS:
        arms = [f"WHEN {key} {test} {bound} THEN {result}" for bound, result in reversed(pairs)]
    else:
        size = max(_ARMS, -(-len(pairs) // _ARMS))
        parts = [pairs[start : start + size] for start in range(0, len(pairs), size)]
        arms = [
            f"WHEN {key} >= {part[0][0]} THEN {_search(key, part, test, otherwise)}" for part in parts[::-1]
        ]
    return f"CASE {' '.join(arms)} ELSE {otherwise} END" if arms else otherwise


def _grouped(texts: list[str], join: Callable[..., str]) -> str:
    while len(texts) > 1:
        groups = (texts[start : start + _GROUP] for start in range(0, len(texts), _GROUP))
        texts = [join(*group) if group[1:] else group[0] for group in groups]
    return texts[0]
