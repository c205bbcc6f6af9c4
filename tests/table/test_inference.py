"""Words among numbers, units, declared missing values, centuries and offsets, as models see them."""

import warnings
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import weald
from weald import InputError
from weald.table.conversion import guess, typed_values
from weald.table.encode import encode, learn, unseen_counts
from weald.table.frames import as_table
from weald.table.keys import time_key

nan = np.nan
AREAS = [f"{area:.1f}" for area in np.linspace(20, 300, 200)]


def column(*values):
    return pd.DataFrame({"x": list(values)})


def parts(fitted, later, *names):
    encoder = weald.TableEncoder().set_output(transform="pandas").fit(column(*fitted))
    return encoder.transform(column(*later))[[f"x.{name}" for name in names]].to_numpy().ravel().tolist()


@pytest.fixture
def through_csv(tmp_path):
    def through_csv(table):
        table.to_csv(tmp_path / "t.csv", index=False)
        return weald.read_table(tmp_path / "t.csv")

    return through_csv


@pytest.mark.parametrize("place", [0, 100, 200])
def test_a_few_words_among_numbers_become_flags_wherever_they_stand(frame, place):
    values = [*AREAS[:place], "ask", "**", "<5", "n/a", *AREAS[place:]]
    schema, matrix = learn(frame({"x": values}))
    assert schema.feature_names == ["x", "x=**", "x=<5", "x=ask"]
    assert_array_equal(matrix[place : place + 4, 1:], [[0, 0, 1], [1, 0, 0], [0, 1, 0], [0, 0, 0]])
    assert np.isnan(matrix[:, 0]).sum() == 4
    later = frame({"x": ["5", " ASK", "never seen", None]})
    assert_array_equal(encode(schema, later), [[5, 0, 0, 0], [nan, 0, 0, 1], [nan, 0, 0, 0], [nan, 0, 0, 0]])
    assert unseen_counts(schema, later) == {"x": 1}
    assert_array_equal(encode(schema, frame({"x": [7.5]})), [[7.5, 0, 0, 0]])


def test_a_model_splits_on_the_words_in_a_frame_and_in_its_file(through_csv):
    table = column(*AREAS, *["ask", "sold", None] * 5).assign(y=[*map(float, AREAS), *[-50, 900, 0] * 5])
    for given in table, through_csv(table):
        model = weald.DecisionTreeRegressor().fit(given, "y")
        assert model.predict(column("ask", "sold", None, "300")).tolist() == [-50, 900, 0, 300]
    assert 'x is "sold"' in weald.explain.rules(model, column("sold"))
    rising = weald.DecisionTreeRegressor(monotonic_cst={"x": 1}).fit(table, "y")
    assert rising.predict(column("ask"))[0] < rising.predict(column("sold"))[0]


def test_words_among_dates_and_times_are_kept_too():
    days = pd.date_range("2021-01-01", periods=40).strftime("%d/%m/%Y")
    schema, matrix = learn(column("never", "0000-00-00", *days))
    assert (schema.columns[0].kind, schema.feature_names[-2:]) == ("date", ["x=0000-00-00", "x=never"])
    assert_array_equal(matrix[:3, -3:], [[nan, 0, 1], [nan, 1, 0], [0, 0, 0]])
    assert_array_equal(
        learn(column("DNF", *(f"1:{n:02}:00" for n in range(9))))[1][:2], [[nan, 1], [3600, 0]]
    )


@pytest.mark.parametrize("n_rows", [200, 40_000])
def test_many_different_words_make_categories(n_rows):
    tickets = [f"PC {row}" if row % 5 == 4 else str(row + 1) for row in range(n_rows)]
    streets = [f"{row + 1} {'abcdefghij'[row % 10]} Street" for row in range(n_rows)]
    assert {guess("x", pa.array(values)).kind for values in (tickets, streets)} == {"category"}
    assert guess("x", pa.array([*map(str, range(n_rows)), "ask"])).words == ("ask",)


def test_a_word_that_training_lacked_is_an_error_unless_it_is_a_usual_placeholder():
    schema, _ = learn(column(*AREAS))
    assert_array_equal(encode(schema, column("Unknown", "#DIV/0!", "3")), [[nan], [nan], [3]])
    with pytest.raises(InputError, match=r"row 2: 'ask' is not a number.*missing_values"):
        encode(schema, column("3", "ask"))


def test_cross_validation_survives_a_word_that_one_fold_holds():
    table = column("ask", *AREAS).assign(y=[100, *map(float, AREAS)])
    scores = weald.cross_validate(weald.DecisionTreeRegressor(), table, "y")
    assert np.median(np.abs(scores.predicted - scores.actual)) < 3


