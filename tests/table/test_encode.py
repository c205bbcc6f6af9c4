import copy
import json
import pickle
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from weald import InputError
from weald.table.conversion import guess_and_convert
from weald.table.encode import encode, learn, unseen_counts
from weald.table.features import TargetEncoding
from weald.table.fingerprint import fingerprint
from weald.table.frames import as_table
from weald.table.schema_records import read_schema, schema_record

nan = np.nan
SALES = {
    "price": [1.5, None, float("inf"), 4.0],
    "count": [3, 1, None, 2],
    "town": ["Rye", "Battle", None, "Rye"],
    "sold": [True, None, False, True],
    "day": [datetime(2021, 4, 3), None, datetime(2021, 4, 25), datetime(2021, 5, 3)],
    "code": ["007", "12", "", "007"],
}


def codes(fitted, later, **column_types):
    schema, _ = learn(pd.DataFrame({"x": fitted}), column_types)
    return encode(schema, pd.DataFrame({"x": later}))


def test_every_frame_library_gives_the_same_matrix(frame):
    schema, matrix = learn(frame(SALES))
    parts = [f"day.{part}" for part in ("month", "day", "weekday", "dayofyear", "week", "elapsed")]
    assert schema.feature_names == ["price", "count", "town", "sold", *parts, "code"]
    assert matrix.dtype == np.float32
    assert_array_equal(
        matrix,
        [
            [1.5, 3, 1, 1, 4, 3, 5, 93, 13, 0, 0],
            [nan, 1, 0, nan, nan, nan, nan, nan, nan, nan, 1],
            [np.inf, nan, nan, 0, 4, 25, 6, 115, 16, 22, nan],
            [4, 2, 1, 1, 5, 3, 0, 123, 18, 30, 0],
        ],
    )
    assert learn(frame({name: values[::-1] for name, values in SALES.items()}))[0] == schema


def test_one_row_encodes_as_it_does_in_the_full_table(frame):
    schema, matrix = learn(frame(SALES))
    for row in range(4):
        typed = {name: [values[row]] for name, values in SALES.items()}
        text = {name: ["" if value is None else str(value)] for name, (value,) in typed.items()}
        for one in frame(typed), frame(text), as_table(frame(SALES)).take([row]):
            assert_array_equal(encode(schema, one), matrix[[row]])
    assert encode(schema, frame(SALES)[:0]).shape == (0, 11)


def test_the_callers_frame_is_left_alone():
    table = pd.DataFrame(SALES).assign(kind=pd.Categorical(list("abab")), whole=pd.array([1, None, 2, 3]))
    before = table.copy(deep=True)
    learn(table)[1][:] = 0
    pd.testing.assert_frame_equal(table, before)


def test_columns_are_matched_by_name(frame):
    schema, matrix = learn(frame(SALES))
    assert_array_equal(encode(schema, frame({"extra": [[1]] * 4, **dict(reversed(SALES.items()))})), matrix)
    with pytest.raises(InputError, match=r"lacks 'town'.*Did you mean 'Town'"):
        encode(schema, frame({name.replace("town", "Town"): values for name, values in SALES.items()}))


def test_integer_names_survive_a_file():
    schema, matrix = learn(pd.DataFrame({5: [1, 2], 0: ["a", "b"]}))
    assert read_schema(json.loads(json.dumps(schema_record(schema)))).names == [5, 0]
    assert_array_equal(encode(schema, pd.DataFrame({"0": ["a", "b"], "5": [1, 2]})), matrix)


def test_columns_without_names_are_matched_by_position():
    table = pd.DataFrame(SALES)
    schema, matrix = learn(table)
    assert_array_equal(encode(schema, table.to_numpy()), matrix)
    assert_array_equal(learn(table.to_numpy().tolist())[1], matrix)
    numbers = np.arange(6.0).reshape(2, 3)
    schema, matrix = learn(as_table(numbers).without([1]))
    for later in numbers, numbers[:, [0, 2]], pd.DataFrame(numbers, columns=list("abc")):
        assert_array_equal(encode(read_schema(schema_record(schema)), later), matrix)
    with pytest.raises(InputError, match=r"X has 1 features, but \w+ is expecting 3 features"):
        encode(schema, numbers[:, :1])


