"""What every result object shares: a table, a readable `repr`, a notebook view and, for some, a plot."""

from functools import singledispatch
from html import escape
from importlib import import_module
from math import ceil, log10
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import pandas as pd


def printable(text: object, width: int | None = None) -> str:
    """Users' text on one line, with control characters escaped, and shortened to `width` characters."""
    shown = str(text)
    if width is not None and len(shown) > width:
        shown = shown[: width - 3] + "..."
    return shown if shown.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float, /, decimals: int = 0) -> str:
    """A share as a percentage. It gets more decimals where rounding would make it 0% or 100%."""
    distance = min(abs(share), abs(1 - share))
    if not distance > 0:
        return f"{share:.0%}"
    needed = ceil(-log10(100 * min(distance, 1)))
    return f"{share:.{min(max(decimals, needed), 5)}%}"


class Result:
    """A subclass supplies `table`, as a field or a property, and may override `title`, `notes` and `shown`.

    A dataclass needs `repr=False` to keep the `repr` from here.
    """

    most_rows_shown: ClassVar[int] = 60

    if TYPE_CHECKING:

        @property
        def table(self) -> "pd.DataFrame": ...

    def title(self) -> str:
        """The line above the table."""
        return type(self).__name__

    def notes(self) -> list[str]:
        """The lines below the table."""
        return []

    def shown(self) -> "pd.DataFrame":
        """The table as people read it. An index is shown only if it has a name."""
        return self.table

    def _layout(self) -> tuple[list[list[str]], list[bool], list[str]]:
        """The cells by row with the header first, which columns hold numbers, and the notes."""
        frame = self.shown()
        if any(name is not None for name in frame.index.names):
            frame = frame.reset_index(allow_duplicates=True)
        rows = frame.head(self.most_rows_shown).itertuples(index=False)
        cells = [[_cell(value) for value in row] for row in (frame.columns, *rows)] if len(frame) else []
        hidden = len(frame) - self.most_rows_shown
        notes = ([f"... and {hidden:,} more rows in .table"] if hidden > 0 else []) + self.notes()
        return cells, [dtype.kind in "iuf" for dtype in frame.dtypes], [printable(note) for note in notes]

    def __repr__(self) -> str:
        cells, numeric, notes = self._layout()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        pads = [str.rjust if right else str.ljust for right in numeric]
        lines = [
            "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
            for row in cells
        ]
        return "\n".join([printable(self.title()), *lines, *notes])

    def _repr_html_(self) -> str:
        cells, numeric, notes = self._layout()
        sides = ["right" if right else "left" for right in numeric]

        def row_html(row: list[str], tag: str) -> str:
            pairs = zip(sides, map(escape, row), strict=True)
            return "".join(f'<{tag} style="text-align:{side}">{cell}</{tag}>' for side, cell in pairs)

        rows = "".join(f"<tr>{row_html(row, 'td' if at else 'th')}</tr>" for at, row in enumerate(cells))
        below = "".join(f"<p>{escape(note)}</p>" for note in notes)
        # The classes stop a notebook from typesetting text between dollar signs as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{escape(self.title())}</strong></p>'
            f"<table>{rows}</table>{below}</div>"
        )


class PlottableResult(Result):
    """A result with a `.plot()`. `weald/plot/dispatch.py` says which picture each kind gets."""

    def plot(self, *arguments: Any, **options: Any) -> Any:
        """Draws the result, and returns the axes. It takes the options of its function in `weald.plot`."""
        import_module("weald.plot")  # Registers the pictures. Matplotlib is slow to load, so this waits.
        return draw(self, *arguments, **options)


@singledispatch
def draw(result: PlottableResult, *arguments: Any, **options: Any) -> Any:
    """`weald.plot` registers a function here for each kind of result, so that no result has to import it."""
    raise TypeError(f"No picture is registered for {type(result).__name__}.")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    return "" if value is None else printable(value)
