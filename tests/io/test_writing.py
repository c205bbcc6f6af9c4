import csv

import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

import weald


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.parquet", "t.feather"])
def test_a_written_table_reads_back(tmp_path, name):
    table = weald.sample_table(200)
    table["seen"] = (table["sold"] + pd.Timedelta("90min")).dt.tz_localize("UTC")
    table['odd, "name"'] = ['a;b\n"c"', "plain"] * 100
    weald.write_table(table, tmp_path / name)
    assert_frame_equal(weald.read_table(tmp_path / name), table, check_dtype=False)


@pytest.mark.parametrize("name", ["t.parquet", "t.feather"])
def test_typed_formats_keep_types_and_the_order_of_levels(tmp_path, name):
    table = pd.DataFrame(
        {
            "size": pd.Categorical(["High", "Low"], ["Low", "Mid", "High"], ordered=True),
            "code": ["1", "2"],
            "label": ["=1+1", " x "],
        }
    )
    weald.write_table(table, tmp_path / name)
    assert_frame_equal(weald.read_table(tmp_path / name), table)


def test_labels_stay_text_in_a_spreadsheet_and_come_back_unchanged(tmp_path):
    labels = ["=1+1", "+44", "-x", "@SUM(A1)", "'=quoted", "'plain", "a;=1"]
    table = pl.DataFrame({"=name": labels, "number": [-1.5] * len(labels)})
    weald.write_table(table, tmp_path / "t.csv")
    with open(tmp_path / "t.csv", newline="") as file:
        header, *rows = csv.reader(file)
    assert not any(row[0].startswith(tuple("=+-@")) for row in [header, *rows])
    assert {row[1] for row in rows} == {"-1.5"}
    assert weald.read_table(tmp_path / "t.csv").to_dict("list") == table.to_dict(as_series=False)


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("earlier")
    with pytest.raises(weald.InputError, match=r"'a' holds list.*Parquet"):
        weald.write_table(pd.DataFrame({"a": [[1], [2]]}), path)
    with pytest.raises(weald.InputError, match=r"\.parquet"):
        weald.write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.xlsx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_column_of_times_is_spelled_one_way_on_any_number_of_threads(tmp_path, monkeypatch):
    monkeypatch.setattr("weald.io.writing.thread_count", lambda: 4)
    times = pd.Series(pd.Timestamp("2021-04-03"), range(5000))
    times[4999] += pd.Timedelta(hours=1)
    weald.write_table(pd.DataFrame({"at": times}), tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert set(lines) == {"at", "2021-04-03 00:00:00", "2021-04-03 01:00:00"}
