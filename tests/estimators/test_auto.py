import numpy as np
import pandas as pd
import pytest

import weald
from weald.automl.blending import choose_blend
from weald.model.link import Link


@pytest.fixture(scope="module")
def sales():
    return weald.split(weald.sample_table(3000), size=2000)


@pytest.fixture(scope="module")
def regressor(sales):
    return weald.AutoRegressor(target_transform="log", random_state=0).fit(sales[0], "price")


@pytest.fixture(scope="module")
def classifier(sales):
    return weald.AutoClassifier(random_state=0).fit(sales[0], "buyer")


def test_the_blend_errs_no_more_than_its_best_member(regressor, classifier):
    for members in (regressor.members_, classifier.members_):
        assert list(members.index) == ["boosting", "forest", "extra trees", "shallow boosting", "blend"]
        assert members["error"]["blend"] < 1.005 * members["error"][:-1].min()
        assert members["share"][:-1].sum() == pytest.approx(1)


def test_held_out_errors_foretell_those_on_new_rows(regressor, classifier, sales):
    assert weald.evaluate(regressor, sales[1])["rmsle"] == pytest.approx(
        regressor.members_["error"]["blend"], rel=0.12
    )
    assert weald.evaluate(classifier, sales[1])["brier"] ** 0.5 == pytest.approx(
        classifier.members_["error"]["blend"], rel=0.06
    )


def test_the_blend_is_one_ordinary_model(regressor, classifier, sales, tmp_path):
    rows = sales[1][:40]
    for model in (regressor, classifier):
        model.save(tmp_path / "auto.weald")
        loaded = weald.load(tmp_path / "auto.weald")
        assert (loaded.model_.predict(rows) == model.predict(rows)).all()
        assert loaded.members_.equals(model.members_)
    explained = weald.explain.shap_values(regressor, rows)
    totals = np.asarray(explained.values).sum(axis=1) + explained.base_values
    np.testing.assert_allclose(totals, np.log(regressor.predict(rows)))


@pytest.mark.parametrize("family", ["GradientBoosting", "Auto"])
def test_intervals_and_sets_cover_new_rows(family, regressor, classifier, sales):
    train, new = sales
    if family != "Auto":
        regressor = weald.GradientBoostingRegressor(random_state=0).fit(train, "price")
        classifier = weald.GradientBoostingClassifier(random_state=0).fit(train, "buyer")
    low, high = regressor.predict_interval(new).T
    assert 0.87 < new["price"].between(low, high).mean() < 0.94
    is_actual = new["buyer"].to_numpy()[:, None] == classifier.classes_
    assert 0.87 < classifier.predict_set(new)[is_actual].mean() < 0.94


@pytest.mark.parametrize("two_classes", [True, False])
def test_forests_and_boosters_are_weighed_on_the_raw_scale(two_classes):
    random = np.random.default_rng(0)
    n_classes = 2 if two_classes else 3
    parts = random.normal(size=(2, 20_000, n_classes))
    softmax = Link("softmax", (n_classes,))
    shares = np.exp(parts[1]) / np.exp(parts[1]).sum(axis=1, keepdims=True)
    y = (parts[0] + 3 * shares + random.gumbel(size=shares.shape)).argmax(axis=1)
    raws = np.array([parts[0], shares, random.normal(size=shares.shape)])
    if two_classes:
        raws = np.array([raws[0, :, 1:] - raws[0, :, :1], raws[1, :, 1:], raws[2, :, 1:]])
    links = [softmax, Link("shares", (n_classes,)), softmax]
    blend = choose_blend(links, raws, y, None, np.full(n_classes, 1 / n_classes))
    assert blend.weights == pytest.approx([1, 6 if two_classes else 3, 0], rel=0.08)


def test_a_mean_leans_on_the_member_that_errs_less():
    random = np.random.default_rng(0)
    y = random.normal(size=20_000)
    raws = (y + random.normal(size=(3, len(y))) * [[1], [2], [20]])[:, :, None]
    assert choose_blend([Link()] * 3, raws, y, None, np.ones(1)).weights == pytest.approx(
        [0.8, 0.2, 0], abs=0.02
    )


def test_with_time_members_are_judged_on_the_latest_rows():
    x = np.random.default_rng(0).normal(size=700)
    table = pd.DataFrame({"x": x, "day": np.arange(700), "y": np.where(np.arange(700) < 600, x, -x)})
    assert weald.AutoRegressor(time="day", random_state=0).fit(table, "y").members_["error"].min() > 0.7


def test_a_time_limit_that_is_spent_leaves_one_short_booster(sales, monkeypatch):
    ticks = iter(range(10**6))
    for module in ("automl.candidates", "boosting.fit", "boosting.early_stopping"):
        monkeypatch.setattr(f"weald.{module}.monotonic", lambda: next(ticks))
    model = weald.AutoRegressor(time_limit=2, random_state=0).fit(sales[0], "price")
    assert list(model.members_.index) == ["boosting", "blend"]
    assert model.model_.ensemble.n_trees <= 50
    assert model.score(sales[1]) > 0.5


def test_monotonic_constraints_hold_in_the_blend(sales):
    model = weald.AutoRegressor(monotonic_cst={"hours": -1}, random_state=0).fit(sales[0][:300], "price")
    curves = [model.predict(sales[1][:50].assign(hours=hours)) for hours in np.linspace(0, 20_000, 20)]
    assert (np.diff(curves, axis=0) <= 1e-9).all()
