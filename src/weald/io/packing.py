"""Holding a large CSV file's text in little memory until all of it has been seen and its types are known."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from weald.errors import InputError
from weald.io.rows import origin
from weald.runtime.threads import thread_map
from weald.table.cells import are_bare_numbers, trimmed, whole
from weald.table.kinds import guess, guess_and_convert
from weald.table.levels import spell
from weald.table.schema import Column

_GLANCE = 2048


def _is_bare_ascii(text: pa.Array) -> bool:
    """Whether no value can need tidying. As signed bytes, those beyond ASCII are negative."""
    return np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127) > ord(" ")


class Packer:
    """Packs each batch as it arrives, in a way chosen from the first.

    A column whose first values fit no other type is text whatever follows, and takes its final form at once.
    Any other column that repeats itself, but for bare numbers, is held as a dictionary, whose entries are all that
    must be typed.
    """

    def __init__(self, skip: Collection[str]) -> None:
        self._skip = skip
        self._planned = False
        self._text: dict[str, Column] = {}
        self._folded: set[str] = set()

    def pack(self, batch: pa.Table) -> pa.Table:
        if not self._planned:
            self._planned = True
            if len(origin(batch)) == 1 and len(batch) >= _GLANCE:
                for name, column in zip(batch.column_names, batch.columns, strict=True):
                    self._plan(name, whole(column.slice(0, _GLANCE)))
        if not (self._text or self._folded):
            return batch
        names = batch.column_names
        columns = thread_map(
            lambda at: self._pack(names[at], whole(batch.column(at))), range(len(names)), pa.cpu_count()
        )
        return pa.table(columns, names=names, metadata=batch.schema.metadata)

    def _plan(self, name: str, first: pa.Array) -> None:
        if name in self._skip or are_bare_numbers(first):
            return
        try:
            column = guess(name, first)
            if column.kind == "levels" and trimmed(first).null_count < len(first):
                self._text[name] = column
                return
        except InputError:  # Dates that later rows may settle.
            pass
        if len(pc.unique(first)) < 0.97 * _GLANCE:
            self._folded.add(name)

    def _pack(self, name: str, text: pa.Array) -> pa.Array:
        if name in self._folded:
            return text.dictionary_encode()
        if name in self._text:
            if not _is_bare_ascii(text) and not (levels := spell(text)).equals(text):
                text = pc.if_else(pc.equal(levels, ""), None, levels)
            return text.cast(pa.large_string())
        return text

    def unpack(
        self, name: str, packed: pa.ChunkedArray, decimal: str
    ) -> tuple[Column, pa.Array | pa.ChunkedArray]:
        """The column's type and values, just as `guess_and_convert` gives them from the text."""
        if name in self._text:
            return self._text[name], packed
        if name not in self._folded:
            return guess_and_convert(name, packed, decimal=decimal)
        entries = pa.concat_arrays([chunk.dictionary for chunk in packed.chunks])
        try:
            column, values = guess_and_convert(name, entries, decimal=decimal)
        except InputError:  # Again on every row, so that the error names the right one.
            return guess_and_convert(name, packed.cast(pa.large_string()), decimal=decimal)
        chunks, start = [], 0
        for chunk in packed.chunks:
            chunks.append(whole(values).slice(start, len(chunk.dictionary)).take(chunk.indices))
            start += len(chunk.dictionary)
        return column, pa.chunked_array(chunks)
