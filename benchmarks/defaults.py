"""The default forest beyond its error: what each step is worth, and how honest its scores and intervals are.

python -m benchmarks.defaults FOLDER levers|honesty|intervals [TABLE ...]

Without names, it takes the `report` tables.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import weald
from benchmarks import tables
from benchmarks.race import best_time

COVERAGE = 0.9
QUANTILE_FOREST_ROWS = 50_000  # It is too slow to fit on more.


def forest(table: tables.Table, **settings: Any) -> Any:
    family = weald.RandomForestClassifier if table.classify else weald.RandomForestRegressor
    return family(n_jobs=2, random_state=0, **settings)


def levers(table: tables.Table) -> list[str]:
    """Error as each step is added, over that of a plain forest with the equal-work race's settings."""
    encoder = weald.TableEncoder().fit(table.train)
    codes, raw = (encoder.transform(table.train), encoder.transform(table.test)), (table.train, table.test)
    fixed = {
        "max_features": 0.5 if codes[0].shape[1] < 200 else "sqrt",
        "min_samples_leaf": 1 if table.classify else 3,
    }
    steps = [
        (codes, {"refine": False, "n_estimators": 100, **fixed}),
        (codes, {"refine": False}),
        (codes, {}),
        (raw, {}),
        *([(raw, {"time": table.time})] if table.time else []),
    ]
    errors = [
        table.error(table.predict(forest(table, **settings).fit(train, table.y_train), test))
        for (train, test), settings in steps
    ]
    return [f"{error / errors[0]:.3f}" for error in errors[1:]]


def honesty(table: tables.Table) -> list[str]:
    model = forest(table, time=table.time).fit(table.train, table.y_train)
    predicted, (actual, out_of_bag) = table.predict(model, table.test), model.out_of_bag()
    if table.classify:
        missed = np.square(out_of_bag - (actual[:, None] == model.classes_)).sum(axis=1)
        covered = (model.predict_set(table.test, COVERAGE) & (table.y_test[:, None] == model.classes_)).any(
            axis=1
        )
    else:
        missed, (low, high) = np.square(out_of_bag - actual), model.predict_interval(table.test, COVERAGE).T
        covered = (low <= table.y_test) & (table.y_test <= high)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model.weald"))
        megabytes = path.stat().st_size / 1e6
    return [
        "by time" if table.time else "other",
        f"{len(covered):,}",
        f"{np.sqrt(np.nanmean(missed)) / table.error(predicted):.3f}",
        f"{covered.mean():.1%}",
        f"{model.score(table.test, table.y_test):.2%}" if table.classify else "",
        f"{megabytes:.1f}",
    ]


def intervals(table: tables.Table) -> list[str]:
    """Against quantile-forest, whose width is read off at the coverage that ours reached."""
    from quantile_forest import RandomForestQuantileRegressor

    model = forest(table).fit(table.train, table.y_train)
    our_seconds, (low, high) = best_time(lambda: model.predict_interval(table.test, COVERAGE).T)
    y = table.y_test
    covered = np.mean((low <= y) & (y <= high))

    peer = RandomForestQuantileRegressor(min_samples_leaf=3, max_features=0.5, n_jobs=2, random_state=0)
    peer.fit(table.X_train, table.y_train)
    their_seconds, _ = best_time(lambda: peer.predict(table.X_test, quantiles=[0.05, 0.95]))
    tails = np.linspace(0.2, 0.01, 20)
    lows, highs = np.split(peer.predict(table.X_test, quantiles=[*tails, *(1 - tails)]).T, 2)
    their_width = np.interp(covered, ((lows <= y) & (y <= highs)).mean(axis=1), (highs - lows).mean(axis=1))
    return [
        f"{covered:.1%}",
        f"{np.mean(high - low) / their_width:.2f}",
        f"{their_seconds / our_seconds:.1f}x",
    ]


STUDIES = {
    "levers": (levers, ["Tuning", "and `refine`", "and target encoding", "and `time`"]),
    "honesty": (
        honesty,
        ["Split", "Test rows", "Out-of-bag / held-out error", "Coverage", "Accuracy", "File MB"],
    ),
    "intervals": (intervals, ["Coverage", "Width / quantile-forest's", "Speed"]),
}


def main(folder: str, study: str, *names: str) -> None:
    measure, columns = STUDIES[study]
    entries = [entry for entry in tables.catalog(folder).values() if entry["use"] == "report"]
    if study == "intervals":
        entries = [
            entry
            for entry in entries
            if entry["task"] == "regression"
            and not entry["time"]
            and entry["train_rows"] < QUANTILE_FOREST_ROWS
        ]
    print(f"| Table | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name in names or [entry["name"] for entry in entries]:
        cells = measure(tables.load(folder, name))
        print(f"| `{name}` | {' | '.join(cells + [''] * (len(columns) - len(cells)))} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
