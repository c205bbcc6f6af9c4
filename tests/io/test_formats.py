"""What Parquet, Feather, JSON Lines and workbooks store comes back as it was meant."""

import io
import json
from datetime import datetime, time, timedelta

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import weald
from weald.io.writing import write_batches


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_sparks_timestamps_reach_far_dates(tmp_path):
    dates = [datetime(1500, 1, 1), datetime(2021, 1, 1, 0, 0, 0, 7), datetime(9999, 12, 31)]
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"at": dates}), path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert weald.read_table(path)["at"].tolist() == dates


@pytest.mark.parametrize("first", [2**53, 2**63 - 2, 2**63, 2**64, -(2**63) - 4])
def test_long_integers_in_json_lines_keep_every_digit(read, small_blocks, first):
    ids = [1] * 5 + [first + step for step in range(4)]
    table = read("".join(json.dumps({"id": n, "x": 0.5}) + "\n" for n in ids))
    assert list(map(int, table["id"])) == ids


@pytest.mark.parametrize("name", ["t.parquet", "t.feather"])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "categories", [[30, 10, 20], [2.5, 0.5, 1.5], list(pd.to_datetime(["2022", "2020", "2021"]))]
)
def test_categories_of_any_type_keep_their_order(tmp_path, name, ordered, categories):
    table = pd.DataFrame({"grade": pd.Categorical.from_codes([1, 0, -1, 1], categories, ordered)})
    weald.write_table(table, tmp_path / name)
    assert_frame_equal(weald.read_table(tmp_path / name), table)


def test_numbered_categories_that_pandas_saved_are_categories(tmp_path):
    pd.DataFrame({"shop": pd.Categorical([7, 3, 7])}).to_parquet(tmp_path / "t.parquet")
    shops = weald.read_table(tmp_path / "t.parquet")["shop"]
    assert (shops.dtype, list(shops)) == ("category", [7, 3, 7])


@pytest.mark.parametrize("name", ["t.parquet", "t.feather", "t.csv"])
def test_batches_may_each_have_their_own_categories(tmp_path, name):
    words = [["b", "a", "b"], ["c", None, "a"]]
    batches = [pa.table({"word": pa.array(some).dictionary_encode(), "n": [1, 2, 3]}) for some in words]
    write_batches(batches, tmp_path / name)
    found = weald.read_table(tmp_path / name)["word"]
    assert [None if pd.isna(word) else word for word in found] == words[0] + words[1]


def test_a_column_that_changes_type_is_named_when_writing(tmp_path):
    with pytest.raises(weald.InputError, match="'id' holds int64 at first, and string later"):
        write_batches([pa.table({"id": [1]}), pa.table({"id": ["x"]})], tmp_path / "t.parquet")


def test_feather_from_polars_has_plain_text_and_categories(tmp_path):
    frame = pl.DataFrame({"a": ["x", "y"], "b": pl.Series(["u", "v"], dtype=pl.Categorical)})
    frame.write_ipc(tmp_path / "t.feather")
    assert weald.read_table(tmp_path / "t.feather").to_dict("list") == frame.to_dict(as_series=False)


def test_times_and_durations_in_a_workbook_keep_their_types(read):
    table = read(
        workbook(
            ["opens", "took", "either"],
            [time(8, 30), timedelta(hours=30), time(1, 30)],
            [time(17), timedelta(minutes=5), timedelta(hours=25)],
        )
    )
    assert table["opens"].tolist() == [time(8, 30), time(17)]
    assert table["took"].dt.total_seconds().tolist() == [108_000, 300]
    assert table["either"].tolist() == [5400, 90_000]


def test_numbers_in_a_workbook_are_not_respelled_by_text_beside_them(read):
    table = read(workbook(["gauge", "share"], [1.234, "0,5"], ["n/a", "0,25"], [2.125, "0,75"]))
    assert table["gauge"].dropna().tolist() == [1.234, 2.125]
    assert table["share"].tolist() == [0.5, 0.25, 0.75]


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_durations_and_times_are_written_as_a_clock_shows_them(tmp_path, unit):
    waits = [timedelta(hours=30, minutes=15), timedelta(seconds=-1.5), None]
    table = pa.table({"wait": pa.array(waits, pa.duration(unit)), "at": [time(8, 30), None, time(0)]})
    weald.write_table(table, tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text().splitlines()
    assert lines[1:] == ["30:15:00,08:30:00", "-0:00:01.5,", ",00:00:00"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_declared_missing_values_are_missing_and_a_model_keeps_them(tmp_path, name):
    table = pd.DataFrame({"x": [1.0, -9999, 2], "kind": ["a", "b", "none given"], "y": [0, 1, 2]})
    weald.write_table(table, tmp_path / name)
    found = weald.read_table(tmp_path / name, missing_values=[-9999, "none given"])
    assert found.isna().sum().tolist() == [1, 1, 0]
    assert weald.read_table(tmp_path / name, missing_values={"y": 0}).isna().sum().tolist() == [0, 0, 1]
    assert weald.TableEncoder().set_output(transform="pandas").fit(found).transform(table)["x"].isna()[1]


def test_declared_missing_values_match_however_the_file_spells_them(read):
    table = read("x,day\n1.5,25/04/2021\n-999.90,31/12/9999\n", missing_values=[-999.9, "9999-12-31"])
    assert table.isna().to_numpy().tolist() == [[False, False], [True, True]]


def test_json_records_may_span_lines_and_empty_text_is_missing(read):
    table = read("\n".join(json.dumps({"n": n, "word": word}, indent=2) for n, word in enumerate(["x", ""])))
    assert table["word"].isna().tolist() == [False, True]


@pytest.mark.parametrize("n_rows", [100, 20_000])
def test_rare_numbers_among_one_word_are_found_in_a_file_of_any_length(read, n_rows):
    with pytest.warns(UserWarning, match="'unknown'.*missing_values"):
        read("a,b\n" + "unknown,1\n" * n_rows + "".join(f"{n}.5,2\n" for n in range(9)))


def test_words_among_numbers_stay_in_the_frame_until_they_are_declared(read):
    text = "a,b\n" + "".join(f"{n},2\n" for n in range(99)) + "withheld,2\n"
    with pytest.warns(UserWarning, match="'withheld'.*missing_values"):
        assert read(text)["a"].iloc[-1] == "withheld"
    assert read(text, missing_values="withheld")["a"].max() == 98


def test_durations_and_percentages_are_the_same_in_csv_and_in_a_workbook(read):
    book = read(workbook(["took", "share"], [timedelta(hours=30), 0.12], [timedelta(seconds=5), 0.05]))
    text = read("took,share\n30:00:00,12%\n0:00:05,5%\n")
    assert text["took"].tolist() == book["took"].dt.total_seconds().tolist()
    assert text["share"].tolist() == book["share"].tolist()
