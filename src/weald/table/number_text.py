"""Parsing numbers and booleans from text, with thousands separators, decimal commas and units."""

import re
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.cells import Unreadable, bytes_of, distinct, is_present, keeping, require_read, to_mask
from weald.table.column import Column
from weald.table.units import (
    CURRENCIES,
    ONE_LETTER_UNITS,
    PERCENT,
    is_currency,
    is_multiple,
    unit_fits,
    unit_key,
    wrong_unit,
)

BOOLEAN_WORDS = {"no": False, "yes": True, "false": False, "true": True}

# These patterns mean the same to Python and to Arrow.
_SPACES = " \u00a0\u202f"
_GROUP_MARKS = _SPACES + "'\u2019"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"
_INFINITY = "[-+]?(?i:inf|infinity)"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUP_MARKS}][0-9]{{3}})+"
    in_lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    digits = f"(?:(?:[0-9]+|{grouped}{in_lakhs})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+){_EXPONENT}"
    return f"^(?:[-+\u2212]?{digits}|\\({digits}\\)|{_INFINITY})$"  # Brackets are an accountant's minus sign.


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_OTHER = {".": ",", ",": "."}
_WITH_UNIT = (
    f"^(?P<lead>[-+\u2212(]?)(?:(?P<before>[A-Z]{{1,2}}\\$|[{CURRENCIES}])[{_SPACES}]*)?"
    f"(?P<number>[-+\u2212(]?[.,]?[0-9](?:[0-9.,{_GROUP_MARKS}]*[0-9.,])?{_EXPONENT})[{_SPACES}]*"
    '(?P<after>(?:[A-Za-z%"/$]|[^\\x00-\\x7f])[^0-9()]{0,15}|[a-z/]{0,4}m[23])?(?P<close>\\)?)$'
)
_PARTS = re.compile(_WITH_UNIT).match
_EITHER = re.compile("|".join(_PATTERNS.values())).match
_CODE = "^(?:[0-9]+E|[0-9]{2,}e)[0-9]+$"  # Programs write an exponent with a sign, or after a point.
_FEWEST_WITH_CAPITALS = 10
# Accounting software writes zero as "$ -" or "- €", and a negative amount as "12.50-". Each with its replacement.
_ACCOUNTING = {
    f"^([{CURRENCIES}])[{_SPACES}]*-$": r"\1 0",
    f"^-[{_SPACES}]*([{CURRENCIES}])$": r"0 \1",
    f"^([{CURRENCIES}]?[0-9][0-9.,{_GROUP_MARKS}]*[.,][0-9]+)-$": r"-\1",
}
_IS_ACCOUNTING = re.compile("|".join(_ACCOUNTING)).match


class Numbers(NamedTuple):
    values: pa.Array  # Null where the text is no number.
    decimal: str
    unit: str = ""


class _Quantities(NamedTuple):
    """Value i is the number `bare[i]` in the unit `units[codes[i]]`."""

    bare: pa.Array
    units: list[str]
    codes: np.ndarray

    def where(self, flags: list[bool]) -> np.ndarray:
        return np.array(flags)[self.codes]


def looks_like_number(value: str) -> bool:
    parts = _PARTS(value)
    bare = parts["lead"] + parts["number"] + parts["close"] if parts else value
    return bool(_EITHER(bare) or _IS_ACCOUNTING(value))


def infer_numbers(text: pa.Array, decimal: str, *, declared: bool = False) -> Numbers:
    """Trimmed text as numbers, with the unit and decimal mark that most have. `decimal` breaks a tie.

    Unless the column is `declared` to hold numbers, values that look like identifiers raise `Unreadable`.
    """
    bare, unit, numbers = text, "", plain_numbers(text, decimal)
    if numbers is None:
        quantities = _split_units(text)
        decimal, fits = _best_fit(quantities.bare, decimal)
        unit, in_unit = _infer_unit(quantities, fits)
        bare = keeping(quantities.bare, fits & in_unit)
        numbers = _to_numbers(bare, decimal, quantities.where([one == PERCENT for one in quantities.units]))
        if unit and not is_currency(unit):
            _refuse_other_scales(quantities, numbers, unit)
    if not declared:
        _refuse_identifiers(text, bare, numbers, decimal, unit)
    return Numbers(numbers, decimal, unit)


