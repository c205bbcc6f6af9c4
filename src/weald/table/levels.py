"""The levels of a text or category column, and the code of each value."""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.table.cells import is_text, to_mask
from weald.table.frames import Name
from weald.table.number_text import BOOLEAN_WORDS, plain_numbers
from weald.table.schema import MOST_LEVELS, Column

GAP, UNSEEN = -1, -2

_FEW = 200  # Below this many values, Python's sets beat the cost of calling Arrow.
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})")
_MAY_HAVE_MEANING = f"(?i)^(?:[-+.0-9]+|{'|'.join(BOOLEAN_WORDS)})$"
_PADDED = re.compile("[-+]?0[0-9]")
_MIDNIGHT = r" 00:00:00(?:\.0+)?$|\.0+$"


def spell(values: pa.Array) -> pa.Array:
    """Values of any type as levels: text without spaces at its ends, and 1 for 1.0."""
    if is_text(values.type):
        return pc.utf8_trim_whitespace(values)
    if pa.types.is_floating(values.type):
        whole = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        return pc.coalesce(
            pc.if_else(whole, values, None).cast(pa.int64()).cast(pa.string()), values.cast(pa.string())
        )
    text = values.cast(pa.string())
    return pc.replace_substring_regex(text, _MIDNIGHT, "") if pa.types.is_timestamp(values.type) else text


def _words(values: pa.Array) -> list[Any]:
    """`spell` as a list. Even a tiny call to Arrow hands the GIL to another thread, so text makes none."""
    if is_text(values.type):
        return [word and word.strip() for word in values.to_pylist()]
    return spell(values).to_pylist()


def learn_levels(name: Name, values: pa.Array, *, in_order: bool) -> tuple[tuple[str, ...], np.ndarray]:
    """The levels among these values, and the code of each value.

    Unless already `in_order`, levels are sorted: by size if all are numbers, and else by their characters.
    """
    if in_order or len(values) <= _FEW:
        words = _words(values)
        levels = list(dict.fromkeys(filter(None, words)) if in_order else sorted(set(filter(None, words))))
        known = {level: code for code, level in enumerate(levels)}
        codes = np.array([known.get(word, GAP) for word in words], np.int32)
    else:
        # Sorting first puts equal values side by side, which spares a second round of hashing.
        text = spell(values)
        order = pc.array_sort_indices(text).to_numpy()[: len(text) - text.null_count]
        ranked = text.take(order)
        new = pc.binary_length(ranked).to_numpy() > 0
        new[1:] &= to_mask(pc.not_equal(ranked[1:], ranked[:-1]))
        if np.count_nonzero(new) > MOST_LEVELS:
            raise InputError(
                f"Column {name!r} has over {MOST_LEVELS:,} levels, which is the limit. Ignore it."
            )
        codes = np.full(len(text), GAP, np.int32)
        codes[order] = np.cumsum(new) - 1
        levels = ranked.filter(new).to_numpy(zero_copy_only=False).tolist()
    if levels and not in_order and _NUMBER.fullmatch(levels[0]) and _NUMBER.fullmatch(levels[-1]):
        sizes = plain_numbers(pa.array(levels, pa.large_string()))
        if sizes is not None:
            order = np.argsort(sizes.to_numpy(), kind="stable")
            levels = [levels[at] for at in order.tolist()]
            codes = np.append(order.argsort(), GAP).astype(np.int32)[codes]
    return tuple(levels), codes


def level_codes(column: Column, values: pa.Array) -> np.ndarray:
    """The code of each value, or GAP, or UNSEEN.

    A value that matches no level letter for letter may be a level in another form: 1.0 for "1", or True for
    "yes". The number 7 is also the level "007", whose zeros it has lost, but the text "7" is not.
    """
    if len(values) > max(_FEW, len(column.levels) // 16):  # Enough to repay Arrow's hashing of the levels.
        text = spell(values).cast(pa.large_string())
        found = pc.index_in(text, column.level_array).fill_null(UNSEEN).to_numpy()
        codes = np.where(to_mask(pc.not_equal(text, "")), found, GAP)
        unseen = np.flatnonzero(codes == UNSEEN)
        unseen = unseen[to_mask(pc.match_substring_regex(text.take(unseen), _MAY_HAVE_MEANING))]
        strangers = text.take(unseen).to_pylist()
    else:
        known, words = column.codes, _words(values)
        codes = np.array([known.get(word, UNSEEN) if word else GAP for word in words], np.int32)
        unseen = np.flatnonzero(codes == UNSEEN)
        strangers = [words[at] for at in unseen.tolist()]
    typed = not is_text(values.type)
    meanings = [_meaning(word, typed) for word in strangers]
    if any(meaning is not None for meaning in meanings):
        by_meaning = _codes_by_meaning(column, typed)
        codes[unseen] = [by_meaning.get(meaning, UNSEEN) for meaning in meanings]
    return codes


def _meaning(word: str, typed: bool) -> Decimal | str | None:
    if _NUMBER.fullmatch(word):
        return Decimal(word) if typed or not _PADDED.match(word) else None
    truth = BOOLEAN_WORDS.get(word.lower())
    return None if truth is None else Decimal(truth) if typed else str(truth)


def _codes_by_meaning(column: Column, typed: bool) -> dict[object, int]:
    """A meaning that two levels share matches neither."""
    if typed not in column.aliases:
        codes: dict[object, int] = {}
        for code, level in enumerate(column.levels):
            if (meaning := _meaning(level, typed)) is not None:
                codes[meaning] = UNSEEN if meaning in codes else code
        column.aliases[typed] = codes
    return column.aliases[typed]
