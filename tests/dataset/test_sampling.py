import numpy as np
import pytest

from weald.dataset.sampling import sample_rows, weighted_order_statistics


@pytest.mark.parametrize("n_rows", [4500, 6000, 9000, 60_000])
@pytest.mark.parametrize("n_series", [2, 3])
def test_a_sample_takes_interleaved_series_alike(n_rows, n_series):
    rows = sample_rows(n_rows, 3000)
    assert (np.diff(rows) > 0).all()
    assert np.bincount(rows % n_series) / 3000 == pytest.approx(1 / n_series, abs=0.03)


def test_weighted_order_statistics_repeat_values_by_their_weight():
    found = weighted_order_statistics(np.array([3.0, 1.0, 2.0, 4.0]), np.array([2.0, 1.0, 1.0, 0.0]))
    assert found.tolist() == [1, 2, 3, 3]
