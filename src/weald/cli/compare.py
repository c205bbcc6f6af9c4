"""`weald compare`: every family of model on one split of a file."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import weald
from weald.cli import options

if TYPE_CHECKING:
    from weald.io.options import ReadOptions


@options.reads_files
def compare(
    file: options.File,
    target: options.Target,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Also write the result as a table.")
    ] = None,
    task: options.ChosenTask = None,
    log_target: options.LogTarget = False,
    ignore: options.Ignore = None,
    weight: options.Weight = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="Score on the latest rows.")] = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Keep rows that share this value on one side.")
    ] = None,
    valid: options.Valid = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="The score to rank by, such as mae, accuracy or roc_auc.")
    ] = None,
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="The time that the auto model may take.")
    ] = None,
    networks: Annotated[
        bool, Option("--networks", help="Add a network, and a forest on its embeddings.")
    ] = False,
    seed: Annotated[
        int, Option("--seed", "--random-state", metavar="NUMBER", help="The seed for the split and the fits.")
    ] = 0,
    n_jobs: options.Jobs = None,
    types: options.Types = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Score every family of model, and a constant, on the same held-out rows."""
    from weald.cli.training_table import read_training
    from weald.runtime.jit import announcing_compilation

    if output:
        options.check_output(output, file, valid)
    task = options.task_of(task, transformed=log_target)
    training = read_training(file, read_options, target, task, options.column_types(types), ignore)
    training.require(weight, time, group)
    training.announce()
    with announcing_compilation():
        comparison = weald.compare(
            training.table,
            target,
            valid=training.read_with_same_types(valid, read_options) if valid else None,
            task="classification" if training.classify else "regression",
            metric=metric,
            sample_weight=weight,
            time=time,
            group=group,
            ignore=training.ignore,
            column_types=training.column_types,
            target_transform="log" if log_target else None,
            time_limit=time_limit,
            networks=networks,
            n_jobs=n_jobs,
            random_state=seed,
        )
    print(f"\n{comparison}", flush=True)
    if output:
        weald.write_table(comparison.table.reset_index(), output)
