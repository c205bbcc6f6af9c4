"""Times TableEncoder beside skrub and fastai, and a forest on a raw frame beside one on the matrix.

    python -m benchmarks.encoding FOLDER peers [TABLE ...]
    python -m benchmarks.encoding FOLDER forest [TABLE ...]

Each peer does the same job from the same pandas frame: dates to parts and text to ordinal codes.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import weald
from benchmarks import tables
from benchmarks.race import best_time

THREADS = 2
MOST_TURNS = 8
PATIENCE_SECONDS = 0.5


def least_times(*jobs: Callable[[], Any]) -> list[float]:
    """Each job's least milliseconds. Quick jobs take several turns, so that a busy spell slows all alike."""
    turns: list[list[float]] = []
    while len(turns) < MOST_TURNS and np.sum(turns) < PATIENCE_SECONDS:
        turns.append([best_time(job)[0] for job in jobs])
    return list(1000 * np.min(turns, axis=0))


def with_weald(frame: pd.DataFrame, fill_gaps: bool = False) -> Any:
    return weald.TableEncoder(fill_gaps=fill_gaps, n_jobs=THREADS).fit_transform(frame)


def with_skrub(frame: pd.DataFrame, n_jobs: int) -> Any:
    from joblib import parallel_config
    from skrub import DatetimeEncoder, TableVectorizer, ToCategorical

    dates = DatetimeEncoder(add_weekday=True, add_day_of_year=True)
    # Pandas categories are skrub's quickest way to codes: an OrdinalEncoder takes it longer.
    vectorizer = TableVectorizer(
        low_cardinality=ToCategorical(), high_cardinality=ToCategorical(), datetime=dates, n_jobs=n_jobs
    )
    with parallel_config("threading"):
        encoded = vectorizer.fit_transform(frame)
    return encoded.assign(**{name: encoded[name].cat.codes for name in encoded.select_dtypes("category")})


def with_fastai(frame: pd.DataFrame, fill_gaps: bool = False) -> Any:
    from fastai.tabular.core import Categorify, FillMissing, TabularPandas

    frame = frame.copy(deep=False)
    # fastai's add_datepart makes 13 columns a date. It is given only the parts that weald makes.
    for name in frame.select_dtypes("datetime"):
        dates = frame.pop(name)
        for part in ("year", "month", "day", "day_of_week", "day_of_year"):
            frame[f"{name}_{part}"] = getattr(dates.dt, part)
        frame[f"{name}_week"] = dates.dt.isocalendar().week.astype("float32")
        frame[f"{name}_elapsed"] = dates.astype("int64")
    numbers = list(frame.select_dtypes("number"))
    text = [name for name in frame if name not in numbers]
    steps = [Categorify, FillMissing] if fill_gaps else [Categorify]
    return TabularPandas(frame, steps, text, numbers, inplace=True, reduce_memory=False).xs


def race_peers(table: tables.Table) -> dict[str, Any]:
    jobs = {
        "weald": with_weald,
        "skrub": partial(with_skrub, n_jobs=1),
        "skrub, threads": partial(with_skrub, n_jobs=THREADS),
        "fastai": with_fastai,
        "weald, filled": partial(with_weald, fill_gaps=True),
        "fastai, filled": partial(with_fastai, fill_gaps=True),
    }
    for job in jobs.values():
        job(table.features.head(100))
    times = dict(
        zip(jobs, least_times(*(partial(job, table.features) for job in jobs.values())), strict=True)
    )
    fastest_peer = min(times["skrub"], times["skrub, threads"], times["fastai"])
    return times | {
        "ratio": fastest_peer / times["weald"],
        "filled ratio": times["fastai, filled"] / times["weald, filled"],
    }


def race_forest(table: tables.Table) -> dict[str, Any]:
    kind, leaf = (weald.RandomForestClassifier, 1) if table.classify else (weald.RandomForestRegressor, 3)
    forest = kind(50, max_features=0.5, min_samples_leaf=leaf, refine=False, n_jobs=THREADS, random_state=0)
    encoder = weald.TableEncoder(dtype=np.float32, n_jobs=THREADS)
    matrix = encoder.fit_transform(table.train)
    fits = (partial(forest.fit, X, table.y_train) for X in (table.train, matrix))
    raw, ready, encoding = least_times(*fits, partial(encoder.fit, table.train))
    return {"raw frame": raw, "matrix": ready, "encoding alone": encoding, "ratio": raw / ready}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("race", choices=["peers", "forest"])
    parser.add_argument("tables", nargs="*", default=["bulldozers_valid", "rossmann"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    race = race_peers if options.race == "peers" else race_forest
    results = {name: race(tables.load(options.folder, name)) for name in options.tables}
    print("Milliseconds:")
    print(pd.DataFrame(results).T.round(2).to_string())


if __name__ == "__main__":
    main()
