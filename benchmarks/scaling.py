"""How a fit grows with rows and threads, and the races that need no folder of tables.

python -m benchmarks.scaling [growth] [large] [threads] [sparse] [overhead]

Each case runs in a process of its own, so that its peak memory is its own. That figure needs Linux.
"""

import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets

EQUAL_WORK = {"max_features": 0.5, "min_samples_leaf": 3, "n_jobs": 2, "random_state": 0}
MEGABYTE = 1e6


def forest(library: str, task: str, **settings: Any) -> Any:
    plain = {"refine": False} if library == "weald" else {}
    return getattr(import_module(library), f"RandomForest{task}")(**EQUAL_WORK | plain | settings)


def numbers(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first problem: 20 uniform columns, of which 5 matter."""
    random = np.random.default_rng(0)
    X = random.random((n_rows, 20), np.float32)
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3] + 5 * X[:, 4]
    return X, y + random.normal(size=n_rows)


def words(n_rows: int) -> tuple[Any, np.ndarray]:
    """50 words a row out of 20,000, by Zipf's law, and a class that a third of the words have a say in."""
    random, n_words = np.random.default_rng(0), 20_000
    chosen = (n_words ** random.random(50 * n_rows)).astype(np.int32) - 1
    rows = np.arange(n_rows, dtype=np.int32).repeat(50)
    X = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, chosen)), (n_rows, n_words))
    signal = X @ (random.normal(size=n_words) * (random.random(n_words) < 0.3))
    return X, signal + 0.5 * random.normal(size=n_rows) > np.median(signal)


def _resident(field: str) -> float:
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024


def measure(make: Callable[[int], Any], n_rows: int, model: Any, repeats: int = 1) -> dict[str, float]:
    """Seconds, peak memory above what the table takes, and the score on 10,000 further rows."""
    X, y = make(n_rows + 10_000)
    X, X_test, y, y_test = X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
    type(model)(**model.get_params()).fit(X_test[:3000], y_test[:3000])
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, seconds = _resident("VmRSS"), [best_time(model, X, y, 1)]
    peak = _resident("VmHWM") - before
    trees = model.model_.ensemble.trees if hasattr(model, "model_") else ()
    return {
        "seconds": min([*seconds, best_time(model, X, y, repeats - 1)]),
        "peak": peak / MEGABYTE,
        "model": sum(array.nbytes for array in trees) / MEGABYTE,
        "score": model.score(X_test, y_test),
    }


def best_time(model: Any, X: Any, y: Any, repeats: int) -> float:
    best = np.inf
    for _ in range(repeats):
        started = time.perf_counter()
        model.fit(X, y)
        best = min(best, time.perf_counter() - started)
    return best


def apart(*arguments: Any) -> dict[str, float]:
    # Not multiprocessing.Pool, in whose workers scikit-learn would use one thread.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def growth() -> None:
    print("| Rows | Seconds | Times the last | Peak MB | Times the last | Beyond the model | Allowed | R² |")
    print("|---" * 8 + "|")
    last = None
    for n_rows in (10**4, 10**5, 10**6, 10**7):
        now = apart(
            numbers, n_rows, forest("weald", "Regressor", n_estimators=10), 3 if n_rows < 10**7 else 1
        )
        slower, larger = (f"{now[name] / last[name]:.1f}" if last else "" for name in ("seconds", "peak"))
        allowed = n_rows * (20 * 4 + 2 * 64) / MEGABYTE
        print(
            f"| {n_rows:,} | {now['seconds']:.3f} | {slower} | {now['peak']:,.0f} | {larger} "
            f"| {now['peak'] - now['model']:,.0f} | {allowed:,.0f} | {now['score']:.3f} |"
        )
        last = now


def large_default() -> None:
    import weald

    print("Defaults on 10 million rows:", apart(numbers, 10**7, weald.RandomForestRegressor(n_jobs=2)))


def threads() -> None:
    for n_rows in (20_000, 200_000):
        X, y = numbers(n_rows)
        one, two = (
            best_time(forest("weald", "Regressor", n_estimators=50, n_jobs=n), X, y, 3) for n in (1, 2)
        )
        print(f"{n_rows:,} rows: one thread {one:.3f} s, two {two:.3f} s, {one / two:.2f} times as fast")


def sparse_words() -> None:
    settings = {"n_estimators": 20, "max_features": "sqrt", "min_samples_leaf": 1}
    for library in ("weald", "sklearn.ensemble"):
        found = apart(words, 100_000, forest(library, "Classifier", **settings))
        print(
            f"{library}: {found['seconds']:.1f} s, peak {found['peak']:.0f} MB, accuracy {found['score']:.3f}"
        )


def overhead() -> None:
    settings = {"n_estimators": 1000, "max_features": "sqrt", "min_samples_leaf": 1, "bootstrap": True}
    for load in (datasets.load_iris, datasets.load_breast_cancer):
        X, y = load(return_X_y=True)
        ours = best_time(forest("weald", "Classifier", **settings), X, y, 5)
        peers = (forest("sklearn.ensemble", "Classifier", **settings, n_jobs=n) for n in (1, 2))
        theirs = min(best_time(peer, X, y, 2) for peer in peers)
        print(
            f"{load.__name__}: weald {ours:.4f} s, scikit-learn {theirs:.3f} s, {theirs / ours:.0f} times as fast"
        )


CASES = {
    "growth": growth,
    "large": large_default,
    "threads": threads,
    "sparse": sparse_words,
    "overhead": overhead,
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        CASES[case]()
