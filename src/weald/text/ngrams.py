"""Texts as sets of hashed n-grams.

A word is a run of letters and digits. A punctuation mark, a symbol and a Chinese or Japanese character are each a word
of their own, so that pairs of words serve scripts without spaces too. The hash is 64-bit FNV-1a over code points,
followed by a mixing step. Saved models depend on every rule here: a change needs a new file format.
"""

import unicodedata
from functools import cache, cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.runtime.jit import as_int, inner, kernel
from weald.runtime.pointers import Buffer, pointers

# The kinds of n-gram, which may be added together.
WORDS = 1  # Words, and pairs of them.
CHARACTERS = 2  # Runs of three and of four characters in a word and the spaces around it.
WHOLE = 4  # All the words together, which makes the text a category.

MOST_CHARACTERS = 20_000  # Of one text. The rest is not read.

_SPACE, _LETTER, _SYMBOL = 0, 1, 2
_BASIS, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CODE_POINT_BITS = np.uint64(21)
_BLOCK_NGRAMS = 2**22


class Ngrams(NamedTuple):
    """Text i has `buckets[starts[i]:starts[i + 1]]`, each once."""

    starts: Buffer
    buckets: Buffer
    n_buckets: int


class Texts:
    """Normalised text i is the UTF-8 in `data[bounds[i]:bounds[i + 1]]`."""

    def __init__(self, data: np.ndarray, bounds: np.ndarray) -> None:
        self.data, self.bounds, self.sizes = data, bounds, np.diff(bounds)
        self.data.flags.writeable = False  # Kernels then compile once, whoever made the array.
        self.n_bytes = int(bounds[-1] - bounds[0])
        self._ngrams: dict[tuple[int, int], Ngrams] = {}

    @classmethod
    def of(cls, text: pa.Array) -> "Texts":
        """A missing value is an empty text."""
        text = text.cast(pa.large_string())
        text = text.fill_null("") if text.null_count else text
        if (is_ascii := pc.string_is_ascii(text)).false_count:
            others = pc.invert(is_ascii)
            changed = pa.array(map(_normalised, text.filter(others).to_pylist()), text.type)
            text = pc.replace_with_mask(text, others, changed)
        _, offsets, data = text.buffers()
        bounds = np.frombuffer(offsets or bytes(8), np.int64)[text.offset : text.offset + len(text) + 1]
        return cls(np.frombuffer(data or b"", np.uint8), bounds.copy())

    def ngrams(self, kinds: int, n_buckets: int) -> Ngrams:
        """`n_buckets` is a power of two."""
        if (kinds, n_buckets) not in self._ngrams:
            self._ngrams[kinds, n_buckets] = self._hash(kinds, n_buckets)
        return self._ngrams[kinds, n_buckets]

    def _hash(self, kinds: int, n_buckets: int) -> Ngrams:
        # A character ends at most a word, a pair and two runs. One more is for the whole text.
        room = np.cumsum(4 * np.minimum(self.sizes, MOST_CHARACTERS) + 1)
        starts, blocks = np.zeros(len(room) + 1, np.int64), [np.empty(0, np.uint32)]
        last_text, first = np.zeros(n_buckets, np.int32), 0
        while first < len(room):
            used = room[first - 1] if first else 0
            stop = int(room.searchsorted(used + _BLOCK_NGRAMS, "right"))
            buckets = np.empty(room[stop - 1] - used + 1, np.uint32)
            count = _hash_block(self.data, self.bounds, first, stop, kinds, last_text, starts, buckets)
            blocks.append(buckets[:count].copy())
            first = stop
        return Ngrams(starts, np.concatenate(blocks), n_buckets)

    @cached_property
    def first_numbers(self) -> np.ndarray:
        """The value of each text's first run of digits, or NaN."""
        numbers = np.empty(len(self.sizes), np.float32)
        _first_numbers(self.data, self.bounds, numbers)
        return numbers


def _normalised(text: str) -> str:
    """The same in any letter case and Unicode form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", text).casefold())


def split_words(text: str) -> list[str]:
    """A text's words, for people to read."""
    words: list[str] = []
    for kind, characters in groupby(_normalised(text)[:MOST_CHARACTERS], _class_of_character):
        run = "".join(characters)
        if kind != _SPACE:
            words += run if kind == _SYMBOL else [run]
    return words


@cache
def _class_of_character(character: str) -> int:
    return getattr(_class_of, "py_func", _class_of)(ord(character))