def parse_numbers(text: pa.Array, column: Column) -> pa.Array:
    """Trimmed text by a column's decimal mark and unit, or null where it is no number."""
    decimal = column.decimal
    if (numbers := plain_numbers(text, decimal)) is not None:
        return numbers
    quantities = _split_units(text)
    bare, fits = quantities.bare, _fit(quantities.bare, decimal)
    if not _covers(text, fits) and (misfits := _fit(bare, _OTHER[decimal]) & ~fits).any():
        # The other mark will do only if no value, such as 1,234, could mean two things.
        if (fits & to_mask(pc.match_substring_regex(bare, "[.,]"))).any():
            require_read(text, ~misfits, f"is not written with {decimal!r} as its decimal mark")
        decimal, fits = _OTHER[decimal], fits | misfits
    in_unit = quantities.where([unit_fits(unit, column.unit) for unit in quantities.units])
    if column.unit:
        require_read(text, in_unit | ~fits, wrong_unit(column.unit))
    percents = quantities.where([unit == PERCENT and not column.whole_percents for unit in quantities.units])
    return _to_numbers(keeping(bare, fits & in_unit), decimal, percents)


def read_numbers(text: pa.Array, decimal: str) -> pa.Array:
    """Trimmed text as numbers in any one unit, by a known decimal mark."""
    units = [] if plain_numbers(text, decimal) is not None else _split_units(text).units
    numbers = parse_numbers(text, Column("", decimal=decimal, unit=next(filter(None, units), "")))
    require_read(text, is_present(numbers))
    return numbers


def decimal_mark(text: pa.Array, likely: str) -> str:
    """The mark that more of the values fit, or else the `likely` one."""
    return _best_fit(_split_units(text).bare, likely)[0]


def read_booleans(text: pa.Array, *, digits: bool) -> pa.Array:
    """Trimmed text as booleans. With `digits`, 0 and 1 count too."""
    words = BOOLEAN_WORDS | ({"0": False, "1": True, "0.0": False, "1.0": True} if digits else {})
    found = pc.index_in(pc.ascii_lower(text), pa.array(list(words), text.type))
    require_read(text, is_present(found))
    return pa.array(list(words.values())).take(found)


def _bytes(text: pa.Array) -> np.ndarray:
    return bytes_of(text)[0]


def _has_character(text: pa.Array, character: str) -> bool:
    return bool((_bytes(text) == ord(character)).any())


def _fit(bare: pa.Array, decimal: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(bare, _PATTERNS[decimal]))


def _covers(text: pa.Array, fits: np.ndarray) -> bool:
    return np.count_nonzero(fits) == len(text) - text.null_count


def _best_fit(bare: pa.Array, likely: str) -> tuple[str, np.ndarray]:
    fits = _fit(bare, likely)
    if not _covers(bare, fits) and pc.match_substring_regex(bare.filter(~fits), "[.,]").true_count:
        others = _fit(bare, _OTHER[likely])
        if np.count_nonzero(others) > np.count_nonzero(fits):
            return _OTHER[likely], others
    return likely, fits


def plain_numbers(text: pa.Array, decimal: str = ".") -> pa.Array | None:
    """Numbers as programs write them: integers if all are, and floats otherwise. None for other text."""
    characters = _bytes(text)
    low, high = int(characters.min(initial=ord("0"))), int(characters.max(initial=ord("0")))
    if (
        low < ord("+")
        or high > ord("y")
        or (low <= ord(_OTHER[decimal]) and _has_character(text, _OTHER[decimal]))
    ):
        return None  # A cast that fails is slow, because it builds an error message for every value.
    if high <= ord("9") and not (low <= ord(decimal) and _has_character(text, decimal)):
        unsigned = pc.ascii_ltrim(text, "+") if low == ord("+") else text
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return unsigned.cast(kind)
    with suppress(pa.ArrowInvalid):
        text = text if decimal == "." else pc.replace_substring(text, ",", ".")
        if high > ord("9"):
            text[:64].cast(pa.float64())  # Fails early where every value has a unit.
        return text.cast(pa.float64())
    return None


