import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import weald
from weald.table.encode import encode, learn
from weald.table.row import RowEncoder


def test_a_record_gets_the_very_answer_of_predict(model, new_rows):
    records = new_rows.to_dict("records")
    assert [model.predict_row(record) for record in records] == model.predict(new_rows).tolist()
    if isinstance(getattr(model, "classes_", None), np.ndarray):
        shares = model.predict_proba_row(records[0])
        assert list(shares) == model.classes_.tolist()
        assert list(shares.values()) == pytest.approx(model.predict_proba(new_rows)[0].tolist(), rel=1e-12)


VALUES = [
    *(None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"), "", " ", "n/a", "?"),
    *(0, 1, 7, -3, 2**60 + 5, 2**63 + 1, 10**30, 1.0, 7.0, 2.5, np.inf, True, False, Decimal("1.5")),
    *(np.float32(0.1), np.int64(7), np.uint8(1), np.bool_(True), np.str_("a"), b"a"),
    *("7", "007", "1.0", "-2.50", "1,234", "1.234", "$5", "1e3", "1_0", "yes", "TRUE", "a", " a ", "b"),
    *("2021-03-04", "2021-03-14 02:30", "2021-11-07T05:30:00.25Z", "2021-06-01T23:59:59+05:30", "2021-02-30"),
    *(
        "2021-03-04T24:00",
        "03/04/2021",
        "3/4/2021 7:05",
        "25/04/2021",
        "04/25/2021",
        "3 Apr 2021",
        "20210304",
    ),
    *(date(1900, 2, 28), datetime(2020, 12, 31, 23, 59, 1, 5), datetime(2090, 7, 1, tzinfo=UTC)),
    *(pd.Timestamp("2021-01-03 01:02:03.000000004", tz="Asia/Tokyo"), np.datetime64("2021-03-04")),
]
TIMES = pd.to_datetime(["2019-01-01 00:00:00", "2021-06-15 13:14:15"])
COLUMNS = {
    "number": [1.5, 2.5],
    "decimal comma": ["1,5", "2,25"],
    "offset integers": [2**60, 2**60 + 1],
    "huge integers": [-(2**62), 2**62, 2**62 + 1],
    "boolean": [True, False],
    "category": ["a", "007", "1", "true"],
    "date": TIMES,
    "zoned date": TIMES.tz_localize("America/New_York"),
    "day first": ["25/04/2021", "01/02/2019"],
}


@pytest.mark.parametrize("column", COLUMNS)
def test_any_value_is_read_or_refused_as_in_a_table(column):
    schema, _ = learn(pd.DataFrame({"x": COLUMNS[column]}))
    encoder = RowEncoder(schema)
    for value in VALUES * 2:
        typed = isinstance(value, np.generic | pd.Timestamp) and not isinstance(value, np.flexible)
        try:
            expected = encode(
                schema, pd.DataFrame({"x": pd.Series([value], dtype=None if typed else object)})
            )
        except weald.InputError:
            with pytest.raises(weald.InputError, match="Column 'x'"):
                encoder({"x": value})
        else:
            np.testing.assert_array_equal(encoder({"x": value}), expected[0], repr(value))


@pytest.mark.skipif(pd.__version__ < "3", reason="pandas 2 crashes on listing such early dates in a zone")
def test_the_calendar_agrees_with_the_batch_encoder_over_centuries():
    seconds = np.random.default_rng(0).integers(-(10**10), 10**10, 2000)
    new_years = [
        np.datetime64(f"{year}-01-01") + np.arange(-4, 62) for year in (1900, 2000, 2016, 2021, 2100)
    ]
    table = pd.DataFrame({"at": np.concatenate([seconds.astype("M8[s]"), *new_years])})
    for zone in (None, "Australia/Lord_Howe", "-03:30"):
        zoned = table.assign(at=table["at"].dt.tz_localize("UTC").dt.tz_convert(zone))
        schema, expected = learn(zoned)
        np.testing.assert_array_equal(list(map(RowEncoder(schema), zoned.to_dict("records"))), expected)


@pytest.fixture(scope="module")
def auctions():
    table = weald.sample_table(300)
    return weald.RandomForestRegressor(300, max_depth=4, refine=False).fit(table, "price"), table


def test_an_absent_key_or_a_wrong_value_names_its_column(auctions):
    model, table = auctions
    record = table.iloc[0].to_dict()
    with pytest.raises(weald.InputError, match=r"lacks 'hours'.*Did you mean 'Hours'"):
        model.predict_row({name.replace("hours", "Hours"): value for name, value in record.items()})
    for name, value in [("hours", "many"), ("sold", 3.5), ("has_cab", 2), ("make", ["Arby"]), ("hours", {})]:
        with pytest.raises(weald.InputError, match=f"Column '{name}'"):
            model.predict_row(record | {name: value})
    with pytest.raises(weald.InputError, match="use predict"):
        model.predict_row("a record")


def test_many_threads_share_a_model_and_its_pickle_does_not_grow(auctions):
    model, table = auctions
    size = len(pickle.dumps(pickle.loads(pickle.dumps(model))))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(model.predict_row, table.astype({"sold": str}).to_dict("records") * 4))
    assert answers == model.predict(table).tolist() * 4
    assert len(pickle.dumps(pickle.loads(pickle.dumps(model)))) == size


def test_a_model_of_an_array_takes_positions():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = weald.DecisionTreeRegressor().fit(X, X[:, 1])
    for record in (X[4], X[4].tolist(), dict(enumerate(X[4])), dict(zip("012", X[4], strict=True))):
        assert model.predict_row(record) == X[4, 1]
    with pytest.raises(weald.InputError, match="expecting 3"):
        model.predict_row([1.0, 2.0])


def test_a_core_that_is_not_made_of_trees_answers_too(auctions):
    model, table = auctions
    other = replace(model.model_, core=SimpleNamespace(raw=lambda features, _: features[:, :1] * 2.0))
    assert other.predict_row(table.iloc[0]) == other.predict(table)[0]


def test_units_words_clocks_and_other_forms_are_read_as_in_a_batch(written):
    model, later = written
    rows = [model.predict_row(record) for record in later.to_dict("records")]
    np.testing.assert_allclose(rows, model.predict(later), rtol=1e-12)