@inner
def _class_of(point: int) -> int:
    if point < 0x80:
        if 0x61 <= point <= 0x7A or 0x30 <= point <= 0x39:
            return _LETTER
        return _SPACE if point <= 0x20 else _SYMBOL
    if point <= 0xA0 or 0x2000 <= point <= 0x200F or point in (0x1680, 0x2028, 0x2029, 0xFE0F, 0xFEFF):
        return _SPACE
    if point < 0xC0 or 0x2010 <= point < 0x2C00 or 0x2E00 <= point < 0xA000 or point >= 0x1F000:
        return _SYMBOL
    return _LETTER


@inner
def _lacks_spaces(point: int) -> bool:
    """Thai, Lao, Tibetan, Myanmar and Khmer. Their letters mean little alone, so they always give runs."""
    return 0x0E00 <= point < 0x10A0 or 0x1780 <= point < 0x1800


@inner
def _next_point(data: Buffer, at: int) -> tuple[int, int]:
    """The code point at a byte, with ASCII in lower case, and the position after it."""
    point = as_int(data[at])
    if point < 0x80:
        return point + 0x20 * (0x41 <= point <= 0x5A), at + 1
    n_more = 1 + (point >= 0xE0) + (point >= 0xF0)
    point &= 0x3F >> n_more
    for more in range(1, n_more + 1):
        point = point << 6 | as_int(data[at + more]) & 0x3F
    return point, at + 1 + n_more


@inner
def _add(hashed: np.uint64, text: int, last_text: Buffer, mask: int, buckets: Buffer, count: int) -> int:
    """Writes an n-gram's bucket at `count`, and counts it unless this text has had it."""
    bucket = as_int(((hashed ^ hashed >> np.uint64(29)) * _MIXER) >> np.uint64(32)) & mask
    buckets[count] = bucket
    count += last_text[bucket] != text + 1
    last_text[bucket] = text + 1
    return count


@kernel
def _hash_block(
    utf8: Buffer,
    bounds: Buffer,
    first: int,
    stop: int,
    kinds: int,
    last_texts: Buffer,
    starts: Buffer,
    out: Buffer,
) -> int:
    """Fills `starts` up to `stop`, and returns the number of buckets written."""
    data, last_text, buckets = pointers(utf8), pointers(last_texts), pointers(out)
    mask, count, space = len(last_texts) - 1, 0, np.uint64(0x20)
    for text in range(first, stop):
        at, end = bounds[text], bounds[text + 1]
        whole, previous, n_words, n_read = _BASIS, _BASIS, 0, 0
        while at < end and n_read < MOST_CHARACTERS:
            point, at = _next_point(data, at)
            kind, n_read = _class_of(point), n_read + 1
            if kind == _SPACE:
                continue
            word, window, length, runs = _BASIS, space, 0, kinds & CHARACTERS != 0
            while True:  # One round for each character of the word, and one for the space after it.
                is_over = point == 0x20
                if not is_over:
                    word = (word ^ np.uint64(point)) * _PRIME
                    runs |= kinds & WORDS != 0 and _lacks_spaces(point)
                length += 1
                before = window  # The last three characters, in 21 bits each.
                window = (window << _CODE_POINT_BITS | np.uint64(point)) << np.uint64(1) >> np.uint64(1)
                if runs and length >= 2:
                    count = _add(window * _PRIME, text, last_text, mask, buckets, count)
                    if length >= 3:
                        run = (before * _MIXER ^ np.uint64(point)) * _PRIME
                        count = _add(run, text, last_text, mask, buckets, count)
                if is_over:
                    break
                point = 0x20
                if kind == _LETTER and at < end and n_read < MOST_CHARACTERS:
                    following, after = _next_point(data, at)
                    if _class_of(following) == _LETTER:
                        point, at, n_read = following, after, n_read + 1
            if kinds & WORDS:
                count = _add(word, text, last_text, mask, buckets, count)
                if n_words:
                    count = _add(previous * _MIXER + word, text, last_text, mask, buckets, count)
            whole, previous, n_words = (whole * _MIXER ^ word) * _PRIME, word, n_words + 1
        if kinds & WHOLE and n_words:
            count = _add(whole, text, last_text, mask, buckets, count)
        starts[text + 1] = starts[first] + count
    return count


@kernel
def _first_numbers(data: Buffer, bounds: Buffer, numbers: Buffer) -> None:
    for text in range(len(numbers)):
        value = -1.0
        for at in range(bounds[text], bounds[text + 1]):
            if 0x30 <= data[at] <= 0x39:
                value = min(10 * max(value, 0.0) + (as_int(data[at]) - 0x30), 1e30)
            elif value >= 0:
                break
        numbers[text] = value if value >= 0 else np.nan