def test_arrays_are_not_copied_and_sparse_stays_sparse():
    for array in np.ones((3, 20_000), np.float32), np.ones((3, 2), order="F"):
        schema, matrix = learn(array)
        assert matrix is array
        assert encode(pickle.loads(pickle.dumps(schema)), array) is array
    matrix = learn(sparse.coo_array(np.eye(3, dtype=int)))[1]
    assert (matrix.format, matrix.dtype) == ("csr", np.float32)


@pytest.mark.parametrize(
    "values",
    [
        np.array([0, 1e-7, 1e-60, 1e300, 1 + 1e-15, 1]),
        np.array([2**24, 2**24 + 1]),
        np.array([2**62, 2**62 + 1, 2**62 + 2]),
        np.array([-(2**63), -(2**63) + 1, 0, 2**63 - 2, 2**63 - 1]),
        np.array([0, 2**64 - 2, 2**64 - 1], np.uint64),
        np.array([2**64 - 2, 2**64 - 1], np.uint64),
        np.array([10**30, 10**30 + 1], object),
        np.array([Decimal("0.10"), Decimal("0.11")], object),
    ],
)
def test_distinct_numbers_stay_distinct(values):
    schema, matrix = learn(values[:, None])
    assert len(np.unique(matrix, axis=0)) == len(values)
    text = pa.table({"x": [*map(str, values), None]})
    assert_array_equal(encode(read_schema(schema_record(schema)), text), [*matrix, matrix[0] * nan])


@pytest.mark.parametrize(
    ("fitted", "forms"),
    [
        ([0.5, 1], ["1", "1.0", " $1 ", 1, True, Decimal(1)]),
        ([False, True], ["yes", "TRUE", "1", "1.0", 1, 1.0]),
        (["0", "1", "A"], ["1.0", " 1", 1, 1.0, True]),
        (pd.Categorical([0.0, 1.0, 10.0, 2.0]), ["1", "1.0", 1]),
        (["001", "007", "12"], ["007", 7, 7.0]),
        (["No", "Yes", "maybe"], ["Yes", "true", True]),
    ],
)
def test_a_value_encodes_the_same_in_any_form(fitted, forms):
    for value in forms:
        assert codes(fitted, [value]) == codes(fitted, pd.Categorical([value])) == 1, value


def test_a_date_encodes_the_same_in_any_form():
    fitted = ["25/3/2012", "1/1/2011 4:30"]
    moment = pd.Series([pd.Timestamp("2012-03-05")])
    forms = [["5/3/2012"], ["2012-03-05"], [date(2012, 3, 5)], pd.Categorical(["5 March 2012"])]
    forms += [moment.dt.as_unit(unit) for unit in ("s", "ms", "us", "ns")]
    forms += [moment.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), moment.dt.to_period("D")]
    for later in forms:
        assert_array_equal(codes(fitted, later)[:, :8], [[2012, 3, 5, 0, 65, 10, 0, 0]])
        assert_array_equal(codes(fitted, later), codes(fitted, moment))


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_date_parts_agree_with_pandas_on_the_clocks_of_training(zone):
    seconds = np.random.default_rng(0).integers(-(10**9), 2 * 10**9, 500)
    dates = pd.Series(pd.to_datetime(seconds, unit="s", utc=True)).dt.tz_convert(zone).mask(seconds % 9 == 0)
    schema, matrix = learn(dates.to_frame("x"))
    clock = dates.dt.tz_localize(None)
    expected = [getattr(dates.dt, part) for part in ("year", "month", "day", "day_of_week")]
    expected += [
        dates.dt.day_of_year,
        dates.dt.isocalendar().week.astype(float),
        dates.dt.hour,
        dates.dt.minute,
        (clock - clock.min()).dt.total_seconds(),
    ]
    assert_array_equal(matrix, np.transpose(expected))
    for later in (
        clock,
        dates.dt.tz_convert("Asia/Tokyo") if zone else dates,
        dates.astype(str).where(dates.notna()),
    ):
        assert_array_equal(encode(schema, later.to_frame("x")), matrix)


def test_dates_and_times_in_one_object_column_keep_their_times():
    mixed = pd.Series([date(2020, 1, 1), datetime(2020, 1, 1, 5)], dtype=object)
    assert_array_equal(codes(mixed, mixed)[:, 0], [0, 5])


