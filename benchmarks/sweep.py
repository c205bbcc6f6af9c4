"""Times every public function and command on tables of awkward shapes, to find slow corners.

python -m benchmarks.sweep [SHAPE ...] [--only STEP,STEP]

Each time is shown beside that of the default forest's fit on the same table and, with --peers, beside the
fastest other library that does the step. The first call of a step, on a small table and with the kernels
already cached, is timed apart. A step that takes under two seconds runs twice, and the better time counts.
Clusters have a benchmark of their own, in shipping.py.
"""

import argparse
import contextlib
import copy
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from matplotlib import pyplot

import weald


def mixed(n_rows: int, n_numbers: int = 8, n_categories: int = 50, n_classes: int = 0) -> pd.DataFrame:
    """Numbers, some missing, a text column, a date, and a target `y` that all of them bear on."""
    random = np.random.default_rng(1)
    numbers, category = (
        random.normal(size=(n_rows, n_numbers)).round(3),
        random.integers(n_categories, size=n_rows),
    )
    day = random.integers(1500, size=n_rows)
    y = (
        numbers[:, 0] * numbers[:, 1]
        + numbers[:, 2]
        + np.sin(category)
        + np.sin(day / 58)
        + random.normal(size=n_rows) / 2
    )
    numbers[random.random(n_rows) < 0.1, 3] = np.nan
    table = pd.DataFrame(numbers, columns=[f"x{at}" for at in range(n_numbers)])
    return table.assign(
        text="category " + pd.Series(category).astype(str),
        day=np.datetime64("2020-01-01", "s") + day * 86_400,
        y=pd.qcut(y, n_classes, labels=False) if n_classes else y,
    )


SHAPES: dict[str, dict[str, int]] = {
    "small": {"n_rows": 100},
    "usual": {"n_rows": 100_000},
    "wide": {"n_rows": 5_000, "n_numbers": 2_000},
    "classes": {"n_rows": 20_000, "n_classes": 100},
    "categories": {"n_rows": 1_500_000, "n_categories": 2_000_000},
    "tall": {"n_rows": 5_000_000},
}


def run(line: str) -> None:
    done = subprocess.run([sys.executable, "-m", "weald", *line.split()], capture_output=True, text=True)
    if done.returncode:
        raise weald.InputError(done.stderr)


def picture(draw: Callable[..., Any], *arguments: Any, **settings: Any) -> Callable[[], None]:
    def work() -> None:
        np.ravel(draw(*arguments, **settings))[0].figure.savefig("picture.png")
        pyplot.close("all")

    return work


