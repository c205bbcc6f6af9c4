"""How the report writes values and numbers."""

from typing import Any

from weald.explain.labels import shown_value
from weald.runtime.results import percent, printable


def quoted(value: Any) -> str:
    return f"“{printable(value, 60)}”" if isinstance(value, str) else shown_value(value)


def precise_percent(share: float, /) -> str:
    return percent(share, decimals=1)


def amount(number: float, /) -> str:
    """Three or four significant digits, since an estimate is no more precise."""
    size = abs(number)
    if 0 < size < 99.9:
        return f"{number:#.3g}"
    if size < 1e3:
        return f"{number:.0f}"
    return f"{float(f'{number:.4g}'):,.0f}" if size < 1e15 else f"{number:.3g}"
