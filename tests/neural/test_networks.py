from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

import weald
from weald import InputError
from weald.dataset.dataset import Roles
from weald.dataset.prepare import prepare
from weald.model.file import save_model
from weald.neural import NetworkClassifier, NetworkRegressor
from weald.neural.input_selection import default_width
from weald.neural.params import NetworkParams
from weald.table.frames import as_table

torch = pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [NetworkRegressor, NetworkClassifier])
def test_scikit_learn_accepts_the_estimators(kind, quick):
    check_estimator(kind(**quick | {"layers": (16,), "epochs": 6, "device": "cpu"}))


def test_a_network_learns_a_raw_table(network, sales):
    assert network.score(sales[1200:]) > 0.9
    assert network.losses_.table["train"].iloc[-1] < network.losses_.table["train"].iloc[0] / 2


@pytest.mark.parametrize("labels", [["low", "high"], ["low", "middle", "high"]])
def test_a_network_learns_classes(sales, quick, labels):
    table = sales.assign(price=pd.qcut(sales.price, len(labels), labels).astype(str))
    model = NetworkClassifier(**quick).fit(table[:1200], "price")
    assert model.score(table[1200:]) > 0.75
    assert list(model.classes_) == sorted(labels)
    np.testing.assert_allclose(model.predict_proba(table).sum(axis=1), 1)


@pytest.mark.parametrize("changes", [{}, {"layers": ()}, {"embed_numbers": False, "max_levels": 40}])
def test_numpy_predicts_what_pytorch_trained(sales, quick, changes):
    from weald.neural.fit import fitter

    settings = NetworkRegressor(**quick | changes | {"epochs": 2})._settings(NetworkParams)
    with fitter(prepare(as_table(sales), "price", None, Roles(False), 1), settings, 0, 1) as ready:
        result, trainer = ready.fit()
        expected = trainer.module.eval()(trainer.numbers, trainer.embedding_rows).detach().cpu().numpy()
    np.testing.assert_allclose(result.model.core.members[0](ready.table.features), expected, atol=1e-4)


def test_widths_are_the_published_ones_unless_set(network, sales, quick):
    assert [default_width(n) for n in (54, 5242, 7, 73, 4)] == [15, 194, 5, 18, 3]
    assert network.embedding_sizes_ == {"shop": 11, "region": 3}
    chosen = NetworkRegressor(**quick | {"epochs": 1}, embedding_sizes={"shop": 2}).fit(sales, "price")
    assert chosen.embedding_sizes_["shop"] == 2
    with pytest.raises(InputError, match="Did you mean 'shop'"):
        NetworkRegressor(embedding_sizes={"shops": 2}).fit(sales, "price")


def test_whole_numbers_are_sorted_into_categories_and_measurements(quick):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"store": random.integers(60, size=2000), "age": random.integers(50, size=2000)})
    y = random.normal(size=60)[table.store] + table.age / 20 + random.normal(size=2000)

    def embedded(**changes):
        return set(NetworkRegressor(**quick | {"epochs": 1}, **changes).fit(table, y).embedding_sizes_)

    assert embedded() == {"store"}
    assert embedded(max_levels=50) == {"age"}
    assert embedded(max_levels=9000, column_types={"age": "number"}) == {"store"}
    assert embedded(max_levels=0, column_types={"age": "text"}) == {"age"}


def test_an_unseen_category_is_neutral_and_is_not_missing(network, sales):
    rows = sales[1200:]

    def mean(**changes):
        return network.predict(rows.assign(**changes)).mean()

    assert mean(shop="new") == mean(shop="other")
    assert mean(shop="shop 0") + 1 < mean(shop="new") < mean(shop="shop 1") - 1
    assert mean(region="west") < mean(region=None) - 4


def test_one_row_gets_the_answer_of_a_batch(network, sales):
    rows = sales[:3].assign(region=["north", None, "west"])
    alone = [network.predict_row(row) for row in rows.to_dict("records")]
    np.testing.assert_allclose(alone, network.predict(rows), rtol=1e-7)


def test_outliers_and_infinities_give_finite_answers(network, sales, quick):
    wild = sales[:5].assign(size=[np.inf, -np.inf, 1e308, -1e30, np.nan], floor=[1e18, np.nan, 0, -5, 2])
    assert np.abs(network.predict(wild) - 25).max() < 30
    trained_on_them = NetworkRegressor(**quick | {"epochs": 1}).fit(pd.concat([wild, sales[:40]]), "price")
    assert np.isfinite(trained_on_them.predict(wild)).all()


def test_one_seed_gives_one_model_and_leaves_pytorch_as_it_was(sales, quick):
    state, n_threads = torch.get_rng_state(), torch.get_num_threads()
    settings = quick | {"epochs": 1, "device": "cpu"}
    with torch.no_grad():
        first, second, other = (
            NetworkRegressor(**settings | {"random_state": seed}).fit(sales, "price").predict(sales)
            for seed in (1, 1, 2)
        )
    assert (first == second).all()
    assert (first != other).any()
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == n_threads


