"""The kernels against slow, obvious versions."""

import numpy as np
import pytest

from weald.boosting.booster import Booster, BoosterParams
from weald.boosting.kernels import losses, workspace
from weald.boosting.kernels.binning import bin_table
from weald.boosting.kernels.layout import lay_out
from weald.trees.prediction import add_trees, find_leaves
from weald.trees.storage import feature_of


def table(kind, n_rows=1500, seed=0):
    random = np.random.default_rng(seed)
    if kind == "dense":
        X = random.integers(0, 40, (n_rows, 13)).astype(float)
    elif kind == "bundled":
        shop = random.integers(0, 9, n_rows)
        X = np.column_stack([shop, shop * 5 % 9, shop * 2 % 9, random.integers(0, 30, (n_rows, 2))]).astype(
            float
        )
    else:
        X = random.integers(-2, 3, (n_rows, 60)) * (random.random((n_rows, 60)) < 0.15) * 1.0
    X[random.random(n_rows) < 0.1, -1] = np.nan
    return X, np.sin(X[:, 0]) + X[:, 1] / 20 + 2 * np.isnan(X[:, -1]) + random.normal(size=n_rows)


def boost(X, y, loss=None, *, n_stages=1, weights=None, held=slice(0), n_threads=1, max_bins=255, **settings):
    booster_params = {
        "learning_rate": 1.0,
        "max_leaves": 12,
        "max_depth": 99,
        "min_leaf": 7,
        "column_share": 1.0,
    }
    booster_params = BoosterParams(
        loss or losses.SquaredError(), **booster_params | {"subsample": 1.0, "l2": 0.0} | settings
    )
    layout = lay_out(bin_table(X, max_bins, 1), np.zeros(X.shape[1], np.int8), booster_params.min_leaf)
    booster = Booster(
        layout, y, weights, np.delete(np.arange(len(y)), held), held, booster_params, 0, n_threads
    )
    booster.advance(n_stages)
    return booster, booster.ensemble(n_stages), layout


def slow_tree(X, gradients, hessians, max_leaves, min_leaf, l2):
    def score(rows):
        return gradients[rows].sum() ** 2 / (hessians[rows].sum() + l2)

    def best_split(rows):
        sides = (
            right
            for column in X[rows].T
            for threshold in np.unique(column[~np.isnan(column)])
            for right in (column > threshold, ~(column <= threshold))
            if min_leaf <= right.sum() <= len(rows) - min_leaf
        )
        splits = [(score(rows[right]) + score(rows[~right]) - score(rows), rows, right) for right in sides]
        return max(splits, key=lambda split: split[0], default=(0, rows, None))

    leaves = [best_split(np.arange(len(X)))]
    while len(leaves) < max_leaves:
        _, rows, right = leaves.pop(int(np.argmax([leaf[0] for leaf in leaves])))
        leaves += [best_split(rows[right]), best_split(rows[~right])]
    values = np.empty(len(X))
    for _, rows, _ in leaves:
        values[rows] = gradients[rows].sum() / (hessians[rows].sum() + l2)
    return values


@pytest.mark.parametrize("kind", ["dense", "bundled", "sparse"])
def test_a_tree_makes_the_splits_of_an_exhaustive_search(kind):
    X, y = table(kind)
    weights = np.random.default_rng(1).uniform(1, 4, len(y))
    _, ensemble, layout = boost(X, y, weights=weights, l2=3.0)

    mean, shares = np.average(y, weights=weights), weights / weights.mean()
    expected = mean + slow_tree(X, shares * (y - mean), shares, 12, 7, 3.0)
    np.testing.assert_allclose(ensemble.raw(X, 1)[:, 0], expected, atol=1e-4)
    assert (layout.n_bundles > 0) == (kind == "bundled")
    assert (layout.panels["width"] == 0).any() == (kind == "sparse")


def test_leaves_hold_a_recount_of_their_rows():
    X, y = table("dense")
    weights = np.random.default_rng(1).uniform(1, 4, len(y))
    trees = boost(X, y, weights=weights)[1].trees
    leaves = find_leaves(trees, X, 1)[:, 0]
    assert trees.sizes.tolist() == np.bincount(leaves).tolist()
    np.testing.assert_allclose(trees.covers, np.bincount(leaves, weights), rtol=1e-5)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_quantile_leaf_takes_the_weighted_quantile_of_its_rows(share):
    X, y = table("dense")
    weights = np.random.default_rng(1).uniform(1, 4, len(y))
    ensemble = boost(X, y, losses.Quantile(share), weights=weights)[1]
    leaves, predicted = find_leaves(ensemble.trees, X, 1)[:, 0], ensemble.raw(X, 1)[:, 0]
    for leaf in range(12):
        rows = leaves == leaf
        expected = np.quantile(y[rows], share, weights=weights[rows], method="inverted_cdf")
        assert predicted[rows][0] == pytest.approx(expected, abs=1e-5)


