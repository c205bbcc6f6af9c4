"""Races weald against its peers on a folder of tables, and writes a CSV, a Markdown page and a chart.

    python -m benchmarks.race FOLDER --race forest --out results

It runs the `report` tables, or with `--use develop` those that weald was tuned on. A page never mixes the two.
A later run into the same folder replaces only the rows that it measures.
"""

import argparse
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import tables
from benchmarks.entrants import RACES, Entrant

RUNS = 3
LONG_RUN_SECONDS = 1.5
SMALL_TABLE_ROWS = 10_000
COLUMNS = ["table", "entrant", "fit_seconds", "predict_seconds", "error", "seeds", "status"]


def best_time(work: Callable[[], Any]) -> tuple[float, Any]:
    """The least seconds of three runs, or of one long run, and what the last run returned."""
    times = []
    for _ in range(RUNS):
        result = None  # Freeing the last run's model is no part of the next run.
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        if times[-1] > LONG_RUN_SECONDS:
            break
    return min(times), result


def measure(entrant: Entrant, table: tables.Table, seeds: int) -> dict[str, Any]:
    train, test = entrant.inputs(table)

    def fit(seed: int = 0) -> Any:
        model = entrant.build(table, seed)
        model.fit(train, table.y_train)
        return model

    fit_seconds, model = best_time(fit)
    predict_seconds, predicted = best_time(lambda: table.predict(model, test))
    errors = [table.error(predicted)]
    if table.train_rows < SMALL_TABLE_ROWS and fit_seconds <= LONG_RUN_SECONDS:
        errors += [table.error(table.predict(fit(seed), test)) for seed in range(1, seeds)]
    return {
        "fit_seconds": fit_seconds,
        "predict_seconds": predict_seconds,
        "error": np.mean(errors),
        "seeds": len(errors),
        "status": "ok",
    }


def serve(parent: Connection, options: argparse.Namespace, name: str, todo: list[str]) -> None:
    """An entrant's process. For each table it sends word that it is starting, and then the figures."""
    race = RACES[options.race]
    entrant = race.entrants[name]
    for n_classes in (2, 5) if race.classes_only else (0, 2, 5):
        # weald needs enough rows to compile the kernels that only large nodes use.
        table = tables.generated(5_000 if entrant.ours else 200, n_classes)
        train, test = entrant.inputs(table)
        model = entrant.build(table, 0)
        model.fit(train, table.y_train)
        table.predict(model, test)
    for table_name in todo:
        table = tables.load(options.folder, table_name)
        if entrant.ours:  # A table that is mostly zeros, say, has kernels of its own to compile.
            rows = slice(None, table.train_rows, -(-table.train_rows // 300))
            entrant.build(table, 0).fit(entrant.inputs(table)[0][rows], table.y_train[rows])
        parent.send("starting")
        if entrant.reads == "with_identifiers" and not table.identifiers:
            parent.send({"status": "no identifiers"})
        else:
            parent.send(measure(entrant, table, options.seeds))


def run(options: argparse.Namespace, name: str, todo: list[str]) -> Iterator[dict[str, Any]]:
    """An entrant's rows. If it fails on a table or passes the cap, a new process takes the rest."""
    threads = str(RACES[options.race].entrants[name].threads)
    os.environ.update(OMP_NUM_THREADS=threads, RAYON_NUM_THREADS=threads)
    context = multiprocessing.get_context("spawn")
    todo = list(todo)
    while todo:
        receiver, sender = context.Pipe(duplex=False)
        process = context.Process(target=serve, args=(sender, options, name, todo))
        process.start()
        sender.close()
        try:
            figures = {"status": "ok"}
            while todo and figures["status"] in ("ok", "no identifiers"):
                try:
                    receiver.recv()
                except EOFError:
                    print(f"{name} could not start, and its rows are left as they were.")
                    return
                try:
                    finished = receiver.poll(options.cap)
                    figures = receiver.recv() if finished else {"status": f"over {options.cap:g} s"}
                except EOFError:
                    figures = {"status": "failed"}
                yield {"table": todo.pop(0), "entrant": name} | figures
        finally:
            process.kill()
            process.join()


def parse() -> argparse.Namespace:
    def names(text: str) -> list[str]:
        return [name for name in text.split(",") if name]

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds catalog.json and a Parquet file for each table")
    parser.add_argument("--race", choices=RACES, default="forest")
    parser.add_argument("--tables", type=names, help="names with commas between (default: all of that use)")
    parser.add_argument("--use", choices=["report", "develop"], default="report", help="which tables to run")
    parser.add_argument("--entrants", type=names, help='likewise; "" only redraws the page and the chart')
    parser.add_argument("--seeds", type=int, default=5, help="to average the error over, on small tables")
    parser.add_argument("--cap", type=float, default=200, help="seconds for one entrant on one table")
    parser.add_argument("--out", type=Path, required=True, help="folder for the results")
    options = parser.parse_args()

    race = RACES[options.race]
    catalog = {
        name: entry for name, entry in tables.catalog(options.folder).items() if entry["use"] == options.use
    }
    for option, known in [("tables", catalog), ("entrants", race.entrants)]:
        if getattr(options, option) is None:
            setattr(options, option, list(known))
        if unknown := [name for name in getattr(options, option) if name not in known]:
            parser.error(f"--{option} has no {', '.join(unknown)}; choose from {', '.join(known)}")
    options.tables = [
        name for name in options.tables if catalog[name]["task"] == "classification" or not race.classes_only
    ]
    return options


def main() -> None:
    from benchmarks import summary  # Entrants' processes import this module, and need no Matplotlib.

    options = parse()
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / f"{options.race}.csv"
    earlier = pd.read_csv(path).to_dict("records") if path.exists() else []
    rows = {(row["table"], row["entrant"]): row for row in earlier}
    for name in options.entrants:
        for row in run(options, name, options.tables):
            rows[row["table"], name] = row
            pd.DataFrame(rows.values(), columns=COLUMNS).to_csv(path, index=False, float_format="%.6g")
            outcome = row["status"]
            if outcome == "ok":
                outcome = "fit {fit_seconds:.4f} s  predict {predict_seconds:.4f} s  error {error:.6g}"
            print(f"{name:<15}{row['table']:<19}{outcome.format(**row)}", flush=True)
    if rows:
        summary.write(
            options.race, pd.read_csv(path), tables.catalog(options.folder), options.use, options.out
        )


if __name__ == "__main__":
    main()
