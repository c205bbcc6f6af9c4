import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

import weald


def test_a_race_writes_its_results_and_a_second_run_adds_to_them(tmp_path):
    weald.sample_table(500).to_parquet(tmp_path / "sales.parquet")
    entry = {"name": "sales", "features": 9, "train_rows": 400, "target": "price", "task": "regression"}
    entry |= {"log_target": True, "time": "sold", "credit": "generated", "use": "develop"}
    (tmp_path / "catalog.json").write_text(json.dumps([entry]))
    for entrant in "sklearn", "weald":
        options = [tmp_path, "--race", "tree", "--entrants", entrant, "--out", tmp_path]
        subprocess.run(
            [sys.executable, "-m", "benchmarks.race", *options], cwd=Path(__file__).parents[2], check=True
        )

    results = pd.read_csv(tmp_path / "tree.csv", index_col="entrant")
    assert results["status"].to_dict() == {"sklearn": "ok", "weald": "ok"}
    assert 0.8 < results["error"]["weald"] / results["error"]["sklearn"] < 1.25
    assert "| sales | develop | sklearn |" in (tmp_path / "tree.md").read_text()
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")
