"""Time weald's explanations against their peers', on models of the same size.

    python -m benchmarks.explain DATA_FOLDER [JOB ...] [--tables NAME ...]

Forests are plain ones of 30 trees on the same float32 matrix, with half the columns a split and leaves of 3
rows, or of 1 for classes. Boosters have 100 trees of 31 leaves. SHAP runs on one core and is timed a row,
since the peers get fewer rows. Everything else has every core.
"""

import argparse
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, inspection

import weald
from benchmarks import tables

N_TREES = 30
TABLES = ["housing", "letter", "covertype_20k", "adult"]


def seconds(work, *arguments, **options) -> float:
    """The best of three runs, or one run if it is long."""
    times = []
    while len(times) < 3 and sum(times) < 0.5:
        start = time.perf_counter()
        work(*arguments, **options)
        times.append(time.perf_counter() - start)
    return min(times)


def show(job: str, table: str, ours: float, peers: dict[str, float], unit: str = "s") -> None:
    figures = "  ".join(
        f"{name} {theirs:.3g} {unit} ({theirs / ours:.1f}x)" for name, theirs in peers.items()
    )
    print(f"{job:12}{table:16}weald {ours:.3g} {unit}  {figures}", flush=True)


@cache
def forests(folder: str, name: str):
    table = tables.load(folder, name)
    kind = "RandomForestClassifier" if table.classify else "RandomForestRegressor"
    shared = {"max_features": 0.5, "min_samples_leaf": 1 if table.classify else 3, "random_state": 0}
    ours = getattr(weald, kind)(N_TREES, refine=False, splitter="best", **shared).fit(
        table.X_train, table.y_train
    )
    theirs = getattr(ensemble, kind)(N_TREES, n_jobs=-1, **shared).fit(table.X_train, table.y_train)
    n_nodes = sum(tree.tree_.node_count for tree in theirs)
    print(f"{'nodes':12}{name:16}weald {ours.model_.ensemble.n_nodes:,}  scikit-learn {n_nodes:,}")
    return table, ours, theirs


def a_row(work, X: np.ndarray) -> float:
    return 1e3 * seconds(work, X) / len(X)


def shap(folder: str, name: str) -> None:
    from shap import TreeExplainer

    table, ours, theirs = forests(folder, name)
    explainer = TreeExplainer(theirs)
    peer = a_row(lambda X: explainer.shap_values(X, check_additivity=False), table.X_test[:8])
    ours.set_params(n_jobs=1)
    for n_rows in (1, 256):
        own = a_row(lambda X: weald.explain.shap_values(ours, X), table.X_test[:n_rows])
        show(f"shap, {n_rows}", name, own, {"shap": peer}, "ms")
    ours.set_params(n_jobs=None)


def boosters(folder: str, name: str) -> None:
    import lightgbm
    import xgboost

    table = tables.load(folder, name)
    kind, data = "Classifier" if table.classify else "Regressor", (table.X_train, table.y_train)
    n_stages = 100 // (1 if not table.classify or table.y.max() == 1 else table.y.max() + 1)
    ours = getattr(weald, f"GradientBoosting{kind}")(
        n_estimators=n_stages, max_leaf_nodes=31, early_stopping=False
    )
    light = getattr(lightgbm, f"LGBM{kind}")(n_estimators=n_stages, num_leaves=31, verbose=-1).fit(*data)
    xgb = getattr(xgboost, f"XGB{kind}")(
        n_estimators=n_stages, max_leaves=31, max_depth=0, grow_policy="lossguide", learning_rate=0.1
    ).fit(*data)
    ours.fit(*data).set_params(n_jobs=1)
    xgb = xgb.set_params(n_jobs=1).get_booster()
    rows = table.X_test[:1000]
    peers = {
        "LightGBM": a_row(lambda X: light.predict(X, pred_contrib=True, num_threads=1), rows),
        "XGBoost": a_row(lambda X: xgb.predict(xgboost.DMatrix(X), pred_contribs=True), rows),
    }
    show("boosters", name, a_row(lambda X: weald.explain.shap_values(ours, X), rows), peers, "ms")


def permutation(folder: str, name: str) -> None:
    table, ours, theirs = forests(folder, name)
    data = table.X_test, table.y_test
    peer = seconds(inspection.permutation_importance, theirs, *data, n_repeats=5)
    alone = seconds(inspection.permutation_importance, theirs.set_params(n_jobs=1), *data, n_repeats=5)
    theirs.set_params(n_jobs=-1)
    own = seconds(weald.explain.importance, ours, *data, n_repeats=5, max_rows=None)
    # Its best is its threads, or else a process a core, credited with perfect scaling and no start-up.
    show("permutation", name, own, {"scikit-learn": min(peer, alone / weald.runtime.threads.thread_count())})


def dependence(folder: str, name: str) -> None:
    """Individual curves of the most important column with 100 values or more, or failing that of any."""
    table, ours, theirs = forests(folder, name)
    X = table.X_test[:4000]
    counts = pd.DataFrame(X).nunique().clip(upper=100)
    column = int(np.lexsort((ours.feature_importances_, counts))[-1])
    grid = weald.explain.partial_dependence(ours, X, column, grid=100).grid[0].to_numpy()
    options = {"custom_values": {column: grid}, "response_method": "auto"}
    peers = {
        "scikit-learn": seconds(inspection.partial_dependence, theirs, X, [column], kind="both", **options)
    }
    if not table.classify:
        peers["its average alone, by recursion"] = seconds(
            inspection.partial_dependence, theirs, X, [column], **options
        )
    own = seconds(weald.explain.partial_dependence, ours, X, column, grid=grid, max_rows=None)
    show(f"curves, {len(grid)}", name, own, peers)


def neighbors(folder: str) -> None:
    table = tables.load(folder, "rossmann")
    among = table.train[:400_000]
    model = weald.RandomForestRegressor(50, min_samples_leaf=3, refine=False).fit(among, table.y[:400_000])
    show("neighbors", "rossmann", seconds(weald.explain.neighbors, model, table.test[:1000], among), {})


def report(folder: str) -> None:
    entry, frame = tables.catalog(folder)["rossmann"], pd.read_parquet(Path(folder, "rossmann.parquet"))
    train, valid = frame[: entry["train_rows"]], frame[entry["train_rows"] :]
    model = weald.RandomForestRegressor(time=entry["time"], target_transform="log").fit(
        train, entry["target"]
    )
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "report.html")
        show("report", "rossmann", seconds(weald.report, model, valid, path, train=train), {})
        print(f"{'':28}{path.stat().st_size / 1e6:.2f} MB")


def main() -> None:
    by_table, alone = (shap, boosters, permutation, dependence), (neighbors, report)
    jobs = {job.__name__: job for job in (*by_table, *alone)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("jobs", nargs="*", default=list(jobs))
    parser.add_argument("--tables", nargs="+", default=TABLES)
    arguments = parser.parse_args()

    X = np.random.default_rng(0).random((200, 3), np.float32)
    warm = weald.RandomForestRegressor(2).fit(X, X[:, 0])
    (
        weald.explain.shap_values(warm, X),
        weald.explain.importance(warm, X, X[:, 0]),
        weald.explain.neighbors(warm, X),
    )
    for job in map(jobs.__getitem__, arguments.jobs):
        for names in [[]] if job in alone else [[name] for name in arguments.tables]:
            job(arguments.data, *names)


if __name__ == "__main__":
    main()
