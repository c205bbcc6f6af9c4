"""The categories of a column, and the integer code of each value."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.table.cells import distinct, is_text, one_array, to_mask
from weald.table.column import MOST_CATEGORIES, Column
from weald.table.frames import Name
from weald.table.number_text import BOOLEAN_WORDS, plain_numbers
from weald.table.zones import TICKS_A_SECOND, fixed_zone, local_clock, ticks_of

MISSING, UNSEEN = -1, -2
SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))

_FEW = 200  # Below this many values, Python's sets are faster than calls to Arrow.
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})")
_PADDED = re.compile("[-+]?0[0-9]")
_AS_SPACES = str.maketrans(dict.fromkeys(SPACES, " "))
_MIDNIGHT = r" 00:00:00(?:\.0+)?$|\.0+$"


def as_category_text(values: pa.Array) -> pa.Array:
    """Values of any type as the text of categories: text without spaces at its ends, and 1 for 1.0."""
    if is_text(values.type):
        return pc.utf8_trim_whitespace(values)
    if pa.types.is_floating(values.type):
        integral = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        return pc.coalesce(
            pc.if_else(integral, values, None).cast(pa.int64()).cast(pa.string()), values.cast(pa.string())
        )
    if not pa.types.is_timestamp(values.type):
        return values.cast(pa.string())
    if values.type.tz is None:
        return pc.replace_substring_regex(values.cast(pa.string()), _MIDNIGHT, "")
    return _zoned_text(one_array(values))


def _zoned_text(dates: pa.Array) -> pa.Array:
    """The same text as Arrow's cast gives. That cast would need a system time zone database."""
    clock = local_clock(dates)
    offsets = distinct(pa.array((ticks_of(clock) - ticks_of(dates)) // TICKS_A_SECOND[dates.type.unit]))
    names = [fixed_zone(offset).replace(":", "") for offset in offsets.values.to_pylist()]
    endings = "Z" if dates.type.tz == "UTC" else offsets.holding(pa.array(names, pa.string())).expand()
    return pc.binary_join_element_wise(clock.cast(pa.string()), endings, "")


def normalized(word: str) -> str:
    """The same for texts that differ only in letter case, Unicode form or kind of space."""
    if word.isascii() and word.isprintable():
        return word.lower()
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", word).casefold()).translate(_AS_SPACES)


def _texts(values: pa.Array) -> list[Any]:
    """`as_category_text` as a list. Even a tiny call to Arrow releases the GIL, which is slow, so text avoids it."""
    if is_text(values.type):
        return [word and word.strip() for word in values.to_pylist()]
    return as_category_text(values).to_pylist()


def learn_categories(name: Name, values: pa.Array, *, in_order: bool) -> tuple[tuple[str, ...], np.ndarray]:
    """The categories among these values, and the code of each value.

    Unless already `in_order`, categories are sorted: numerically if all are numbers, and else by their characters.
    """
    if in_order or len(values) <= _FEW:
        words = _texts(values)
        categories = list(
            dict.fromkeys(filter(None, words)) if in_order else sorted(set(filter(None, words)))
        )
        known = {category: code for code, category in enumerate(categories)}
        codes = np.array([known.get(word, MISSING) for word in words], np.int32)
    else:
        # Sorting first puts equal values side by side, so no second round of hashing is needed.
        text = as_category_text(values)
        order = pc.array_sort_indices(text).to_numpy()[: len(text) - text.null_count]
        ranked = text.take(order)
        new = pc.binary_length(ranked).to_numpy() > 0
        new[1:] &= to_mask(pc.not_equal(ranked[1:], ranked[:-1]))
        if np.count_nonzero(new) > MOST_CATEGORIES:
            raise InputError(
                f"Column {name!r} has over {MOST_CATEGORIES:,} categories, which is the limit. Ignore it."
            )
        codes = np.full(len(text), MISSING, np.int32)
        codes[order] = np.cumsum(new) - 1
        categories = ranked.filter(new).to_numpy(zero_copy_only=False).tolist()
    if categories and not in_order and _NUMBER.fullmatch(categories[0]) and _NUMBER.fullmatch(categories[-1]):
        sizes = plain_numbers(pa.array(categories, pa.large_string()))
        if sizes is not None:
            order = np.argsort(sizes.to_numpy(), kind="stable")
            categories = [categories[at] for at in order.tolist()]
            codes = np.append(order.argsort(), MISSING).astype(np.int32)[codes]
    return tuple(categories), codes


def category_codes(column: Column, values: pa.Array) -> np.ndarray:
    """The code of each value, or MISSING, or UNSEEN.

    A value with no exact match may be a category in another form: 1.0 for "1", or True for "yes".
    The number 7 is also the category "007", whose zeros it has lost, but the text "7" is not.
    Failing that, it may be a category in another letter case, Unicode form or kind of space.
    """
    if column.free_text:
        return np.where(to_mask(pc.not_equal(as_category_text(values), "")), UNSEEN, MISSING).astype(np.int32)
    if len(values) > max(_FEW, len(column.categories) // 16):  # Arrow must first hash every category.
        text = as_category_text(values).cast(pa.large_string())
        found = pc.index_in(text, column.category_array).fill_null(UNSEEN).to_numpy()
        codes = np.where(to_mask(pc.not_equal(text, "")), found, MISSING)
        unseen = np.flatnonzero(codes == UNSEEN)
        unmatched = text.take(unseen).to_numpy(zero_copy_only=False).tolist()
    else:
        known, words = column.codes, _texts(values)
        codes = np.array([known.get(word, UNSEEN) if word else MISSING for word in words], np.int32)
        unseen = np.flatnonzero(codes == UNSEEN)
        unmatched = [words[at] for at in unseen.tolist()]
    typed = not is_text(values.type)
    parsed = [_parsed_value(word, typed) for word in unmatched]
    if any(value is not None for value in parsed):
        by_value = _codes_by_value(column, typed)
        codes[unseen] = [by_value.get(value, UNSEEN) for value in parsed]
    if unmatched and not (typed or column.exact_match):
        by_normalized = codes_by_normalized(column)
        found = np.array([by_normalized.get(word, UNSEEN) for word in map(normalized, unmatched)])
        codes[unseen] = np.where(codes[unseen] == UNSEEN, found, codes[unseen])
    return codes


def codes_by_normalized(column: Column) -> dict[object, int]:
    if normalized not in column.aliases:
        column.aliases[normalized] = _codes_by(map(normalized, column.categories))
    return column.aliases[normalized]


def _parsed_value(word: str, typed: bool) -> Decimal | str | None:
    if _NUMBER.fullmatch(word):
        return Decimal(word) if typed or not _PADDED.match(word) else None
    truth = BOOLEAN_WORDS.get(word.lower())
    return None if truth is None else Decimal(truth) if typed else str(truth)


def _codes_by_value(column: Column, typed: bool) -> dict[object, int]:
    if typed not in column.aliases:
        column.aliases[typed] = _codes_by(_parsed_value(category, typed) for category in column.categories)
    return column.aliases[typed]


def _codes_by(keys: Iterable[object]) -> dict[object, int]:
    """A key that two categories share matches neither."""
    codes: dict[object, int] = {}
    for code, key in enumerate(keys):
        if key is not None:
            codes[key] = UNSEEN if key in codes else code
    return codes
