"""Rare values that stand apart from the rest of a column share no bin with it."""

import numpy as np
import pytest

import weald
from weald.boosting.kernels.binning import bin_table

# The rare values, and the column that they are put in.
CASES = {
    "low": ([-9999] * 30, lambda u: u),
    "high": ([9999] * 30, lambda u: u),
    "both ends": ([-999, 999] * 15, lambda u: u),
    "in a hole": ([0] * 30, lambda u: np.where(u < 0.37, u - 5, u + 5)),
    "a few low outliers": ([-1e6, -2e6, -3e6], lambda u: u),
    "a few high outliers": ([1e6, 2e6, 3e6], lambda u: u),
    "one in a hole": ([0], lambda u: np.where(u < 0.37, u - 5, u + 5)),
    "below many zeros": ([-1] * 5, lambda u: np.maximum(u - 0.8, 0) * 1e6),
    "beside whole numbers": ([-9999] * 3, lambda u: np.floor(u * 1000)),
    "infinite": ([-np.inf, np.inf] * 3, lambda u: u),
    "the largest floats": ([-1.797e308, 1.797e308] * 3, lambda u: u),
}


def with_rare(rare, shape, n_rows):
    random = np.random.default_rng(0)
    column, rows = shape(random.random(n_rows)), random.choice(n_rows, len(rare), replace=False)
    column[random.random(n_rows) < 0.01] = np.nan
    column[rows] = rare
    return column, np.isin(np.arange(n_rows), rows)


def checked_codes(column, max_bins):
    bins = bin_table(column[:, None], max_bins, 1)
    codes, feature = bins.codes[0], bins.features[0]
    thresholds = bins.thresholds[0, 1 : feature["n_bins"]]
    assert feature["n_bins"] <= max_bins + 1
    assert (thresholds[1:] >= thresholds[:-1]).all()
    assert (codes == np.where(np.isnan(column), 0, 1 + np.searchsorted(thresholds, column))).all()
    assert feature["n_commonest"] == np.count_nonzero(codes == feature["commonest"])
    return codes


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("n_rows", [20_000, 200_000, 600_000], ids=["ranked", "merged ranks", "sampled"])
def test_rare_values_share_no_bin_with_the_rest(case, n_rows):
    column, is_rare = with_rare(*CASES[case], n_rows)
    codes = checked_codes(column, 63)
    assert not np.isin(codes[~is_rare], codes[is_rare]).any()


@pytest.mark.parametrize(("n_rows", "n_copies"), [(20_000, 12), (200_000, 30), (600_000, 300)])
@pytest.mark.parametrize("value", [-1.0, 123_456.0])
def test_a_value_repeated_among_distinct_ones_gets_a_bin(value, n_rows, n_copies):
    column, is_rare = with_rare([value] * n_copies, lambda u: u * 1e6, n_rows)
    codes = checked_codes(column, 255)
    assert not np.isin(codes[~is_rare], codes[is_rare]).any()


@pytest.mark.parametrize("max_bins", [2, 7, 8, 16, 255, 1023])
@pytest.mark.parametrize("n_rows", [20_000, 200_000, 600_000])
def test_a_column_of_many_clusters_keeps_to_its_bins_and_fills_them_evenly(n_rows, max_bins):
    column, _ = with_rare([], lambda u: np.floor(u * 3000) * 100 + u * 3000 % 1, n_rows)
    sizes = np.bincount(checked_codes(column, max_bins))[1:]
    assert sizes.max() < 1.7 * n_rows / max_bins


@pytest.mark.parametrize("n_rows", [30_000, 70_000])
@pytest.mark.parametrize("placeholder", [-9999.0, 9999.0])
def test_a_booster_tells_a_rare_placeholder_from_its_neighbours(placeholder, n_rows):
    random = np.random.default_rng(0)
    x = np.r_[np.full(30, placeholder), random.random(n_rows)]
    y = 100 * (x == placeholder) + random.normal(size=len(x))
    model = weald.GradientBoostingRegressor(n_estimators=10, learning_rate=0.5, random_state=0).fit(
        x[:, None], y
    )
    assert model.predict([[placeholder], [-1.0], [2.0]]) == pytest.approx([100, 0, 0], abs=2)