def test_a_spelling_learned_from_a_file_reaches_the_model():
    column, dates = guess_and_convert("x", pa.array(["25/04/2021", "03/04/2021"]))
    schema, matrix = learn(pa.table({"x": dates}), {"x": column})
    assert_array_equal(encode(schema, pa.table({"x": ["03/04/2021"]})), matrix[1:])


def test_categories_keep_their_order_and_unused_ones_are_unseen(frame):
    size = pa.DictionaryArray.from_arrays([2, 0, None], ["Low", "Medium", "High"], ordered=True)
    table = frame({"size": size})
    if type(table).__module__.startswith("polars"):
        table = table.cast(pytest.importorskip("polars").Enum(["Low", "Medium", "High"]))
    assert_array_equal(learn(table)[1][:, 0], [2, 0, nan])
    schema, matrix = learn(frame({"size": pa.DictionaryArray.from_arrays([2, 0, None], ["b", "c", "a"])}))
    assert schema.columns[0].categories == ("a", "b")
    assert_array_equal(matrix[:, 0], [0, 1, nan])


def test_unseen_categories_are_missing_values_and_are_counted(frame):
    schema, _ = learn(frame({"town": ["Rye", "007"], "empty": pa.nulls(2, pa.float64())}))
    later = frame({"town": ["Aaa", "Zzz", "7", None, "Rye"], "empty": ["a", None, None, None, None]})
    assert_array_equal(encode(schema, later).T, [[nan, nan, nan, nan, 1], [nan] * 5])
    assert unseen_counts(schema, later) == {"town": 3, "empty": 1}


def test_target_encodings_are_looked_up():
    schema, _ = learn(pd.DataFrame({"x": ["a", "b"]}))
    schema = schema.with_features([TargetEncoding(0, "x.score", encodings=(5.0, 0.1), unseen_encoding=2.0)])
    matrix = encode(read_schema(schema_record(schema)), pd.DataFrame({"x": ["b", "new", None, "a"]}))
    assert_array_equal(matrix[:, 1], [0.1, 2, 2, 5])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("price", ["1", "1", "lots", "2"], "'price', row 3: 'lots' is not a number"),
        ("price", SALES["day"], "'price', row 1: 2021-04-03 00:00:00 is not a number"),
        ("sold", [1, 0, 0, 2], "'sold', row 4: 2 is not yes or no"),
        ("day", [None, 5, 6, 7], r"'day', row 2: 5(.0)? is not a date"),
        ("day", ["03/04/2021"] * 4, "whether the day or the month"),
        ("town", [[1]] * 4, "'town' holds .*list"),
    ],
)
def test_a_value_of_the_wrong_type_is_never_a_silent_missing_value(frame, name, values, message):
    with pytest.raises(InputError, match=message):
        encode(learn(frame(SALES))[0], frame(SALES | {name: values}))


def test_the_rarer_pandas_types_are_taken_as_they_come():
    table = pd.DataFrame(
        {
            "wait": [timedelta(minutes=1), None],
            "band": pd.cut([9, 1], [0, 5, 10]),
            "mixed": [1, "a"],
            "maybe": pd.array([True, None]),
            "sparse": pd.arrays.SparseArray([0.0, 2.0]),
            "half": np.array([1, 2], np.float16),
            "bytes": [b"b", b"a"],
            "text": pd.array(["b", None], "string[python]"),
        },
        index=[7, 3],
    )
    assert_array_equal(learn(table)[1], [[60, 1, 0, 1, 0, 1, 1, 0], [nan, 0, 1, nan, 2, 2, 0, nan]])
    assert as_table(pa.table(table[["wait"]].set_axis(["p", "q"]))).names == ["wait"]
    assert_array_equal(learn(np.ma.masked_equal([[1], [2]], 2))[1], [[1], [nan]])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (pd.DataFrame({"a": []}), "no rows"),
        (np.ones((2, 0)), "no feature columns"),
        ([[1, 2], [3]], "Row 2 has 1 values"),
        (pd.DataFrame([[1, 2, 3]], columns=list("aba")), "Columns 1 and 3 are both named 'a'"),
        ("sales.csv", "read_table"),
        (sparse.csr_array((1, 2**24 + 1)), "the limit is"),
    ],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        learn(table)


