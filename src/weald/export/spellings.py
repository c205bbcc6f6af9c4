"""The texts that stand for each level. Engines match letter for letter, so other forms are listed too."""

import math
from contextlib import suppress
from typing import Any

import pyarrow as pa

from weald.table.levels import level_codes
from weald.table.number_text import BOOLEAN_WORDS
from weald.table.schema import Column


def text_codes(column: Column) -> dict[str, int]:
    """The code of each level, and of such forms as "1.0" for "1" and "TRUE" for "true"."""
    words = [form for word in BOOLEAN_WORDS for form in (word, word.title(), word.upper())]
    texts = [*_numbers(column), *words]
    return _known(column, texts, texts) | column.codes


def typed_codes(column: Column) -> dict[str, int]:
    """The codes of numbers and booleans, as a database spells them. The number 7 is the level "007"."""
    numbers = _numbers(column)
    booleans = _known(column, ["false", "true"], [False, True])
    return booleans | _known(column, list(numbers), list(numbers.values()))


def _numbers(column: Column) -> dict[str, float]:
    """The usual spellings of each level that is a number, and of the two that can be booleans."""
    spellings = {}
    for level in ("0", "1", *column.levels):
        with suppress(ValueError):
            if math.isfinite(number := float(level)) and abs(number) < 2**53:
                spellings[repr(number)] = spellings[repr(number).removesuffix(".0")] = number
    return spellings


def _known(column: Column, texts: list[str], values: list[Any]) -> dict[str, int]:
    codes = level_codes(column, pa.array(values)).tolist()
    return {text: code for text, code in zip(texts, codes, strict=True) if code >= 0}
