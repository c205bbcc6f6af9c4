import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example with no arguments in an empty folder, and gives what it printed and what it drew."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name):
        monkeypatch.setattr(sys, "argv", [f"{name}.py"])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        printed = " ".join(capsys.readouterr().out.split())
        return printed, {picture.stem for picture in Path("pictures", name).glob("*.png")}

    return run


def test_auctions_are_scored_on_training_out_of_bag_and_later_rows(run):
    printed, pictures = run("auctions")
    assert all(f"rmsle {rows}" in printed for rows in ("train", "out-of-bag", "held-out"))
    assert "generated data" in printed
    assert "Low < Medium < High" in printed
    assert pictures == {"tree", "trees", "leaves"}


def test_entropy_trees_match_the_published_figures_on_iris(run):
    printed, pictures = run("classes")
    assert "depth 1 train 64.76% test 71.11%" in printed
    assert "depth 3 train 95.24% test 97.78%" in printed
    assert len(pictures) == 7


def test_the_leaking_split_is_caught_before_a_forest_grows_on_embeddings(run):
    pytest.importorskip("torch")
    printed, pictures = run("embeddings")
    assert "Audit: 1 leak" in printed
    assert "forest on embeddings held-out RMSLE 0." in printed
    assert pictures == {"learning-rate", "losses", "embedding"}


def test_one_tree_learns_house_prices_by_heart(run):
    printed, pictures = run("houses")
    assert "tree train RMSE 0 R² 1.000" in printed
    assert pictures == {"predicted", "residuals", "both"}


def test_one_rule_picks_the_passengers_sex(run):
    printed, pictures = run("titanic")
    assert "column Sex Sex is" in printed
    assert len(pictures) == 6
