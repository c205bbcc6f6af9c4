"""Networks beside fastai, and beside forests with and without their embeddings.

    python -m benchmarks.neural speed DATA [TABLE ...] [--epochs 2]   the same network, frame to fitted model
    python -m benchmarks.neural defaults DATA [TABLE ...]             each at its defaults
    python -m benchmarks.neural embeddings DATA [TABLE ...]           network, forest, forest on embeddings
    python -m benchmarks.neural honesty DATA [TABLE ...]              out-of-bag error beside held-out

fastai has layers of 500 and 250, batches of 1,024 and one cycle, and embeds the columns that weald embeds.
It needs neither spaCy nor torchvision: pip install --no-deps fastai, and then what its import asks for.
"""

import argparse
import time
from collections.abc import Callable
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import weald
from benchmarks import tables
from benchmarks.tables import Table
from weald.neural import EntityEmbedder, NetworkClassifier, NetworkRegressor

LAYERS, BATCH = [500, 250], 1024
WITH_CATEGORIES = ["employee_salaries", "bulldozers_valid", "walmart", "rossmann"]


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def network(table: Table, options: Any, **settings: Any) -> Any:
    kind = NetworkClassifier if table.classify else NetworkRegressor
    return kind(device=options.device, random_state=options.seed, **settings)


def as_categories(table: Table, embedded: Any) -> pd.DataFrame:
    """Every row, with dates as parts, and with text and the `embedded` columns as categories."""
    frame = table.categories
    return frame.astype({name: "category" for name in frame if name in embedded})


def fit_fastai(frame: pd.DataFrame, table: Table, epochs: int, options: Any) -> Callable[[], np.ndarray]:
    """Trains on a standardised target, with no validation rows. The result predicts the test rows."""
    from fastai.tabular.all import (
        Categorify,
        FillMissing,
        Normalize,
        TabularPandas,
        set_seed,
        tabular_learner,
    )

    set_seed(options.seed)
    mean, deviation = table.y_train.mean(), table.y_train.std()
    categorical = list(frame.select_dtypes("category"))
    continuous = [name for name in frame if name not in categorical]
    frame = frame.astype(dict.fromkeys(continuous, np.float32))
    train = frame[: table.train_rows].assign(target=((table.y_train - mean) / deviation).astype(np.float32))
    prepared = TabularPandas(train, [Categorify, FillMissing, Normalize], categorical, continuous, "target")
    loaders = prepared.dataloaders(BATCH, **({} if options.device == "auto" else {"device": options.device}))
    learner = tabular_learner(loaders, layers=LAYERS)
    with learner.no_bar(), learner.no_logging():
        learner.fit_one_cycle(epochs, 1e-2)

    def predict() -> np.ndarray:
        with learner.no_bar():
            standard = learner.get_preds(dl=loaders.test_dl(frame[table.train_rows :]))[0]
        return standard.numpy().ravel() * deviation + mean

    return predict


def speed(table: Table, options: Any) -> dict[str, float]:
    """Both get one frame, so that neither has an input that the other lacks."""
    sorter = network(table, options, layers=[], epochs=1, embed_numbers=False)
    frame = as_categories(table, sorter.fit(table.train, table.y_train).embedding_sizes_)
    same = {"layers": LAYERS, "batch_size": BATCH, "epochs": options.epochs, "learning_rate": 1e-2}
    ours = network(table, options, embed_numbers=False, max_levels=0, dropout=0, **same)
    _, our_seconds = timed(lambda: ours.fit(frame[: table.train_rows], table.y_train))
    predict, their_seconds = timed(lambda: fit_fastai(frame, table, options.epochs, options))
    return {
        "weald s": our_seconds,
        "fastai s": their_seconds,
        "times as fast": their_seconds / our_seconds,
        "weald error": table.error(ours.predict(frame[table.train_rows :])),
        "fastai error": table.error(predict()),
    }


def defaults(table: Table, options: Any) -> dict[str, float]:
    ours, seconds = timed(lambda: network(table, options, time=table.time).fit(table.train, table.y_train))
    figures = {"weald s": seconds, "weald error": table.error(table.predict(ours, table.test))}
    if options.alone or table.classify:
        return figures
    frame = as_categories(table, ours.embedding_sizes_)
    epochs = max(5, min(60, ceil(1000 * BATCH / table.train_rows)))
    predict, seconds = timed(lambda: fit_fastai(frame, table, epochs, options))
    error = table.error(predict())
    return figures | {"fastai s": seconds, "fastai error": error, "ratio": figures["weald error"] / error}


def embeddings(table: Table, options: Any) -> dict[str, float]:
    common = {"time": table.time, "random_state": options.seed}
    kind = weald.RandomForestClassifier if table.classify else weald.RandomForestRegressor
    figures = {}
    for name, model in (("network", network(table, options, time=table.time)), ("forest", kind(**common))):
        _, figures[f"{name} s"] = timed(lambda model=model: model.fit(table.train, table.y_train))
        figures[name] = table.error(table.predict(model, table.test))

    embedder = EntityEmbedder(device=options.device, **common)
    forest = kind(random_state=options.seed)
    _, seconds = timed(lambda: forest.fit(embedder.fit_transform(table.train, table.y_train), table.y_train))
    error = table.error(table.predict(forest, embedder.transform(table.test)))
    return figures | {"embedded s": seconds, "embedded": error}


def honesty(table: Table, options: Any) -> dict[str, float]:
    """Every row is held out once, since one test set's luck is larger than the difference to be measured."""
    kind = weald.RandomForestClassifier if table.classify else weald.RandomForestRegressor
    actual = np.eye(table.y.max() + 1)[table.y] if table.classify else table.y
    squares = []
    for train, held in KFold(4, shuffle=True, random_state=options.seed).split(table.y):
        embedder = EntityEmbedder(device=options.device, random_state=options.seed)
        embedded = embedder.fit_transform(table.features.iloc[train], table.y[train])
        forest = kind(oob_score=True, random_state=options.seed).fit(embedded, table.y[train])
        bagged = forest.oob_decision_function_ if table.classify else forest.oob_prediction_
        new = table.predict(forest, embedder.transform(table.features.iloc[held]))
        squares.append([np.nanmean((bagged - actual[train]) ** 2), np.mean((new - actual[held]) ** 2)])
    out_of_bag, held_out = np.sqrt(np.mean(squares, axis=0) * actual[0].size)
    return {"out-of-bag": out_of_bag, "held-out": held_out, "ratio": out_of_bag / held_out}


def main() -> None:
    races = {race.__name__: race for race in (speed, defaults, embeddings, honesty)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("race", choices=races)
    parser.add_argument("data")
    parser.add_argument("tables", nargs="*", default=WITH_CATEGORIES)
    parser.add_argument("--epochs", type=int, default=2, help="for the race of speed")
    parser.add_argument("--alone", action="store_true", help="leave fastai out of the race of defaults")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    race = races[options.race]
    if race is speed:  # So that neither pays for its imports.
        race(tables.generated(2000), options)
    for name in options.tables:
        figures = race(tables.load(options.data, name), options)
        print(name, *(f"{key} {value:.5g}" for key, value in figures.items()), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
