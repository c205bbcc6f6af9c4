"""Any file as batches of raw columns. The format is told from the first bytes, so a pipe needs no name."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from weald.errors import InputError, suggestion
from weald.io.blocks import Read
from weald.io.delimited import csv_batches
from weald.io.header import check_names
from weald.io.rows import ORIGIN
from weald.table.frames import NOTE, arrow_note

Source = str | os.PathLike[str]

FORMATS = "weald reads CSV, TSV and JSON Lines (also gzipped), Parquet, Feather and xlsx."
_BATCH_CELLS = 1 << 20
_MAGIC_BYTES = 512
_NO_TABLE = re.compile(rb"%PDF|\x89PNG|\xff\xd8\xff|SQLite format|\s*<(!doctype|html|\?xml)", re.IGNORECASE)


@dataclass(frozen=True)
class ReadOptions:
    """What a user may say about a file; see `read_table`."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")


def raw_batches(source: Source, options: ReadOptions) -> Iterator[pa.Table]:
    """The file's rows in order, in at least one batch. Text stays text. The source "-" is standard input."""
    label = "Standard input" if source == "-" else os.fspath(source)
    try:
        with ExitStack() as stack:
            file = (
                sys.stdin.buffer if source == "-" else stack.enter_context(_open(Path(source).expanduser()))
            )
            yield from _batches(_Peeked(file), options, stack)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    except UnicodeError as error:
        raise InputError(f"{label}: The text does not fit encoding={options.encoding!r} ({error}).") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        cause = getattr(error, "strerror", None) or f"It is damaged or cut short ({str(error).strip()})"
        raise InputError(f"{label}: The file cannot be read. {cause}.") from None


def _open(path: Path) -> IO[bytes]:
    if not path.exists():
        near = suggestion(path.name, os.listdir(path.parent)) if path.parent.is_dir() else ""
        raise InputError(f"There is no such file. {near if near.endswith('?') else 'Check the path.'}")
    if path.is_dir():
        raise InputError("This is a folder. Give one file.")
    return path.open("rb")


class _Peeked:
    """A stream whose first bytes are known, and still to be read."""

    def __init__(self, file: Any) -> None:
        self.file = file
        self.magic = self._unread = file.read(_MAGIC_BYTES)

    def read(self, size: int = -1) -> bytes:
        if not self._unread:
            return self.file.read(size)
        taken = self._unread if size < 0 else self._unread[:size]
        self._unread = self._unread[len(taken) :]
        return taken + self.file.read(size - len(taken) if size >= 0 else -1)

    def seekable_file(self, stack: ExitStack) -> IO[bytes]:
        """Some formats keep their index at the end, so what comes through a pipe waits on disk."""
        if isinstance(self.file, gzip.GzipFile) or not self.file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(self, copy)
            self.file = copy
        self.file.seek(0)
        return self.file


def _batches(stream: _Peeked, options: ReadOptions, stack: ExitStack) -> Iterator[pa.Table]:
    if stream.magic.startswith(b"\x1f\x8b"):
        stream = _Peeked(gzip.GzipFile(fileobj=stream, mode="rb"))  # type: ignore[call-overload]
    magic = stream.magic.removeprefix(codecs.BOM_UTF8)

    if magic.startswith(b"PAR1\x15"):
        return _parquet_batches(stream.seekable_file(stack))
    if magic.startswith(b"ARROW1\0"):
        return _feather_batches(stream.seekable_file(stack))
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from weald.io.excel import sheet_batches

        return sheet_batches(stream.seekable_file(stack), options.sheet, options.header_row)
    if options.encoding is None and magic.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("The text is UTF-16, not UTF-8. Give encoding='utf-16' (--encoding utf-16).")
    if re.match(rb"\s*\[\s*[{\[]", magic):
        raise InputError("The file is one JSON array. Save it as JSON Lines, with one {...} on each line.")
    if _NO_TABLE.match(magic) or (options.encoding is None and b"\0" in magic.partition(b"\n")[0]):
        raise InputError(f"The file is no table: it opens with {repr(magic[:16])[1:]}. {FORMATS}")

    read = stream.read if options.encoding is None else _as_utf8(stream, options.encoding)
    if re.match(rb'\s*\{\s*["}]', magic.replace(b"\0", b"").lstrip(b"\xff\xfe")):
        from weald.io.json_lines import json_batches

        return json_batches(read)
    return csv_batches(read, options.separator, options.header_row)


def _as_utf8(stream: _Peeked, encoding: str) -> Read:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Common ones are cp1252 and utf-16.") from None
    return codecs.EncodedFile(stream, "utf-8", encoding).read  # type: ignore[arg-type]


def _parquet_batches(file: IO[bytes]) -> Iterator[pa.Table]:
    import pyarrow.parquet

    parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
    schema = parquet.schema_arrow
    check_names(schema.names)
    if not parquet.metadata.num_rows:
        yield _as_stored(schema.empty_table())
    for batch in parquet.iter_batches(max(_BATCH_CELLS // max(len(schema), 1), 1024)):
        yield _as_stored(pa.Table.from_batches([batch]))


def _feather_batches(file: IO[bytes]) -> Iterator[pa.Table]:
    feather = pa.ipc.open_file(file)
    check_names(feather.schema.names)
    if not feather.num_record_batches:
        yield _as_stored(feather.schema.empty_table())
    for index in range(feather.num_record_batches):
        yield _as_stored(pa.Table.from_batches([feather.get_batch(index)]))


def _as_stored(batch: pa.Table) -> pa.Table:
    """Marks a batch as typed already. The unnamed index that pandas saves is no column of the table."""
    index = [name for name in batch.column_names if name.startswith("__index_level_")]
    return batch.drop_columns(index).replace_schema_metadata({ORIGIN: "typed file", NOTE: arrow_note(batch)})
