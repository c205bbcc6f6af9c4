"""`weald report`: one HTML page on a saved model."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import weald
from weald.cli import options
from weald.cli.messages import say

if TYPE_CHECKING:
    from weald.io.options import ReadOptions


@options.reads_files
def report(
    model: options.ModelFile,
    file: options.File,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="Where to write the page.")],
    train: Annotated[
        str | None, Option(metavar="FILE", help="The training file, to look for leaks between the two.")
    ] = None,
    title: Annotated[str | None, Option(metavar="TEXT", help="The page's heading.")] = None,
    checks: Annotated[bool, Option(help="Look for leaks that make the score too good.")] = True,
    types: options.DateFormats = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Write a page on how good a model is, and why, from held-out rows or a forest's training file."""
    from weald.cli.labelled_table import read_labelled
    from weald.runtime.jit import announcing_compilation

    options.check_output(output, file, model, train)
    estimator = weald.load(model)
    rows, training = (
        read_labelled(estimator.model_, path, read_options, options.column_types(types)) if path else None
        for path in (file, train)
    )
    with announcing_compilation():
        weald.report(estimator, rows, output, train=training, title=title, checks=checks)
    say(f"Wrote the report to {output}.")