def log_loss(y, shares):
    return -np.log(shares[np.arange(len(y)), y])


def deviance(y, mean):
    return 2 * (y * np.log(np.maximum(y, 1e-9) / mean[:, 0]) - y + mean[:, 0])


LOSSES = {
    "squared": (losses.SquaredError(), lambda y: y, lambda y, p: (y - p[:, 0]) ** 2),
    "absolute": (losses.AbsoluteError(), lambda y: y, lambda y, p: abs(y - p[:, 0])),
    "huber": (losses.Huber(0.8), lambda y: y, lambda y, p: abs(y - p[:, 0])),
    "quantile": (losses.Quantile(0.8), lambda y: y, lambda y, p: (y - p[:, 0]) * (0.8 - (y < p[:, 0]))),
    "poisson": (losses.Poisson(), lambda y: np.floor(np.exp(y / 2)), deviance),
    "two classes": (losses.LogLoss(n_classes=2), lambda y: (y > 1).astype(int), log_loss),
    "four classes": (losses.LogLoss(n_classes=4), lambda y: np.digitize(y, [0, 1, 2]), log_loss),
}


def test_every_loss_has_a_slow_version():
    assert {type(loss) for loss, *_ in LOSSES.values()} == set(losses.LOSSES.values())


@pytest.mark.parametrize("name", LOSSES)
def test_the_curves_are_the_losses_of_the_stored_trees(name):
    loss, as_targets, slow_loss = LOSSES[name]
    X, y = table("dense", 6000)  # On 1,500 rows, four classes overfit within these stages.
    y = as_targets(y)
    booster, ensemble, _ = boost(X, y, loss, n_stages=8, held=slice(1200), learning_rate=0.2, subsample=0.7)
    by_stage = np.array([slow_loss(y, loss.link(raw)) for raw in ensemble.staged_raw(X, 1)])
    expected = np.column_stack([by_stage[:, 1200:].mean(axis=1), by_stage[:, :1200].mean(axis=1)])
    np.testing.assert_allclose(booster.curves(up_to_date=True)[1:], expected, rtol=1e-4)
    assert (expected[-1] < [0.9, 0.95] * expected[0]).all()


def test_a_stage_of_log_loss_takes_newtons_steps():
    X, y = table("bundled")
    y = (y > 1).astype(int)
    ensemble = boost(X, y, losses.LogLoss(n_classes=2), learning_rate=0.1, max_leaves=6)[1]
    share = y.mean()
    steps = slow_tree(X, y - share, np.full(len(y), share * (1 - share)), 6, 7, 0.0)
    np.testing.assert_allclose(ensemble.raw(X, 1)[:, 0], np.log(share / (1 - share)) + 0.1 * steps, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "name"), [("dense", "quantile"), ("sparse", "four classes"), ("bundled", "huber")]
)
def test_any_number_of_threads_gives_the_same_bits(kind, name, monkeypatch):
    monkeypatch.setattr("weald.boosting.booster._useful_threads", lambda *_: 99)
    loss, as_targets, _ = LOSSES[name]
    X, y = table(kind)
    settings = {"n_stages": 3, "subsample": 0.7, "column_share": 0.5, "held": slice(200), "weights": 1 + y**2}
    fits = [boost(X, as_targets(y), loss, n_threads=count, **settings) for count in (1, 2, 8)]
    for booster, ensemble, _ in fits[1:]:
        assert all(a.tobytes() == b.tobytes() for a, b in zip(ensemble.trees, fits[0][1].trees, strict=True))
        assert (booster.curves(up_to_date=True) == fits[0][0].curves(up_to_date=True)).all()


@pytest.mark.parametrize("budget", [0, 30_000])
def test_trees_are_the_same_when_histograms_do_not_fit_in_memory(budget, monkeypatch):
    X, y = table("dense")
    expected = boost(X, y, n_stages=3, max_leaves=40)[1].raw(X, 1)
    monkeypatch.setattr(workspace, "_HISTOGRAM_BYTES", budget)
    assert (boost(X, y, n_stages=3, max_leaves=40)[1].raw(X, 1) == expected).all()


