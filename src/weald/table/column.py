"""A column's type and text format, as inferred in training and stored in the model."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from weald.table.frames import Name
from weald.table.zones import LAST_YEAR

Kind = Literal["number", "boolean", "category", "date"]

MOST_CATEGORIES = 2**24  # Every code is exact in float32.
_MOST_PLAIN_CATEGORIES, _SHORTEST_PHRASE = 100, 20  # The second is in bytes.


@dataclass(frozen=True)
class Column:
    name: Name
    kind: Kind = "number"
    categories: tuple[str, ...] = field(default=(), repr=False)
    ordered: bool = False
    """Whether the user gave the order of the categories."""
    decimal: str = "."
    """The decimal mark of numbers written as text."""
    date_format: str | None = None
    """The format of dates whose text could be ambiguous, such as "%d/%m/%Y". For durations, "%M:%S"."""
    zone: str | None = None
    """The time zone in which a date's parts, such as its hour, are computed."""
    reason: str = field(default="", compare=False)
    """Why the column has this type, as `describe` shows it."""
    unit: str = ""
    """The unit written with each number, such as "$" or "bhp". Times and durations are in "seconds"."""
    words: tuple[str, ...] = ()
    """Words found among numbers or dates, such as "unknown": missing values that a model can tell apart."""
    missing_values: tuple[str, ...] = ()
    """The values that the user declared to be missing."""
    first_year: int = 1969
    """A two-digit year is in the 100 years that start here."""
    short_years: bool = field(default=False, compare=False)
    """Whether any year was written with two digits."""
    offsets: tuple[int, ...] = ()
    """The UTC offsets, in seconds, that training's text had. If there are any, dates keep their local time."""
    use_words: bool | None = None
    """Whether the words of a text give features. None leaves that to the fit."""
    free_text: bool = False
    """Whether the fit dropped the categories, so that the model does not store every row's text."""

    # A model saved in format 1 sets these, and so keeps reading tables by its own rules.
    whole_percents: bool = False
    """12% is read as 12, and not 0.12."""
    exact_match: bool = False
    """A value in another letter case, Unicode form or kind of space is an unseen category."""
    last_zone_year: int = LAST_YEAR
    """After this year the zone has no more daylight saving changes."""

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fields, without the cached lookups."""
        return {one.name: getattr(self, one.name) for one in fields(self)}

    @cached_property
    def mean_bytes(self) -> float:
        """The mean size of a category."""
        return (pc.sum(pc.binary_length(self.category_array)).as_py() or 0) / max(len(self.categories), 1)

    def may_use_words(self, n_present: int) -> bool:
        """Whether a fit tries the words of this column, which has a value in so many rows.

        Short categories that repeat are left out, so that a table of nothing else can be exported.
        """
        if self.use_words is not None:
            return self.use_words
        return self.has_many_texts and (2 * self.n_codes > n_present or self.mean_bytes >= _SHORTEST_PHRASE)

    @property
    def has_many_texts(self) -> bool:
        return len(self.categories) > _MOST_PLAIN_CATEGORIES and not self.ordered

    @property
    def n_codes(self) -> int:
        """The number of categories or, in a column of numbers or dates, of words."""
        return len(self.categories if self.kind == "category" else self.words)

    @cached_property
    def of_words(self) -> "Column":
        """The words, as a categorical column."""
        return Column(self.name, "category", self.words)

    @cached_property
    def local_offsets(self) -> list[int] | None:
        """The UTC offsets at which a later date counts as local time. None for all, if training had many zones.

        Training may have had only summer or only winter, so an hour to each side counts too. Zero does not,
        because it is more likely to mean UTC.
        """
        if self.offsets[-1] - self.offsets[0] > 3600:
            return None
        seasons = {self.offsets[0] - 3600, self.offsets[0] + 3600} - {0} if len(self.offsets) == 1 else ()
        return sorted({*self.offsets, *seasons})

    @cached_property
    def codes(self) -> dict[str, int]:
        """Each category's code, which is its position."""
        return dict(zip(self.categories, range(len(self.categories)), strict=True))

    @cached_property
    def category_array(self) -> pa.Array:
        return pa.array(self.categories, pa.large_string())

    @cached_property
    def aliases(self) -> dict[object, dict[object, int]]:
        """A cache for `categories.py`: codes by other forms of the categories, such as lower case."""
        return {}