@pytest.mark.parametrize(("n_rows", "batch_size"), [(257, 256), (1, "auto"), (5, 1)])
def test_a_batch_of_one_row_trains(sales, quick, n_rows, batch_size):
    model = NetworkRegressor(**quick, batch_size=batch_size).fit(sales[:n_rows], "price")
    assert np.isfinite(model.predict(sales)).all()


def test_a_table_that_says_nothing_predicts_the_mean(quick):
    model = NetworkRegressor(**quick).fit(pd.DataFrame({"a": [1.0] * 4, "b": np.nan}), [1, 2, 3, 6])
    assert model.predict(pd.DataFrame({"a": [7.0], "b": 1.0})) == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_stops_with_advice(sales, quick, rate):
    model = NetworkRegressor(**quick | {"learning_rate": rate})
    with pytest.raises(InputError, match="Lower learning_rate"):
        model.fit(sales, "price")
    assert not hasattr(model, "model_")


def test_y_range_holds_predictions_in_the_targets_own_units(sales, quick):
    model = NetworkRegressor(**quick, y_range=(15, 30), target_transform="log").fit(sales, "price")
    assert 15 <= model.predict(sales).min() < 20 < 28 < model.predict(sales).max() <= 30
    with pytest.raises(InputError, match="own units"):
        model.set_params(y_range=(2, 4)).fit(sales, "price")


def test_a_scaled_or_shifted_target_gives_the_same_fit(network, sales, quick):
    for scale, shift in ((1e-9, 0), (1, 1e9)):
        model = NetworkRegressor(**quick).fit(sales[:1200].eval("price = price * @scale + @shift"), "price")
        np.testing.assert_allclose((model.predict(sales) - shift) / scale, network.predict(sales), atol=0.5)


def test_weights_pull_the_fit(sales, quick):
    weights = np.where(np.arange(len(sales)) % 2, 9, 1)
    model = NetworkRegressor(**quick).fit(sales[["floor"]], weights == 9, weights)
    assert model.predict(sales).mean() == pytest.approx(0.9, abs=0.05)


def test_early_stopping_holds_out_whole_groups(quick):
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.normal(size=(100, 6))).add_prefix("x").assign(who=range(100))
    table = people.rename(columns={"x0": "noise"}).loc[people.index.repeat(6)]
    table["noise"] += 0.01 * random.normal(size=600)  # Exact copies would be kept together without `group`.
    settings = quick | {"epochs": 16, "early_stopping": True, "n_iter_no_change": 4}
    fooled = NetworkRegressor(**settings, ignore="who").fit(table, "noise")
    honest = NetworkRegressor(**settings, group="who").fit(table, "noise")
    assert fooled.validation_loss_.min() < 0.2 < 0.5 < honest.validation_loss_.min()
    assert len(honest.losses_.table) == honest.epochs_ + 4


def test_early_stopping_holds_out_the_latest_rows_and_then_learns_them(sales, quick):
    table = sales.assign(price=sales.price + 30 * (sales.index >= 1275))
    model = NetworkRegressor(**quick, time="day", early_stopping=True).fit(table, "price")
    assert model.validation_loss_.min() > 3
    assert model.predict(table[1275:]).mean() > 40


def test_the_range_test_suggests_a_rate_that_trains(sales, quick):
    model = NetworkRegressor(**quick)
    found = model.find_learning_rate(sales, "price")
    assert not hasattr(model, "model_")
    assert f"{found.suggestion:g}" in repr(found)
    assert model.set_params(learning_rate=found.suggestion).fit(sales, "price").score(sales) > 0.85


def test_progress_is_reported_when_asked_for(sales, quick, capsys):
    NetworkRegressor(**quick | {"epochs": 2}, verbose=1).fit(sales, "price")
    assert "in epoch 1" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"layers": 5}, "list of widths"), ({"dropout": 1}, "below 1"), ({"device": "tpu"}, "no device 'tpu'")],
)
def test_bad_settings_are_named(sales, changes, message):
    with pytest.raises(InputError, match=message):
        NetworkRegressor(**changes).fit(sales, "price")


def test_a_saved_network_predicts_the_same(network, sales, tmp_path):
    network.save(tmp_path / "model.weald")
    loaded = weald.load(tmp_path / "model.weald")
    assert (loaded.predict(sales) == network.predict(sales)).all()
    assert loaded.get_params() == network.get_params()
    assert loaded.losses_.table.equals(network.losses_.table)


@pytest.mark.parametrize("part", ["tables", "weights", "biases"])
def test_a_file_whose_parts_do_not_fit_is_refused(network, tmp_path, part):
    core = network.model_.core
    first, *rest = getattr(core.members[0], part)
    member = replace(core.members[0], **{part: (first[:-1], *rest)})
    save_model(replace(network.model_, core=replace(core, members=(member,))), tmp_path / "model.weald")
    with pytest.raises(InputError, match=r"damaged \((an embedding|a layer)"):
        weald.load(tmp_path / "model.weald")


def test_an_outlier_does_not_spoil_a_network(quick):
    X = np.random.default_rng(0).normal(size=(1500, 3))
    y = 10 * X[:, 0]
    y[7] = 1e6
    model = NetworkRegressor(**quick).fit(X[:1000], y[:1000])
    assert np.median(np.abs(model.predict(X[1000:]) - y[1000:])) < 3
