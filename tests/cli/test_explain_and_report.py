from pathlib import Path

import pytest

import weald


@pytest.fixture
def fitted(run):
    run("fit auctions.csv --target price --log-target --ignore buyer --trees 20 -o m.weald --no-checks")
    weald.write_table(weald.sample_table(200, seed=1), "later.csv")


@pytest.mark.usefixtures("fitted")
def test_explain_gives_importances(run):
    assert "out-of-bag" in run("explain m.weald auctions.csv").out
    assert "by impurity" in run("explain m.weald").out
    assert "200 held-out rows" in run("explain m.weald later.csv -o worth.csv").out
    expected = weald.explain.importance(weald.load("m.weald"), weald.sample_table(200, seed=1)).table
    assert weald.read_table("worth.csv")["importance"].tolist() == pytest.approx(
        expected["importance"].tolist()
    )


@pytest.mark.usefixtures("fitted")
def test_explain_gives_one_rows_reasons(run):
    row = weald.sample_table(200, seed=1)[6:7]
    out = run("explain m.weald later.csv --row 7").out
    assert f"prediction {weald.load('m.weald').predict(row)[0]:,.0f}" in out
    assert row["kind"].iloc[0] in out
    assert "has 200 rows" in run("explain m.weald later.csv --row 0", status=1).err
    assert "Give a file" in run("explain m.weald --row 1", status=1).err


@pytest.mark.usefixtures("fitted")
def test_report_compares_two_files(run):
    run("report m.weald later.csv --train auctions.csv -o r.html --title Auctions")
    page = Path("r.html").read_text(encoding="utf-8")
    assert "<h1>Auctions</h1>" in page
    assert "compared it with the rows scored" in page
    assert "also an input" in run("report m.weald later.csv -o later.csv", status=1).err


@pytest.mark.parametrize("labels", [["No", "Yes"], ["0", "1"], ["007", "x"], ["true", "false"]])
def test_a_files_classes_match_the_models_however_they_are_spelled(run, labels):
    table = weald.sample_table(200)
    table["dear"] = [labels[int(dear)] for dear in table.pop("price") > 45_000]
    table.loc[5, "dear"] = None
    table.to_csv("dear.csv", index=False)
    run("fit dear.csv --target dear --group make --trees 30 -o m.weald --no-checks")
    assert "out-of-bag rows" in run("explain m.weald dear.csv").out


def test_fit_reports_on_the_rows_that_it_scored(run):
    out = run("fit auctions.csv --target buyer --time sold --trees 10 -o m.weald --report r.html").out
    n_held_out = out.split("Holding out the latest ")[1].split()[0]
    assert f"Measured on {n_held_out} rows that the model never saw" in Path("r.html").read_text(
        encoding="utf-8"
    )
    assert weald.load("m.weald").model_.origin.n_rows == 400
    assert "same file" in run("fit auctions.csv --target buyer -o m --report ./m", status=1).err
