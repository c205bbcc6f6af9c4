"""Time single rows, batches, loading and a cluster, and check the exports on every table.

python -m benchmarks.shipping FOLDER row|batch|load|exports|cluster [TABLE ...]

`exports` also runs in PostgreSQL if WEALD_TEST_POSTGRES holds a connection string.
"""

import argparse
import os
import sqlite3
import tempfile
import time
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import weald
from benchmarks.tables import Table, catalog, load


def seconds(work: Callable[[], Any], calls: int = 1, runs: int = 3) -> float:
    """The best of some runs, for one call."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        times.append((time.perf_counter() - start) / calls)
    return min(times)


def forest(table: Table, library: Any = weald, **settings: Any) -> Any:
    return (library.RandomForestClassifier if table.classify else library.RandomForestRegressor)(**settings)


def onnx_session(model: Any, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Idle, it would slow the others.
    with tempfile.TemporaryDirectory() as folder:
        weald.export.to_onnx(model, Path(folder, "model.onnx"))
        return onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)


def row(table: Table) -> None:
    """100 trees with leaves of 3. Each call gets another row; peers get theirs ready made."""
    import ydf
    from sklearn import ensemble

    settings = {"n_estimators": 100, "min_samples_leaf": 3, "max_features": 0.5, "random_state": 0}
    ours = forest(table, **settings).fit(table.train, table.y_train)
    on_array = forest(table, **settings, refine=False).fit(table.X_train, table.y_train)
    theirs = forest(table, ensemble, **settings, n_jobs=-1).fit(table.X_train, table.y_train)
    theirs.set_params(n_jobs=None)
    ydf.verbose(0)
    task = ydf.Task.CLASSIFICATION if table.classify else ydf.Task.REGRESSION
    yggdrasil = ydf.RandomForestLearner("y", task=task, num_trees=100, min_examples=3, max_depth=-1).train(
        {"x": table.X_train, "y": table.y_train}
    )
    test, arrays = table.test[:1000], [one[None] for one in table.X_test[:1000]]
    dates_as_text = {name: str for name, column in test.items() if column.dtype.kind == "M"}
    inputs = weald.export.onnx_inputs(ours, test)
    raw_session, array_session = onnx_session(ours, 1), onnx_session(on_array, 1)
    entrants = {
        "scikit-learn, array": (theirs.predict, arrays, 20),
        "weald, raw record": (ours.predict_row, test.astype(dates_as_text).to_dict("records"), 2000),
        "weald refine=False, list": (on_array.predict_row, table.X_test[:1000].tolist(), 2000),
        "onnxruntime, columns": (
            lambda feed: raw_session.run(None, feed),
            [{name: values[at : at + 1] for name, values in inputs.items()} for at in range(len(test))],
            1000,
        ),
        "onnxruntime refine=False, array": (
            lambda X: array_session.run(None, {"X": X}),
            [one.astype(float) for one in arrays],
            1000,
        ),
        "Yggdrasil, array": (lambda X: yggdrasil.predict({"x": X}), arrays, 200),
    }
    times = {}
    for name, (predict, rows, calls) in entrants.items():
        times[name] = seconds(lambda predict=predict, rows=cycle(rows): predict(next(rows)), calls)  # noqa: B008
        ratio = times["scikit-learn, array"] / times[name]
        print(f"{table.name:18}{name:32}{times[name] * 1e6:8,.0f} µs{ratio:7.1f}x")


def batch(table: Table) -> None:
    """The same model in both, on all cores. onnxruntime gets its inputs ready made."""
    for form, train, test in (("array", table.X_train, table.X_test), ("frame", table.train, table.test)):
        model = forest(table, n_estimators=50, random_state=0).fit(train, table.y_train)
        session, inputs = onnx_session(model, os.cpu_count() or 1), weald.export.onnx_inputs(model, test)
        ours = seconds(lambda: table.predict(model, test))  # noqa: B023
        theirs = seconds(lambda: session.run(None, inputs))  # noqa: B023
        print(f"{table.name:18}{form:7}{ours:8.4f} s, onnxruntime{theirs:8.4f} s{theirs / ours:6.1f}x")


def loading(table: Table) -> None:
    """Ratios are for equal numbers of nodes."""
    import joblib
    from sklearn import ensemble

    settings = {"n_estimators": 50, "min_samples_leaf": 1, "max_features": 0.3, "bootstrap": True}
    ours = forest(table, **settings, refine=False).fit(table.X_train, table.y_train)
    theirs = forest(table, ensemble, **settings, n_jobs=-1).fit(table.X_train, table.y_train)
    n_nodes = ours.model_.ensemble.n_nodes
    scale = n_nodes / sum(tree.tree_.node_count for tree in theirs)
    with tempfile.TemporaryDirectory() as folder:
        ours.save(our_file := Path(folder, "model.weald"))
        joblib.dump(theirs, their_file := Path(folder, "model.joblib"))
        our_time = seconds(lambda: weald.load(our_file), runs=5)
        their_time = seconds(lambda: joblib.load(their_file), runs=5) * scale
        size, their_size = our_file.stat().st_size, their_file.stat().st_size * scale
    print(
        f"{table.name:18}{n_nodes:11,} nodes{our_time * 1e3:7.1f} ms{their_time / our_time:6.1f}x"
        f"{size / 1e6:7.1f} MB, {size / their_size:.2f} of joblib's"
    )


def exports(table: Table) -> None:
    """The worst relative difference from `predict` or `predict_proba` over every row."""
    model = forest(table, n_estimators=3, max_leaf_nodes=200, random_state=0).fit(table.train, table.y_train)
    rows, expected = table.features, table.predict(model, table.features)
    found = {"onnx": onnx_session(model, 1).run(None, weald.export.onnx_inputs(model, rows))[-1]}
    engines = {"duckdb": in_duckdb, "sqlite": in_sqlite, "postgres": in_postgres}
    for dialect, run in engines.items():
        if rows.shape[1] <= 1600 and (dialect != "postgres" or "WEALD_TEST_POSTGRES" in os.environ):
            result = np.array(
                run(rows, weald.export.to_sql(model, "t", dialect, probabilities=table.classify))
            )
            found[dialect] = result[:, :-1] if table.classify else result[:, 0]
    worst = {
        name: np.max(abs(got - expected) / np.maximum(abs(expected), 1e-10)) for name, got in found.items()
    }
    print(
        f"{table.name:18}", *(f"{name} {difference:.0e} " for name, difference in worst.items()), flush=True
    )


def in_duckdb(rows: pd.DataFrame, query: str) -> Any:
    import duckdb

    return duckdb.connect().register("t", rows).execute(query).fetchall()


def in_sqlite(rows: pd.DataFrame, query: str) -> Any:
    rows.to_sql("t", connection := sqlite3.connect(":memory:"), index=False)
    return connection.execute(query).fetchall()


def in_postgres(rows: pd.DataFrame, query: str) -> Any:
    import psycopg

    kinds = {"b": "boolean", "i": "bigint", "u": "bigint", "f": "float8", "M": "timestamp", "O": "text"}
    rows = rows.astype({name: float for name, column in rows.items() if column.dtype == np.float32})
    columns = ", ".join(f'"{name}" {kinds[column.dtype.kind]}' for name, column in rows.items())
    with psycopg.connect(os.environ["WEALD_TEST_POSTGRES"]) as connection:
        connection.execute(f"CREATE TEMPORARY TABLE t ({columns})")
        with connection.cursor().copy("COPY t FROM STDIN (FORMAT csv)") as copy:
            copy.write(rows.to_csv(header=False, index=False))
        return connection.execute(query).fetchall()


def cluster(table: Table) -> None:
    """The default forest on one and two workers of a thread each. Partitions are sorted by time or target."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster, wait

    rows = table.train.assign(target=table.y_train)
    alone = forest(table, random_state=0, time=table.time).fit(rows, "target")
    rows = rows.sort_values(table.time or "target", kind="stable").reset_index(drop=True)
    times = {}
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers:
        for n_workers in (2, 1):
            workers.scale(n_workers)
            with Client(workers) as client:
                while len(client.nthreads()) != n_workers:
                    time.sleep(0.05)
                model = forest(table, random_state=0, time=table.time)
                weald.dask.fit(
                    model, dd.from_pandas(rows[:: len(rows) // 2000], 2), "target"
                )  # Loads the kernels.
                wait(frame := dd.from_pandas(rows, 8).persist())
                times[n_workers] = seconds(lambda: weald.dask.fit(model, frame, "target"), runs=2)  # noqa: B023
    error = table.error(table.predict(model, table.test)) / table.error(table.predict(alone, table.test))
    print(
        f"{table.name:18}error ratio {error:.3f}; one worker {times[1]:.2f} s, two {times[2]:.2f} s"
        f"{times[1] / times[2]:6.2f}x"
    )


PARTS = {
    "row": (row, ["bulldozers_valid"]),
    "batch": (batch, ["bulldozers_valid", "adult", "diamonds", "sgemm"]),
    "load": (loading, ["titanic", "housing", "adult", "sgemm"]),
    "exports": (exports, []),
    "cluster": (cluster, ["housing", "letter", "sgemm", "walmart", "rossmann"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    measure, usual = PARTS[arguments.part]
    for name in arguments.tables or usual or catalog(arguments.folder):
        measure(load(arguments.folder, name))


if __name__ == "__main__":
    main()
