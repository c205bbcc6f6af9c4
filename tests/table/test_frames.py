import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import weald
from weald.table import arrays
from weald.table.encode import learn
from weald.table.frames import as_table
from weald.table.keys import group_codes


def coded(indices, categories, ordered=False):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), categories, ordered=ordered)


def test_string_views_are_split_and_keep_their_type():
    table = pa.table({"kind": pa.array(list("abca") * 5, pa.string_view()), "y": range(20)})
    for given in table, table.to_batches()[0]:
        train, valid = weald.split(given, stratify="kind")
        assert (train.schema, len(train) + len(valid)) == (table.schema, 20)
    assert_array_equal(learn(table)[1][:4, 0], [0, 1, 2, 0])


def test_chunks_may_have_different_dictionaries():
    many = [[f"{letter}{at:03}" for at in range(100)] for letter in "ab"]
    chunks = [coded([99, 0], many[0]), coded([99, None], many[1]), coded([0, 1], [None, "a000"])]
    table = pa.table({"x": pa.chunked_array(chunks), "y": range(6)})
    assert_array_equal(learn(table)[1][:, 0], [1, 0, 2, np.nan, np.nan, 0])
    assert group_codes(as_table(table), "x").tolist() == [0, 1, 2, 3, 3, 1]
    assert sum(map(len, weald.split(table))) == 6


def test_the_orders_of_chunks_are_merged():
    chunks = [coded([0, 1], ["low", "high"], True), coded([1], ["low", "mid", "high"], True)]
    assert learn(pa.table({"x": pa.chunked_array(chunks)}))[0].columns[0].categories == ("low", "mid", "high")


def test_text_too_long_for_one_array_gets_wide_offsets(monkeypatch):
    monkeypatch.setattr(arrays, "MOST_TEXT_BYTES", 10)
    table = as_table(pa.table({"x": pa.chunked_array([["abcdef"], ["ghijkl"]])}))
    assert table.column("x").type == table.take([1, 0]).column("x").type == pa.large_string()


def test_one_long_text_in_a_list_of_rows_costs_only_its_own_length():
    rows = [[row, "a"] for row in range(2000)] + [[0, "x" * 20_000]]
    as_table(rows[:2])
    tracemalloc.start()
    table = as_table(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    assert [column.kind for column in learn(table)[0].columns] == ["number", "category"]
    with pytest.raises(weald.InputError, match="Row 2 has 1 values"):
        as_table([[1, "a"], ["b"]])


def test_the_labels_of_a_multiindex_name_columns(tmp_path):
    labels = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("shop", 1), ("y", 1)])
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 30, (200, 4)), columns=labels)
    roles = {"time": ("a", 1), "group": ("shop", 1), "ignore": ("a", 2), "column_types": {("a", 1): "number"}}
    model = weald.DecisionTreeRegressor(**roles).fit(table, ("y", 1))
    model.save(tmp_path / "m")
    expected = model.predict(table)
    assert_array_equal(weald.load(tmp_path / "m").predict(pa.table(table)), expected)
    assert model.predict_row(table.iloc[0].to_dict()) == expected[0]
    assert sum(map(len, weald.split(table, group=("shop", 1)))) == 200
    scores = weald.cross_validate(weald.DecisionTreeRegressor(), table, ("y", 1))
    assert np.mean(scores.predicted == scores.actual) < 0.2  # The target was no feature.