def _unit_bytes(text: pa.Array) -> np.ndarray:
    """Which bytes may belong to a unit: letters, those past ASCII, and the signs from " to %."""
    characters = _bytes(text)
    return (characters > ord("9")) | (characters - ord('"') <= ord("%") - ord('"'))


def _split_shared_unit(text: pa.Array) -> _Quantities | None:
    """The usual case, in which every value starts or ends as the first does, needs no pattern."""
    first = text[int(is_present(text).argmax())].as_py()
    parts = _PARTS(first)
    if not parts or bool(parts["before"]) == bool(parts["after"]) or parts["close"]:
        return None
    if parts["before"]:
        affix = first[parts.start("before") : parts.start("number")]
        has_affix = pc.or_(pc.starts_with(text, affix), pc.starts_with(text, "-" + affix))
    else:
        affix = first[parts.end("number") :]
        has_affix = pc.ends_with(text, affix)
    if has_affix.false_count:
        return None
    bare = pc.replace_substring(text, affix, "", max_replacements=1)
    if _unit_bytes(bare).any() or _has_character(bare, " "):
        return None
    return _Quantities(bare, [affix.strip()], np.zeros(len(text), np.intp))


def _without_accounting_forms(text: pa.Array) -> pa.Array:
    characters, bounds = bytes_of(text)
    if not _has_character(text, "-"):
        return text
    # The patterns are slow, so the ends of the values are checked first.
    first, second, last = (
        characters.take(at, mode="clip") for at in (bounds[:-1], bounds[:-1] + 1, bounds[1:] - 1)
    )
    dash_without_digits = (first == ord("-")) & (second - ord("0") > 9) & (last - ord("0") > 9)
    if ((last == ord("-")) | dash_without_digits).any():
        for pattern, replacement in _ACCOUNTING.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _split_units(text: pa.Array) -> _Quantities:
    """Text that is no number with a unit stays whole, and has the unit ""."""
    text, codes = _without_accounting_forms(text), np.zeros(len(text), np.intp)
    if not _unit_bytes(text).any():
        return _Quantities(text, [""], codes)
    if (shared := _split_shared_unit(text)) is not None:
        return shared
    marks, bounds = np.flatnonzero(_unit_bytes(text)), bytes_of(text)[1]
    marked = np.ones(len(text), bool)
    if len(marks) < len(text):  # A few words among bare numbers: only they go through the slow pattern.
        marked[:] = False
        marked[bounds.searchsorted(marks, "right") - 1] = True
    some = text.filter(marked)
    lead, before, number, after, close = pc.extract_regex(some, _WITH_UNIT).flatten()
    nothing = pa.scalar("", text.type)
    bare = pc.coalesce(pc.binary_join_element_wise(lead, number, close, nothing), some)
    units = distinct(pc.binary_join_element_wise(before, after, nothing))
    codes[marked] = units.rows + 1  # type: ignore[operator]
    names = [(unit or "").strip() for unit in units.values.to_pylist()]
    return _Quantities(pc.replace_with_mask(text, marked, bare), ["", *names], codes)


def _infer_unit(quantities: _Quantities, fits: np.ndarray) -> tuple[str, np.ndarray]:
    """The unit that most of the numbers have, and which values are in it or are bare."""
    counts = np.bincount(quantities.codes[fits], minlength=len(quantities.units))
    used = sorted((unit, int(count)) for unit, count in zip(quantities.units, counts, strict=True) if count)
    totals: Counter[str] = Counter()
    for unit, count in used:
        totals[unit_key(unit)] += count
    currencies = {unit_key(unit) for unit, _ in used if is_currency(unit)}
    if len(currencies) > 1:
        first = min(currencies)
        odd = quantities.where([is_currency(one) and unit_key(one) != first for one in quantities.units])
        raise Unreadable(int((odd & fits).argmax()), "is in another currency than other values")
    key = max(totals, key=totals.__getitem__, default="")
    if not key and (currencies or PERCENT in totals):
        key = currencies.pop() if currencies else PERCENT if totals[PERCENT] > totals[""] / 4 else ""
    unit = max(((count, unit) for unit, count in used if unit_key(unit) == key), default=(0, ""))[1]
    return unit, quantities.where([unit_key(one) in ("", key) for one in quantities.units])