@pytest.mark.parametrize(
    ("fitted", "same", "other"),
    [
        (["74.2 bhp", "90 bhp"], ["74.2BHP", "74.2", 74.2], ["55 kW", "$5", "5%", pd.Timedelta(1)]),
        (["$5", "$7"], ["US$5", 5], ["€5", "A$5"]),
        (["5%", "7%"], ["5 %", 0.05, "0.05"], ["5 kg"]),
        ([0.05, 0.07], ["5%"], ["5 kg", "1:30"]),
        (["0:01:30", "2:00:00"], [pd.Timedelta(seconds=90), 90, "PT90S", "0 days 00:01:30"], ["90 min"]),
        (pd.to_timedelta([90, 100], "s"), ["00:01:30", datetime(2000, 1, 1, 0, 1, 30).time()], ["90 min"]),
    ],
)
def test_the_unit_of_training_is_taken_in_any_form_and_another_is_an_error(fitted, same, other):
    schema, matrix = learn(column(*fitted))
    for value in same:
        assert encode(schema, column(value))[0, 0] == matrix[0, 0], value
    for value in other:
        with pytest.raises(InputError, match="Column 'x', row 1"):
            encode(schema, column(value))


def test_a_files_unit_is_checked_after_read_table_has_taken_it_off(through_csv):
    table = through_csv(column("70 bhp", "90 bhp").assign(y=[1, 2]))
    assert table["x"].tolist() == [70, 90]
    model = weald.DecisionTreeRegressor().fit(table, "y")
    assert model.predict(column("90 bhp")) == model.predict(through_csv(column("90 BHP").assign(y=0))) == 2
    for later in column("55 kW"), through_csv(column("55 kW").assign(y=0)):
        with pytest.raises(InputError, match="not in 'bhp'"):
            model.predict(later)
    as_text = weald.DecisionTreeRegressor().fit(column("70 bhp", "90 bhp", "55 kW"), [1, 2, 3])
    assert as_text.predict(table).tolist() == [1, 2]


def test_declared_missing_values_hold_for_every_type_and_for_later_tables(frame, tmp_path):
    table = {
        "text": ["1.5", "ask", "2.5", "-9999.0"],
        "whole": [1, -9999, 2, 3],
        "town": ["Rye", " ask", "Hove", "Rye"],
        "day": ["25/04/2021", "31/12/9999", "26/04/2021", "ask"],
        "stamp": [datetime(2021, 1, 1), datetime(1900, 1, 1), datetime(2021, 1, 2), datetime(2021, 1, 3)],
        "flag": ["yes", "ask", "no", "no"],
    }
    declared = ["ask", -9999, "9999-12-31", datetime(1900, 1, 1)]
    encoder = weald.TableEncoder(missing_values=declared)
    matrix = encoder.fit_transform(frame(table))
    assert [one.kind for one in encoder.schema_.columns] == [
        "number",
        "number",
        "category",
        "date",
        "date",
        "boolean",
    ]
    assert np.isnan(matrix[1]).all()
    assert not np.isnan(matrix[[0, 2]]).any()
    assert_array_equal(encoder.transform(frame(table)), matrix)
    assert encoder.unseen_counts(frame(table)) == {}
    weald.DecisionTreeRegressor(missing_values=declared).fit(frame(table), [1, 2, 3, 4]).save(tmp_path / "m")
    assert_array_equal(weald.load(tmp_path / "m").model_.encode(frame(table)), matrix)


def test_missing_values_by_column_in_an_array_and_in_the_target():
    array = np.array([[-1, -1], [2, 3]], np.float32)
    encoder = weald.TableEncoder(missing_values={1: -1}).fit(array)
    assert_array_equal(encoder.transform(array), [[-1, nan], [2, 3]])
    tree = weald.DecisionTreeClassifier(missing_values={0: -1})
    assert tree.fit(array, [-1, 1]).classes_.tolist() == [-1, 1]
    with pytest.raises(InputError, match="in 1 of the rows"):
        weald.DecisionTreeRegressor(missing_values=-9999).fit(array, [-9999, 1])
    for table, y in (column(1, 2).assign(y=["a", "ask"]), "y"), (column(1, 2), ["a", "ask"]):
        with pytest.raises(InputError, match="in 1 of the rows"):
            weald.DecisionTreeClassifier(missing_values="ask").fit(table, y)
    model = weald.DecisionTreeRegressor(missing_values=-9999).fit(column(1, 2).assign(y=[1, 2]), "y")
    for score in model.score, lambda table: weald.evaluate(model, table):
        with pytest.raises(InputError, match="in 1 of the rows"):
            score(column(3, 4).assign(y=[1, -9999]))
    with pytest.raises(InputError, match="Did you mean 'price'"):
        weald.TableEncoder(missing_values={"prise": 0}).fit(pd.DataFrame({"price": [1]}))


