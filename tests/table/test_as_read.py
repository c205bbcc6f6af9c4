from pathlib import Path

import pandas as pd
import pytest

import weald
from weald.cli import main

LATER = pd.DataFrame({"sold": ["03/04/2021"], "tonnes": ["1,250"], "zip": ["1010"]})


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"{1 + n % 28:02}/{1 + n % 12:02}/2021;{n % 9},5;{1010 + n % 4};{n * 1.5:.0f}" for n in range(60)]
    Path("sales.csv").write_text("\n".join(["sold;tonnes;zip;price", *rows]))
    return weald.read_table("sales.csv", column_types={"zip": "text"})


def columns_of(table, **parameters):
    return weald.DecisionTreeRegressor(**parameters).fit(table, "price").model_.schema.columns


def test_fitting_a_frame_that_was_read_stores_what_the_command_does(table):
    assert main(["fit", "sales.csv", "--target", "price", "--type", "zip=text", "-o", "sales.weald"]) == 0
    ours, theirs = columns_of(table), weald.load("sales.weald").model_.schema.columns
    assert [(column, column.reason) for column in ours] == [(column, column.reason) for column in theirs]


def test_one_later_row_is_read_as_the_training_file_was(table):
    encoder = weald.TableEncoder().set_output(transform="pandas").fit(table.drop(columns="price"))
    row = encoder.transform(LATER).iloc[0]
    assert (row["sold.month"], row["tonnes"], row["zip"]) == (4, 1.25, 0)


@pytest.mark.parametrize("cache", ["sales.feather", "sales.parquet"])
def test_the_spelling_outlasts_a_cache_a_split_and_an_edit(table, cache):
    weald.write_table(table, cache)
    train, _ = weald.split(weald.read_table(cache).assign(more=1.0), time="sold")
    sold, tonnes, code, _ = columns_of(train)
    assert (sold.date_format, tonnes.decimal, code.kind) == ("%d/%m/%Y", ",", "category")


def test_a_column_that_was_replaced_or_declared_is_typed_afresh(table):
    edited = table.assign(tonnes="1,234.5", sold=range(60))
    sold, tonnes, code = columns_of(edited, column_types={"zip": "number"})
    assert (sold.kind, sold.date_format, tonnes.decimal, code.kind) == ("number", None, ".", "number")