def steps(table: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    task = "Regressor" if table["y"].dtype.kind == "f" else "Classifier"
    train, valid = table[: len(table) * 9 // 10], table[len(table) * 9 // 10 :]
    array, polars = table.filter(like="x").drop(columns="text").to_numpy(), pl.from_pandas(train)
    record, explain, plot = valid.iloc[0].to_dict(), weald.explain, weald.plot

    def new(family: str, **settings: Any) -> Any:
        return getattr(weald, family + task)(random_state=0, **settings)

    forest, small = new("RandomForest"), new("DecisionTree", max_depth=8)
    on_array, on_polars = new("RandomForest"), pl.from_pandas(valid)
    network = getattr(weald.neural, f"Network{task}")(epochs=1, random_state=0)
    target = f"--target y --task {'regression' if task == 'Regressor' else 'classification'}"
    bounds = forest.predict_interval if task == "Regressor" else forest.predict_set
    return {
        "fit": lambda: forest.fit(train, "y"),
        "fit polars": lambda: new("RandomForest").fit(polars, "y"),
        "fit array": lambda: on_array.fit(array, table["y"]),
        "fit with time": lambda: new("RandomForest", time="day").fit(train, "y"),
        "extra trees": lambda: new("ExtraTrees").fit(train, "y"),
        "tree": lambda: new("DecisionTree").fit(train, "y"),
        "shallow tree": lambda: small.fit(train, "y"),
        "one rule": lambda: new("OneR").fit(train, "y"),
        "boosting": lambda: new("GradientBoosting").fit(train, "y"),
        "auto": lambda: new("Auto").fit(train, "y"),
        "compare": lambda: weald.compare(train, "y"),
        "one epoch": lambda: network.fit(train, "y"),
        "network predict": lambda: network.predict(valid),
        "embedder of one epoch": lambda: weald.neural.EntityEmbedder(epochs=1).fit_transform(train, "y"),
        "predict": lambda: forest.predict(valid),
        "predict polars": lambda: forest.predict(on_polars),
        "predict array": lambda: on_array.predict(array[len(train) :]),
        "staged_predict": lambda: list(forest.staged_predict(valid[:10_000])),
        "decision_path": lambda: forest.decision_path(valid[:1000]),
        "predict 100 records": lambda: [forest.predict_row(record) for _ in range(100)],
        "predict 10 one-row frames": lambda: [forest.predict(valid[:1]) for _ in range(10)],
        "intervals or sets": lambda: bounds(valid),
        "predict_trees": lambda: forest.predict_trees(valid[:10_000]),
        "apply": lambda: forest.apply(valid[:10_000]),
        "feature_importances_": lambda: copy.copy(forest).feature_importances_,
        "save": lambda: forest.save("model.weald"),
        "load": lambda: weald.load("model.weald"),
        "encoder": lambda: weald.TableEncoder().fit_transform(train),
        "describe": lambda: repr(weald.describe(train)),
        "split": lambda: weald.split(table, time="day"),
        "evaluate": lambda: repr(weald.evaluate(forest, valid)),
        "evaluate out of bag": lambda: repr(weald.evaluate(forest)),
        "cross_validate": lambda: weald.cross_validate(small, train, "y"),
        "audit": lambda: weald.audit(train, valid, target="y"),
        "importance": lambda: explain.importance(forest, valid),
        "shap of 100 rows": lambda: explain.shap_values(forest, valid[:100]),
        "partial dependence": lambda: explain.partial_dependence(forest, valid, "text"),
        "rules": lambda: repr(explain.rules(forest, valid, row=0)),
        "neighbors of 100 rows": lambda: explain.neighbors(forest, valid[:100], train),
        "redundancy": lambda: explain.redundancy(valid),
        "trust": lambda: explain.trust(forest, valid),
        "report": lambda: weald.report(forest, valid, "report.html"),
        "plot fit": picture(plot.diagnostics if task == "Regressor" else plot.confusion, forest, valid),
        "plot calibration": picture(
            plot.residuals if task == "Regressor" else plot.calibration, forest, valid
        ),
        "plot roc": picture(plot.predicted_vs_actual if task == "Regressor" else plot.roc, forest, valid),
        "plot beeswarm": picture(plot.beeswarm, forest, valid, output=None if task == "Regressor" else 0),
        "plot waterfall": picture(plot.waterfall, forest, valid),
        "plot tree": picture(plot.tree, forest),
        "plot boundaries": picture(plot.boundaries, forest, valid, columns=["x0", "x1"]),
        "plot pca": picture(plot.pca, valid, "y"),
        "plot score_by_trees": picture(plot.score_by_trees, forest, valid),
        "to_onnx": lambda: weald.export.to_onnx(small, "model.onnx"),
        "to_sql": lambda: weald.export.to_sql(small, "rows"),
        "write csv": lambda: weald.write_table(table, "table.csv"),
        "read csv": lambda: weald.read_table("table.csv"),
        "write parquet": lambda: weald.write_table(valid, "valid.parquet"),
        "read parquet": lambda: weald.read_table("valid.parquet"),
        "weald explain": lambda: run("explain model.weald valid.parquet"),
        "weald report": lambda: run("report model.weald valid.parquet -o report.html"),
        "weald export": lambda: (small.save("small.weald"), run("export small.weald -o model.onnx")),
        "weald describe": lambda: run("describe table.csv"),
        "weald predict": lambda: run("predict model.weald table.csv -o out.csv"),
        "weald fit": lambda: run(f"fit table.csv {target}"),
        "weald compare": lambda: run(f"compare valid.parquet {target}"),
    }


def peers(table: pd.DataFrame) -> dict[str, dict[str, Callable[[], Any]]]:
    """The forests' peers are in the races. These get their input ready-made, which weald's steps do not."""
    import lightgbm
    from sklearn import compose, preprocessing, tree

    task = "Regressor" if table["y"].dtype.kind == "f" else "Classifier"
    train, polars = table[: len(table) * 9 // 10], pl.from_pandas(table)
    X, y = weald.TableEncoder().fit_transform(train.drop(columns="y")), train["y"].to_numpy()
    X, n_held = np.asarray(X, np.float32), len(y) // 7

    encoder = compose.make_column_transformer(
        (preprocessing.OrdinalEncoder(), ["text"]), remainder="passthrough"
    )

    def boost() -> None:
        """As weald does: find the number of stages, and then fit all the rows."""
        model = getattr(lightgbm, f"LGBM{task}")(n_estimators=2000, verbose=-1)
        stop = lightgbm.early_stopping(25, verbose=False)
        model.fit(X[n_held:], y[n_held:], eval_set=[(X[:n_held], y[:n_held])], callbacks=[stop])
        model.set_params(n_estimators=model.best_iteration_).fit(X, y)

    def one_tree(depth: int | None) -> dict[str, Callable[[], Any]]:
        return {"scikit-learn": lambda: getattr(tree, f"DecisionTree{task}")(max_depth=depth).fit(X, y)}

    return {
        "tree": one_tree(None),
        "shallow tree": one_tree(8),
        "one rule": one_tree(1),
        "boosting": {"LightGBM": boost},
        "encoder": {"scikit-learn": lambda: encoder.fit_transform(train.drop(columns="day"))},
        "describe": {
            "pandas": lambda: train.describe(include="all"),
            "polars": lambda: (polars.describe(), polars.select(pl.all().n_unique())),
        },
        "split": {"pandas": lambda: [table[side] for side in _sides(table["day"])]},
        "write csv": {"polars": lambda: polars.write_csv("peer.csv")},
        "read csv": {
            "pandas": lambda: pd.read_csv("table.csv", parse_dates=["day"]),
            "polars": lambda: pl.read_csv("table.csv", try_parse_dates=True).to_pandas(),
        },
    }


def _sides(times: pd.Series) -> tuple[pd.Series, pd.Series]:
    early = times < times.quantile(0.8)
    return early, ~early


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def warm_seconds(work: Callable[[], Any]) -> float:
    taken = seconds(work)
    return min(taken, seconds(work)) if taken < 2 else taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--only", help="steps, with commas between")
    parser.add_argument("--skip", default="", help="likewise")
    parser.add_argument("--peers", action="store_true", help="time other libraries too")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for shape in options.shapes:
            warm_up = steps(mixed(1000, n_classes=min(5, SHAPES[shape].get("n_classes", 0))))
            chosen = [
                name
                for name in warm_up
                if name == "fit" or not options.only or name in options.only.split(",")
            ]
            chosen = [name for name in chosen if name not in options.skip.split(",")]
            first = {name: seconds(warm_up[name]) for name in chosen}
            table = mixed(**SHAPES[shape])
            work, others, fit = steps(table), peers(table) if options.peers else {}, 0.0
            for name in chosen:
                try:
                    taken = warm_seconds(work[name])
                except weald.InputError as error:
                    print(f"{shape:12}{name:27}refused: {str(error)[:70]}", flush=True)
                    continue
                fit = fit or taken
                line = f"{shape:12}{name:27}{taken:8.3f} s{taken / fit:8.2f} fits   first call {first[name]:.2f} s"
                if name in others:
                    best, peer = min((warm_seconds(theirs), peer) for peer, theirs in others[name].items())
                    line += f"   {taken / best:.2f} times {peer}'s {best:.3f} s"
                print(line, flush=True)


if __name__ == "__main__":
    main()
