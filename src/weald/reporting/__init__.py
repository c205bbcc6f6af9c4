"""`report`: one self-contained HTML page on how good a model is, and why."""

from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from weald import __version__
from weald.errors import InputError
from weald.model.file import PathLike
from weald.reporting import column_summary, error_analysis, explanations, performance
from weald.reporting.context import ReportContext
from weald.runtime.atomic import check_writable, replacing
from weald.runtime.results import printable

__all__ = ["Report", "report"]


@dataclass(frozen=True)
class Report:
    title: str
    html: str = field(repr=False)

    def save(self, path: PathLike) -> None:
        with replacing(path) as draft:
            draft.write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        return (
            f'<iframe sandbox srcdoc="{escape(self.html)}" style="width:100%;height:40rem;border:0"></iframe>'
        )


def report(
    model: Any,
    X: Any,
    path: PathLike | None = None,
    *,
    y: Any = None,
    train: Any = None,
    title: str | None = None,
    checks: bool = True,
) -> Report:
    """A self-contained HTML page on a fitted model: its scores, leaks, important columns and errors.

    Parameters
    ----------
    model : estimator
        A fitted weald model.
    X : table
        Held-out rows, or a forest's training table, which is scored out of bag.
    path : str or Path, optional
        Where to write the page.
    y : str or array, optional
        The target: a column's name or one value per row. By default it is the column that the model was
        fitted on.
    train : table, optional
        The training table, which the audit then compares with `X`.
    title : str, optional
        The page's heading.
    checks : bool, default True
        False skips the audit.
    """
    if path is not None:
        if not isinstance(path, str) and not hasattr(path, "__fspath__"):
            raise InputError(
                "The third argument is the page's path. Pass targets as y=, and a table as train=."
            )
        check_writable(Path(path))
    context = ReportContext.of(model, X, y, train)
    title, importance = title or f"Predicting {context.target}", explanations.importance_of(context)
    html = _page().render(
        title=title,
        version=__version__,
        performance=performance.of(context, checks),
        explanations=explanations.of(context, importance),
        errors=error_analysis.of(context, importance),
        columns=column_summary.of(context, importance),
    )
    result = Report(title, html)
    if path is not None:
        result.save(path)
    return result


def _page() -> Any:
    """Every value is escaped, and has its control characters spelled out."""
    return Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
    ).get_template("page.html")
