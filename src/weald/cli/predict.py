"""`weald predict`: a saved model applied to a file or a pipe, one batch at a time."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from weald.cli import options

if TYPE_CHECKING:
    from weald.io.options import ReadOptions


@options.reads_files
def predict(
    model: options.ModelFile,
    file: options.File,
    output: Annotated[
        str,
        Option("--output", "-o", metavar="FILE", help="CSV, TSV, Parquet or Feather; - is standard output."),
    ] = "-",
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMNS", help="Columns to copy to the output, such as identifiers."),
    ] = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None,
        Option(metavar="COVERAGE", help="Add bounds, or a set of classes, that hold this share of outcomes."),
    ] = None,
    types: options.DateFormats = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Write a prediction for each row, in constant memory."""
    from weald.cli.batch_prediction import BatchPredictor
    from weald.io.sources import raw_batches
    from weald.io.writing import write_batches
    from weald.model.file import load_model
    from weald.runtime.jit import announcing_compilation

    if output != "-":
        options.check_output(output, file, model)
    predictor = BatchPredictor(load_model(model), keep or [], probabilities, interval)
    predictor.set_formats(read_options, options.column_types(types))
    with announcing_compilation():
        write_batches(map(predictor, raw_batches(file, read_options)), output)
    predictor.summarise(output)
