import numpy as np
import pandas as pd
import pytest
from sklearn import inspection
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import weald
from weald.explain import partial_dependence


def answers(model, table):
    return model.predict_proba(table) if hasattr(model, "classes_") else model.predict(table)


@pytest.mark.parametrize("column", ["sold", "kind", "hours", "condition", "has_cab", "year_made"])
def test_curves_are_the_predictions_with_the_column_set(model, later, column):
    found = partial_dependence(model, later, column, grid=6)
    points = found.grid[0]
    assert points.dropna().isin(later[column]).all()
    assert points.hasnans == later[column].hasnans == ("missing" in repr(found))
    for at in range(len(points)):
        table = later.assign(**{column: points.iloc[[at] * len(later)].to_numpy()})
        np.testing.assert_allclose(found.individual[:, at], answers(model, table), rtol=1e-10, atol=1e-12)


def test_two_columns_with_and_without_trees(model, opaque, later):
    fast, slow = (partial_dependence(one, later[:40], ("hours", "kind")) for one in (model, opaque(model)))
    assert fast.counts.shape == (len(fast.grid[0]), 5)
    assert fast.counts.sum() == 40
    np.testing.assert_allclose(fast.individual, slow.individual, rtol=1e-10, atol=1e-12)
    assert "on hours and kind, over 40 rows" in repr(fast)


def test_raw_averages_show_a_confounder():
    random = np.random.default_rng(0)
    cause = random.integers(2, size=2000)
    table = pd.DataFrame({"cause": cause, "echo": cause ^ (random.random(2000) < 0.1), "y": cause * 10.0})
    found = partial_dependence(weald.DecisionTreeRegressor().fit(table, "y"), table, "echo")
    assert np.ptp(found.average) == 0
    np.testing.assert_allclose(found.observed, table.groupby("echo")["y"].mean())
    assert found.table["rows"].tolist() == table["echo"].value_counts(sort=False).sort_index().tolist()


def test_it_agrees_with_scikit_learn_on_an_array():
    X = np.random.default_rng(0).integers(6, size=(200, 3)).astype(float)
    for model in (weald.RandomForestRegressor(5), LinearRegression()):
        model.fit(X, X[:, 0] * X[:, 1])
        theirs = inspection.partial_dependence(model, X, [1], method="brute")["average"][0]
        np.testing.assert_allclose(partial_dependence(model, X, 1).average, theirs, atol=1e-12)


def test_any_model_with_predict_gets_its_own_kind_of_table(frame):
    columns = {"kind": ["a", "b", None, "b"] * 10, "size": list(range(40)), "y": [1.0, 5.0, 9.0, 5.0] * 10}
    features = frame({name: columns[name] for name in ("kind", "size")})

    class Rule:
        def predict(self, X):
            assert type(X) is type(features)
            assert X.shape[1] == 2
            return np.array([{"a": 1, "b": 5}.get(str(kind), 9) for kind in X["kind"]])

    found = partial_dependence(Rule(), frame(columns), "kind", "y")
    assert found.average.tolist() == found.observed.tolist() == [1, 5, 9]


def test_a_classifier_without_probabilities(later):
    X = later[["year_made", "kind"]]
    model = make_pipeline(weald.TableEncoder(), LinearSVC()).fit(X, later["buyer"])
    found = partial_dependence(model, X, "year_made", later["buyer"], grid=[1995, 2020.5])
    np.testing.assert_allclose(found.average.sum(axis=1), 1)
    np.testing.assert_allclose(found.observed.sum(axis=1), 1)


def test_a_chosen_grid_and_a_sample(prices, later):
    grid = {"sold": ["2022-01-01", "2023-06-30"], "kind": ["Dozer"]}
    found = partial_dependence(prices, later.drop(columns="price"), ["sold", "kind"], grid=grid, max_rows=50)
    assert found.individual.shape == (50, 2, 1)
    assert "a sample of 50 of 300 rows" in repr(found)
    assert np.isnan(found.observed).all()


@pytest.mark.parametrize(
    ("columns", "message"), [("huors", "Did you mean 'hours'"), (list("abc"), "one column or two")]
)
def test_bad_arguments_are_refused(prices, later, columns, message):
    with pytest.raises(weald.InputError, match=message):
        partial_dependence(prices, later, columns)
