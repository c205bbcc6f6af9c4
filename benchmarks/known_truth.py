"""Each family against the known truth of the generated situations, and the cells that miss their targets.

python -m benchmarks.known_truth [--situations NAME ...] [--families NAME ...] [--seeds N] [--out FOLDER]

Every figure is a mean over the seeds, is taken on fresh rows, and follows the rows' weights.

error       RMSE against the true mean or probabilities, over the RMSE of the best constant against the target.
bias        The largest mean error of any segment, on the same scale.
reported    The error that the model reports over its error on fresh rows, and the standard error of that.
            Below 1 it is too good. See `reported_ratio`.
cover       The share of rows inside their 90% interval or set.
strict      The same without the rows exactly on a bound. A target with point masses cannot be covered in just
            90% of rows, so only this figure can be too high.
segment     `cover` in the worst segment.
calib       The mean distance from predicted to true probability, over ten bins of the predictions.
small       Predicted over true probability, in the bin of the smallest predictions.
outside     The share of rows with a prediction or bound outside the target's natural range.
beyond      The share of a forest's predictions outside the training range, where there is no `time`.
rmse, median, logloss
            Over those of scikit-learn's default forest. For classes, `rmse` is the root of the Brier score.
pinball     Over that of quantile-forest.

The output folder gets `seeds.csv`, `cells.csv` and `misses.csv`, and keeps the peers' predictions for later runs.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import mean_pinball_loss, median_absolute_error

import weald
from benchmarks.situations import SITUATIONS, Sample, Situation

FAMILIES = {"forest": "RandomForest", "extra": "ExtraTrees", "booster": "GradientBoosting", "auto": "Auto"}
PEERS = ("sklearn", "quantile-forest")
COVERAGE = 0.9
QUANTILES = [0.05, 0.25, 0.5, 0.75, 0.95]
QUANTILE_ROWS = 5000  # quantile-forest is slow to predict.
FEWEST_SEGMENT_ROWS = 30
LEAST_PROBABILITY = 1e-6  # In a log loss. Else the few rows with a probability of 0 would decide it.


class Target(NamedTuple):
    figure: str
    low: float
    high: float
    unit: (
        float  # A miss of this size counts as 1, so that misses of different figures can be sorted together.
    )
    families: Collection[str] = tuple(FAMILIES)
    under_drift: bool = True
    promised: bool = True  # If not, a miss is only worth a look.


TARGETS = [
    Target("reported", 0.97, np.inf, 0.03, under_drift=False),
    Target("cover", 0.88, np.inf, 0.02, under_drift=False),
    Target("strict", -np.inf, 0.93, 0.02, under_drift=False),
    Target("outside", -np.inf, 0, 0.05),
    Target("beyond", -np.inf, 0, 0.05),
    Target("rmse", -np.inf, 1.05, 0.05, ["forest"]),
    Target("median", -np.inf, 1.05, 0.05, ["forest"]),
    Target("logloss", -np.inf, 1.05, 0.05, ["forest"]),
    Target("pinball", -np.inf, 1, 0.05, ["forest"]),
    Target("segment", 0.75, np.inf, 0.1, under_drift=False, promised=False),
    Target("small", 1 / 3, np.inf, 0.1, under_drift=False, promised=False),
    Target("bias", -np.inf, 0.5, 0.5, promised=False),
]
COLUMNS = "error bias reported se cover strict segment calib small outside beyond rmse median logloss pinball"


def squared_error(sample: Sample, predicted: np.ndarray) -> float:
    """The mean over the rows that have a prediction. For classes, it is the Brier score summed over them."""
    actual = np.eye(predicted.shape[1])[sample.y] if sample.classify else sample.y
    squares = np.square(predicted - actual).reshape(len(actual), -1).sum(axis=1)
    return float(np.ma.average(np.ma.masked_invalid(squares), weights=sample.weights))


def log_loss(sample: Sample, predicted: np.ndarray) -> float:
    of_actual = predicted[np.arange(len(sample.y)), sample.y]
    return float(np.average(-np.log(np.maximum(of_actual, LEAST_PROBABILITY)), weights=sample.weights))


def median_error(sample: Sample, predicted: np.ndarray) -> float:
    return median_absolute_error(sample.y, predicted, sample_weight=sample.weights)


def pinball_loss(sample: Sample, predicted: np.ndarray) -> float:
    return sum(
        mean_pinball_loss(sample.y, column, alpha=quantile, sample_weight=sample.weights)
        for quantile, column in zip(QUANTILES, predicted.T, strict=True)
    )


def ratio(ours: float, theirs: float, least: float) -> float:
    """`least` is an error too small to matter, which keeps the ratio finite where a peer is exact."""
    return max(ours, least) / max(theirs, least)


def reported_ratio(model: Any, family: str, train: Sample, fresh: Sample, predicted: np.ndarray) -> float:
    """Reported over fresh error: RMSE, the root of the Brier score or, for a booster of classes, log loss.

    Some training samples have less noise than others by luck, above all with heavy tails. The truth's own loss
    on the training rows measures that luck, so it is exchanged for the truth's loss on the fresh rows. A model
    that reports on only some of its rows, as with `time`, gains less from this and has a larger standard error.
    """
    loss = log_loss if family == "booster" and train.classify else squared_error
    if family == "booster":
        reported = model.validation_loss_.min()
    elif family == "auto":
        reported = model.members_["error"].get("blend", np.nan) ** 2
    else:
        reported = loss(train, model.out_of_bag()[1])
    reported += loss(fresh, fresh.truth) - loss(train, train.truth)
    return (max(reported, 0) / loss(fresh, predicted)) ** (1 if loss is log_loss else 0.5)


def by_segment(sample: Sample, values: np.ndarray) -> np.ndarray:
    """The mean in each segment that has enough rows."""
    segments = [sample.segment == one for one in np.unique(sample.segment)]
    weights = np.ones(len(values)) if sample.weights is None else sample.weights
    return np.array(
        [np.average(values[rows], 0, weights[rows]) for rows in segments if rows.sum() >= FEWEST_SEGMENT_ROWS]
    )


def accuracy(fresh: Sample, predicted: np.ndarray) -> dict[str, float]:
    constant = np.broadcast_to(np.average(fresh.truth, 0, fresh.weights), predicted.shape)
    scale, errors = squared_error(fresh, constant) ** 0.5, (predicted - fresh.truth).reshape(len(fresh.y), -1)
    return {
        "error": np.average(np.square(errors).sum(axis=1), weights=fresh.weights) ** 0.5 / scale,
        "bias": np.linalg.norm(by_segment(fresh, errors), axis=1).max() / scale,
    }


def coverage(fresh: Sample, covered: np.ndarray, on_bound: np.ndarray) -> dict[str, float]:
    return {
        "cover": np.average(covered, weights=fresh.weights),
        "strict": np.average(covered & ~on_bound, weights=fresh.weights),
        "segment": by_segment(fresh, covered).min(),
    }


def class_figures(model: Any, train: Sample, fresh: Sample, predicted: np.ndarray) -> dict[str, float]:
    sets, actual = model.predict_set(fresh.X, COVERAGE), (np.arange(len(fresh.y)), fresh.y)
    on_bound = predicted[actual] <= predicted[sets].min(initial=1)
    weights = np.repeat(np.ones(len(fresh.y)) if fresh.weights is None else fresh.weights, predicted.shape[1])
    pairs = np.column_stack([predicted.ravel(), fresh.truth.ravel()])
    bins = np.array_split(pairs[:, 0].argsort(kind="stable"), 10)
    said, true = np.array([np.average(pairs[rows], 0, weights[rows]) for rows in bins]).T
    return coverage(fresh, sets[actual], on_bound) | {
        "calib": np.abs(said - true).mean(),
        "small": ratio(said[0], true[0], least=1 / len(train.y)),
    }


def number_figures(
    model: Any, situation: Situation, fresh: Sample, predicted: np.ndarray
) -> dict[str, float]:
    low, high = model.predict_interval(fresh.X, COVERAGE).T
    on_bound = np.isclose(low, fresh.y, 1e-6) | np.isclose(high, fresh.y, 1e-6)
    figures = coverage(fresh, on_bound | ((low <= fresh.y) & (fresh.y <= high)), on_bound)
    if np.isfinite(situation.bounds).any():
        figures["outside"] = outside(np.column_stack([predicted, low, high]), *situation.bounds)
    return figures


def outside(values: np.ndarray, least: float, most: float) -> float:
    """The share of rows with a value that is out of range by more than rounding."""
    return (~np.isclose(values, values.clip(least, most), 1e-6, 0)).any(axis=1).mean()


def peer_matrices(
    peer: str, situation: Situation, train: Sample, fresh: Sample
) -> tuple[np.ndarray, np.ndarray]:
    """Text as codes in alphabetical order, and dates as numbers with their day of the week."""
    X = pd.concat([train.X, fresh.X], ignore_index=True).drop(columns=situation.settings.get("group", []))
    for name, column in list(X.items()):
        if pd.api.types.is_datetime64_any_dtype(column):
            X[name], X[f"{name} weekday"] = (column - column.min()).dt.days, column.dt.day_of_week
        elif not pd.api.types.is_numeric_dtype(column):
            X[name] = pd.factorize(column, sort=True)[0]
    if peer == "quantile-forest":  # It refuses missing values, so they go below all the others.
        X = X.fillna(X.min() - 1)
    return X[: len(train.y)].to_numpy(np.float32), X[len(train.y) :].to_numpy(np.float32)


def peer_predictions(
    peer: str, X: Any, y: Any, weights: Any, new: Any, classify: bool, seed: int
) -> np.ndarray:
    if peer == "quantile-forest":
        from quantile_forest import RandomForestQuantileRegressor

        # The settings of `benchmarks.defaults`.
        model = RandomForestQuantileRegressor(min_samples_leaf=3, max_features=0.5, random_state=seed)
        return model.fit(X, y, weights).predict(new[:QUANTILE_ROWS], quantiles=QUANTILES)
    if classify:
        return RandomForestClassifier(random_state=seed).fit(X, y, weights).predict_proba(new)
    return RandomForestRegressor(random_state=seed).fit(X, y, weights).predict(new)


def against_peers(
    model: Any, fresh: Sample, predicted: np.ndarray, peers: dict[str, Any]
) -> dict[str, float]:
    figures, least = {}, 1e-3 * np.subtract(*np.quantile(fresh.y, [0.99, 0.01]))
    if (theirs := peers.get("sklearn")) is not None:
        name, loss = ("logloss", log_loss) if fresh.classify else ("median", median_error)
        figures["rmse"] = (
            ratio(squared_error(fresh, predicted), squared_error(fresh, theirs), least**2) ** 0.5
        )
        figures[name] = ratio(loss(fresh, predicted), loss(fresh, theirs), least)
    if (theirs := peers.get("quantile-forest")) is not None:
        some = fresh.take(np.arange(QUANTILE_ROWS))
        ours = model.predict_quantiles(some.X, QUANTILES)
        figures["pinball"] = ratio(pinball_loss(some, ours), pinball_loss(some, theirs), least)
    return figures


def measure(name: str, seed: int, options: argparse.Namespace, ask_peer: Callable[..., Any]) -> list[dict]:
    """A row of figures for each family."""
    situation, rows, peers = SITUATIONS[name], [], {}
    train, fresh = situation.draw(seed)
    for peer in options.peers:
        if peer == "sklearn" or not train.classify:
            X, new = peer_matrices(peer, situation, train, fresh)
            peers[peer] = ask_peer(peer, X, train.y, train.weights, new, train.classify, seed)
    for family in options.families:
        kind = getattr(weald, FAMILIES[family] + ("Classifier" if train.classify else "Regressor"))
        model = kind(random_state=seed, n_jobs=options.threads, **situation.settings)
        model.fit(train.X, train.y, train.weights)
        if train.classify:
            predicted = model.predict_proba(fresh.X)
            figures = class_figures(model, train, fresh, predicted)
        else:
            predicted = model.predict(fresh.X)
            figures = number_figures(model, situation, fresh, predicted)
            if family in ("forest", "extra") and "time" not in situation.settings:
                figures["beyond"] = outside(predicted[:, None], train.y.min(), train.y.max())
        if not situation.typos:  # They are rightly in the reported error, and in no fresh row.
            figures["reported"] = reported_ratio(model, family, train, fresh, predicted)
        figures |= accuracy(fresh, predicted) | against_peers(model, fresh, predicted, peers)
        rows.append({"situation": name, "family": family, "seed": seed} | figures)
    return rows


def find_misses(means: pd.DataFrame, errors: pd.DataFrame) -> pd.DataFrame:
    """Worst first. A miss is `clear` if it is larger than two standard errors, which takes several seeds."""
    misses = []
    for target in TARGETS:
        for (name, family), value in means[target.figure].items():
            judged = family in target.families and (target.under_drift or not SITUATIONS[name].drifts)
            bound, error = np.clip(value, target.low, target.high), errors.loc[(name, family), target.figure]
            if judged and (distance := abs(value - bound)) > 0:
                cell = name, family, target.figure, value, error, bound
                misses.append((*cell, distance > 2 * error, target.promised, distance / target.unit))
    columns = ["situation", "family", "figure", "value", "se", "target", "clear", "promised", "size"]
    return pd.DataFrame(misses, columns=columns).sort_values(["promised", "size"], ascending=False)


def show(table: pd.DataFrame, **options: Any) -> None:
    print(table.to_string(na_rep="", float_format="{:.3f}".format, **options) if len(table) else "None.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--situations", nargs="+", choices=SITUATIONS, default=list(SITUATIONS), metavar="NAME"
    )
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="give no name to run none")
    parser.add_argument("--seeds", type=int, default=5, help="how many")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path(tempfile.gettempdir(), "weald-known-truth"))
    options = parser.parse_args()

    # The cache is keyed by the rows themselves, so a changed situation never meets old predictions.
    ask_peer, rows = Memory(options.out / "peers", verbose=0).cache(peer_predictions), []
    for name in options.situations:
        start = perf_counter()
        rows += [row for seed in range(options.seeds) for row in measure(name, seed, options, ask_peer)]
        print(f"{name}: {perf_counter() - start:.1f} s", file=sys.stderr)
        pd.DataFrame(rows).to_csv(options.out / "seeds.csv", index=False)

    seeds = pd.DataFrame(rows).set_index(["situation", "family"]).reindex(columns=COLUMNS.split())
    cells = seeds.groupby(["situation", "family"], sort=False)
    means, errors = cells.mean().assign(se=cells["reported"].sem()), cells.sem()
    misses = find_misses(means, errors)
    means.to_csv(options.out / "cells.csv")
    misses.to_csv(options.out / "misses.csv", index=False)
    show(means.dropna(axis=1, how="all"))
    hidden = ["promised", "size", *(["se", "clear"] if options.seeds == 1 else [])]
    for title, promised in ("Targets missed, worst first", True), ("Also worth a look", False):
        print(f"\n{title}:")
        show(misses[misses["promised"] == promised].drop(columns=hidden), index=False)


if __name__ == "__main__":
    main()
