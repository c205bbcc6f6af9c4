"""Changes to a table that say nothing new about the target, and how far each may move a model.

Identical, bit for bit: the table's container or file, the order of rows and columns at prediction, rows of weight
zero, the weights' scale by a power of two.
Identical but for rounding: the classes' names, the target's scale by a power of two.
Within noise, since random draws and ties fall otherwise: the order of the training rows or columns, any other scale or
shift of the target, a constant, copied or identifier column.
"""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import weald

# On the distance from the truth, beyond its range over five seeds. It is far more sensitive than a score.
ERROR_FACTOR = 1.25
MEAN_SHIFT = 0.1  # Of the targets' standard deviation: three standard errors of the mean of 1,000 rows.
SCORE_SHIFT = 0.04
COVERAGE_SHIFT = 0.04


def assert_within_noise(case, answers):
    _, y, truth = case.fresh
    error, *usual = (np.sqrt(np.mean((one - truth) ** 2)) for one in (answers, *case.reseeded))
    assert min(usual) / ERROR_FACTOR < error < max(usual) * ERROR_FACTOR
    assert answers.mean(axis=0) == pytest.approx(
        np.mean(case.reseeded, axis=(0, 1)), abs=MEAN_SHIFT * y.std()
    )


def assert_reports_within_noise(case, model, table):
    """What a model says of itself: its out-of-bag score and its intervals."""
    if hasattr(case.model, "oob_score_"):
        assert model.oob_score_ == pytest.approx(case.model.oob_score_, abs=SCORE_SHIFT)
    if hasattr(model, "predict_interval") and case.draw is None:
        (low, high), y = model.predict_interval(table, 0.9).T, case.fresh[1]
        assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=COVERAGE_SHIFT)


def test_every_public_model_is_tested(families):
    models = {name for name in weald.__all__ if name.endswith(("Regressor", "Classifier"))}
    assert {name.removesuffix("Regressor").removesuffix("Classifier") for name in models} <= families


def through_file(suffix):
    def convert(table, folder):
        weald.write_table(table, folder / f"table.{suffix}")
        return weald.read_table(folder / f"table.{suffix}")

    return convert


CONTAINERS = {
    "polars": lambda table, _: pl.from_pandas(table),
    "arrow": lambda table, _: pa.Table.from_pandas(table),
    "csv": through_file("csv"),
    "parquet": through_file("parquet"),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_container_changes_no_bit(case, container, tmp_path):
    (table, y), convert = case.training, CONTAINERS[container]
    assert (case.answers(case.model, convert(case.fresh[0], tmp_path)) == case.expected).all()
    if case.draw is None:  # Parameters play no part in reading a table.
        model = case.new().fit(convert(table, tmp_path), y)
        assert (case.answers(model, case.fresh[0]) == case.expected).all()


def test_the_order_of_rows_and_columns_at_prediction_changes_no_bit(case):
    answers = case.answers(case.model, case.fresh[0].iloc[::-1, ::-1])[::-1]
    np.testing.assert_allclose(answers, case.expected, rtol=0, atol=1e-5 if case.family == "Network" else 0)


def test_rows_of_weight_zero_and_the_scale_of_weights_change_no_bit(case):
    (table, y), (others, wrong, _) = case.training, case.fresh
    weights = np.random.default_rng(0).integers(1, 4, len(y)).astype(float)
    expected = case.answers(case.new().fit(table, y, weights), others)
    more = pd.concat([others[:50].assign(shop="closed", a=99.0), table], ignore_index=True)
    model = case.new().fit(more, np.r_[wrong[:50], y], np.r_[np.zeros(50), weights / 1024])
    assert (case.answers(model, others) == expected).all()


def test_renaming_the_classes_changes_no_probability(classification_case):
    case = classification_case
    (table, y), names = case.training, np.array(["z", "a", "m"][: case.n_classes])
    model = case.new().fit(table, names[y])
    assert model.classes_.tolist() == sorted(names)
    answers = case.answers(model, case.fresh[0])[:, np.searchsorted(model.classes_, names)]
    if case.family == "Network":  # Its first weights are drawn by the classes' places.
        assert_within_noise(case, answers)
    else:
        np.testing.assert_allclose(answers, case.expected, atol=1e-5)


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**30])
def test_a_power_of_two_scales_every_prediction(regression_case, scale):
    case = regression_case
    model = case.new().fit(case.training[0], case.training[1] * scale)
    np.testing.assert_allclose(case.answers(model, case.fresh[0]) / scale, case.expected, atol=1e-6)


@pytest.mark.parametrize(("scale", "shift"), [(-0.37, 0), (1, 1e9)])
def test_another_scale_or_a_shift_moves_predictions_by_noise(regression_case, scale, shift):
    case = regression_case
    model = case.new().fit(case.training[0], case.training[1] * scale + shift)
    assert_within_noise(case, (case.answers(model, case.fresh[0]) - shift) / scale)


def interleaved(y):
    """The least and the greatest targets take turns, as two series do."""
    return np.argsort(y, kind="stable").reshape(2, -1).T.ravel()


ORDERS = {
    "shuffled": lambda y: np.random.default_rng(0).permutation(len(y)),
    "reversed": lambda y: np.arange(len(y))[::-1],
    "sorted": lambda y: np.argsort(y, kind="stable"),
    "sorted downward": lambda y: np.argsort(-y, kind="stable"),
    "interleaved": interleaved,
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_of_the_rows_moves_predictions_by_noise(case, order):
    table, y = case.training
    rows = ORDERS[order](y)
    model = case.new().fit(table.iloc[rows], y[rows])
    assert_within_noise(case, case.answers(model, case.fresh[0]))
    assert_reports_within_noise(case, model, case.fresh[0])


COLUMNS = {
    "reordered": lambda table, _: table.iloc[:, ::-1],
    "constant": lambda table, _: table.assign(one=1.0, same="text", none=np.nan).iloc[:, ::-1],
    "copied": lambda table, _: table.assign(copy=table["a"]),
    "number identifier": lambda table, first: table.assign(
        id=np.random.default_rng(first).choice(10**9, len(table), replace=False)
    ),
    "text identifier": lambda table, first: table.assign(
        id=[f"r{first + row}x" for row in range(len(table))]
    ),
}


@pytest.mark.parametrize("change", COLUMNS)
def test_columns_that_say_nothing_new_move_predictions_by_noise(case, change):
    table, y = case.training
    model, fresh = case.new().fit(COLUMNS[change](table, 0), y), COLUMNS[change](case.fresh[0], len(y))
    assert_within_noise(case, case.answers(model, fresh))
    assert_reports_within_noise(case, model, fresh)
