"""An operation written in one class works in batches, single rows, model files and exports."""

import sqlite3
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import weald
from weald.errors import InputError
from weald.model.file import load_model, save_model
from weald.table.encode import encode, learn
from weald.table.features import Combination, Number, NumberFormula, TextFunction, null_if
from weald.table.row import RowEncoder
from weald.table.schema_records import read_schema, schema_record


class Ratio(Combination):
    operation = "test ratio"

    def compute(self, top, bottom):
        return top / null_if(bottom, 0.0)


class Square(NumberFormula):
    operation = "test square"

    def compute(self, value):
        return value * value


class ConstantsFirst(NumberFormula):
    operation = "test constants first"

    def compute(self, value):
        return -(1 - 2 * (3 + 100 / value))


@dataclass(frozen=True)
class LengthScore(TextFunction):
    operation = "test length score"
    export_remedy = "Turn its words off."

    weights: np.ndarray

    def compute(self, texts):
        return pc.utf8_length(texts).to_numpy(zero_copy_only=False) * self.weights[0]


TABLE = pd.DataFrame(
    {
        "price": pd.array([6, 1, None, 100_000, 5, 9], "Int32"),
        "area": [2.0, 0.0, 1.0, 8.0, np.nan, 4.0],
        "title": ["flat", " big house ", None, "", "flat", "barn"],
    }
)
RATIO = Ratio(0, "price/area", (Number(0, "price"), Number(1, "area")))
SQUARE = Square(0, "price squared")
LENGTH = LengthScore(2, "title.length", np.array([0.5]))


def model_on(feature):
    """A tree that splits on the feature alone."""
    schema = replace(learn(TABLE)[0], features=(feature,))
    model = weald.DecisionTreeRegressor(min_samples_leaf=1).fit(encode(schema, TABLE), np.arange(6.0)).model_
    return replace(model, schema=schema)


def test_batches_and_rows_agree():
    schema = learn(TABLE)[0].with_features([RATIO, LENGTH, SQUARE])
    later = TABLE.assign(title=["never seen", *TABLE.title[1:]])
    matrix = encode(schema, later, dtype=np.float64)
    assert_array_equal(matrix[:, 3], [3, np.nan, np.nan, 12_500, np.nan, 2.25])
    assert_array_equal(matrix[:, 4], [5, 4.5, np.nan, np.nan, 2, 2])
    assert_array_equal(matrix[:, 5], [36, 1, np.nan, 1e10, 25, 81])
    assert_array_equal(list(map(RowEncoder(schema), later.to_dict("records"))), matrix)


@pytest.mark.parametrize("feature", [RATIO, SQUARE, LENGTH])
def test_it_is_saved_with_the_model(feature, tmp_path):
    save_model(model := model_on(feature), tmp_path / "model.weald")
    assert_array_equal(load_model(tmp_path / "model.weald").predict(TABLE), model.predict(TABLE))


@pytest.mark.parametrize("feature", [RATIO, SQUARE, ConstantsFirst(0, "constants first")])
def test_exports_compute_formulas(feature, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    from weald.export import onnx_inputs, to_onnx, to_sql

    model = model_on(feature)
    expected = model.predict(TABLE)
    assert len(set(expected)) > 2
    database = sqlite3.connect(":memory:")
    TABLE.to_sql("sales", database)
    assert_allclose(np.ravel(database.execute(to_sql(model, "sales", "sqlite")).fetchall()), expected)
    database.close()
    to_onnx(model, tmp_path / "model.onnx")
    session = runtime.InferenceSession(str(tmp_path / "model.onnx"))
    assert_allclose(session.run(None, onnx_inputs(model, TABLE))[0], expected)


def test_exports_refuse_a_text_function_by_name(tmp_path):
    export = pytest.importorskip("weald.export")
    refusal = r"cannot compute the feature 'title.length' \(test length score\) of column 'title'. Turn its"
    with pytest.raises(InputError, match=f"DuckDB {refusal}"):
        export.to_sql(model_on(LENGTH), "sales")
    with pytest.raises(InputError, match=f"ONNX {refusal}"):
        export.to_onnx(model_on(LENGTH), tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"operation": "cube"}, "feature operation 'cube'. Upgrade weald"),
        ({"inputs": []}, "damaged"),
        ({"inputs": [{"operation": "number", "source": 2, "name": "title"}]}, "damaged"),
        ({"source": 1}, "damaged"),
    ],
)
def test_a_stored_operation_is_checked(change, message):
    record = schema_record(learn(TABLE)[0].with_features([RATIO]))
    record["features"][-1] |= change
    with pytest.raises(InputError, match=message):
        read_schema(record)
