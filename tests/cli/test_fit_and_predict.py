import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import weald
from weald.io import delimited

FIT = "fit auctions.csv --trees 20 --seed 0 -o m.weald"


def test_fit_scores_out_of_bag_and_predict_matches_the_library(run):
    out = run(f"{FIT} --target price --log-target --ignore buyer,region").out
    assert "Regression" in out
    assert "out-of-bag" in out.lower()
    assert "forecast" in out
    run("predict m.weald auctions.csv --keep make,price -o p.csv")
    table, written = weald.read_table("auctions.csv"), weald.read_table("p.csv")
    assert list(written) == ["make", "price", "predicted_price"]
    expected = weald.load("m.weald").predict(table.drop(columns=["buyer", "region"]))
    np.testing.assert_allclose(written["predicted_price"], expected, rtol=1e-6)
    assert np.corrcoef(expected, table["price"])[0, 1] > 0.9


def test_classes_get_probabilities_and_the_prediction_comes_last(run):
    assert "Classification" in run(f"{FIT} --target buyer").out
    run("predict m.weald auctions.csv --probabilities -o p.parquet")
    written = weald.read_table("p.parquet")
    assert list(written) == ["probability_contractor", "probability_dealer", "probability_exporter", "buyer"]
    assert written.iloc[:, :3].idxmax(axis=1).tolist() == ("probability_" + written["buyer"]).tolist()


@pytest.mark.parametrize(
    ("labels", "option", "task"),
    [
        (["No", "Yes"], "", "Classification"),
        (["0", "1"], "", "Classification"),
        (["0", "1"], "--task regression", "Regression"),
        (["0.5", "1.5"], "", "Regression"),
    ],
)
def test_the_target_decides_the_task_and_labels_keep_their_spelling(run, labels, option, task):
    Path("t.csv").write_text("x,y\n" + f"1,{labels[0]}\n2,{labels[1]}\n" * 30 + "3,\n")
    ran = run(f"fit t.csv --target y --trees 20 --no-refine --min-samples-leaf 1 -o m.weald {option}")
    assert task in ran.out
    assert "Left out 1 row" in ran.err
    assert run("predict m.weald t.csv").out.split()[:3] == ["y", *labels]


def test_a_stray_word_in_a_numeric_target_is_not_taken_for_a_class(run):
    Path("t.csv").write_text("x,y\n" + "1,2.5\n" * 30 + "2,about 3\n")
    assert "about 3" in run("fit t.csv --target y", status=1).err


def test_time_scores_the_latest_rows_and_saves_a_fit_on_all(run):
    out = run(f"{FIT} --target price --time sold").out
    assert "held-out" in out.lower()
    first, second = map(int, re.findall(r"Fitted on (\d+) rows", out))
    assert first < second == 400


def test_a_validation_file_that_repeats_training_rows_is_called_a_leak(run):
    weald.write_table(weald.sample_table(400).tail(100), "valid.parquet")
    assert "Leaks" in run(f"{FIT} --target price --valid valid.parquet").out
    assert "Leaks" not in run(f"{FIT} --target price --valid valid.parquet --no-checks").out


def test_rows_of_no_weight_teach_nothing_and_the_weight_is_no_feature(run):
    Path("t.csv").write_text("x,w,y\n" + "1,1,0.5\n1,0,100\n" * 30)
    run("fit t.csv --target y --weight w --trees 5 -o m.weald")
    Path("new.csv").write_text("x\n1\n")
    assert float(run("predict m.weald new.csv").out.split()[1]) == pytest.approx(0.5)


def test_set_reaches_any_parameter(run):
    run(f"{FIT} --target price --set max_depth=1 --set refine=false --set n_estimators=1")
    assert len(set(run("predict m.weald auctions.csv").out.split()[1:])) == 2
    assert "'max_depth'" in run(f"{FIT} --target price --set max_dept=1", status=1).err


