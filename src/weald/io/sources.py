"""Any file as batches of raw columns. The format is told from the first bytes, so a pipe needs no name."""

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import pyarrow as pa

from weald.errors import InputError, suggestion
from weald.io.columnar import feather_batches, parquet_batches
from weald.io.delimited import csv_batches
from weald.io.json_lines import json_batches
from weald.io.options import ReadOptions
from weald.io.text import TextBlocks

Source = str | os.PathLike[str]

FORMATS = "weald reads CSV, TSV and JSON Lines (also compressed), Parquet, Feather and xlsx."
_CODECS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}
_NO_TABLE = r"(?i)%PDF|.PNG|\s*<(!doctype|html|\?xml)|[^\n]*\0"


def raw_batches(source: Source, options: ReadOptions) -> Iterator[pa.Table]:
    """The file's rows in order, in at least one batch. Text stays text. The source "-" is standard input."""
    label = "Standard input" if source == "-" else os.fspath(source)
    try:
        with ExitStack() as stack:
            yield from _batches(source, options, stack)
    except InputError as error:
        raise InputError(f"{label}: {error}") from None
    except UnicodeError as error:
        raise InputError(f"{label}: The text cannot be decoded ({error}). Check encoding=.") from None
    except (OSError, pa.ArrowException) as error:
        if isinstance(error, MemoryError):
            raise
        cause = getattr(error, "strerror", None) or f"It is damaged or cut short ({str(error).strip()})"
        raise InputError(f"{label}: The file cannot be read. {cause}.") from None


def _batches(source: Source, options: ReadOptions, stack: ExitStack) -> Iterator[pa.Table]:
    stream = _open(source, stack)
    magic = stream.peek()[:512]
    if magic.startswith(b"PAR1\x15"):
        return parquet_batches(_seekable(stream, stack))
    if magic.startswith(b"ARROW1\0"):
        return feather_batches(_seekable(stream, stack))
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from weald.io.excel import sheet_batches

        return sheet_batches(_seekable(stream, stack), options)
    if options.encoding is None and magic.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError("The text is UTF-16, not UTF-8. Give encoding='utf-16' (--encoding utf-16).")

    encoding = options.encoding or "UTF-8"
    try:
        file = stack.enter_context(io.TextIOWrapper(stream, encoding, "surrogateescape", newline=""))
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}. Common ones are cp1252 and utf-16.") from None
    start = magic.decode(encoding, "replace").removeprefix("\ufeff")
    if re.match(r"\s*\[\s*[{\[]", start):
        raise InputError("The file is one JSON array. Save it as JSON Lines, with one {...} on each line.")
    if re.match(_NO_TABLE, start):
        raise InputError(f"The file is no table: it opens with {repr(magic[:16])[1:]}. {FORMATS}")
    text = TextBlocks(file)
    return json_batches(text) if re.match(r'\s*\{\s*["}]', start) else csv_batches(text, options)


def _open(source: Source, stack: ExitStack) -> io.BufferedReader:
    """The file's bytes, decompressed."""
    path = Path(source).expanduser()
    if source == "-":
        stream = io.BufferedReader(pa.PythonFile(sys.stdin.buffer, "r"))
    elif not path.exists():
        near = suggestion(path.name, os.listdir(path.parent)) if path.parent.is_dir() else ""
        raise InputError(f"There is no such file. {near if near.endswith('?') else 'Check the path.'}")
    elif path.is_dir():
        raise InputError("This is a folder. Give one file.")
    else:
        stream = stack.enter_context(path.open("rb"))
    codec = next((name for name, magic in _CODECS.items() if re.match(magic, stream.peek())), None)
    return io.BufferedReader(pa.CompressedInputStream(stream, codec)) if codec else stream


def _seekable(stream: io.BufferedReader, stack: ExitStack) -> IO[bytes]:
    """Some formats keep their index at the end, so what comes through a pipe waits on disk."""
    if stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy
