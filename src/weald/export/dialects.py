"""What differs between databases. SQLGlot writes names, literals, types, GREATEST and CHR; the rest is plain SQL."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import Any

from sqlglot import exp

from weald.errors import InputError


@dataclass(frozen=True)
class Dialect:
    """In the templates, {0} is a column or a text."""

    key: str  # SQLGlot's name for the database.
    title: str
    most_splits: int  # About where planning takes half a minute, or gigabytes.
    most_columns: int
    is_text: str  # Whether a column is stored as text.
    unix_time: str  # Seconds since 1970, from ISO text with a UTC offset.
    clock_time: str  # The same from ISO text without one.
    fail: str  # An expression of a numeric type that stops the query with this message.
    whole_division: str = "/"
    by_bytes: str = '"C"'  # The collation that compares texts byte by byte.
    fence: str = "OFFSET 0"  # Keeps the planner from copying a step's expressions into every use of them.
    infinity: str = "CAST('Infinity' AS DOUBLE PRECISION)"
    case_sensitive_names: bool = False
    most_name_bytes: int | None = None  # Longer names are truncated.
    stores_nan: bool = True
    strict_casts: bool = True  # Whether a cast fails on bad text, and does not just read its first digits.
    exact_decimals: bool = True  # Whether a decimal literal is always read as the nearest double.

    def name(self, name: object) -> str:
        if not str(name) or "\0" in str(name):
            raise InputError(f"SQL cannot hold the name {name!r}. Choose another.")
        return exp.to_identifier(str(name), quoted=True).sql(self.key)

    def name_key(self, name: object) -> object:
        """Names that are equal in this form are one name to the database."""
        kept = str(name).encode()[: self.most_name_bytes]
        return kept if self.case_sensitive_names else kept.lower()

    def text(self, text: str) -> str:
        """Control characters are written by number, so that no editor or terminal acts on them."""
        if "\0" in text:
            raise InputError(f"SQL cannot hold the text {text!r}. Remove its null character and fit again.")
        pieces: list[Any] = []
        for printable, run in groupby(text, str.isprintable):
            if printable:
                pieces.append(exp.Literal.string("".join(run)))
            else:
                pieces += [exp.Chr(expressions=[exp.Literal.number(ord(character))]) for character in run]
        spelled = " || ".join(piece.sql(self.key) for piece in pieces) or "''"
        return f"({spelled})" if pieces[1:] else spelled

    def double(self, number: float) -> str:
        """With an exponent, or DuckDB would take it for a decimal and round twice."""
        if math.isinf(number):
            return "-" * (number < 0) + self.infinity
        return repr(number) if "e" in repr(number) else f"{number!r}e0"

    def exact_double(self, number: float) -> str:
        """SQLite may misread the last bit of a decimal, but not of an integer times powers of two."""
        if self.exact_decimals or math.isinf(number) or (abs(number) < 1e12 and (number * 8).is_integer()):
            return self.double(number)
        mantissa, exponent = math.frexp(number)
        steps, rest = divmod(abs(exponent - 53), 62)
        factors = [f"{int(mantissa * 2**53)} * 1.0", *[str(2**62)] * steps, str(2**rest)]
        return f"({(' / ' if exponent < 53 else ' * ').join(factors)})"

    def constant(self, value: Any) -> str:
        if isinstance(value, float):
            return self.double(value)
        return exp.convert(value).sql(self.key) if isinstance(value, int) else self.text(str(value))

    def cast(self, expression: str, kind: str) -> str:
        return f"CAST({expression} AS {_type_name(kind, self.key)})"

    def greatest(self, first: str, *others: str) -> str:
        return exp.Greatest(this=exp.var(first), expressions=list(map(exp.var, others))).sql(self.key)


@cache
def _type_name(kind: str, dialect: str) -> str:
    return exp.DataType.build(kind).sql(dialect)


DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        "DuckDB",
        most_splits=150_000,
        most_columns=100_000,
        is_text="(typeof({0}) = 'VARCHAR' OR typeof({0}) LIKE 'ENUM%')",
        unix_time="epoch_us(CAST({0} AS TIMESTAMPTZ)) / 1e6",
        clock_time="epoch_us(CAST({0} AS TIMESTAMP)) / 1e6",
        fail="CAST(error({0}) AS BIGINT)",
        whole_division="//",
    ),
    "postgres": Dialect(
        "postgres",
        "PostgreSQL",
        most_splits=1_000_000,
        most_columns=1664,
        is_text="CAST(pg_typeof({0}) AS TEXT) IN ('text', 'character varying', 'character')",
        unix_time="CAST(EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMPTZ)) AS DOUBLE PRECISION)",
        clock_time="CAST(EXTRACT(EPOCH FROM CAST({0} AS TIMESTAMP)) AS DOUBLE PRECISION)",
        fail="CAST({0} AS BIGINT)",
        # No limit at all, but the planner guesses a tenth of the rows at each step. That keeps it from
        # compiling the trees to machine code, which takes far longer than running them.
        fence="LIMIT (SELECT CAST(NULL AS BIGINT))",
        case_sensitive_names=True,
        most_name_bytes=63,
    ),
    "sqlite": Dialect(
        "sqlite",
        "SQLite",
        most_splits=200_000,
        most_columns=2000,
        is_text="typeof({0}) = 'text'",
        # SQLite would round the fraction of a second to milliseconds, so it is read apart.
        unix_time=(
            _SQLITE_TIME := "strftime('%s', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))"
            " + CASE WHEN substr({0}, 20, 1) = '.' THEN CAST(substr({0}, 20) AS REAL) ELSE 0.0 END"
        ),
        clock_time=_SQLITE_TIME,
        fail="json_extract('{{}}', {0})",
        by_bytes="BINARY",
        fence="LIMIT -1 OFFSET 0",
        infinity="9e999",
        stores_nan=False,
        strict_casts=False,
        exact_decimals=False,
    ),
}
