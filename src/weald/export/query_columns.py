"""SQL that reads a table's raw columns by the same rules as `table/column_reading.py`, or else stops the query."""

import re
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from weald.errors import InputError
from weald.export.category_forms import lowered_forms, text_codes, typed_codes
from weald.export.dialects import Dialect
from weald.export.query import Expression, Query, binary_search
from weald.table.categories import MISSING, SPACES, UNSEEN
from weald.table.cells import MISSING_WORDS, PLACEHOLDERS
from weald.table.clock_text import MINUTES_FIRST, SECONDS
from weald.table.column import Column
from weald.table.column_reading import FIRST_SERIAL, LAST_SERIAL, SERIAL_OF_1970, SERIAL_OF_NEVER
from weald.table.missing import missing_texts
from weald.table.number_text import BOOLEAN_WORDS
from weald.table.units import CURRENCIES, PERCENT, is_currency, unit_spellings
from weald.table.zones import DAY

_DIGITS = "0123456789"


class TableQuery(Query):
    """A query that can read columns, which makes it a complete `program.Engine`."""

    def __init__(self, dialect: Dialect, name_in_table: Callable[[Any], str]) -> None:
        super().__init__(dialect)
        self._name_in_table, self._spaces = name_in_table, dialect.text(SPACES)

    def raw(self, name: Any) -> str:
        """Qualified, since SQLite takes a bare name that it does not know for a text."""
        return f"t.{self.dialect.name(self._name_in_table(name))}"

    def _text(self, column: Column) -> str:
        """Trimmed. Each column is read through its text, so that it may be stored as either."""
        return f"TRIM({self.dialect.cast(self.raw(column.name), 'text')}, {self._spaces})"

    def _listed(self, texts: Iterable[str]) -> str:
        return ", ".join(map(self.dialect.text, texts))

    def _failure(self, column: Column, text: str, noun: str) -> str:
        message = f"{self.dialect.text(f'weald: column {column.name!r} must hold {noun}, not: ')} || {text}"
        return self.dialect.fail.format(message)

    def _unless_missing(self, column: Column, text: str, arms: str, noun: str) -> str:
        """A value that no arm reads stops the query, as it would stop `predict`."""
        usual = MISSING_WORDS if column.kind == "boolean" else (*MISSING_WORDS, *PLACEHOLDERS)
        is_missing = f"{text} IS NULL OR LOWER({text}) IN ({self._listed(usual)})"
        if own := [*missing_texts(column.missing_values), *column.words]:
            is_missing += f" OR {text} IN ({self._listed(own)})"
        if column.words:
            # Text with no digit is a new word. Other text may be a value that only Python reads.
            without_digits = reduce(lambda rest, digit: f"REPLACE({rest}, '{digit}', '')", _DIGITS, text)
            arms += f" WHEN {without_digits} = {text} AND LOWER({text}) NOT LIKE '%inf%' THEN NULL"
        return f"CASE WHEN {is_missing} THEN NULL {arms} ELSE {self._failure(column, text, noun)} END"

    def number(self, column: Column, *, whole: bool) -> Expression:
        if column.unit == SECONDS:  # A TIME or an INTERVAL also becomes text such as 30:15:00.
            text = self.share(self.expression(self._text(column)))
            arms = f"{self._plain_arm(text.text, column.decimal, 'double')} {self._clock_arms(column, text.text)}"
            read = self._unless_missing(column, text.text, arms, "seconds, or times such as 30:15:00")
            return self.share(self.expression(read, text))
        dialect, raw, kind = self.dialect, self.raw(column.name), "bigint" if whole else "double"
        is_text = dialect.is_text.format(raw)
        text = self.share(self.expression(f"CASE WHEN {is_text} THEN {self._text(column)} END"))
        typed = dialect.cast(raw, kind)
        if not whole and dialect.stores_nan:
            typed = f"NULLIF({typed}, {dialect.cast(dialect.text('NaN'), kind)})"
        stored = self.share(self.expression(f"CASE WHEN NOT {is_text} THEN {typed} END"))
        bare = self._without_unit(column, text)
        noun = f"plain numbers{f' in {column.unit}' * bool(column.unit)}"
        arms = self._plain_arm(bare.text, column.decimal, kind)
        if is_currency(column.unit) or not column.unit:  # Accounting software writes zero as "$ -".
            arms += (
                f" WHEN TRIM({text.text}, {dialect.text((column.unit or CURRENCIES) + SPACES)}) = '-' THEN 0"
            )
        read = self._unless_missing(column, text.text, arms, noun)
        return self.share(self.expression(f"COALESCE({stored.text}, {read})", stored, text, bare))

    def _plain_arm(self, text: str, decimal: str, kind: str) -> str:
        digits = text if decimal == "." else f"REPLACE({text}, ',', '.')"
        plain = f"LTRIM({text}, '{_DIGITS}+-eE{decimal}') = '' AND LTRIM({text}, '+-eE{decimal}') <> ''"
        if not self.dialect.strict_casts:
            plain += f" AND CAST({digits} AS NUMERIC) = {digits}"
        return f"WHEN {plain} THEN {self.dialect.cast(digits, kind)}"

    def _without_unit(self, column: Column, text: Expression) -> Expression:
        """The text without the column's unit. Another unit stays, and so stops the query."""
        unit = column.unit or PERCENT
        if is_currency(unit):
            return self.share(
                self.expression(
                    f"TRIM(REPLACE({text.text}, {self.dialect.text(unit)}, ''), {self._spaces})", text
                )
            )
        exponent = " || 'e-2'" * (unit == PERCENT and not column.whole_percents)
        arms = []
        for spelling in sorted(unit_spellings(unit), key=lambda one: (-len(one), one)):
            length = f"LENGTH({text.text}) - {len(spelling)}"
            ends = f"{length} > 0 AND SUBSTR({text.text}, {length} + 1) = {self.dialect.text(spelling)}"
            arms.append(f"WHEN {ends} THEN TRIM(SUBSTR({text.text}, 1, {length}), {self._spaces}){exponent}")
        return self.share(self.expression(f"CASE {' '.join(arms)} ELSE {text.text} END", text))

    def _clock_arms(self, column: Column, text: str) -> str:
        """[-]h:mm and [-]h:mm:ss[.f], as seconds."""
        unsigned = f"LTRIM({text}, '-')"
        rest = f"LTRIM({unsigned}, '{_DIGITS}')"
        starts = (f"SUBSTR({unsigned}, 1, LENGTH({unsigned}) - LENGTH({rest}))", f"SUBSTR({rest}, 2, 2)")
        first, second, third = (self.dialect.cast(part, "double") for part in (*starts, f"SUBSTR({rest}, 5)"))
        sign = f"CASE WHEN {text} LIKE '-%' THEN -1 ELSE 1 END"
        is_clock = f"LTRIM({unsigned}, '{_DIGITS}:.') = '' AND {rest} LIKE"
        scale = 1 if column.date_format == MINUTES_FIRST else 60
        return (
            f"WHEN {is_clock} ':__' THEN {sign} * ({first} * 60 + {second}) * {scale} "
            f"WHEN {is_clock} ':__:__%' THEN {sign} * ({first} * 3600 + {second} * 60 + {third})"
        )

    def boolean(self, column: Column) -> Expression:
        text = self.share(self.expression(self._text(column)))
        arms = []
        for truth in (0, 1):
            words = [word for word, means in BOOLEAN_WORDS.items() if means == truth]
            listed = ", ".join(map(self.dialect.text, [*words, f"{truth}", f"{truth}.0"]))
            arms.append(f"WHEN LOWER({text.text}) IN ({listed}) THEN {truth}")
        return self.expression(self._unless_missing(column, text.text, " ".join(arms), "yes or no"), text)

    def timestamp(self, column: Column) -> tuple[Expression, Expression]:
        text = self.share(self.expression(self._text(column)))
        dialect, iso = self.dialect, f"{text.text} LIKE '____-__-__%'"
        zoned = f"{_offset_text(text.text)} <> ''"
        unix_time, clock_time = dialect.unix_time.format(text.text), dialect.clock_time.format(text.text)
        if column.offsets:
            unix_time = self._local_time(column, text.text, unix_time)
        arms = [
            f"WHEN {test} AND {seconds} IS NOT NULL THEN {seconds}"
            for test, seconds in ((f"{iso} AND {zoned}", unix_time), (iso, clock_time))
        ]
        arms.append(self._serial_arm(column, text.text))
        if re.match("%Y.%d", column.date_format or ""):
            raise InputError(
                f"Column {column.name!r} was read as {column.date_format}, which SQL would misread. "
                "Convert it to dates and fit again."
            )
        seconds = self._unless_missing(column, text.text, " ".join(arms), "dates, or text such as 2021-04-25")
        is_unix_time = self.expression(f"CASE WHEN {zoned} THEN 1 ELSE 0 END", text)
        return self.share(self.expression(seconds, text)), is_unix_time

    def _local_time(self, column: Column, text: str, unix_time: str) -> str:
        """Local seconds from text with a UTC offset, by the rules of `column_reading.on_clocks`."""
        clock = f"SUBSTR({text}, 1, LENGTH({text}) - LENGTH({_offset_text(text)}))"
        seconds = self.dialect.clock_time.format(clock)
        if column.local_offsets is None:
            return seconds
        is_local = f"ROUND({seconds} - ({unix_time})) IN ({', '.join(map(str, column.local_offsets))})"
        otherwise = f"{unix_time} + ({column.offsets[0]})"
        if column.offsets[1:]:
            otherwise = self._failure(column, text, "local times as in training")
        return f"CASE WHEN {is_local} THEN {seconds} ELSE {otherwise} END"

    def _serial_arm(self, column: Column, text: str) -> str:
        """Excel's serial numbers. Digits in a declared format such as %y%m%d stop the query."""
        if re.fullmatch("(?:%[a-zA-Z])+", column.date_format or ""):
            return ""
        digits = f"CASE WHEN LTRIM({text}, '{_DIGITS}.') = '' AND {text} NOT LIKE '%.%.%' THEN {text} END"
        days = self.dialect.cast(digits, "double")
        is_serial = f"{days} >= {FIRST_SERIAL} AND {days} < {LAST_SERIAL + 1} OR {days} = {SERIAL_OF_NEVER}"
        return f"WHEN {is_serial} THEN FLOOR(({days} - {SERIAL_OF_1970}) * {DAY} + 0.5)"

    def word(self, column: Column) -> Expression:
        text = f"CASE WHEN {self.dialect.is_text.format(self.raw(column.name))} THEN {self._text(column)} END"
        return self._find(column.of_words, text, text_codes(column.of_words))

    def code(self, column: Column) -> Expression:
        dialect, text = self.dialect, self._text(column)
        codes, typed = text_codes(column), typed_codes(column)
        if any(codes.get(spelling) != code for spelling, code in typed.items()):
            # A leading space, which no trimmed text has, marks what was stored as a number or a boolean.
            text = f"CASE WHEN {dialect.is_text.format(self.raw(column.name))} THEN '' ELSE ' ' END || {text}"
            codes |= {f" {spelling}": code for spelling, code in (codes | typed).items()}
        stored_nan = (
            f"LOWER({self._text(column)}) = 'nan' AND NOT {dialect.is_text.format(self.raw(column.name))}"
        )
        missing = self.share(
            self.expression(f"CASE WHEN {self._text(column)} IS NULL OR {stored_nan} THEN 1 ELSE 0 END")
        )
        found = self._find(column, text, codes | {"": MISSING})
        return self.expression(
            f"CASE WHEN {missing.text} = 1 THEN {MISSING} ELSE {found.text} END", found, missing
        )

    def _find(self, column: Column, text: str, codes: dict[str, int]) -> Expression:
        """The code of the text or, failing that, of the text in lower case with plain spaces."""
        key = self.share(self.expression(f"({text}) COLLATE {self.dialect.by_bytes}"))
        exact = self._match(key, codes)
        forms = {} if column.exact_match else lowered_forms(column)
        if all(form.isascii() and form == form.upper() and " " not in form for form in forms):
            return exact
        exact = self.share(exact)
        loose = self.expression(f"CASE WHEN {exact.text} = {UNSEEN} THEN LOWER({key.text}) END", exact, key)
        others = SPACES.replace(" ", "") if any(" " in form for form in forms) else ""
        for start in range(0, len(others), 10):  # In steps, since SQLite limits how deep calls may nest.
            spaces = map(self.dialect.text, others[start : start + 10])
            replaced = reduce(lambda rest, space: f"REPLACE({rest}, {space}, ' ')", spaces, loose.text)
            loose = self.share(self.expression(replaced, loose))
        found = self._match(
            self.share(self.expression(f"({loose.text}) COLLATE {self.dialect.by_bytes}", loose)), forms
        )
        return self.expression(
            f"CASE WHEN {exact.text} = {UNSEEN} THEN {found.text} ELSE {exact.text} END", exact, found
        )

    def _match(self, key: Expression, codes: dict[str, int]) -> Expression:
        pairs = [(self.dialect.text(spelling), str(code)) for spelling, code in sorted(codes.items())]
        return self.expression(binary_search(key.text, pairs, "=", str(UNSEEN)), key)


def _offset_text(text: str) -> str:
    """What follows the clock in ISO text."""
    return f"LTRIM(SUBSTR({text}, 12), '{_DIGITS}:. ')"
