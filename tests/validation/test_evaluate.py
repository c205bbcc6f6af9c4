import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import weald

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")


@pytest.fixture(scope="module")
def sales():
    table = weald.sample_table()
    return table[:1600], table[1600:]


@pytest.fixture(scope="module")
def prices(sales):
    forest = weald.RandomForestRegressor(
        n_estimators=30, target_transform="log", oob_score=True, random_state=0
    )
    return forest.fit(sales[0], "price")


@pytest.fixture(scope="module")
def cabs(sales):
    return weald.RandomForestClassifier(
        n_estimators=30, min_samples_leaf=1, refine=False, oob_score=True, random_state=0
    ).fit(sales[0], "has_cab")


def test_held_out_scores_stand_beside_the_best_constants_of_training(frame, sales, prices):
    train, valid = sales
    found = weald.evaluate(prices, frame(valid))
    predicted = prices.predict(valid)
    assert found.rows == "held-out"
    assert found["r2"] == pytest.approx(prices.score(valid))
    assert found["rmsle"] == pytest.approx(np.sqrt(np.mean(np.log(predicted / valid["price"]) ** 2)))
    assert found.table["baseline"]["mae"] == pytest.approx(
        (valid["price"] - train["price"].median()).abs().mean()
    )
    baselines = found.table["baseline"]
    assert baselines["rmse"] == pytest.approx(np.sqrt(np.mean((valid["price"] - train["price"].mean()) ** 2)))
    logs = np.log(valid["price"]) - np.log(train["price"]).mean()
    assert baselines["rmsle"] == pytest.approx(np.sqrt(np.mean(logs**2)))
    assert (found.table["low"] < found.table["score"]).all()
    assert (found.table["score"] < found.table["high"]).all()
    assert "400 held-out rows" in repr(found)


def test_training_rows_are_never_labelled_held_out_even_after_load(sales, prices, tmp_path):
    train, valid = sales
    prices.save(tmp_path / "prices.weald")
    for model in prices, weald.load(tmp_path / "prices.weald"):
        for rows in train, train.sample(frac=1), train.sample(20), train.tail(1):
            assert weald.evaluate(model, rows, rows="held-out").rows == "train"
        mixed = weald.evaluate(model, pd.concat([valid, train[:100]]))
        assert mixed.rows == "partly train"
        assert "about 20% of these rows" in repr(mixed)


def test_without_a_table_the_scores_are_out_of_bag(sales, prices, cabs, tmp_path):
    found = weald.evaluate(prices)
    assert found.rows == "out-of-bag"
    assert found["r2"] == pytest.approx(prices.oob_score_)
    assert weald.evaluate(cabs)["accuracy"] == pytest.approx(cabs.oob_score_)
    assert "does not test forecasts" in repr(found)
    prices.save(tmp_path / "prices.weald")
    again = weald.evaluate(weald.load(tmp_path / "prices.weald"), sales[0], rows="out-of-bag")
    assert again.scores == pytest.approx(found.scores)


@pytest.mark.parametrize(
    ("kind", "target"), [(weald.RandomForestRegressor, "price"), (weald.RandomForestClassifier, "buyer")]
)
def test_rows_that_are_in_every_bag_are_left_out_and_counted(sales, kind, target):
    model = kind(n_estimators=3, bootstrap=True, oob_score=True).fit(sales[0], target)
    found = weald.evaluate(model)
    assert 1000 < len(found.actual) < 1600
    assert f"{1600 - len(found.actual)} rows" in repr(found)
    assert found.table["score"].notna().all()


def test_intervals_use_the_models_groups(sales):
    model = weald.RandomForestRegressor(n_estimators=20, group="make", oob_score=True, random_state=0)
    model.fit(sales[0], "price")
    assert len(set(weald.evaluate(model).groups)) == 15
    by_make, by_row = (weald.evaluate(model, sales[1], group=group).table for group in (None, np.arange(400)))
    assert by_make["low"]["mae"] < by_row["low"]["mae"]


def test_precision_and_recall_at_any_threshold_for_either_class(sales, cabs):
    valid = sales[1]
    found = weald.evaluate(cabs, valid, threshold=0.8)
    flagged = cabs.predict_proba(valid)[:, 1] >= 0.8
    assert found["precision"] == pytest.approx(metrics.precision_score(valid["has_cab"], flagged))
    assert found["recall"] == pytest.approx(metrics.recall_score(valid["has_cab"], flagged))
    assert found.confusion.loc[True, True] == (flagged & valid["has_cab"]).sum()
    assert found.at(0, positive=False)["recall"] == 1
    assert found.table["baseline"]["accuracy"] == pytest.approx(valid["has_cab"].mean())


def test_labels_spelled_as_in_a_file_match_the_models_classes(sales, cabs):
    spelled = sales[1]["has_cab"].map({True: "yes", False: "no"})
    assert weald.evaluate(cabs, sales[1], spelled).scores == weald.evaluate(cabs, sales[1]).scores


def test_a_class_that_training_lacked_counts_as_an_error(sales):
    train, valid = sales
    model = weald.DecisionTreeClassifier(max_depth=3).fit(train[train["buyer"] != "dealer"], "buyer")
    found = weald.evaluate(model, valid)
    assert found["accuracy"] == pytest.approx(np.mean(model.predict(valid) == valid["buyer"]))
    assert found.confusion.loc["dealer"].sum() == (valid["buyer"] == "dealer").sum()
    assert "never occurred in training" in repr(found)


