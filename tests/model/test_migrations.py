"""A model of format 1 reads tables by the rules under which it was fitted.

Run as a script under weald 0.1.0, this file saved the folder that it tests.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import weald
from weald.model.migrations import upgrade

FOLDER = Path(__file__).parent / "saved" / "format-1-text"


def table_of(seed):
    """A column for each rule that format 2 changed."""
    random = np.random.default_rng(seed)
    n = random.integers(1, 30, (9, 60)).tolist()
    moments = pd.Timestamp("2036-01-01", tz="UTC") + pd.to_timedelta(random.integers(40_000, size=60), "h")
    towns = ["Rye", "St Ives", "Café", *["RYE", "St\u00a0Ives", "Cafe\u0301"] * seed]
    return pd.DataFrame(
        {
            "area": ["ask" if one < 3 else f"{one}.5" for one in n[0]],
            "power": [f"{one}.2 bhp" for one in n[1]],
            "rate": [f"{one}.3%" for one in n[2]],
            "cost": [f"{'$€'[seed]}{one}" for one in n[3]],
            "took": [f"{one}:30:00" for one in n[4]],
            "born": [f"04/23/{one + 55}" for one in n[5]],
            "lot": [f"{one + 10}E2" for one in n[6]],
            "town": [towns[one % len(towns)] for one in n[7]],
            "offsets": moments.tz_convert("Australia/Sydney").astype(str),
            "zoned": moments.tz_convert("America/New_York"),
        }
    )


@pytest.mark.parametrize(("logarithmic", "divergence"), [(False, "squared"), (True, "kullback_leibler")])
def test_the_flag_for_entropy_becomes_a_divergence(logarithmic, divergence):
    impurity = {"logarithmic": logarithmic, "two_classes": True, "unit": 1.0}
    upgrade({"model": {"schema": {}, "core": {"impurity": impurity}}}, 1)
    assert impurity == {"divergence": divergence, "two_classes": True, "unit": 1.0}


def test_every_feature_is_what_it_was():
    model = weald.load(FOLDER / "forest.weald").model_
    rows, expected = pd.read_parquet(FOLDER / "rows.parquet"), np.load(FOLDER / "features.npy")
    np.testing.assert_array_equal(model.encode(rows), expected)
    one_by_one = [model.predict_row(record) for record in rows.to_dict("records")]
    np.testing.assert_allclose(one_by_one, np.load(FOLDER / "forest.npy")[:, 0], rtol=1e-9)


def test_a_file_that_read_table_now_types_otherwise_gives_the_same_features(tmp_path):
    pd.read_parquet(FOLDER / "rows.parquet").to_csv(tmp_path / "rows.csv", index=False)
    features = weald.load(FOLDER / "forest.weald").model_.encode(weald.read_table(tmp_path / "rows.csv"))
    np.testing.assert_array_equal(features, np.load(FOLDER / "features.npy"))


def test_its_query_keeps_the_old_rules_too():
    duckdb, model = pytest.importorskip("duckdb"), weald.load(FOLDER / "forest.weald")
    rows = pd.read_parquet(FOLDER / "rows.parquet").assign(cost=5, born="2058-04-23")
    with duckdb.connect() as connection:
        connection.register("given", rows)
        scored = connection.execute(weald.export.to_sql(model, "given")).df()
    np.testing.assert_allclose(scored.iloc[:, -1], model.predict(rows), rtol=1e-9)


if __name__ == "__main__":
    FOLDER.mkdir()
    target, later = np.random.default_rng(0).normal(size=60), table_of(1)
    forest = weald.RandomForestRegressor(12, random_state=0).fit(table_of(0), target)
    forest.save(FOLDER / "forest.weald")
    later.to_parquet(FOLDER / "rows.parquet")
    np.save(FOLDER / "features.npy", forest.model_.encode(later))
    np.save(
        FOLDER / "forest.npy", np.column_stack([forest.predict(later), forest.predict_interval(later, 0.8)])
    )