@pytest.mark.parametrize(
    "years",
    [[1958, 1966, 1971, 1989], [1998, 2003], [2005, 2021], [1970, 2021], [2025, 2055], range(1915, 2001)],
)
@pytest.mark.parametrize("spelling", ["23/04/{:02}", "23-Apr-{:02}"])
def test_two_digit_years_take_the_century_that_keeps_them_together(years, spelling):
    text = pa.array([spelling.format(year % 100) for year in years])
    fitted = guess("x", text)
    assert [typed_values(fitted, text[at : at + 1])[0].as_py().year for at in range(len(text))] == [*years]


def test_later_two_digit_years_take_the_century_of_training(through_csv):
    births = pd.to_datetime(["1921-04-23", "1950-01-02"])
    assert parts(births, ["23-Apr-25"], "year") == [1925]
    encoder = weald.TableEncoder().fit(column(*births))
    assert encoder.transform(through_csv(column("23-Apr-25").assign(n=1)))[0, 0] == 1925
    declared = guess("x", pa.array(["580423", "710715"]), "%y%m%d")
    assert typed_values(declared, pa.array(["580423"]))[0].as_py().year == 1958


def test_text_with_offsets_keeps_its_local_clock(through_csv):
    sydney = ["2023-01-05 09:00:00+11:00", "2023-06-05 14:00:00+10:00"]
    later = [*sydney, "2023-06-14 09:00"]
    assert parts(sydney, later, "hour") == [9, 14, 9]
    assert parts(sydney, [pd.Timestamp("2024-01-01 07:00", tz="Australia/Sydney")], "hour") == [7]
    with pytest.raises(InputError, match="another time zone"):
        parts(sydney, ["2023-06-14T09:00Z"], "hour")
    winter = ["2023-01-05T09:00+01:00", "2023-01-06T14:00+01:00"]
    assert parts(winter, ["2023-07-01T09:00+02:00", "2023-01-05T08:00Z"], "hour") == [9, 9]
    assert parts(["2023-01-05T09:00Z", "2023-01-05T10:00Z"], ["2023-07-01T09:00+02:00"], "hour") == [7]
    for text in sydney, winter:
        from_file = learn(through_csv(column(*text).assign(n=1)))
        assert from_file[0].columns[0] == learn(column(*text))[0].columns[0]
        assert_array_equal(from_file[1][:, :-1], learn(column(*text))[1])


def test_rows_with_offsets_are_ordered_by_their_moments():
    times = time_key(as_table(column("2023-01-05T09:00+11:00", "2023-01-05T01:00-05:00")), "x")
    assert times[0] < times[1]


def test_excels_serial_numbers_are_dates_in_a_column_fitted_as_dates():
    fitted = ["2021-03-04 05:06", "2022-05-06 07:08"]
    for later in [44311.375], ["44311.375"], [44311 + 9 / 24 - 1e-10]:
        assert parts(fitted, later, "year", "month", "day", "hour") == [2021, 4, 25, 9]
    assert parts(fitted, ["44311", "2022-01-01", "2958465"], "year") == [2021, 2022, 9999]
    assert guess("x", pa.array(["44311", "44312"])).kind == "number"
    with pytest.raises(InputError, match="2021 is not a date"):
        parts(fitted, [2021], "year")


@pytest.mark.parametrize("n_rows", [1, 100])
def test_a_category_is_known_in_another_case_unicode_form_or_kind_of_space(n_rows):
    schema, _ = learn(column("Café Rouge", "Straße", "ab", "AB"))
    later = ["CAFÉ ROUGE", "Cafe\u0301\u00a0Rouge", "STRASSE", "ab", "Ab", "Cafe Rouge"] * n_rows
    assert_array_equal(encode(schema, column(*later))[:6, 0], [1, 1, 2, 3, nan, nan])


def test_predict_warns_where_much_of_a_column_is_unseen_but_not_of_identifiers():
    table = pd.DataFrame({"town": ["Rye", "Hove"] * 50, "id": [f"a{row}" for row in range(100)]})
    model = weald.DecisionTreeClassifier().fit(table, [0, 1] * 50)
    later = table.assign(id=[f"b{row}" for row in range(100)])
    with warnings.catch_warnings(action="error"):
        model.predict(later.assign(town=["Rye"] * 90 + ["Deal"] * 10))
    for answer in model.predict, model.predict_proba:
        with pytest.warns(weald.UnseenCategoriesWarning, match=r"in 'town' \(50% of the rows\)\.") as caught:
            answer(later.assign(town=["Rye", "HV"] * 50))
        assert caught[0].filename == __file__
