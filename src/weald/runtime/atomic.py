"""Writing a file so that a failure leaves no half of it, and harms no earlier one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from weald.errors import InputError


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a destination that cannot be written, before long work is spent on its contents."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"Cannot write {str(path)!r}: it is a folder. Give a file name.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {str(path)!r}: the folder {str(path.parent)!r} does not exist.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"Cannot write {str(path)!r}: permission denied.")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once the block ends without an exception."""
    check_writable(path)
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():  # A pipe or a device is written to, never replaced.
        yield path
        return

    path = path.resolve()  # A link keeps pointing at the new contents.
    draft = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
