import subprocess
import sys

import pandas as pd
import pytest
from matplotlib.figure import Figure

import weald
from weald.cli import main


def test_a_network_is_evaluated_and_explained(network, sales):
    valid = sales[1200:]
    assert weald.evaluate(network, valid).table.loc["r2", "score"] == pytest.approx(network.score(valid))
    assert set(weald.explain.importance(network, valid).table.index[:3]) == {"shop", "region", "size"}
    dependence = weald.explain.partial_dependence(network, valid.dropna(), "size").average.ravel()
    assert dependence[-1] > dependence[0] + 4


def test_the_pictures_show_the_results(network, sales):
    found = network.find_learning_rate(sales, "price")
    ranged, curves, categories = Figure().subplots(3)
    assert found.plot(ranged).lines[-1].get_xdata()[0] == found.suggestion
    assert list(weald.plot.losses(network, ax=curves).lines[0].get_ydata()) == list(network.train_loss_)
    assert len(network.embedding("shop").plot(categories).collections[0].get_offsets()) == 30
    assert {name.get_text() for name in categories.texts} <= set(sales.shop)


@pytest.mark.usefixtures("quick")
def test_the_command_line_fits_a_network(sales, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sales.to_csv("sales.csv", index=False)
    fit = "fit sales.csv --target price --model network --set epochs=4 --set layers=[32] -o model.weald"
    assert main([*fit.split(), "--report", "report.html"]) == 0
    assert main(["predict", "model.weald", "sales.csv", "-o", "out.csv"]) == 0
    assert pd.read_csv("out.csv").iloc[:, -1].corr(sales.price) > 0.8


def test_without_pytorch_a_saved_network_predicts_and_a_new_one_says_what_to_install(
    network, sales, tmp_path
):
    network.save(tmp_path / "model.weald")
    sales[:5].to_parquet(tmp_path / "rows.parquet")
    script = """
import sys
class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name="torch")
sys.meta_path.insert(0, NoTorch())
import weald
rows = weald.read_table("rows.parquet")
print(weald.load("model.weald").predict(rows)[0])
try:
    weald.neural.NetworkRegressor().fit(rows, "price")
except ImportError as error:
    print(error)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    prediction, advice = done.stdout.splitlines()
    assert float(prediction) == pytest.approx(network.predict(sales[:5])[0])
    assert 'pip install "weald[neural]"' in advice


@pytest.mark.usefixtures("quick")
def test_compare_gains_two_models(sales):
    table = sales[:240].assign(weight=[1, 2] * 120)
    found = weald.compare(
        table, "price", networks=True, sample_weight="weight", target_transform="log", time_limit=1, n_jobs=1
    )
    errors = found.table["rmsle"]
    assert errors[["network", "forest on embeddings"]].max() < 0.7 * errors["mean"]
