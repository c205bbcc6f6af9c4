"""Arguments and options that several commands share, and the parsing of their values."""

import ast
import csv
import os
from collections.abc import Callable, Collection, Iterable
from enum import StrEnum
from inspect import Signature, signature
from typing import Annotated, Any

from typer import Argument, Option

from weald.errors import InputError


class Task(StrEnum):
    regression = "regression"
    classification = "classification"


File = Annotated[
    str, Argument(metavar="FILE", help="CSV, TSV, JSON Lines, Parquet, Feather or xlsx; - is standard input.")
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A file written by weald fit or by save().")]
Target = Annotated[str, Option(metavar="COLUMN", help="The column to predict.")]
ChosenTask = Annotated[Task | None, Option(help="By default, decided from the target's values.")]
LogTarget = Annotated[bool, Option("--log-target", help="Fit the log of a positive target.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMNS", help="Columns not to learn from.")]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="Each row's weight.")]
Valid = Annotated[str | None, Option(metavar="FILE", help="Score on this file's rows.")]
Jobs = Annotated[
    int | None, Option("--jobs", "--n-jobs", metavar="COUNT", help="Threads; by default, one a core.")
]
Types = Annotated[
    list[str] | None,
    Option(
        "--type",
        metavar="COLUMN=TYPE",
        help="number, text, category, words, date, boolean, a date format (%d/%m/%Y) or ordered categories (Low<High).",
    ),
]
DateFormats = Annotated[
    list[str] | None,
    Option("--type", metavar="COLUMN=FORMAT", help="A date format, if not that of the training file."),
]
_READ_OPTIONS = {
    "missing": Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]VALUE", help="A word or number that stands for a missing value. Repeatable."
        ),
    ],
    "encoding": Annotated[str | None, Option(metavar="NAME", help="The encoding of text that is not UTF-8.")],
    "separator": Annotated[str | None, Option(metavar="MARK", help="The character between cells, or 'tab'.")],
    "decimal": Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, where 1,234 could be either.")
    ],
    "header_row": Annotated[
        list[int] | None,
        Option(
            metavar="ROW",
            help="The row of column names, counting from 1; 0 for none. Repeat it to join rows.",
        ),
    ],
    "sheet": Annotated[str | None, Option(metavar="NAME", help="The sheet to read from a workbook.")],
    "quotes": Annotated[
        bool | None, Option("--quotes/--no-quotes", help="Whether quotes enclose cells, or are plain text.")
    ],
}


def reads_files(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the options that describe a file. It receives them as its last parameter, `read_options`."""

    def with_read_options(*arguments: Any, **given: Any) -> None:
        from weald.io.options import ReadOptions

        said = {name: given.pop(name, None) for name in _READ_OPTIONS}
        if said["separator"] in ("tab", "\\t"):
            said["separator"] = "\t"
        said["missing_values"] = _missing_values(said.pop("missing") or [])
        command(*arguments, **given, read_options=ReadOptions(**said))

    *own, read_options = signature(command).parameters.values()
    added = [
        read_options.replace(name=name, annotation=kind, default=None) for name, kind in _READ_OPTIONS.items()
    ]
    with_read_options.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
    with_read_options.__name__, with_read_options.__doc__ = command.__name__, command.__doc__
    return with_read_options


def _missing_values(options: list[str]) -> tuple[list[str], dict[str, list[str]]]:
    """The values of --missing: those for all columns, and those by column."""
    everywhere: list[str] = []
    by_column: dict[str, list[str]] = {}
    for option in options:
        name, equals, value = option.partition("=")
        if equals and name.strip():
            by_column.setdefault(name.strip(), []).append(value)
        else:
            everywhere.append(option)
    return everywhere, by_column


def task_of(task: Task | None, *, transformed: bool) -> Task | None:
    """A transform of the target implies regression."""
    if transformed and task == Task.classification:
        raise InputError("--log-target is for regression. Leave it out, or leave out --task.")
    return Task.regression if transformed else task


def column_types(options: Iterable[str] | None) -> dict[Any, Any]:
    """The values of --type as `column_types`."""
    types: dict[str, str | list[str]] = {}
    for option in options or ():
        name, kind = _assignment(option, "--type", "zip=text")
        types[name] = [level.strip() for level in kind.split("<")] if "<" in kind else kind
    return types


def settings(options: Iterable[str] | None) -> dict[str, Any]:
    """The values of --set as parameters."""
    pairs = (_assignment(option, "--set", "min_samples_leaf=5") for option in options or ())
    return {name.replace("-", "_"): literal(value) for name, value in pairs}


def literal(text: str) -> Any:
    """A number, true, false, none, a list or a mapping as Python writes them; anything else stays text."""
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError):
        return text


def column_list(options: Iterable[str] | None, known: Collection[str]) -> list[str]:
    """Names from an option that may be repeated or hold a list. A column may have a comma in its name."""
    lists = ([option] if option in known else next(csv.reader([option])) for option in options or ())
    return list(dict.fromkeys(name if name in known else name.strip() for names in lists for name in names))


def check_output(output: str, *inputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or would destroy an input."""
    from weald.runtime.atomic import check_writable

    check_writable(output)
    for path in inputs:
        if path and os.path.isfile(path) and os.path.isfile(output) and os.path.samefile(path, output):
            raise InputError(f"The output {output!r} is also an input. Choose another name for it.")


def _assignment(option: str, flag: str, example: str) -> tuple[str, str]:
    name, equals, value = option.partition("=")
    if not (equals and name.strip()):
        raise InputError(f"{flag} takes NAME=VALUE, as in {flag} {example}, not {option!r}.")
    return name.strip(), value.strip()
