"""The result of `audit`."""

import textwrap
from dataclasses import asdict, dataclass, fields
from html import escape
from typing import Literal

import pandas as pd

from weald.runtime.results import Result, printable
from weald.table.frames import Name

Kind = Literal["leak", "caution", "drift"]
# In order: temporal leakage, duplicate rows, group leakage, target leakage and drift.
Check = Literal["time", "rows", "entities", "giveaway", "drift"]

_MOST_SHOWN = 8


@dataclass(frozen=True)
class Finding:
    """A leak makes a score too good. A caution limits what it means. Drift is a change between tables."""

    kind: Kind
    check: Check
    columns: tuple[Name, ...]
    message: str
    remedy: str

    def __str__(self) -> str:
        return printable(f"{self.message} {self.remedy}".strip())


@dataclass(frozen=True, repr=False)
class Audit(Result):
    findings: tuple[Finding, ...]

    @property
    def leaks(self) -> list[Finding]:
        return self._of_kind("leak")

    @property
    def cautions(self) -> list[Finding]:
        return self._of_kind("caution")

    @property
    def drift(self) -> list[Finding]:
        """The columns that differ between the tables, the most changed first."""
        return self._of_kind("drift")

    @property
    def table(self) -> pd.DataFrame:
        rows = map(asdict, self.leaks + self.cautions + self.drift)
        return pd.DataFrame(rows, columns=[field.name for field in fields(Finding)])

    def _of_kind(self, kind: Kind) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind == kind]

    def title(self) -> str:
        count = len(self.leaks)
        return f"Audit: {count or 'no'} leak{'' if count == 1 else 's'} found"

    def _sections(self) -> dict[str, list[str]]:
        """Findings are sentences, so they are shown as lists and not as a table."""
        sections = {
            "Leaks, which make a score too good": self.leaks,
            "Cautions, on what a score means": self.cautions,
            "Drift, which is not a leak; compare the score with such columns ignored": self.drift,
        }
        return {
            heading: [printable(one.message if one.kind == "drift" else one) for one in found[:_MOST_SHOWN]]
            + ([f"... and {len(found) - _MOST_SHOWN:,} more in .table"] if found[_MOST_SHOWN:] else [])
            for heading, found in sections.items()
            if found
        }

    def __repr__(self) -> str:
        lines = [self.title()]
        for heading, items in self._sections().items():
            lines.append(f"{heading}:")
            lines += [textwrap.fill(item, 100, initial_indent="- ", subsequent_indent="  ") for item in items]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        lists = "".join(
            f"<p>{heading}:</p><ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
            for heading, items in self._sections().items()
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{self.title()}</strong></p>{lists}</div>'
        )
