"""The feature operations that read the words of a text. `dataset/text_scores.py` chooses and fits them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from weald.table.column import Column
from weald.table.features import TextFunction
from weald.text.ngrams import CHARACTERS, WHOLE, WORDS, Texts
from weald.text.ridge import squared, sum_buckets, unit_scales

_N_TIE_BREAKS = 2**16


class NormalisedTextFunction(TextFunction):
    """Reads normalised text, which all the features of a column share."""

    export_remedy = (
        "Its words are used. To export, fit again with 'category' as that column's type in column_types."
    )

    def compute(self, texts: pa.Array) -> np.ndarray:
        return self.of_texts(Texts.of(texts))

    def of_texts(self, texts: Texts) -> np.ndarray:
        raise NotImplementedError


class TextLength(NormalisedTextFunction):
    """In bytes. It takes the place of the codes of a column whose categories are not kept.

    A hash of the words breaks ties, so that the features tell rows apart and a model can recognise its training rows.
    """

    operation = "text_length"

    def of_texts(self, texts: Texts) -> np.ndarray:
        whole, lengths = texts.ngrams(WHOLE, _N_TIE_BREAKS), np.where(texts.sizes > 0, texts.sizes, np.nan)
        lengths[np.diff(whole.starts) > 0] += whole.buckets / (2 * _N_TIE_BREAKS)
        return lengths.astype(np.float32)


class FirstNumber(NormalisedTextFunction):
    """The first run of digits, such as the year in a title."""

    operation = "text_number"
    uses_target = True  # The target decides whether it is there.

    def of_texts(self, texts: Texts) -> np.ndarray:
        return texts.first_numbers


@dataclass(frozen=True, eq=False)
class TextScore(NormalisedTextFunction):
    """A linear model of the TF-IDF of hashed n-grams. Both arrays have an entry for each bucket of the hash."""

    operation = "text_score"
    uses_target = True

    kinds: int
    idf: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)  # Already multiplied by the inverse document frequencies.
    penalty: float
    output: int  # The class or target with which it rises, or -1 for a mix of many.

    def __eq__(self, other: object) -> bool:
        mine, theirs = self.__getstate__(), other.__getstate__() if isinstance(other, TextScore) else None
        return theirs is not None and all(np.array_equal(mine[name], theirs[name]) for name in mine)

    def __hash__(self) -> int:
        return hash((self.source, self.name))

    def is_valid(self, column: Column) -> bool:
        size = self.weights.size
        shaped = self.idf.shape == self.weights.shape == (size,) and size.bit_count() == 1
        typed = (self.idf.dtype, self.weights.dtype) == (np.uint8, np.float16)
        known = 0 < self.kinds <= WORDS | CHARACTERS | WHOLE and 0 < self.penalty < 1e6
        return shaped and typed and known and bool(np.isfinite(self.weights).all())

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        return squared(self.idf), self.weights.astype(np.float32)

    def sums(self, texts: Texts) -> np.ndarray:
        """The sum of the weights of each text's n-grams."""
        return sum_buckets(texts.ngrams(self.kinds, len(self.weights)), self._tables[1])

    def of_texts(self, texts: Texts) -> np.ndarray:
        scales = unit_scales(texts.ngrams(self.kinds, len(self.weights)), self._tables[0])
        return np.where(texts.sizes > 0, self.sums(texts) * scales, np.float32("nan"))
