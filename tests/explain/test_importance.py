import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

import weald
from weald.explain import importance
from weald.explain.importance_scoring import scored_rows
from weald.explain.perturbed_prediction import PerturbedPredictor
from weald.table.frames import as_table


@pytest.mark.parametrize("n_repeats", [1, 5, 70])
def test_the_trees_shortcut_gives_what_predicting_again_gives(model, opaque, later, n_repeats):
    fast, slow = (importance(one, later, n_repeats=n_repeats).table for one in (model, opaque(model)))
    pd.testing.assert_frame_equal(fast.sort_index(), slow.sort_index(), atol=1e-10)


def test_it_is_the_drop_in_score_when_the_users_column_is_shuffled(prices, later):
    order, truth = np.random.default_rng(0).permutation(len(later)), np.log(later["price"])
    found = importance(prices, later, n_repeats=1)
    for name in ("sold", "kind", "hours"):
        tables = later, later.assign(**{name: later[name].to_numpy()[order]})
        before, after = (r2_score(truth, np.log(prices.predict(table))) for table in tables)
        assert found[name] == pytest.approx(before - after)
    assert found.rows == "held-out"


def test_out_of_bag_variants_use_only_the_trees_that_left_the_row_out(buyers, auctions):
    predictor = scored_rows(buyers, as_table(auctions), None, None, None, 200, 0).predictor
    features = predictor.features
    players = np.arange(features.shape[1]) % 2
    raw = np.concatenate(
        predictor.map(players, 1, lambda rows: features[::-1][rows, :, None], lambda _, raw: raw)
    )
    members = predictor.core.raw_by_member(np.where(players == 1, features[::-1], features), 1)
    counted = predictor.counted.T[:, :, None]
    np.testing.assert_allclose(raw[:, 1, 0], (members * counted).sum(1) / counted.sum(1), atol=1e-12)
    assert not np.allclose(predictor.raw, PerturbedPredictor(predictor.core, features, 1).raw)


def test_a_noise_column_with_many_categories_is_worth_nothing(auctions, tmp_path):
    table = auctions.assign(
        serial=[f"s{n}" for n in np.random.default_rng(0).integers(700, size=len(auctions))]
    )
    weald.RandomForestRegressor(40, random_state=0).fit(table, "price").save(tmp_path / "m.weald")
    found = importance(weald.load(tmp_path / "m.weald"), table)
    assert found.rows == "out-of-bag"
    assert abs(found["serial"]) < 0.01 < found["condition"]


def test_rows_that_the_model_saw_are_labelled(prices, auctions):
    assert importance(prices, auctions[::-2]).rows == "training"
    assert importance(weald.DecisionTreeRegressor().fit(auctions, "price"), auctions).rows == "training"


@pytest.mark.parametrize("method", ["permutation", "impurity", "drop", "shap"])
def test_every_method_finds_the_columns_that_matter(prices, auctions, method):
    groups = {"age": ["year_made", "hours"]}
    found = importance(prices, auctions, method=method, groups=groups, max_rows=500)
    assert set(found.table.index[:2]) == {"age", "kind"}
    assert sorted(found.table.index) == ["age", "condition", "has_cab", "kind", "make", "region", "sold"]
    assert found["region"] < 0.1 * found["kind"]
    assert ("sample of" in repr(found)) == (method in ("permutation", "shap"))


def test_dropping_a_copied_column_costs_nothing():
    X = np.random.default_rng(0).random((400, 2))[:, [0, 0, 1]]
    table = pd.DataFrame(X, columns=["a", "copy", "b"]).assign(y=X[:, 0] + X[:, 2] > 1)
    model = weald.RandomForestClassifier(20, random_state=0).fit(table[:300], "y")
    found = importance(model, table[300:], method="drop", train=table[:300], metric="accuracy")
    assert abs(found["a"]) < 0.05 < found["b"]
    assert importance(model, table, method="drop", groups={"all": ["a", "copy", "b"]})["all"] > 0.1


def test_arrays_sparse_rows_weights_and_threads():
    X = np.random.default_rng(0).random((600, 4)).round(1) * [1, 1, 1, 0]
    y = X[:, 1] * 3
    model = weald.RandomForestRegressor(5, random_state=0, n_jobs=1).fit(X[:300], y[:300])
    found = importance(model, X[300:], y[300:])
    assert (found.table.index[0], found[3]) == (1, 0)
    again = importance(
        model.set_params(n_jobs=3), sparse.csr_array(X[300:]), y[300:], sample_weight=np.full(300, 2.0)
    )
    pd.testing.assert_frame_equal(found.table, again.table, check_exact=True)
    assert importance(model, X[:300], y[:300], method="drop").table.index[0] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "permute"}, "Did you mean 'permutation'"),
        ({"groups": {"g": ["huors"]}}, "Did you mean 'hours'"),
        ({"groups": {"kind": ["hours"]}}, "name of a column"),
        ({"groups": {"a": ["hours"], "b": "hours"}}, "two groups"),
        ({"metric": "accuracy"}, "'r2', 'rmse', 'mae'"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"X": None}, "method='impurity'"),
    ],
)
def test_bad_arguments_are_refused(prices, later, options, message):
    with pytest.raises(weald.InputError, match=message):
        importance(prices, **{"X": later} | options)


def test_an_unfitted_model_is_told_to_fit(later):
    with pytest.raises(NotFittedError, match="not fitted yet"):
        importance(weald.RandomForestRegressor(), later)