def _refuse_other_scales(quantities: _Quantities, numbers: pa.Array, unit: str) -> None:
    """Beside 12%, 0.5 can be a fraction but 15 cannot."""
    if is_multiple(unit):
        large = np.abs(numbers.to_numpy(zero_copy_only=False)) > (1 if unit == PERCENT else 0)
        bare = quantities.where([not one for one in quantities.units])
        require_read(numbers, ~(large & bare), f"lacks the {unit!r} that other values have")


def _to_numbers(bare: pa.Array, decimal: str, percents: np.ndarray) -> pa.Array:
    """Numbers from text that fits the pattern for this decimal mark."""
    present = np.bincount(_bytes(bare), minlength=256) > 0
    swaps = dict.fromkeys(_GROUP_MARKS + ")" + _OTHER[decimal], "")
    for old, new in (swaps | {"(": "-", "\u2212": "-", decimal: "."}).items():
        if old != new and present[list(old.encode())].all():
            bare = pc.replace_substring(bare, old, new)
    if not percents.any():
        return plain_numbers(bare)
    # With an exponent, 12.3% is exactly the float that 0.123 is. A division would round twice.
    shifted = percents & ~to_mask(pc.match_substring(bare, "e", ignore_case=True))
    exponents = pa.array(["", "e-2"], bare.type).take(shifted.view(np.int8))
    numbers = pc.binary_join_element_wise(bare, exponents, pa.scalar("", bare.type)).cast(pa.float64())
    return pc.divide(numbers, np.where(percents & ~shifted, 100.0, 1.0))


def _refuse_identifiers(text: pa.Array, bare: pa.Array, numbers: pa.Array, decimal: str, unit: str) -> None:
    _refuse_padded(bare)
    if pa.types.is_floating(numbers.type) and not _has_character(bare, decimal):
        if _bytes(bare).max(initial=0) <= ord("9"):  # As floats, such integers would merge.
            huge = to_mask(pc.greater(pc.abs(numbers), 2.0**62))
            require_read(bare, ~huge, "has too many digits for a number")
        else:
            codes = to_mask(pc.match_substring_regex(bare, _CODE))
            require_read(bare, ~codes, "looks like a code, not a number with an exponent")
    # A later AWD beside 2WD and 4WD must not be an error, and 17b is a name.
    few_capitals = unit.isupper() and len(pc.unique(numbers)) < _FEWEST_WITH_CAPITALS
    if unit.isalpha() and (few_capitals or (len(unit) == 1 and unit not in ONE_LETTER_UNITS)):
        attached = to_mask(pc.match_substring_regex(text, "^[0-9]+[A-Za-z]+$"))
        if attached[is_present(bare)].all():
            require_read(bare, ~attached, "looks like a code, not a number with a unit")


def _refuse_padded(text: pa.Array) -> None:
    characters, bounds = bytes_of(text)
    if len(characters):
        starts = bounds[:-1].astype(np.intp)
        starts += characters.take(starts, mode="clip") < ord(".")  # After any sign.
        zeros = np.flatnonzero(characters.take(starts, mode="clip") == ord("0"))
        seconds = starts[zeros] + 1
        padded = zeros[
            (characters.take(seconds, mode="clip") - ord("0") <= 9) & (seconds < bounds[1:][zeros])
        ]
        if len(padded):
            require_read(
                text, ~np.isin(np.arange(len(text)), padded), "starts with a zero, like an identifier"
            )
