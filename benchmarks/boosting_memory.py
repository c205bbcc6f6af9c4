"""Boosting's peak memory and its time as rows grow tenfold, beside LightGBM's.

    python -m benchmarks.boosting_memory --rows 200000

The table is generated: 20 columns of float32 with no repeated values, which leaves nothing to bundle.
"""

import argparse
import multiprocessing
import threading
import time

import numpy as np
import pandas as pd
import psutil

from benchmarks.entrants import RACES
from benchmarks.tables import Table

COLUMNS = 20


def measure(name: str, rows: int, trees: int) -> tuple[float, float]:
    """Seconds, and the megabytes by which the process grows at most."""
    random = np.random.default_rng(0)
    X = random.standard_normal((rows, COLUMNS), np.float32)
    y = X[:, 0] * X[:, 1] + np.sin(X[:, 2]) + X[:, 3:8].sum(axis=1) + random.standard_normal(rows)
    model = RACES["boosting"].entrants[name].build(Table("generated", pd.DataFrame(), y, rows, False), 0)
    model.set_params(n_estimators=trees).fit(X[:2000], y[:2000])

    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    start = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - start
    done.set()
    watcher.join()
    return seconds, (max(sizes) - sizes[0]) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=200_000, help="of the smaller table")
    parser.add_argument("--trees", type=int, default=100)
    options = parser.parse_args()
    for name in ("weald", "lightgbm"):
        for rows in (options.rows, 10 * options.rows):
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                seconds, megabytes = pool.apply(measure, (name, rows, options.trees))
            print(f"{name:<10}{rows:>12,} rows {seconds:8.2f} s {megabytes:8.0f} MB", flush=True)


if __name__ == "__main__":
    main()
