import os
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.dummy import DummyRegressor

import weald
from weald.dask.samples import Window
from weald.table.encode import learn


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def tables():
    table = weald.sample_table(6000).sample(frac=1, random_state=0)
    return table[:4000], table[4000:]


def partitioned(table, by, n_partitions=6):
    return dd.from_pandas(table.sort_values(by).reset_index(drop=True), n_partitions)


def test_partitions_sorted_by_the_target_give_an_ordinary_forest(client, tables, tmp_path):
    train, test = tables
    settings = {"ignore": "buyer", "target_transform": "log", "random_state": 0}
    alone = weald.RandomForestRegressor(**settings).fit(train, "price")
    model = weald.dask.fit(weald.RandomForestRegressor(**settings), partitioned(train, "price"), "price")
    error, lone_error = (np.std(np.log(one.predict(test) / test["price"])) for one in (model, alone))
    assert error < 1.03 * lone_error
    assert model.choices_["scored_columns"] == alone.choices_["scored_columns"]
    assert model.choices_["correction_weight"] > 0
    assert model.oob_score_ == pytest.approx(alone.oob_score_, abs=0.02)
    low, high = model.predict_interval(test).T
    assert test["price"].between(low, high).mean() == pytest.approx(0.9, abs=0.035)

    model.save(tmp_path / "model.weald")
    for copy in (weald.load(tmp_path / "model.weald"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(test), model.predict(test))


def test_partitions_of_one_class_each_are_mixed(client, tables):
    train, test = (table.drop(columns="price") for table in tables)
    alone = weald.RandomForestClassifier(random_state=0).fit(train, "buyer")
    model = weald.dask.fit(weald.RandomForestClassifier(random_state=0), partitioned(train, "buyer"), "buyer")
    assert model.classes_.tolist() == alone.classes_.tolist()
    actual = test["buyer"].to_numpy()[:, None] == model.classes_
    error, lone_error = (np.linalg.norm(one.predict_proba(test) - actual) for one in (model, alone))
    assert error < 1.03 * lone_error

    frame = dd.from_pandas(test, 3, sort=False)
    shares = weald.dask.predict(model, frame, probabilities=True).compute()
    pd.testing.assert_frame_equal(
        shares, pd.DataFrame(model.predict_proba(test), test.index, list(model.classes_))
    )
    assert weald.dask.predict(model, frame).compute().tolist() == model.predict(test).tolist()


def test_the_schema_is_that_of_the_whole_frame(client):
    numbers = np.arange(2000)
    table = pd.DataFrame(
        {
            "code": [*map(str, numbers[:-1] % 50), "A7"],
            "price": (numbers / 4).astype(str),
            "rare": [None] * 1999 + ["2021-04-25"],
            "name": [f"name {n // 2}" for n in numbers],
            "kind": pd.Categorical(numbers // 700),
            "label": ["a", "b"] * 999 + ["a", "once"],
        }
    )
    frame = dd.from_pandas(table, 20)
    forest = weald.RandomForestClassifier(4, class_weight="balanced", random_state=0)
    model = weald.dask.fit(forest, frame[~frame["name"].str.match(r"name 1\d\d$")], "label")
    kept = table[~table["name"].str.match(r"name 1\d\d$")]  # Two partitions are empty.
    assert model.model_.schema.columns == learn(kept.drop(columns="label"))[0].columns
    assert model.classes_.tolist() == ["a", "b", "once"]


def test_small_samples_use_every_row_and_keep_groups_out_of_the_score(client):
    keys = np.random.default_rng(0).random(1000)
    assert (sum(Window(start / 8, 0.25).holds(keys) for start in range(8)) == 2).all()

    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(500, 4)), columns=[*"abcy"]).assign(who=range(500))
    frame = partitioned(pd.concat([noise] * 4), "who")
    forest = weald.RandomForestRegressor(32, min_samples_leaf=1, random_state=0, group="who")
    assert weald.dask.fit(forest, frame, "y", sample_rows=1000).oob_score_ < 0.05
    assert forest.max_samples_ < 1000


def test_a_trend_in_time_is_followed(client):
    random, days = np.random.default_rng(0), np.arange(3000) // 10
    table = pd.DataFrame(
        {"day": pd.Timestamp("2021") + pd.to_timedelta(days, "D"), "x": random.normal(size=3000)}
    )
    table["y"] = days / 10 + table["x"]
    forest = weald.RandomForestRegressor(16, time="day", random_state=0)
    model = weald.dask.fit(forest, dd.from_pandas(table[:2500], 5), "y")
    assert model.choices_["follows_trend"]
    assert model.score(table[2500:]) > 0.8


def test_any_model_is_mapped_over_partitions(client):
    table = pd.DataFrame({"x": [1.0, 2.0, 6.0]}, index=[5, 7, 9])
    predicted = weald.dask.predict(
        DummyRegressor().fit(table, table["x"]), dd.from_pandas(table, 2)
    ).compute()
    assert predicted.to_dict() == {5: 3.0, 7: 3.0, 9: 3.0}


def test_what_cannot_be_fitted_is_refused(client, tables):
    frame, forest = partitioned(tables[0], "sold"), weald.RandomForestRegressor()
    for arguments, why in [
        ((weald.GradientBoostingRegressor(), frame, "price"), "takes a RandomForest"),
        ((forest, tables[0], "price"), "Expected a Dask frame"),
        ((forest, frame, "prize"), "Did you mean 'price'"),
        ((forest, frame, "hours"), "'hours' has a missing value"),
        ((weald.RandomForestRegressor(max_samples=3900), frame, "price"), "a worker's sample has 3,600"),
    ]:
        with pytest.raises(weald.InputError, match=why):
            weald.dask.fit(*arguments)


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, tables, tmp_path):
    train, test = tables
    frame, marker = partitioned(train, "sold"), str(tmp_path / "died")
    unharmed = weald.dask.fit(weald.RandomForestRegressor(16, random_state=0), frame, "price")

    def die_in_the_next_subforest():
        from weald.dask import subforests

        def die(*_):
            open(marker, "x").close()
            os._exit(1)

        subforests.grow_forest = die

    client.run(die_in_the_next_subforest, workers=[min(client.nthreads())])
    model = weald.dask.fit(weald.RandomForestRegressor(16, random_state=0), frame, "price")
    assert os.path.exists(marker)
    np.testing.assert_array_equal(model.predict(test), unharmed.predict(test))


def test_words_that_one_row_holds_and_declared_missing_values_reach_every_worker(client):
    sizes = np.arange(2000.0)
    table = pd.DataFrame({"size": [f"{size} kg" for size in sizes], "depth": sizes % 7 - 1, "y": sizes})
    table.loc[[3, 1500, 1501], "size"] = ["ask", "unknown", "void"]
    forest = weald.RandomForestRegressor(4, missing_values={"depth": -1, "size": "void"}, random_state=0)
    schema = weald.dask.fit(forest, dd.from_pandas(table, 4), "y").model_.schema
    assert schema == forest.fit(table, "y").model_.schema
    assert schema.columns[0].words == ("ask", "unknown")