def test_column_types_name_real_columns_even_if_ignored():
    table = as_table(pd.DataFrame(SALES))
    assert learn(table.without(["town"]), {"town": "text", "count": "text"})[0].columns[1].kind == "category"
    with pytest.raises(InputError, match="Did you mean 'town'"):
        learn(table, {"twon": "text"})


def test_threads_change_nothing():
    table = pd.concat([pd.DataFrame(SALES)] * 3000)
    (schema, matrix), (again, threaded) = learn(table), learn(table, n_threads=3)
    assert schema == again
    assert_array_equal(matrix, threaded)
    assert_array_equal(matrix, encode(schema, table, n_threads=3))


def test_a_derived_name_gives_way_to_a_real_one():
    names = learn(pd.DataFrame({"day": SALES["day"], "day.month": range(4)}))[0].feature_names
    assert (names[0], names[-1]) == ("day.month_", "day.month")


def test_a_damaged_schema_is_refused_or_still_works():
    table = pd.DataFrame(SALES).assign(day=lambda sales: sales.day.dt.tz_localize("Europe/London"))
    schema = learn(table)[0].with_features([TargetEncoding(2, "town.score", encodings=(1.0, 2.0))])
    assert read_schema(json.loads(json.dumps(schema_record(schema)))) == schema
    junk = [None, -1, 3, 10**30, 1.5, True, "", "date", "remainder", "%", [], ["a", "a"], [[]], {}]
    fields = [
        "kind",
        "categories",
        "zone",
        "date_format",
        "source",
        "operation",
        "part",
        "step",
        "origin",
        "encodings",
    ]
    draw, refused = random.Random(0), 0
    for _ in range(400):
        data = copy.deepcopy(schema_record(schema))
        record = draw.choice([data, *data["columns"], *data["features"]])
        record[draw.choice([*record, draw.choice(fields)])] = draw.choice(junk)
        try:
            assert len(encode(read_schema(data), table)) == 4
        except InputError:
            refused += 1
    assert refused > 200


def test_a_fingerprint_knows_values_and_order_but_not_storage():
    matrix = np.random.default_rng(0).integers(0, 3, (5000, 7)).astype(np.float32)
    matrix[0, 0] = nan
    same = [np.asfortranarray(matrix, np.float64), sparse.csc_array(matrix), sparse.csr_matrix(matrix)]
    assert set(map(fingerprint, same)) == {fingerprint(matrix)}
    assert len(set(map(fingerprint, [matrix, matrix[::-1], matrix[:-1], matrix + 1, matrix[:0]]))) == 5


@pytest.mark.parametrize("n_rows", [1, 600])
def test_a_wide_frame_encodes_as_its_columns_do_alone(n_rows):
    values = np.random.default_rng(0).integers(1, 9, (n_rows, 90))
    kinds = ["float32", "int64", "bool", "Int64", "str", "category", "uint8", "float16", "float64", "M8[s]"]
    frame = pd.DataFrame({f"c{at}": pd.Series(values[:, at]).astype(kinds[at % 10]) for at in range(90)})
    frame["c1"] += 2**40
    schema, matrix = learn(frame)
    assert_array_equal(matrix, np.hstack([learn(frame[[name]])[1] for name in frame]))
    assert_array_equal(encode(schema, frame[frame.columns[::-1]]), matrix)


def test_many_categories_are_looked_up_as_a_few_are():
    categories = [f"shop {at}" for at in range(300)] + ["1", "yes", "007"]
    schema, _ = learn(pd.DataFrame({"shop": categories}))
    odd = [" shop 7 ", "1.0", "YES", "7", "", None, "shop", "+1", "-"]
    later = pd.DataFrame({"shop": odd + categories})
    one_by_one = np.vstack([encode(schema, later[at : at + 1]) for at in range(len(later))])
    assert_array_equal(encode(schema, later), one_by_one)
    assert unseen_counts(schema, later) == {"shop": 3}


def test_counting_unseen_categories_reads_no_other_column():
    schema, _ = learn(pd.DataFrame({"town": ["Rye", "Battle"], "price": [1.5, 2.5]}))
    assert unseen_counts(schema, pd.DataFrame({"town": ["Hove"], "price": ["ask"]})) == {"town": 1}
    assert unseen_counts(learn(np.eye(2))[0], np.eye(2)) == {}
