"""Numbers and booleans as people write them."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.cells import Unreadable, bytes_of, is_present, require_read, to_mask

BOOLEAN_WORDS = {"no": False, "yes": True, "false": False, "true": True}

# These patterns mean the same to Python and to Arrow.
_SPACES = " \u00a0\u202f"
_GROUP_MARKS = _SPACES + "'\u2019"
_CURRENCIES = "$€£¥₹₩₽₺₪₫₴₦₱฿"
_SIGN = "[-+\u2212]?"
_BEFORE = f"(?:(?:[A-Z]{{1,2}}\\$|[{_CURRENCIES}])[{_SPACES}]*)?"
_AFTER = f"(?:[{_SPACES}]*[{_CURRENCIES}%])?"


def _pattern(decimal: str, thousands: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUP_MARKS}][0-9]{{3}})+"
    in_lakhs = "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    digits = f"(?:(?:[0-9]+|{grouped}{in_lakhs})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    signed = f"(?:{_SIGN}{_BEFORE}|{_BEFORE}{_SIGN}){digits}{_AFTER}"
    in_brackets = f"{_BEFORE}\\({_BEFORE}{digits}{_AFTER}\\)"  # An accountant's minus sign.
    return f"^(?:{signed}|{in_brackets}|[-+]?(?i:inf|infinity))$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_OTHER = {".": ",", ",": "."}
_EITHER = re.compile("|".join(_PATTERNS.values()))


def looks_like_number(value: str) -> bool:
    return _EITHER.match(value) is not None


def guess_numbers(text: pa.Array, decimal: str) -> tuple[pa.Array, str]:
    """Trimmed text as numbers, and its decimal mark: `decimal`, unless some value rules that out."""
    _refuse_padded(text)
    numbers = plain_numbers(text, decimal)
    if numbers is None:
        fits = _fit(text, decimal)
        if not _covers(text, fits):
            if not _covers(text, _fit(text, _OTHER[decimal])):
                require_read(text, fits | _fit(text, _OTHER[decimal]))
                require_read(text, fits)
            decimal = _OTHER[decimal]
        _refuse_mixed_units(text)
        numbers = _spelled(text, decimal)
    _refuse_long_integers(text, numbers, decimal)
    return numbers, decimal


def decimal_mark(text: pa.Array, likely: str) -> str:
    """The mark that more of the values fit, or else the `likely` one."""
    return max(likely, _OTHER[likely], key=lambda mark: np.count_nonzero(_fit(text, mark)))


def read_numbers(text: pa.Array, decimal: str) -> pa.Array:
    """Trimmed text as numbers, by a known decimal mark."""
    if (numbers := plain_numbers(text, decimal)) is not None:
        return numbers
    fits = _fit(text, decimal)
    if _covers(text, fits):
        return _spelled(text, decimal)
    # The other mark will do only if no value, such as 1,234, could mean two things.
    fits_other = _fit(text, _OTHER[decimal])
    require_read(text, fits | fits_other)
    two_ways = fits & to_mask(pc.match_substring_regex(text, "[.,]"))
    if two_ways.any():
        require_read(text, fits, f"is not written with {decimal!r} as its decimal mark")
    return _spelled(text, _OTHER[decimal])


def read_booleans(text: pa.Array, *, digits: bool) -> pa.Array:
    """Trimmed text as booleans. With `digits`, 0 and 1 count too."""
    words = BOOLEAN_WORDS | ({"0": False, "1": True, "0.0": False, "1.0": True} if digits else {})
    found = pc.index_in(pc.ascii_lower(text), pa.array(list(words), text.type))
    require_read(text, is_present(found))
    return pa.array(list(words.values())).take(found)


def _bytes(text: pa.Array) -> np.ndarray:
    return bytes_of(text)[0]


def _holds(text: pa.Array, character: str) -> bool:
    return bool((_bytes(text) == ord(character)).any())


def _fit(text: pa.Array, decimal: str) -> np.ndarray:
    return to_mask(pc.match_substring_regex(text, _PATTERNS[decimal]))


def _covers(text: pa.Array, fits: np.ndarray) -> bool:
    return np.count_nonzero(fits) == len(text) - text.null_count


def plain_numbers(text: pa.Array, decimal: str = ".") -> pa.Array | None:
    """Numbers as programs write them: integers if all are, and floats otherwise. None for other text."""
    characters = _bytes(text)
    low, high = int(characters.min(initial=ord("0"))), int(characters.max(initial=ord("0")))
    if low < ord("+") or high > ord("y") or (low <= ord(_OTHER[decimal]) and _holds(text, _OTHER[decimal])):
        return None  # A cast that fails is slow, for it words an error for every value.
    if high <= ord("9") and not (low <= ord(decimal) and _holds(text, decimal)):
        unsigned = pc.ascii_ltrim(text, "+") if low == ord("+") else text
        for kind in (pa.int64(), pa.uint64()):
            with suppress(pa.ArrowInvalid):
                return unsigned.cast(kind)
    with suppress(pa.ArrowInvalid):
        return (text if decimal == "." else pc.replace_substring(text, ",", ".")).cast(pa.float64())
    return None


def _spelled(text: pa.Array, decimal: str) -> pa.Array:
    """Numbers from text that fits the pattern for this decimal mark."""
    if _holds(text, "$") and _bytes(text).max() >= ord("A"):
        text = pc.replace_substring_regex(text, "[A-Z]+\\$", "")
    present = np.bincount(_bytes(text), minlength=256) > 0
    swaps = dict.fromkeys(_CURRENCIES + _GROUP_MARKS + "%)" + _OTHER[decimal], "")
    for old, new in (swaps | {"(": "-", "\u2212": "-", decimal: "."}).items():
        if old != new and present[list(old.encode())].all():
            text = pc.replace_substring(text, old, new)
    return plain_numbers(text)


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


def _refuse_long_integers(text: pa.Array, numbers: pa.Array, decimal: str) -> None:
    """Integers that no integer type holds are identifiers, and as floats they would merge."""
    if (
        pa.types.is_floating(numbers.type)
        and _bytes(text).max(initial=0) <= ord("9")
        and not _holds(text, decimal)
    ):
        huge = to_mask(pc.greater(pc.abs(numbers), 2.0**62))
        require_read(text, ~huge, "has too many digits for a number")


def _refuse_mixed_units(text: pa.Array) -> None:
    present = np.bincount(_bytes(text), minlength=256) > 0
    suspects = [unit for unit in _CURRENCIES + "%" if present[list(unit.encode())].all()]
    if len(suspects) > 1:
        firsts = sorted(pc.index(pc.match_substring(text, unit), True).as_py() for unit in suspects)
        if firsts[-2] >= 0:
            raise Unreadable(firsts[-1], "is in another unit than the values before it")
