"""Errors and times on tables with text, against skrub with LightGBM and, if it is installed, AutoGluon.

python -m benchmarks.text FOLDER [TABLE ...]
python -m benchmarks.text --rows 1000000
"""

import argparse
import resource
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import weald
from benchmarks.tables import Table, catalog, load


def weald_model(family: str, table: Table, *, words: bool = True) -> np.ndarray:
    texts = (
        [name for name, kind in weald.describe(table.train).table["type"].items() if kind == "text"]
        if not words
        else []
    )
    estimator = getattr(weald, family + ("Classifier" if table.classify else "Regressor"))
    model = estimator(random_state=0, column_types=dict.fromkeys(texts, "category") or None)
    return table.predict(model.fit(table.train, table.y_train), table.test)


def skrub_lightgbm(table: Table) -> np.ndarray:
    import lightgbm
    import skrub

    vectorizer = skrub.TableVectorizer(
        low_cardinality=skrub.ToCategorical(), high_cardinality=skrub.StringEncoder(random_state=0)
    )
    frames = vectorizer.fit_transform(table.train), vectorizer.transform(table.test)
    train, test = (one.set_axis([f"x{at}" for at in range(one.shape[1])], axis=1) for one in frames)
    model = (lightgbm.LGBMClassifier if table.classify else lightgbm.LGBMRegressor)(verbose=-1)
    return table.predict(model.fit(train, table.y_train), test)


def autogluon(table: Table) -> np.ndarray:
    from autogluon.tabular import TabularPredictor

    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor("target", None if table.classify else "regression", path=folder, verbosity=0)
        model.fit(table.train.assign(target=table.y_train), presets="medium_quality")
        return np.asarray(table.predict(model, table.test))


def race(folder: str, names: list[str]) -> None:
    entrants: dict[str, Callable[[Table], np.ndarray]] = {
        "booster": partial(weald_model, "GradientBoosting"),
        "no words": partial(weald_model, "GradientBoosting", words=False),
        "forest": partial(weald_model, "RandomForest"),
        "skrub": skrub_lightgbm,
    }
    if find_spec("autogluon"):
        entrants["autogluon"] = autogluon
    results, warmed = {}, set()
    for table in (load(folder, name) for name in names or catalog(folder)):
        for entrant, run in entrants.items():
            if (
                entrant,
                table.classify,
            ) not in warmed and entrant != "autogluon":  # Imports and kernels load.
                run(Table(table.name, table.features[:900], table.y[:900], 800, table.classify))
                warmed.add((entrant, table.classify))
            start = perf_counter()
            predicted = run(table)
            results[table.name, entrant] = table.error(predicted), perf_counter() - start
            print(table.name, entrant, *np.round(results[table.name, entrant], 3), file=sys.stderr)
    figures = pd.DataFrame(results, ["error", "seconds"]).T
    for measure in figures:
        by_table = figures[measure].unstack(sort=False)
        peers = by_table.filter(["skrub", "autogluon"] if measure == "error" else ["skrub"]).min(axis=1)
        ratios = by_table.div(peers, axis=0)
        by_table.loc["ratio to the best peer"] = np.exp(np.log(ratios).mean())
        by_table.loc["worst ratio"] = ratios.max()
        print(measure, by_table.round(3).to_string(), sep="\n")


def reviews(n_rows: int) -> tuple[Any, np.ndarray]:
    """Texts of about 300 characters, whose words follow Zipf's law and each add to the target."""
    random, n_words = np.random.default_rng(0), 30_000
    words = pa.array(
        ["".join(random.choice(list("etaoinshrdlucm"), size)) for size in random.integers(3, 8, n_words)]
    )
    effects, chunks, sums = random.normal(size=n_words), [], []
    for start in range(0, n_rows, 50_000):
        chosen = (n_words ** random.random((min(50_000, n_rows - start), 50))).astype(np.int32) - 1
        lists = pa.ListArray.from_arrays(np.arange(0, chosen.size + 1, 50), words.take(chosen.ravel()))
        chunks.append(pc.binary_join(lists, " "))
        sums.append(effects[chosen].sum(axis=1))
    return pa.table({"review": pa.chunked_array(chunks)}), np.concatenate(sums) + random.normal(size=n_rows)


def scale(n_rows: int) -> None:
    weald.GradientBoostingRegressor().fit(*reviews(2000))
    for size in (n_rows // 10, n_rows):
        X, y = reviews(size)
        start = perf_counter()
        model = weald.GradientBoostingRegressor(random_state=0).fit(X, y)
        seconds, peak = perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model.weald"))
            megabytes = path.stat().st_size / 1e6
        print(
            f"{size:,} rows: {seconds:.1f} s, peak {peak:.2f} GB, file {megabytes:.1f} MB, {model.text_columns_}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--rows", type=int, help="time a booster on this many generated reviews instead")
    arguments = parser.parse_args()
    if arguments.rows:
        scale(arguments.rows)
    else:
        race(arguments.folder, arguments.tables)