def test_the_score_against_the_number_of_trees(sales, prices, cabs):
    for model, metric in (prices, "rmse"), (cabs, "brier"):
        found = weald.evaluate(model, sales[1], by_trees=True)
        assert list(found.by_trees.index) == list(range(1, 31))
        assert found.by_trees[metric][30] == pytest.approx(found[metric], rel=1e-4)
        assert found.by_trees[metric][1] > found[metric]


def test_another_librarys_model_is_scored_but_its_rows_are_not_vouched_for(frame, sales):
    table = sales[0][["year_made", "has_cab", "price"]].astype(float)
    model = LinearRegression().fit(table.drop(columns="price"), table["price"])
    found = weald.evaluate(model, frame(table), "price")
    assert found.rows == "unchecked"
    assert found["r2"] == pytest.approx(model.score(table.drop(columns="price"), table["price"]))
    assert weald.evaluate(model, table, "price", rows="train").rows == "train"


def test_a_classifier_without_probabilities_gets_the_scores_that_need_none():
    X = np.random.default_rng(0).normal(size=(60, 2))
    found = weald.evaluate(SVC().fit(X, X[:, 0] > 0), X, X[:, 0] > 0)
    assert list(found.scores) == ["accuracy", "balanced_accuracy", "precision", "recall"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda prices, cabs, rows: weald.evaluate(rows, prices), "regressor or a classifier first"),
        (lambda prices, cabs, rows: weald.evaluate(prices, rows.drop(columns="price")), "no column 'price'"),
        (lambda prices, cabs, rows: weald.evaluate(prices, rows, "hours"), "'hours' has a missing value"),
        (lambda prices, cabs, rows: weald.evaluate(prices, rows, [1, 2]), "2 values"),
        (lambda prices, cabs, rows: weald.evaluate(prices, rows[:0]), "no rows"),
        (lambda prices, cabs, rows: weald.evaluate(prices, rows, threshold=0.5), "for classifiers"),
        (lambda prices, cabs, rows: weald.evaluate(prices, rows, confidence=95), "between 0 and 1"),
        (lambda prices, cabs, rows: weald.evaluate(cabs, rows, threshold=2), "from 0 to 1"),
        (lambda prices, cabs, rows: weald.evaluate(cabs, rows, positive="maybe"), "no class"),
        (lambda prices, cabs, rows: weald.evaluate(cabs, rows, "kind"), "Spell the classes as in training"),
        (lambda prices, cabs, rows: weald.cross_validate(prices, rows, "price", folds=1), "2 or more"),
        (lambda prices, cabs, rows: weald.cross_validate(prices, rows, "price", group="has_cab"), "5 groups"),
    ],
)
def test_what_cannot_be_scored_says_why(sales, prices, cabs, call, message):
    with pytest.raises(weald.InputError, match=message):
        call(prices, cabs, sales[1])


def test_cross_validation_by_group_sees_through_repeated_noise():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 4)).repeat(4, axis=0), columns=[*"abcy"])
    table["who"] = np.arange(600) // 4
    settings = {"n_estimators": 20, "min_samples_leaf": 1, "random_state": 0}
    assert weald.cross_validate(weald.RandomForestRegressor(**settings), table, "y")["r2"] > 0.6
    grouped = weald.cross_validate(weald.RandomForestRegressor(**settings, group="who"), table, "y")
    assert grouped["r2"] < 0.05
    assert grouped.actual == pytest.approx(table["y"])
    assert grouped.by_fold["rows"].tolist() == [120] * 5


def test_cross_validation_by_time_predicts_each_period_from_earlier_ones(frame):
    trend = frame({"day": np.arange(120)[::-1], "y": np.arange(120.0)[::-1]})
    found = weald.cross_validate(weald.DecisionTreeRegressor(time="day"), trend, "y", folds=3)
    assert len(found.actual) == 90
    assert (found.predicted < found.actual).all()
    assert found.guess == pytest.approx([14.5, 29.5, 44.5])
    assert found.table["baseline"]["mae"] == pytest.approx(45)


def test_cross_validation_takes_any_classifier_and_a_class_too_rare_for_every_fold():
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = np.where(X[:, 0] > 0, "up", "down")
    y[0] = "a"
    found = weald.cross_validate(LogisticRegression(), X, y, sample_weight=np.ones(100))
    assert found["accuracy"] > 0.9
    assert found.probabilities[0, 0] == 0
    assert found.probabilities.sum(axis=1) == pytest.approx(1)


def test_a_pipeline_that_ends_in_a_model_of_the_log_is_scored_on_the_log_too():
    train, valid = weald.split(weald.sample_table(300)[["kind", "year_made", "price"]])
    tree = weald.DecisionTreeRegressor(max_depth=3, target_transform="log")
    alone = weald.evaluate(tree.fit(train, "price"), valid)["rmsle"]
    piped = make_pipeline(weald.TableEncoder(), tree).fit(train.drop(columns="price"), train["price"])
    assert weald.evaluate(piped, valid, "price")["rmsle"] == pytest.approx(alone)