@pytest.mark.parametrize("seed", range(4))
def test_bins_follow_their_thresholds_and_a_common_value_takes_only_one(seed):
    random = np.random.default_rng(seed)
    column = np.where(random.random(5000) < 0.8, 0, random.normal(size=5000))
    column[:30] = np.nan
    bins = bin_table(column[:, None], 50, 1)
    codes, n_bins = bins.codes[0], bins.features["n_bins"][0]
    assert 45 <= n_bins <= 51
    assert (codes[:30] == 0).all()
    assert (codes[30:] == 1 + np.searchsorted(bins.thresholds[0, 1:n_bins], column[30:])).all()
    assert (column[codes == bins.features["commonest"][0]] == 0).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_tree_prediction_gives_the_bits_of_plain_prediction(dtype):
    X, y = table("dense")
    X = (X - 20) / 7
    ensemble = boost(
        X, np.digitize(y, [0, 1]), losses.LogLoss(n_classes=3), n_stages=5, max_leaves=128, min_leaf=2
    )[1]
    # Values on and beside the thresholds, which single precision cannot hold exactly.
    thresholds = ensemble.trees.splits["threshold"].astype(dtype)
    values = [
        *thresholds,
        *np.nextafter(thresholds, 9),
        *np.nextafter(thresholds, -9),
        *[np.nan, np.inf, -np.inf] * 50,
    ]
    rows = np.random.default_rng(0).choice(np.array(values, dtype), (999, X.shape[1]))
    plain = np.zeros((len(rows), 3))
    add_trees(ensemble.trees, rows, plain, 1)
    assert (ensemble.raw(rows, 2) == plain + ensemble.base).all()


def test_a_long_column_is_binned_from_a_sample_that_misses_no_missing_value_or_rare_flag():
    X = np.random.default_rng(0).normal(size=(600_000, 2))
    X[:, 1] = np.arange(len(X)) == 77
    X[5, 0] = np.nan
    bins = bin_table(X, 255, 1)
    n_bins, n_flag_bins = bins.features["n_bins"]
    assert 254 <= n_bins <= 256  # The bin past either end is dropped if no value falls in it.
    assert n_flag_bins == 2
    expected = np.where(np.isnan(X[:, 0]), 0, 1 + np.searchsorted(bins.thresholds[0, 1:n_bins], X[:, 0]))
    assert (bins.codes[0] == expected).all()
    assert bins.features["greatest"].tolist() == np.nanmax(X, axis=0).tolist()


def test_columns_of_one_byte_and_of_two_give_the_tree_of_an_exhaustive_search(monkeypatch):
    monkeypatch.setattr("weald.boosting.kernels.layout._FEWEST_BYTE_CELLS", 0)
    X, y = table("dense")
    X[:, 2:5] = np.random.default_rng(2).integers(0, [400, 200, 256], (len(X), 3))
    X[::9, 3] = np.nan
    y += (X[:, 2] > 333) + 2 * np.isnan(X[:, 3]) + 3 * (X[:, 4] > 250)
    ensemble, layout = boost(X, y, max_bins=400)[1:]
    expected = y.mean() + slow_tree(X, y - y.mean(), np.ones(len(y)), 12, 7, 0.0)
    np.testing.assert_allclose(ensemble.raw(X, 1)[:, 0], expected, atol=1e-4)
    assert layout.byte_cells.size == 2 * len(X)


def test_held_out_rows_are_in_no_leaf_and_their_loss_is_weighted():
    X, y = table("dense")
    weights = np.random.default_rng(1).uniform(1, 9, len(y))
    booster, ensemble, _ = boost(X, y, weights=weights, held=slice(300))
    assert ensemble.trees.sizes.sum() == 1200
    expected = np.average((y - ensemble.raw(X, 1)[:, 0])[:300] ** 2, weights=weights[:300])
    assert booster.curves(up_to_date=True)[-1, 1] == pytest.approx(expected, rel=1e-4)


def test_stages_are_the_same_in_one_call_or_in_several():
    X, y = table("dense")
    settings = {"subsample": 0.5, "column_share": 0.5, "learning_rate": 0.3}
    booster = boost(X, y, n_stages=2, **settings)[0]
    booster.advance(3)
    assert (booster.ensemble(5).raw(X, 1) == boost(X, y, n_stages=5, **settings)[1].raw(X, 1)).all()


@pytest.mark.parametrize("share", [0.25, 0.5])
def test_a_split_tries_its_share_of_the_columns(share):
    """The column that matters wins whenever it is tried, wherever it lies."""
    X = np.random.default_rng(0).normal(size=(300, 8))
    for column in (0, 7):
        trees = boost(X, X[:, column], n_stages=600, learning_rate=1e-4, max_leaves=2, column_share=share)[
            1
        ].trees
        assert np.mean(feature_of(trees.splits["test"]) == column) == pytest.approx(share, abs=0.06)


@pytest.mark.parametrize("n_low", [30, 170])
def test_a_missing_value_that_training_never_saw_goes_with_most_rows(n_low):
    x = np.arange(200.0)[:, None]
    ensemble = boost(x, 1.0 * (x[:, 0] >= n_low), max_leaves=2)[1]
    assert ensemble.raw(np.array([[np.nan]]), 1)[0, 0] == pytest.approx(float(n_low < 100), abs=1e-5)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_tree_stops_at_its_greatest_depth(depth):
    assert boost(*table("dense"), max_depth=depth, max_leaves=50)[1].nodes(0).depth.max() == depth
