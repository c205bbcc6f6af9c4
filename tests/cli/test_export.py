import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime

import weald


def test_a_saved_model_is_exported_in_both_formats(run):
    run("fit auctions.csv --target price --log-target --trees 5 -o model.weald")
    model, table = weald.load("model.weald"), weald.read_table("auctions.csv")

    run("export model.weald -o model.onnx")
    outputs = onnxruntime.InferenceSession("model.onnx").run(None, weald.export.onnx_inputs(model, table))
    np.testing.assert_allclose(outputs[0], model.predict(table))

    run("export model.weald --table main.auctions --keep sold,make -o model.sql")
    query = run("export model.weald --table main.auctions --keep sold,make").out
    assert Path("model.sql").read_text(encoding="utf-8") == query
    with duckdb.connect() as connection:
        result = connection.execute(f"CREATE TABLE auctions AS FROM 'auctions.csv'; {query}").df()
    assert list(result) == ["sold", "make", "price"]
    np.testing.assert_allclose(result["price"], model.predict(table))


def test_an_unclear_export_says_what_to_give(run):
    assert "--table NAME" in run("export model.weald", status=1).err
    assert ".onnx or .sql" in run("export model.weald -o model.txt", status=1).err
    assert "are for SQL" in run("export model.weald -o model.onnx --table t", status=1).err


def test_without_the_extra_the_error_says_what_to_install():
    script = "import sys, weald.cli; sys.modules['onnx'] = None; sys.exit(weald.cli.main(['export', 'm']))"
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 1
    assert ran.stderr.startswith("Error:")
    assert 'pip install "weald[export]"' in ran.stderr
