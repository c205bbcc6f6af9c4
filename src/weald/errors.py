"""The error that users are meant to read, and helpers for its wording."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """A table, parameter or file that weald cannot use. The message names the cause and the remedy."""


class UnseenCategoriesWarning(UserWarning):
    """Much of a column holds categories that the model did not see in training."""


class MissingExtraError(ModuleNotFoundError):
    """A part of weald whose libraries are not installed."""


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional part."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f'weald.{extra} needs {error.name}. Install it with: pip install "weald[{extra}]"'
        raise MissingExtraError(message, name=error.name) from error


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or lists the first few."""
    names = [str(candidate) for candidate in known]
    by_folded = {candidate.casefold().strip(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).casefold().strip(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from {', '.join(map(repr, names[:8]))}{', ...' if len(names) > 8 else '.'}"


def require_intact(holds: object, what: str) -> None:
    """Refuses stored data that no weald could have written."""
    if not holds:
        raise InputError(f"The stored model is damaged ({what}). Copy or save it again.")
