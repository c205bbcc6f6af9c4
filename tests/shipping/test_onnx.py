import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import weald


@pytest.fixture
def exported(tmp_path):
    def export(model, **options):
        weald.export.to_onnx(model, tmp_path / "model.onnx", **options)
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        return onnxruntime.InferenceSession(tmp_path / "model.onnx")

    return export


def test_onnxruntime_predicts_as_the_model_does(model, new_rows, exported):
    outputs = exported(model).run(None, weald.export.onnx_inputs(model, new_rows))
    expected = model.predict(new_rows)
    if not hasattr(model, "classes_"):
        np.testing.assert_allclose(outputs[0], expected, rtol=1e-9)
        return
    shares = model.predict_proba(new_rows)
    np.testing.assert_array_equal(np.transpose(outputs[::2]).reshape(expected.shape), expected)
    for got, wanted in zip(outputs[1::2], shares if isinstance(shares, list) else [shares], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=1e-15)


def test_categories_and_dates_are_read_inside_the_graph(exported):
    table = weald.sample_table(300).rename(columns={"hours": "prediction", "make": "v1"})
    table["grade"] = pd.Categorical(table["year_made"] % 4)
    model = weald.RandomForestClassifier(5, random_state=0, ignore="price").fit(table, "buyer")
    session = exported(model)
    table = table.astype({"grade": float}).astype({"grade": str})
    table["kind"] = "  " + table["kind"] + " "
    table["region"], table.loc[:20, "v1"] = "", "unheard of"
    inputs = {
        name: table[name].fillna("").to_numpy(object)
        for name in ("kind", "v1", "region", "condition", "grade")
    }
    inputs |= {name: table[name].to_numpy(float) for name in ("year_made", "prediction", "has_cab")}
    inputs["sold"] = (table["sold"] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    np.testing.assert_allclose(
        session.run(["probabilities"], inputs)[0], model.predict_proba(table), atol=1e-12
    )
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes_.tolist()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_model_of_an_array_takes_one_tensor(dtype, exported):
    X = np.random.default_rng(0).normal(size=(200, 4)).astype(dtype)
    X[::7, 2] = np.nan
    model = weald.RandomForestRegressor(4, ignore=1).fit(X, X[:, 0] + np.isnan(X[:, 2]))
    np.testing.assert_allclose(
        exported(model, dtype=dtype).run(None, {"X": X})[0], model.predict(X), rtol=1e-9
    )
    assert weald.export.onnx_inputs(model, X)["X"].shape == X.shape


def test_a_constant_model_is_exported(exported):
    table = pd.DataFrame({"a": ["x", "y"]})
    for value in (0.0, 2.5):
        model = weald.DecisionTreeRegressor().fit(table, [value, value])
        assert exported(model).run(None, weald.export.onnx_inputs(model, table))[0].tolist() == [value] * 2


def test_what_onnx_cannot_hold_is_refused_and_no_file_is_left(tmp_path):
    model = weald.DecisionTreeRegressor().fit(pd.DataFrame({"id": [2**60, 2**60 + 1]}), [0, 1])
    with pytest.raises(weald.InputError, match="Column 'id' holds integers"):
        weald.export.to_onnx(model, tmp_path / "model.onnx")
    with pytest.raises(weald.InputError, match=r"weald\.load"):
        weald.export.to_onnx("model.weald", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_units_words_clocks_and_other_forms_are_read_as_in_a_batch(exported, written):
    model, later = written
    session, inputs = exported(model), weald.export.onnx_inputs(model, later)
    np.testing.assert_allclose(session.run(None, inputs)[0], model.predict(later), rtol=1e-9)
    later = later[later["town"] != "sT\u2009iVES"]  # The graph knows the usual forms only.
    raw = {"depth": later["depth"].to_numpy(), "town": later["town"].fillna("").to_numpy(object)}
    outputs = session.run(None, weald.export.onnx_inputs(model, later) | raw)
    np.testing.assert_allclose(outputs[0], model.predict(later), rtol=1e-9)
