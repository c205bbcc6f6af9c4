"""The rules for steps that learn from the target: validation rows are new, a step does no harm, samples are fair."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import weald

FOREST, BOOSTER, AUTO = weald.RandomForestRegressor, weald.GradientBoostingRegressor, weald.AutoRegressor


def coverage(model, table):
    low, high = model.predict_interval(table).T
    return np.mean((low <= table["y"]) & (table["y"] <= high))


def stores(n_rows, seed, n_stores=300):
    random = np.random.default_rng(seed)
    store = random.integers(0, n_stores, n_rows)
    x, effect = random.normal(size=n_rows), np.random.default_rng(7).normal(size=n_stores)
    return pd.DataFrame(
        {"store": [f"s{n}" for n in store], "x": x, "y": effect[store] + x + random.normal(size=n_rows)}
    )


def test_an_out_of_bag_rows_own_target_reaches_neither_its_trees_nor_their_encodings():
    table = stores(1500, 0)
    table["y"] = np.where(table["y"] > 0, "up", "down")
    settings = {"max_features": 2, "min_samples_leaf": 3, "n_estimators": 24, "random_state": 0}
    changed = table.copy()
    changed.loc[700, "y"] = "up" if table.loc[700, "y"] == "down" else "down"
    forests = [weald.RandomForestClassifier(**settings).fit(one, "y") for one in (table, changed)]
    assert forests[0].choices_["scored_columns"] == ["store"]
    tables = [forest.model_.bagging.fold_encodings[-1] for forest in forests]
    # Only the scale of the scores, which is that of the whole target, may differ in the row's own fold.
    assert (
        sum(np.allclose(before, after, rtol=2e-3, atol=1e-6) for before, after in zip(*tables, strict=True))
        == 1
    )


def test_out_of_bag_predictions_are_the_same_after_loading(tmp_path):
    table = pd.concat([stores(1200, 0)] * 2, ignore_index=True)
    forest = FOREST(24, random_state=0).fit(table, "y", np.tile(np.arange(1200) % 3 + 1.0, 2))
    forest.save(tmp_path / "forest.weald")
    loaded = weald.load(tmp_path / "forest.weald")
    np.testing.assert_allclose(loaded.out_of_bag(table)[1], forest.oob_prediction_)
    for drawn, again in zip(forest.estimators_samples_, loaded.estimators_samples_, strict=True):
        assert drawn.tolist() == again.tolist()
        assert set(np.bincount(drawn % 1200)) == {0, 2}


@pytest.mark.parametrize("family", [FOREST, BOOSTER, AUTO])
def test_an_identifier_does_not_flatter_intervals(family):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": [f"N{n:04}" for n in range(3000)], "y": np.arange(3000) / 300 + random.normal(size=3000)}
    )
    train, valid = weald.split(table.assign(x=random.normal(size=3000)))
    assert 0.86 < coverage(family(random_state=0).fit(train, "y"), valid) < 0.95


@pytest.mark.parametrize("family", [FOREST, BOOSTER])
def test_an_unseen_category_is_like_the_rare_ones_and_unlike_a_missing_value(family):
    names = ["big"] * 200 + ["small"] * 200 + [None] * 200 + [f"new {n}" for n in range(100)]
    table = pd.DataFrame({"maker": names, "y": np.repeat([10.0, 20.0, 90.0, -40.0], [200, 200, 200, 100])})
    table["y"] += np.random.default_rng(0).normal(size=700)
    model = family(random_state=0).fit(table, "y")
    assert model.predict(pd.DataFrame({"maker": ["other", None, "big"]})) == pytest.approx(
        [-40, 90, 10], abs=2
    )
    assert model.predict_row({"maker": "other"}) == pytest.approx(-40, abs=2)


@pytest.mark.parametrize("family", [FOREST, BOOSTER, weald.DecisionTreeRegressor, weald.OneRRegressor])
def test_without_rare_categories_an_unseen_one_is_typical(family):
    table = pd.DataFrame({"plan": ["a", "b", "c", None] * 100, "y": [0.0, 10.0, 20.0, 500.0] * 100})
    model = family().fit(table, "y")
    assert model.predict(pd.DataFrame({"plan": ["z"]})) == pytest.approx([10], abs=1)


@pytest.mark.parametrize("family", [FOREST, BOOSTER])
def test_a_price_list_is_not_taken_for_copied_rows(family):
    random = np.random.default_rng(0)
    item, price = random.integers(0, 300, 2400), random.uniform(1, 100, 300)
    table = pd.DataFrame(
        {"item": [f"i{n}" for n in item], "kilos": random.random(300)[item], "y": price[item]}
    )
    assert family(random_state=0).fit(table, "y").score(table) > 0.98


@pytest.mark.parametrize("family", [FOREST, BOOSTER])
def test_faint_rows_do_not_move_the_target_encoding(family):
    real, faint = stores(2000, 0), stores(4000, 1)
    table = pd.concat([real, faint.assign(y=-3 * faint["y"])])
    schema = family(random_state=0).fit(table, "y", np.repeat([1, 1e-9], [2000, 4000])).model_.schema
    means = (
        (real["y"] - real["x"]).groupby(real["store"]).mean().reindex(schema.columns[0].categories).fillna(0)
    )
    assert np.corrcoef(schema.features[-1].encodings, means)[0, 1] > 0.85


@pytest.mark.parametrize("family", [FOREST, AUTO])
def test_each_series_gets_its_own_trend(family):
    random = np.random.default_rng(0)
    day, kind = np.sort(random.integers(0, 1000, 4000)), random.integers(0, 3, 4000)
    y = np.choose(kind, [30 + 0 * day, 500 + day, 3000 - day]) * random.lognormal(0, 0.02, 4000)
    table = pd.DataFrame({"day": day, "kind": np.array(["flat", "rising", "falling"])[kind], "y": y})
    later = pd.DataFrame({"day": 1300, "kind": ["flat", "rising", "falling"]})
    assert family(time="day", random_state=0).fit(table, "y").predict(later) == pytest.approx(
        [30, 1800, 1700], rel=0.1
    )


@pytest.mark.parametrize("family", [FOREST, BOOSTER, AUTO])
def test_wild_targets_spoil_only_their_neighbours(family):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 4))
    y = 5 * X[:, 0] + random.normal(size=6000)
    y[[0, 100]] = 1e7, -1e6
    model = family(random_state=0).fit(X[:3000], y[:3000])
    assert np.median(np.abs(model.predict(X[3000:]) - y[3000:])) < 0.9
    assert model.predict(X[:1]) > 1e6  # Its excess is not thrown away.


@pytest.mark.parametrize("family", [FOREST, BOOSTER, AUTO])
def test_predictions_bounds_and_reasons_keep_to_the_natural_range(family):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((3000, 4)), columns=list("abcd"))
    y = np.clip(3 * X.sum(axis=1) - 5.5 + 0.05 * random.normal(size=3000), 0, 1)
    model, new = family(random_state=0).fit(X[:2000], y[:2000]), X[2000:]
    for values in (model.predict(new), model.predict_interval(new)):
        assert (values.min(), values.max()) == (0, 1)
    reasons = weald.explain.shap_values(model, new[:60])
    np.testing.assert_allclose(
        reasons.base_values + reasons.values.sum(axis=1), model.predict(new[:60]), atol=1e-6
    )


@pytest.mark.parametrize("kind", ["flag", "tail", "class"])
def test_a_strong_effect_in_a_few_rows_is_found(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(40_000, 6))
    rare = X[:, 5] <= np.sort(X[:, 5])[19]
    X[:, 5] = rare if kind == "flag" else X[:, 5]
    new = np.column_stack([random.normal(size=(20, 5)), X[rare, 5]])
    if kind == "class":
        model = weald.RandomForestClassifier(40, random_state=0).fit(X, rare | (random.random(40_000) < 0.02))
        assert model.predict_proba(new)[:, 1].mean() > 0.5
    else:
        model = FOREST(40, random_state=0).fit(X, X[:, 0] - 20 * rare + random.normal(size=40_000))
        assert np.mean(model.predict(new) - new[:, 0]) == pytest.approx(-20, abs=3)


def test_temperature_scaling_keeps_a_small_probability_that_is_real():
    random = np.random.default_rng(1)
    X = random.normal(size=(25_000, 6))
    y = (X[:, :3].sum(axis=1) > 2.5) | (random.random(25_000) < 0.005)
    model, new = weald.RandomForestClassifier(random_state=0).fit(X[:15_000], y[:15_000]), X[15_000:]
    assert model.choices_["probability_power"] > 1
    assert 0.0025 < model.predict_proba(new[new[:, :3].sum(axis=1) < 0])[:, 1].mean() < 0.01


def test_interleaved_series_are_each_covered():
    random, row = np.random.default_rng(0), np.arange(50_000)
    table = pd.DataFrame({"shop": np.where(row % 2, "B", "A"), "x": random.normal(size=len(row))})
    table["y"] = table["x"] + np.where(row % 2, 10, 1) * random.normal(size=len(row))
    model = BOOSTER(random_state=0).fit(table[:8000], "y", X_val=table[8000:40_000])
    assert all(0.87 < coverage(model, rows) < 0.93 for _, rows in table[40_000:].groupby("shop"))


@pytest.mark.parametrize("family", [FOREST, BOOSTER])
def test_quantiles_follow_point_masses_skew_and_weights(family, tmp_path):
    random = np.random.default_rng(0)
    X, new = random.random((4000, 2)), np.array([[0.05, 0.5], [0.95, 0.5]])
    zeros = family(random_state=0).fit(
        X, np.where(random.random(4000) < X[:, 0], random.uniform(50, 60, 4000), 0)
    )
    assert zeros.predict_quantiles(new, 0.5) == pytest.approx([0, 55], abs=2)
    assert (np.diff(zeros.predict_quantiles(X[:500], np.linspace(0.02, 0.98, 25))) >= 0).all()
    zeros.save(tmp_path / "zeros.weald")
    assert (
        weald.load(tmp_path / "zeros.weald").predict_interval(X).tolist()
        == zeros.predict_interval(X).tolist()
    )

    skewed = family(random_state=0).fit(X, np.sign(X[:, 0] - 0.5) * (random.exponential(size=4000) - 1))
    medians = skewed.predict_quantiles(X, 0.5)
    assert [medians[X[:, 0] < 0.4].mean(), medians[X[:, 0] > 0.6].mean()] == pytest.approx(
        [0.31, -0.31], abs=0.12
    )

    y = random.uniform(0, 100, 4000)
    weighted = family(random_state=0).fit(X, y, np.where(y < 20, 50.0, 1.0))
    assert weighted.predict_quantiles(X[:500], 0.5).mean() == pytest.approx(11, abs=4)


def test_class_weights_reach_the_validation_rows_and_not_the_sets():
    random = np.random.default_rng(1)
    X = random.normal(size=(20_000, 3))
    y = X[:, 0] + X[:, 1] + random.normal(size=20_000) > 3.2
    model = weald.GradientBoostingClassifier(class_weight="balanced", random_state=0)
    model.fit(X[:5000], y[:5000], X_val=X[5000:10_000], y_val=y[5000:10_000])
    assert balanced_accuracy_score(y[10_000:], model.predict(X[10_000:])) > 0.8
    assert model.predict_set(X[10_000:])[np.arange(10_000), y[10_000:] * 1].mean() == pytest.approx(
        0.9, abs=0.02
    )


def test_auto_tunes_its_forests_and_takes_a_class_of_no_weight():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(1500, 4)), random.integers(0, 3, 1500)
    model = weald.AutoClassifier(class_weight={0: 1, 1: 1, 2: 0}, random_state=0).fit(X, y)
    assert model.predict_proba(X)[:, 2].max() < 0.01
    noise = AUTO(random_state=0).fit(X, random.normal(size=1500)).members_["error"]
    assert noise["forest"] < 1.012 * noise["boosting"]


def test_one_huge_weight_does_not_silence_the_rest():
    x = np.random.default_rng(0).choice([0.0, 10.0], 600)
    model = BOOSTER(random_state=0).fit(x[:, None], x, np.r_[np.ones(599), 1e12])
    assert model.predict([[0.0], [10.0]]) == pytest.approx([0, 10], abs=0.5)


def test_two_groups_are_enough_to_stop_early():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 2)), columns=["x", "y"]).assign(
        site=[0, 1] * 300
    )
    assert BOOSTER(group="site", random_state=0).fit(table, "y").n_estimators_ < 50


def test_a_warm_start_remembers_the_earlier_rows():
    first, second = stores(800, 0), stores(800, 1)
    model = (
        FOREST(10, warm_start=True, random_state=0)
        .fit(first, "y")
        .set_params(n_estimators=20)
        .fit(second, "y")
    )
    assert [weald.evaluate(model, one).rows for one in (first, second, stores(800, 2))] == [
        "train",
        "train",
        "held-out",
    ]


def test_a_target_whose_squares_overflow_is_refused():
    with pytest.raises(weald.InputError, match=r"'y' reaches .* Divide it"):
        FOREST().fit([[0], [1]], [0, 1e160])


@pytest.mark.parametrize("metric", ["rmse", "mae", "rmsle"])
def test_compare_has_the_baselines_of_evaluate(metric):
    random = np.random.default_rng(0)
    train, valid = weald.split(pd.DataFrame({"x": random.random(150), "y": random.lognormal(0, 1.5, 150)}))
    found = weald.compare(train, "y", valid=valid, metric=metric, target_transform="log")
    expected = weald.evaluate(found["tree"].model, valid).table.loc[metric, "baseline"]
    assert found["mean"].evaluation[metric] == pytest.approx(expected)
    assert found["mean"].evaluation.table.loc[metric, "baseline"] == pytest.approx(expected)


def noise(n_rows, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, 4)), columns=list("abcy"))


def survey(n_rows, seed):
    random = np.random.default_rng(seed)
    answers = {"age": random.integers(18, 80, n_rows), "region": random.choice(list("abcdefghij"), n_rows)}
    return pd.DataFrame(answers).assign(y=random.normal(size=n_rows))


COPIED = {
    "twenty times": lambda: pd.concat([noise(200, 0)] * 20),
    "resampled": lambda: (
        noise(500, 0).assign(a=np.arange(500) * 7).sample(2500, replace=True, random_state=0)
    ),
    "with new identifiers": lambda: pd.concat([noise(600, 0)] * 2).assign(id=[f"N{n}" for n in range(1200)]),
    "few values": lambda: pd.concat([survey(800, 0)] * 2),
    "few values, some twice": lambda: pd.concat([survey(800, 0), survey(800, 0)[:400]]),
}


@pytest.mark.parametrize("kind", COPIED)
def test_copies_of_noise_score_nothing(kind):
    assert FOREST(40, random_state=0).fit(COPIED[kind](), "y").oob_score_ < 0.05


def test_a_doubled_table_of_few_kinds_keeps_each_pair_together():
    table = survey(1000, 0).assign(y=lambda rows: rows["y"] > 0)
    assert weald.RandomForestClassifier(40, random_state=0).fit(pd.concat([table] * 2), "y").oob_score_ < 0.56


@pytest.mark.parametrize("family", [FOREST, BOOSTER])
@pytest.mark.parametrize("kind", ["one in a hundred", "last row", "among zeros"])
def test_outliers_of_other_kinds(family, kind):
    table = noise(3000, 0).assign(t=range(3000))
    table["y"] = 50.0 * (table["a"] > 2.8) if kind == "among zeros" else table["y"] + 5 * table["a"]
    train = table[:2000].copy()
    train.loc[train.index[::110] if kind == "one in a hundred" else 1999, "y"] = 999_999
    model = family(random_state=0, **{"time" if kind == "last row" else "ignore": "t"}).fit(train, "y")
    assert np.median(np.abs(model.predict(table[2000:]) - table["y"][2000:])) < 2


@pytest.mark.parametrize("value", [5, np.nan])
def test_a_rare_value_with_a_strong_effect_is_found(value):
    random = np.random.default_rng(0)
    X, rare = random.normal(size=(30_000, 5)), random.permutation(30_000) < 20
    X[:, 4] = np.where(rare, value, random.choice([1, 2, 3, 7, 8], 30_000))
    model = FOREST(30, random_state=0).fit(X, X[:, 0] + 20 * rare + random.normal(size=30_000))
    new = np.column_stack([random.normal(size=(50, 4)), np.full(50, value)])
    assert np.mean(model.predict(new) - new[:, 0]) == pytest.approx(20, abs=3)


@pytest.mark.parametrize("family", [weald.GradientBoostingClassifier, weald.AutoClassifier])
def test_a_rare_class_that_comes_at_random_keeps_its_share(family):
    random = np.random.default_rng(0)
    X = random.normal(size=(9000, 3))
    y = np.where(random.random(9000) < 0.005, 3, np.digitize(X[:, 0], [-0.5, 0.5]))
    assert 0.0025 < family(random_state=0).fit(X[:6000], y[:6000]).predict_proba(X[6000:])[:, 3].mean() < 0.01


@pytest.mark.parametrize("family", [FOREST, BOOSTER])
def test_quantiles_of_a_small_mostly_zero_target_under_log1p(family):
    random = np.random.default_rng(0)
    X = random.random((750, 2))
    y = np.where(random.random(750) < 0.25 * X[:, 0], random.uniform(0, 100, 750), 0)
    median, top = (
        family(target_transform="log1p", random_state=0)
        .fit(X[:250], y[:250])
        .predict_quantiles(X[250:], [0.5, 0.99])
        .T
    )
    assert np.mean(median == 0) > 0.9
    assert top.max() < 300