def test_one_row_is_read_by_the_training_files_spellings(run):
    rows = [
        f"{day:02}/{month:02}/2021;{day},{month}5;{day * month}\n" for month in (3, 4) for day in range(1, 29)
    ]
    Path("t.csv").write_text("day;size;y\n" + "".join(rows))
    run("fit t.csv --target y --trees 20 -o m.weald")
    Path("one.csv").write_text("SIZE;day\n4,350;04/03/2021\n")
    assert run("predict m.weald one.csv").out.split()[1] == run("predict m.weald t.csv").out.split()[4]
    Path("us.csv").write_text("size,day\n4.350,03/04/2021\n")
    respelled = run("predict m.weald us.csv --decimal . --type day=%m/%d/%Y")
    assert respelled.out == run("predict m.weald one.csv").out


def test_ambiguous_dates_name_the_option_unless_they_are_ignored(run):
    Path("t.csv").write_text("day,x,y\n" + "03/04/2021,1,0.5\n05/04/2021,2,1.5\n" * 20)
    assert '--type "day=%d/%m/%Y"' in run("fit t.csv --target y", status=1).err
    run("fit t.csv --target y --trees 5 --type day=%d/%m/%Y")
    run("fit t.csv --target y --trees 5 --ignore day")


def test_batches_from_a_pipe_keep_their_order_and_a_late_fault_leaves_no_file(run, monkeypatch):
    run(f"{FIT} --target price")
    whole = run("predict m.weald auctions.csv").out
    header, rows = Path("auctions.csv").read_bytes().split(b"\n", 1)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(header + b"\n" + rows * 12)))
    assert run("predict m.weald -").out.split()[1:] == whole.split()[1:] * 12

    Path("bad.csv").write_bytes(header + b"\n" + rows * 12 + b"soon" + rows[10:])
    Path("p.csv").write_text("earlier")
    assert "'sold', row 4801" in run("predict m.weald bad.csv -o p.csv", status=1).err
    assert Path("p.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["auctions.csv", "bad.csv", "m.weald", "p.csv"]


def test_predict_names_what_is_missing_or_new(run):
    run(f"{FIT} --target price")
    table = weald.sample_table(400)
    weald.write_table(table.drop(columns="hours"), "less.csv")
    weald.write_table(table.assign(make="Newby"), "new.csv")
    weald.write_table(table.head(0), "none.csv")
    assert "'hours'" in run("predict m.weald less.csv", status=1).err
    assert "'make' (400 rows)" in run("predict m.weald new.csv").err
    assert run("predict m.weald none.csv").out == "price\n"
    assert "classes" in run("predict m.weald new.csv --probabilities", status=1).err
    assert "model" in run("predict auctions.csv new.csv", status=1).err


def test_predict_starts_without_scikit_learn(run):
    run(f"{FIT} --target price")
    script = "import sys; from weald.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    out = subprocess.check_output(
        [sys.executable, "-c", script, "predict", "m.weald", "auctions.csv"], text=True
    )
    assert out.startswith("price\n")
    assert "sklearn" not in out.split()


def test_the_demo_says_that_its_table_is_generated_and_scores_it(run):
    out = run("demo --rows 500 --save demo.csv").out
    assert "Generated" in out
    assert "held-out" in out.lower()
    assert len(weald.read_table("demo.csv")) == 500


def test_without_bags_there_is_no_out_of_bag_score(run):
    assert "there is no score" in run(f"{FIT} --target price --set bootstrap=false").out


def test_intervals_and_sets_stand_before_the_prediction(run):
    run(f"{FIT} --target price")
    assert "such as 0.9" in run("predict m.weald auctions.csv --interval 90", status=1).err
    run("predict m.weald auctions.csv --interval 0.9 -o p.csv")
    written = weald.read_table("p.csv")
    assert list(written) == ["price_lower", "price_upper", "price"]
    model, table = weald.load("m.weald"), weald.read_table("auctions.csv")
    np.testing.assert_allclose(
        written, np.column_stack([model.predict_interval(table), model.predict(table)])
    )

    run(f"{FIT} --target buyer")
    run("predict m.weald auctions.csv --interval 0.9 -o p.csv")
    written = weald.read_table("p.csv")
    model = weald.load("m.weald")
    assert list(written["buyer_set"].fillna("")) == [
        "|".join(model.classes_[row]) for row in model.predict_set(table)
    ]
    assert written["buyer_set"].str.contains("|", regex=False).any()


