"""The texts that stand for each category. SQL and ONNX need an exact match, so other forms are listed too."""

import math
import unicodedata
from contextlib import suppress
from typing import Any

import pyarrow as pa

from weald.table.categories import MISSING, UNSEEN, category_codes, codes_by_normalized, normalized
from weald.table.column import Column
from weald.table.missing import missing_texts
from weald.table.number_text import BOOLEAN_WORDS


def text_codes(column: Column) -> dict[str, int]:
    """The code of each category, and of such forms as "1.0" for "1" and "TRUE" for "true"."""
    words = [form for word in BOOLEAN_WORDS for form in (word, word.title(), word.upper())]
    texts = [*_numbers(column), *words]
    return (
        _known(column, texts, texts)
        | column.codes
        | dict.fromkeys(missing_texts(column.missing_values), MISSING)
    )


def other_forms(column: Column) -> dict[str, int]:
    """The code of each category in the usual letter cases, Unicode forms and kinds of space."""
    if column.exact_match:
        return {}
    forms = set()
    for category in column.categories:
        plain = "".join(" " if character.isspace() else character for character in category)
        some = {plain, plain.lower(), plain.upper(), plain.title(), plain.capitalize(), plain.upper().lower()}
        if not plain.isascii():
            some = {unicodedata.normalize(form, text) for text in some for form in ("NFC", "NFD")}
        forms |= some | {text.replace(" ", "\u00a0") for text in some}
    return _known(column, texts := sorted(forms), texts)


def lowered_forms(column: Column) -> dict[str, int]:
    """The codes by what SQL's LOWER gives, once every space is a plain one. Some databases lower only ASCII."""
    codes: dict[str, int] = {}
    by_normalized = codes_by_normalized(column)
    for form in other_forms(column):
        code = by_normalized.get(normalized(form), UNSEEN)  # A form that two categories share is neither.
        if code >= 0 and "\u00a0" not in form:
            codes[form.lower()] = codes[form.encode().lower().decode()] = code
    return codes


def typed_codes(column: Column) -> dict[str, int]:
    """The codes of numbers and booleans, as a database spells them. The number 7 is the category "007"."""
    numbers = _numbers(column)
    booleans = _known(column, ["false", "true"], [False, True])
    return booleans | _known(column, list(numbers), list(numbers.values()))


def _numbers(column: Column) -> dict[str, float]:
    """The usual spellings of each category that is a number, and of the two that can be booleans."""
    spellings = {}
    for category in ("0", "1", *column.categories):
        with suppress(ValueError):
            if math.isfinite(number := float(category)) and abs(number) < 2**53:
                spellings[repr(number)] = spellings[repr(number).removesuffix(".0")] = number
    return spellings


def _known(column: Column, texts: list[str], values: list[Any]) -> dict[str, int]:
    codes = category_codes(column, pa.array(values, None if values else pa.string())).tolist()
    return {text: code for text, code in zip(texts, codes, strict=True) if code >= 0}
