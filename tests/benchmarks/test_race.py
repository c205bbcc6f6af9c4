import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

import weald

ROOT = Path(__file__).parents[2]


def run_race(folder, *options):
    command = [sys.executable, "-m", "benchmarks.race", folder, "--out", folder, *options]
    subprocess.run(command, cwd=ROOT, check=True)


def test_a_race_writes_its_results_and_a_second_run_adds_to_them(tmp_path):
    weald.sample_table(500).to_parquet(tmp_path / "sales.parquet")
    entry = {"name": "sales", "features": 9, "train_rows": 400, "target": "price", "task": "regression"}
    entry |= {"log_target": True, "time": "sold", "credit": "generated", "use": "report"}
    (tmp_path / "catalog.json").write_text(json.dumps([entry]))
    for entrant in "sklearn", "weald":
        run_race(tmp_path, "--race", "tree", "--entrants", entrant)

    results = pd.read_csv(tmp_path / "tree.csv", index_col="entrant")
    assert results["status"].to_dict() == {"sklearn": "ok", "weald": "ok"}
    assert 0.8 < results["error"]["weald"] / results["error"]["sklearn"] < 1.25
    assert "| sales | sklearn |" in (tmp_path / "tree.md").read_text()
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")


def test_the_summary_takes_report_tables_and_the_better_variant_of_a_peer(tmp_path):
    # Each table's use, and the errors of weald, CatBoost, and CatBoost with identifiers as categories.
    tables = {
        "a": ("report", 1.0, 1.0, 0.8),
        "b": ("report", 0.9, 1.0, 3.0),
        "c": ("report", 0.024, 1.0, 1.0),
        "tuned": ("develop", 0.001, 1.0, 1.0),
    }
    size = {"features": 1, "train_rows": 1, "task": "regression", "credit": "generated"}
    catalog = [size | {"name": name, "use": use} for name, (use, *_) in tables.items()]
    (tmp_path / "catalog.json").write_text(json.dumps(catalog))
    rows = [
        {"table": name, "entrant": entrant, "fit_seconds": 1, "predict_seconds": 1, "error": error}
        for name, (_, *errors) in tables.items()
        for entrant, error in zip(["weald", "catboost", "catboost+ids"], errors, strict=True)
    ]
    pd.DataFrame(rows).assign(status="ok").to_csv(tmp_path / "auto.csv", index=False)
    run_race(tmp_path, "--race", "auto", "--entrants", "")

    page = (tmp_path / "auto.md").read_text()
    assert "| weald | catboost | 0.900 | 0.300 | 2 of 3 | **1.250** on `a` |" in page
    assert "tuned" not in page


def test_peers_get_numbers_written_as_text_and_integer_identifiers_typed(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks.tables import Table

    row = pd.Series(range(60))
    features = pd.DataFrame({"store": row % 12, "flag": row % 2, "serial": row})
    features = features.assign(charge=["1.5", " "] * 30, size=["1", "large"] * 30)
    frame = Table("generated", features, row.to_numpy(), 48, False).with_identifiers

    assert list(frame.select_dtypes("category")) == ["size", "store_category"]
    assert frame["store"].equals(features["store"])
    assert (frame["charge"].sum(), frame["charge"].count()) == (45, 30)