def test_a_model_fitted_in_python_reads_a_files_decimal_commas(run):
    Path("t.csv").write_text("x;z;y\n" + "1,125;0,5;1,5\n2,125;0,5;2,5\n" * 30)
    model = weald.RandomForestRegressor(n_estimators=5, refine=False).fit(weald.read_table("t.csv"), "y")
    model.save("m.weald")
    assert run("predict m.weald t.csv").out.split()[1:3] == ["1.5", "2.5"]


def test_thousands_points_are_not_read_as_the_training_files_decimals(run):
    Path("t.csv").write_text("year,y\n" + "2001,0.5\n2020,1.5\n" * 30)
    run("fit t.csv --target y --trees 5 --no-refine -o m.weald")
    Path("new.csv").write_text("id;year\na;2.020\n")
    assert "--decimal ," in run("predict m.weald new.csv", status=1).err
    assert run("predict m.weald new.csv --decimal ,").out.split() == ["y", "1.5"]


@pytest.mark.parametrize("output", ["p.feather", "p.parquet"])
def test_kept_categories_may_differ_between_batches(run, output):
    run(f"{FIT} --target price")
    table = weald.sample_table(400)
    table["lot"] = [f"lot {row}" for row in range(400)]
    halves = [pa.table(half.astype({"lot": "category"})) for half in (table[:200], table[200:])]
    with pq.ParquetWriter("lots.parquet", halves[0].schema.remove_metadata()) as writer:
        for half in halves:
            writer.write_table(half)
    run(f"predict m.weald lots.parquet --keep lot -o {output}")
    kept = weald.read_table(output)["lot"]
    assert kept.dtype == "category"
    assert list(kept) == list(table["lot"])


def test_the_options_for_quotes_and_header_rows_reach_the_reader(run):
    Path("t.tsv").write_text('title\tsize\n\tcm\n"Best\t1\nPan 12"\t2\nLoud\t3\n')
    assert "size cm" in run("describe t.tsv --no-quotes --header-row 1 --header-row 2").out
    assert "--no-quotes" in run("describe t.tsv --header-row 1 --header-row 2", status=1).err


def test_a_declared_number_is_missing_in_the_target_however_it_is_spelled(run):
    Path("t.csv").write_text("x,y\n" + "1,0.50\n9,10.50\n9,-999.90\n" * 30)
    assert "Left out 30 rows" in run("fit t.csv --target y --trees 5 --missing -999.9 -o m.weald").err
    assert "Left out 30 rows" in run("explain m.weald t.csv").err


def test_declared_missing_values_reach_the_target_and_later_files(run):
    Path("t.csv").write_text("x,z,y\n" + "1,0,0.5\n9,0,10.5\n,0,10.5\n-9999,0,10.5\n1,0,withheld\n" * 30)
    assert "'withheld'" in run("fit t.csv --target y --task regression", status=1).err
    ran = run("fit t.csv --target y --trees 5 --no-refine --missing withheld --missing x=-9999 -o m.weald")
    assert "Left out 30 rows" in ran.err
    Path("new.csv").write_text("x,z\n-9999,0\n1,0\n-1,0\n")
    assert run("predict m.weald new.csv").out.split()[1:] == ["10.5", "0.5", "0.5"]
    assert run("predict m.weald new.csv --missing -1 --keep x").out.split()[-1] == "-1,10.5"
    assert "Left out 30 rows" in run("explain m.weald t.csv").err
    assert "Did you mean 'x'" in run("describe t.csv --missing X=0", status=1).err


def test_a_word_in_a_numeric_target_is_named(run):
    Path("t.csv").write_text("x,y\n" + "".join(f"{n},{n / 7}\n" for n in range(99)) + "2,withheld\n")
    assert "--missing 'withheld'" in run("fit t.csv --target y", status=1).err
