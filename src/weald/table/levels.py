"""The levels of a text or category column, and the code of each value."""

import re
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.table.cells import is_text
from weald.table.number_text import BOOLEAN_WORDS, PADDED
from weald.table.schema import Column

GAP, UNSEEN = -1, -2

_FEW = 200  # Below this many values, Python's sets beat the cost of calling Arrow.
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40})")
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


def learn_levels(values: pa.Array, *, in_order: bool) -> tuple[tuple[str, ...], np.ndarray]:
    """The levels among these values, sorted unless already `in_order`, and the code of each value."""
    text = spell(values)
    if len(text) > _FEW and is_text(values.type) and not in_order:
        # Sorting first puts equal values side by side, which spares a second round of hashing.
        order = pc.array_sort_indices(text).to_numpy()[: len(text) - text.null_count]
        ranked = text.take(order)
        new = pc.binary_length(ranked).to_numpy() > 0
        new[1:] &= pc.not_equal(ranked[1:], ranked[:-1]).to_numpy(zero_copy_only=False)
        codes = np.full(len(text), GAP, np.int32)
        codes[order] = np.cumsum(new) - 1
        return tuple(ranked.filter(new).to_pylist()), codes
    words = text.to_pylist()
    if is_text(values.type) and not in_order:
        ranked = sorted(filter(None, words))
    else:
        ranked = filter(None, words if in_order else text.take(pc.array_sort_indices(values)).to_pylist())
    known = {level: code for code, level in enumerate(dict.fromkeys(ranked))}
    return tuple(known), np.array([known.get(word, GAP) for word in words], np.int32)


def level_codes(column: Column, values: pa.Array) -> np.ndarray:
    """The code of each value, or GAP, or UNSEEN.

    A value that matches no level letter for letter may be a level in another form: 1.0 for "1", or True for
    "yes". The number 7 is also the level "007", whose zeros it has lost, but the text "7" is not.
    """
    known = column.codes
    words = spell(values).to_pylist()
    codes = np.array([known.get(word, UNSEEN) if word else GAP for word in words], np.int32)
    typed = not is_text(values.type)
    meanings = {at: _meaning(words[at], typed) for at in np.flatnonzero(codes == UNSEEN).tolist()}
    if any(meaning is not None for meaning in meanings.values()):
        by_meaning = _codes_by_meaning(column, typed)
        for at, meaning in meanings.items():
            codes[at] = by_meaning.get(meaning, UNSEEN)
    return codes


def _meaning(word: str, padded_too: bool) -> Decimal | str | None:
    if _NUMBER.fullmatch(word):
        return Decimal(word) if padded_too or not re.match(PADDED, word) else None
    return str(BOOLEAN_WORDS[word.lower()]) if word.lower() in BOOLEAN_WORDS else None


def _codes_by_meaning(column: Column, padded_too: bool) -> dict[object, int]:
    """Kept with the column, like `Column.codes`. A meaning that two levels share matches neither."""
    key = f"_codes_by_meaning_{padded_too}"
    if key not in vars(column):
        codes: dict[object, int] = {}
        for code, level in enumerate(column.levels):
            if (meaning := _meaning(level, padded_too)) is not None:
                codes[meaning] = UNSEEN if meaning in codes else code
        vars(column)[key] = codes
    return vars(column)[key]
