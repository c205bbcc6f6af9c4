from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from weald import TableEncoder

TRAIN = {
    "hours": [1.0, None, 3.0, 10.0],
    "age": [1, 2, 4, 8],
    "town": ["Rye", None, "Battle", "Rye"],
    "sold": [datetime(2021, 1, 1), datetime(2021, 1, 8), None, datetime(2021, 1, 29)],
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("fill_gaps", [False, True])
def test_it_is_a_scikit_learn_transformer(fill_gaps):
    encoder = TableEncoder(fill_gaps=fill_gaps)
    estimator_checks.check_estimator(encoder)
    estimator_checks.check_transformer_get_feature_names_out("TableEncoder", encoder)
    estimator_checks.check_transformer_get_feature_names_out_pandas("TableEncoder", encoder)
    estimator_checks.check_set_output_transform("TableEncoder", encoder)


def test_gaps_get_the_medians_of_training_and_flags(frame):
    encoder = TableEncoder(fill_gaps=True).fit(frame(TRAIN))
    later = frame({"hours": [None], "age": [None], "town": ["Hove"], "sold": [None]})
    assert dict(zip(encoder.get_feature_names_out(), encoder.transform(later)[0], strict=True)) == {
        **{"hours": 3, "age": 3, "town": -1, "sold.day": 8, "sold.dayofyear": 8, "sold.elapsed": 7},
        **{"sold.week": 4, "hours.missing": 1, "sold.missing": 1},
    }
    assert encoder.unseen_counts(later) == {"town": 1}
    assert_array_equal(
        encoder.transform(frame(TRAIN)), TableEncoder(fill_gaps=True).fit_transform(frame(TRAIN))
    )


def test_it_feeds_a_model_that_takes_no_gaps(frame):
    model = make_pipeline(TableEncoder(fill_gaps=True), Ridge(1e-6)).fit(frame(TRAIN), TRAIN["age"])
    assert model.score(frame(TRAIN), TRAIN["age"]) > 0.99


def test_set_output_keeps_the_index_and_the_order_of_levels():
    encoder = TableEncoder({"town": ["Rye", "Battle"]}, dtype=np.float32).set_output(transform="pandas")
    encoded = encoder.fit_transform(pd.DataFrame(TRAIN, index=list("wxyz")))
    expected = pd.Series([0, np.nan, 1, 0], list("wxyz"), np.float32, name="town")
    pd.testing.assert_series_equal(encoded["town"], expected)


def test_the_result_never_shares_memory_with_the_input():
    array = np.ones((3, 2))
    assert not np.shares_memory(TableEncoder().fit_transform(array), array)


@pytest.mark.parametrize("n_rows", [20_000, 20_001])
def test_medians_of_long_columns_are_exact(n_rows):
    random = np.random.default_rng(n_rows)
    columns = [random.normal(size=n_rows), np.arange(n_rows) % 2, np.arange(n_rows), np.ones(n_rows)]
    columns += [random.integers(n_values, size=n_rows) for n_values in (2, 3, 10, 100)]
    array = np.transpose(columns)
    array = np.hstack([array, np.where(random.random(array.shape) < 0.3, np.nan, array)])
    assert_array_equal(TableEncoder(fill_gaps=True).fit(array).fills_, np.nanmedian(array, axis=0))
