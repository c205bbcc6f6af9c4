"""Seeded mutations of model files: each is refused, or gives a model that works."""

import copy
import json
import os
import pickle
import random
import warnings
from contextlib import suppress
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

import weald
from weald.model.file import FORMAT_VERSION, checksum

ROUNDS = int(os.environ.get("WEALD_FUZZ_ROUNDS", 150))  # Raise it to search further.
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, 255, 2**16, 2**24, 2**31, 2**63, 10**400, -(2**63)),
    *(
        0.5,
        -0.0,
        1e308,
        np.nan,
        np.inf,
        "",
        "x",
        "log",
        "date",
        "target_encoding",
        "softmax",
        "U",
        "<M8[x]",
        "\ud800",
    ),
    *([], [0], [[]], ["a", 1], {}, {"__array__": "0"}, {"__array__": []}, {"items": [1], "dtype": "|O"}),
]
TABLE = weald.sample_table(220).assign(sold=lambda table: table["sold"].dt.tz_localize("Europe/Oslo"))
NUMBERS = TABLE[["year_made", "hours"]].to_numpy()
SMALL = {"n_estimators": 4, "max_depth": 3, "random_state": 0}
MODELS = {
    "forest": lambda: weald.RandomForestRegressor(**SMALL, target_transform="log", time="sold").fit(
        TABLE, "price", np.arange(220) % 9
    ),
    "classes": lambda: weald.RandomForestClassifier(**SMALL, class_weight="balanced").fit(TABLE, "make"),
    "booster": lambda: weald.GradientBoostingClassifier(**SMALL).fit(TABLE, "buyer"),
    "network": lambda: (
        import_module("weald.neural").NetworkRegressor(epochs=1, layers=(4,)).fit(TABLE, "price")
    ),
    "tree": lambda: weald.DecisionTreeRegressor(max_depth=3).fit(NUMBERS, TABLE[["price", "year_made"]]),
}


@pytest.fixture(params=MODELS)
def saved(request, tmp_path):
    if request.param == "network":
        pytest.importorskip("torch")
    MODELS[request.param]().save(tmp_path / "model.weald")
    return tmp_path / "model.weald", NUMBERS[:70] if request.param == "tree" else TABLE[:70]


def test_any_changed_or_lost_byte_is_noticed(saved):
    (path, rows), dice = saved, random.Random(0)
    whole, expected = path.read_bytes(), weald.load(path).predict(rows)
    for round_ in range(ROUNDS):
        at = dice.randrange(len(whole) if round_ % 2 else 3000)
        changed = bytes([whole[at] ^ 1 << dice.randrange(8)]) + whole[at + 1 :]
        path.write_bytes(whole[:at] + dice.choice([changed, changed, b"", whole[at + 1 :], whole[at // 2 :]]))
        with suppress(weald.InputError):
            np.testing.assert_array_equal(weald.load(path).predict(rows), expected)


def places(plain):
    for key in range(len(plain))[:3] if isinstance(plain, list) else plain if isinstance(plain, dict) else ():
        yield plain, key
        yield from places(plain[key])


def change_description(described, dice):
    everywhere = list(places(described))
    (parent, key), (other, other_key) = dice.choices(everywhere, k=2)
    value = dice.choice([*ODD_VALUES, *[other[other_key]] * 8])
    if dice.random() < 0.1:
        del parent[key]
    elif isinstance(parent, list) and dice.random() < 0.2:
        parent.append(copy.deepcopy(parent[key]))
    else:
        parent[key] = copy.deepcopy(value)
    return key, repr(value)[:60]


def change_array(arrays, dice):
    array = arrays[name := dice.choice(sorted(arrays))]
    kind = dice.choice(["bool", "int8", "int64", "uint64", "float16", "float64", "complex64"])
    edited = array.astype(dice.choice([array.dtype, "float64", "int64"]))
    if edited.size:
        value = dice.choice([0, 1, -1, -2, 7, 200, 2**16, 2**31, 2**32 + 1, 1e300, 0.5, np.nan, np.inf])
        edited.flat[dice.randrange(edited.size)] = np.array(value).astype(edited.dtype)
    changes = [
        *[edited] * 6,
        array[1:],
        array[:0],
        array[::-1],
        array[None],
        array.repeat(2, 0),
        array.astype(kind),
    ]
    arrays[name] = np.array(dice.choice([*changes, np.array(array.sum())]), order="C")
    return name, arrays[name].dtype, arrays[name].shape


def use(model, rows, folder):
    record = rows.iloc[0] if isinstance(rows, pd.DataFrame) else rows[0]
    uses = [
        lambda: model.predict(rows),
        lambda: model.predict_row(record),
        lambda: (model.model_.predict_set if hasattr(model, "classes_") else model.model_.predict_interval)(
            rows
        ),
        lambda: hasattr(model, "apply") and (model.feature_importances_, model.apply(rows)),
        lambda: repr(model),
        lambda: pickle.loads(pickle.dumps(model)).save(folder / "again.weald"),
        lambda: weald.evaluate(model, rows),
        lambda: weald.export.to_sql(model, "t"),
    ]
    for work in uses:
        with suppress(weald.InputError):
            work()


def test_a_file_with_a_true_checksum_is_checked_throughout(saved, tmp_path):
    (path, rows), n_refused = saved, 0
    original = load_file(path)
    description = original.pop("description").tobytes()
    for seed in range(ROUNDS):
        dice, arrays, described = random.Random(seed), dict(original), json.loads(description)
        with warnings.catch_warnings(action="ignore"):
            change = change_array(arrays, dice) if seed % 2 else change_description(described, dice)
            arrays["description"] = np.frombuffer(json.dumps(described).encode(), np.uint8)
            save_file(arrays, path, {"weald": f"{FORMAT_VERSION} {checksum(arrays)}"})
            try:
                use(weald.load(path), rows, tmp_path)
            except weald.InputError:
                n_refused += 1
            except Exception as error:
                error.add_note(f"Seed {seed} changed {change}.")
                raise
    assert 0.3 * ROUNDS < n_refused < ROUNDS
