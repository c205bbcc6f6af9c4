import numpy as np
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import weald

LADDER = ["mean", "one rule", "tree", "forest", "extra trees", "boosting", "auto"]


@pytest.fixture(scope="module")
def sales():
    return weald.sample_table(400)


def test_every_model_is_scored_on_the_latest_rows(sales):
    own = make_pipeline(make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"])), Ridge())
    extras = {"ridge": Ridge(), "own": own, "stump": weald.DecisionTreeRegressor(max_depth=1)}
    found = weald.compare(sales, "price", extras, time="sold", ignore="buyer", target_transform="log")
    table = found.table
    assert list(table.index) == [*LADDER, *extras]
    assert ((table["low"] < table["rmsle"]) & (table["rmsle"] < table["high"])).all()
    assert (table[["fit_seconds", "size_bytes"]] > 0).all(axis=None)
    assert table["rmsle"]["mean"] > table["rmsle"]["one rule"] > table["rmsle"]["auto"]
    assert table["rmsle"]["stump"] == pytest.approx(table["rmsle"]["one rule"])
    assert table["rmsle"]["ridge"] > 0.05  # It never saw the target.

    train, valid = weald.split(sales, time="sold")
    plain = np.sqrt(np.mean((np.log(valid["price"]) - np.log(train["price"]).mean()) ** 2))
    assert table["rmsle"]["mean"] == pytest.approx(plain)
    assert weald.evaluate(found["forest"].model, valid)["rmsle"] == table["rmsle"]["forest"]
    assert f"Best: {found.best}." in repr(found)
    assert "the latest by 'sold'" in repr(found)


def test_compare_classifiers_on_an_array_with_weights():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    models = [LogisticRegression(), RidgeClassifier()]
    found = weald.compare(X, X.sum(axis=1) > 0, models, sample_weight=random.random(200))
    assert np.isnan(found.table["brier"]["RidgeClassifier"])
    assert found.table["brier"]["LogisticRegression"] < found.table["brier"]["tree"]


def test_your_own_validation_table_and_metric(sales):
    train, valid = (pa.Table.from_pandas(part) for part in (sales[:60], sales[60:]))
    found = weald.compare(train, "buyer", valid=valid, group="kind", metric="accuracy")
    assert len(found["auto"].evaluation.actual) == 340
    assert found.table["accuracy"][found.best] == found.table["accuracy"].max()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "rmsd"}, "Did you mean 'rmse'"),
        ({"models": [Ridge(), RidgeClassifier()]}, "mix regression with classification"),
        ({"models": {"forest": Ridge()}}, "compare's own"),
        ({"models": ["ridge"]}, "Expected a regressor"),
        ({"models": KNeighborsRegressor(), "sample_weight": np.ones(400)}, "takes no sample_weight"),
        ({"ignore": "huors"}, "Did you mean 'hours'"),
    ],
)
def test_bad_arguments_are_refused(sales, arguments, message):
    with pytest.raises(weald.InputError, match=message):
        weald.compare(sales, "price", **arguments)
