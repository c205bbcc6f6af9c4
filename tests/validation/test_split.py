import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import weald
from weald.table.frames import as_table


def column(table, name):
    return as_table(table).column(name).to_pylist()


def test_a_random_split_gives_frames_of_the_callers_kind_in_their_order(frame):
    table = frame({"row": list(range(50))})
    train, valid = weald.split(table)
    assert type(train) is type(valid) is type(table)
    assert len(valid) == 10
    assert sorted(column(train, "row") + column(valid, "row")) == list(range(50))
    assert column(train, "row") == sorted(column(train, "row"))
    assert column(weald.split(table)[1], "row") == column(valid, "row")
    assert column(weald.split(table, random_state=1)[1], "row") != column(valid, "row")


@pytest.mark.parametrize("build", [np.array, sparse.coo_array])
def test_an_array_is_split_by_values_given_beside_it(build):
    _, valid = weald.split(build(np.arange(20.0).reshape(10, 2)), size=2, time=-np.arange(10))
    assert valid.sum() == 0 + 1 + 2 + 3


def test_the_latest_rows_are_held_out_with_their_whole_day(frame):
    days = ["13/01/2021", "02/03/2021", "02/03/2021", "25/02/2021", "02/03/2021", "30/12/2020"]
    _, valid = weald.split(frame({"day": days}), time="day", size=2)
    assert column(valid, "day") == ["02/03/2021"] * 3


def test_a_group_stays_on_one_side():
    train, valid = weald.split(weald.sample_table(), group="make")
    assert len(train) + len(valid) == 2000
    assert not set(train["make"]) & set(valid["make"])


def test_a_split_by_time_and_group_counts_the_rows_that_it_leaves_out():
    with pytest.warns(UserWarning, match="rows are on neither side") as caught:
        train, valid = weald.split(weald.sample_table(), time="sold", group="make")
    assert str(caught[0].message).startswith(f"{2000 - len(train) - len(valid):,} of 2,000")
    assert train["sold"].max() < valid["sold"].min()
    assert not set(train["make"]) & set(valid["make"])


def test_stratifying_keeps_the_shares_of_classes_and_the_spread_of_a_measurement():
    table = weald.sample_table()
    _, valid = weald.split(table, stratify="buyer")
    assert (valid["buyer"].value_counts() - table["buyer"].value_counts() / 5).abs().max() <= 1
    _, valid = weald.split(table, stratify=table["price"])
    assert abs((valid["price"] > table["price"].median()).sum() - 200) <= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 0}, "`size` must be"),
        ({"size": 1.0}, "`size` must be"),
        ({"size": 10}, "from 1 to 9"),
        ({"size": "20%"}, "`size` must be"),
        ({"time": "Day"}, "Did you mean 'day'"),
        ({"group": [1, 2]}, "2 values, but the table has 10 rows"),
        ({"time": "day", "stratify": "day"}, "not both"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(options, message):
    with pytest.raises(weald.InputError, match=message):
        weald.split(pd.DataFrame({"day": range(10)}), **options)
