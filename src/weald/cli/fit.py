"""`weald fit`: from a file to a scored, saved model."""

import os
from copy import copy
from math import isfinite, nan
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import weald
from weald.cli import options
from weald.cli.families import DEFAULT_FAMILY, FAMILIES
from weald.cli.messages import in_options, say
from weald.errors import InputError
from weald.runtime.results import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from weald.cli.training_table import TrainingTable
    from weald.io.options import ReadOptions


def _column(help: str) -> Any:
    return Option(metavar="COLUMN", help=help)


@options.reads_files
def fit(
    file: options.File,
    target: options.Target,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Where to save the model.")
    ] = None,
    report: Annotated[str | None, Option(metavar="FILE", help="Where to write an HTML report.")] = None,
    task: options.ChosenTask = None,
    log_target: options.LogTarget = False,
    ignore: options.Ignore = None,
    weight: options.Weight = None,
    time: Annotated[str | None, _column("Score on the latest rows, then fit again on all.")] = None,
    group: Annotated[str | None, _column("Keep rows that share this value together when scoring.")] = None,
    valid: options.Valid = None,
    checks: Annotated[bool, Option(help="Look for leaks that make the score too good.")] = True,
    model: Annotated[str, Option(metavar="|".join(FAMILIES), help="The kind of model.")] = DEFAULT_FAMILY,
    n_estimators: Annotated[
        int | None, Option("--trees", "--n-estimators", metavar="COUNT", help="The number of trees.")
    ] = None,
    max_features: Annotated[
        str | None, Option(metavar="AMOUNT", help="Columns tried at a split: a count, a share, sqrt or log2.")
    ] = None,
    min_samples_leaf: Annotated[
        int | None, Option(metavar="COUNT", help="The fewest rows in a leaf.")
    ] = None,
    max_depth: Annotated[int | None, Option(metavar="COUNT", help="The greatest depth of a tree.")] = None,
    max_samples: Annotated[
        str | None, Option(metavar="AMOUNT", help="Rows per tree: a count or a share.")
    ] = None,
    refine: Annotated[
        bool | None,
        Option("--refine/--no-refine", help="--no-refine fits a plain forest.", show_default=False),
    ] = None,
    seed: Annotated[
        int | None, Option("--seed", "--random-state", metavar="NUMBER", help="Makes the fit repeatable.")
    ] = None,
    n_jobs: options.Jobs = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any other parameter. Repeatable.")
    ] = None,
    types: options.Types = None,
    *,
    read_options: "ReadOptions",
) -> None:
    """Fit a model to a table, score it and save it."""
    from weald.cli.training_table import read_training

    if output:
        options.check_output(output, file, valid)
    if report:
        options.check_output(report, file, valid)
        if output and os.path.realpath(output) == os.path.realpath(report):
            raise InputError("--report and --output name the same file. Give each its own.")
    named = {
        "n_estimators": n_estimators,
        "max_features": max_features and options.literal(max_features),
        "min_samples_leaf": min_samples_leaf,
        "max_depth": max_depth,
        "max_samples": max_samples and options.literal(max_samples),
        "refine": refine,
        "random_state": seed,
        "n_jobs": n_jobs,
        "target_transform": "log" if log_target else None,
        "time": time,
        "group": group,
    }
    parameters = {name: value for name, value in named.items() if value is not None}
    parameters |= options.settings(settings)
    task = options.task_of(task, transformed=bool(parameters.get("target_transform")))

    training = read_training(file, read_options, target, task, options.column_types(types), ignore)
    training.require(weight, time, group)
    held_out = training.read_with_same_types(valid, read_options) if valid else None
    training.announce()

    estimator = training.estimator(model, parameters)
    train = training.table
    fits_twice = held_out is None and (time is not None or not hasattr(estimator, "out_of_bag"))
    if fits_twice:
        stratify = target if training.classify and time is None else None
        train, held_out = weald.split(train, time=time, group=group, stratify=stratify)
        rows = counted(len(held_out), "row")
        say(
            f"Holding out {rows} at random."
            if time is None
            else f"Holding out the latest {rows} by {time!r}."
        )

    _fit_timed(estimator, train, target, weight)
    if held_out is not None or isfinite(getattr(estimator, "oob_score_", nan)):
        print(f"\n{weald.evaluate(estimator, held_out)}\n", flush=True)
    else:
        say("With no rows out of bag there is no score. To get one, give --valid or --time.")
    if checks:
        print(in_options(f"{_audit(training, train, held_out, time, group, weight)}\n"), flush=True)
    # The report describes the fit that was scored. It is written last, so that the model is saved if it fails.
    scored = copy(estimator)
    if output:
        if fits_twice:
            _fit_timed(estimator, training.table, target, weight)
        estimator.save(output)
        say(f"Saved the model to {output}.")
    if report:
        weald.report(scored, train if held_out is None else held_out, report, train=train, checks=checks)
        say(f"Wrote the report to {report}.")


def _fit_timed(estimator: Any, table: "pa.Table", target: str, weight: str | None) -> None:
    from weald.runtime.jit import announcing_compilation

    start = perf_counter()
    with announcing_compilation():
        estimator.fit(table, target, sample_weight=weight)
    say(f"Fitted on {counted(len(table), 'row')} in {perf_counter() - start:.1f} s.")


def _audit(
    training: "TrainingTable",
    train: "pa.Table",
    valid: "pa.Table | None",
    time: str | None,
    group: str | None,
    weight: str | None,
) -> object:
    """The quick checks, on the columns that the model sees."""
    unused = {*training.ignore, weight} - {time, group}
    used = [name for name in train.column_names if name not in unused]
    return weald.audit(
        train.select(used),
        valid and valid.select([name for name in used if name in valid.column_names]),
        target=training.target.name,
        time=time,
        group=group,
        thorough=False,
        column_types={name: column for name, column in training.column_types.items() if name in used},
    )
