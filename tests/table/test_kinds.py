import random
import re
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from weald import InputError
from weald.table.column import Column
from weald.table.conversion import convert, guess, guess_and_convert, typed_values


def read(*words, declared=None, decimal="."):
    """The guess and the values, having checked that each value alone reads the same by that guess."""
    column, values = guess_and_convert("x", pa.array(words, pa.string()), declared, decimal)
    alone = [convert(column, pa.array([word], pa.string()))[0].as_py() for word in words]
    assert values.to_pylist() == alone
    assert guess("x", pa.array(words[::-1], pa.large_string()), declared, decimal) == column
    return column, alone


@pytest.mark.parametrize(
    ("words", "numbers"),
    [
        (["1", " 2 ", "NA", "?", "-", "", None, "n/a", "+3"], [1, 2, None, None, None, None, None, None, 3]),
        (["0", "0.5", "-.5", "1e3", "2.", "-inf"], [0, 0.5, -0.5, 1000, 2, float("-inf")]),
        (["1,5", "1.234,5", "1.234"], [1.5, 1234.5, 1234]),
        (["1,234", "12", "1,234,567.5"], [1234, 12, 1234567.5]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1 234,5", "1\u202f000", "2'000"], [1234.5, 1000, 2000]),
        (["12,34,567", "1"], [1234567, 1]),
        (["$1,200", "-$5", "$-6", "($7.50)", "US$ 8"], [1200, -5, -6, -7.5, 8]),
        (["3,5 €", "\u22124 €"], [3.5, -4]),
        (["12%", "0.5 %", "12.3%", "-7%", "0.25", "1e1%"], [0.12, 0.005, 0.123, -0.07, 0.25, 0.1]),
        (["12,5 %", "(3%)"], [0.125, -0.03]),
        (["74.2 bhp", "100BHP", "1,000 bhp", "0"], [74.2, 100, 1000, 0]),
        (['14"', "10 inch", "2 inches"], [14, 10, 2]),
        (["250g", "500g"], [250, 500]),
        (["1.5x", "2x"], [1.5, 2]),
        (["1 year", "2 years"], [1, 2]),
        (["70 m2", "80,5 m2"], [70, 80.5]),
        (["-3 °C", "4.5°C"], [-3, 4.5]),
        (["$5/month", "$7.50/month"], [5, 7.5]),
        (["1E+05", "2.5E3", "1e-7"], [1e5, 2500, 1e-7]),
        (["9:30", "09:30:15.5", "3:04 pm", "12:05 AM", "NA"], [34200, 34215.5, 54240, 300, None]),
        (["30:15:00", "-0:00:01.5", "1:23.4"], [108900, -1.5, 83.4]),
        (["59:30", "1:02:10", "21:00"], [3570, 3730, 1260]),
        (["1 day, 6:00:00", "0 days 00:00:05", "-1 days +23:59:59", "PT1H30M"], [108000, 5, -1, 5400]),
        (["9007199254740993", "NA"], [2**53 + 1, None]),
        (["18446744073709551615", "1"], [2**64 - 1, 1]),
    ],
)
def test_numbers_are_read_as_people_write_them(words, numbers):
    column, values = read(*words)
    assert (column.kind, values) == ("number", numbers)


@pytest.mark.parametrize(
    "words",
    [
        ["007", "12"],
        ["NA", "ZA", "?"],
        ["1", "2", "many"],
        ["1,5", "2.5"],
        ["$5", "€5"],
        ["US$5", "A$7", "HK$9"],
        [*(f"${n}" for n in range(50)), "€5"],
        ["5 kg", "7 lb"],
        ["5 mW", "7 MW"],
        ["1.5k", "900", "2k"],
        ["12%", "15", "20%"],
        ["2WD", "4WD"],
        [f"{n}b" for n in range(1, 30)],
        ["4100E700", "4101E701"],
        ["12E3", "1234", "5678"],
        ["12e3", "1234"],
        ["2", "3", "4", "5more"],
        ["9:75", "8:30"],
        ["0x10", "12"],
        ["1,2,3", "4,5"],
        ["123456789012345678901", "123456789012345678902"],
        ["yes", "no", "maybe"],
        ["1.2.10", "1.2.3"],
        ["2021-02-30", "2021-02-01"],
        ["20-45-67", "10-11-12"],
        ["2011-12", "2012-13"],
        ["25/04/2021 25:00", "25/04/2021"],
        ["25/04/2021", "é:é"],
    ],
)
def test_text_that_only_resembles_another_type_is_kept_whole(words):
    column, values = read(*words)
    assert (column.kind, values) == ("category", words)


def test_the_files_decimal_mark_settles_only_what_is_open():
    assert read("1,234", "2", decimal=",")[1] == [1.234, 2]
    assert read("1.234", "2", decimal=",")[1] == [1234, 2]
    assert read("1.234", "2.5", decimal=",")[1] == [1.234, 2.5]


def test_another_decimal_mark_is_accepted_later_only_if_nothing_could_be_misread():
    column = guess("x", pa.array(["1.5"]))
    assert convert(column, pa.array(["2,5", "3"])).to_pylist() == [2.5, 3]
    with pytest.raises(InputError, match=r"row 2: '2,5'.*decimal mark"):
        convert(column, pa.array(["1,234", "2,5"]))


def test_yes_and_no_in_any_case_are_booleans():
    column, values = read("Yes", "NO", " true", "False", "NA")
    assert (column.kind, values) == ("boolean", [True, False, True, False, None])


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%y", "%d %b %Y", "%d-%b-%y"),
        *("%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%Y-%m", "%B %Y", "%Y-%m-%dT%H:%M:%S.%f", "%d/%m/%Y %H:%M"),
        *("%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S%z", "%a, %d %b %Y %H:%M:%S %z", "%a %b %d %H:%M:%S %Y"),
    ],
)
def test_dates_are_read_as_strptime_would_with_the_right_format(spelling):
    draw = random.Random(spelling)
    start = datetime(1970, 1, 1, tzinfo=UTC)
    words = [(start + timedelta(seconds=draw.uniform(0, 2e9))).strftime(spelling) for _ in range(12)]
    words = [word.replace("+0000", draw.choice(["+0530", "-0800"])) for word in words]
    column, _ = read(*words, "NA")
    assert column.kind == "date"
    clocks = [datetime.strptime(word, spelling).replace(tzinfo=None) for word in words]
    assert typed_values(column, pa.array([*words, "NA"])).to_pylist() == [*clocks, None]


def test_unmistakable_spellings_mix_with_any_convention():
    _, values = read("25/4/21 3:04 pm", "2021-04-03", "April 3rd, 2021", "3/4/2021 0:00")
    assert values == [datetime(2021, 4, 25, 15, 4), *[datetime(2021, 4, 3)] * 3]


def test_unsettled_dates_name_the_option_that_settles_them():
    with pytest.raises(InputError, match=re.escape("column_types={'x': '%d/%m/%Y'}")):
        read("01/01/2021", "03/04/2021")
    assert read("03/04/2021", declared="%d/%m/%Y")[1] == [datetime(2021, 4, 3)]
    assert read("03/04/2021", declared="%m/%d/%Y")[1] == [datetime(2021, 3, 4)]


def test_two_conventions_in_a_column_are_refused():
    with pytest.raises(InputError, match=r"'25/04/2021' \(row 3\).*'04/26/2021' \(row 4\)"):
        read("01/02/2021", "01/02/2021", "25/04/2021", "04/26/2021")


def test_the_stored_convention_is_never_guessed_again():
    with pytest.raises(InputError, match=r"'x', row 101: '04/25/2021'.*%d/%m/%Y"):
        convert(guess("x", pa.array(["25/04/2021"])), pa.array(["04/25/2021"]), first_row=101)


def test_any_strptime_format_can_be_declared():
    assert read("21/04/03", "2021-04-05", declared="%y/%m/%d")[1] == [
        datetime(2021, 4, day) for day in (3, 5)
    ]
    assert guess_and_convert("x", pa.array([20210403]), "%Y%m%d")[1].to_pylist() == [datetime(2021, 4, 3)]
    with pytest.raises(InputError, match="row 1: '20210230' is not a date written as %Y%m%d"):
        read("20210230", declared="%Y%m%d")


def test_column_types_override_the_guess():
    assert read("10", "2", declared="text")[0].categories == ("2", "10")
    assert read("007", "1,5", declared="number")[1] == [7, 1.5]
    assert read("1", "0", declared="boolean")[1] == [True, False]
    assert read("1.234", declared=Column("other", decimal=","))[1] == [1234]
    column, values = read("High", "Low", declared=["Low", "Medium", "High"])
    assert (column.categories, column.ordered, values) == (("Low", "Medium", "High"), True, ["High", "Low"])
    assert convert(column, pa.array(["Huge", "Low", None])).to_pylist() == ["Huge", "Low", None]


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("numbr", "Did you mean 'number'"),
        (float, "unknown type"),
        ({"Low", "Hgh"}, "unknown type"),
        ("%Q", "unusable date format"),
        (["Low", "Low"], "each category of 'x' once"),
        (["Low", "High"], r"row 2: 'Hgh' is not among.*Did you mean 'High'"),
        ("number", "row 1: 'Low' is not a number"),
        ("date", "row 1: 'Low' is not a date"),
        ("boolean", "row 1: 'Low' is not yes or no"),
    ],
)
def test_a_declaration_that_cannot_hold_is_explained(declared, message):
    with pytest.raises(InputError, match=message):
        read("Low", "Hgh", declared=declared)


@pytest.mark.parametrize("n_rows", [300, 20_000])
def test_long_chunked_columns_read_like_short_ones(n_rows):
    draw = random.Random(n_rows)
    numbers = [draw.randrange(-(10**9), 10**9) / 100 for _ in range(n_rows)]
    european = [f"{number:_.2f}".replace(".", ",").replace("_", ".") for number in numbers]
    labels = [draw.choice(["", " "]) + f"n{draw.randrange(n_rows * 9)}" for _ in range(n_rows)]
    for words, expected in (
        (list(map(str, numbers)), numbers),
        (european, numbers),
        (labels, map(str.strip, labels)),
    ):
        chunks = pa.chunked_array([pa.array(["x", *words[:100]])[1:], words[100:], ["", None]])
        column, values = guess_and_convert("x", chunks)
        assert values.to_pylist() == [*expected, None, None] == convert(column, chunks).to_pylist()
    assert list(column.categories) == sorted(set(map(str.strip, labels)))


def test_few_categories_and_many_lose_the_same_spaces():
    words = [f"a{chr(point)}" for point in [*range(1, 256), *range(0x2000, 0x2070), 0x1680, 0x3000, 0xFEFF]]
    assert list(guess("x", pa.array(words)).categories) == sorted({word.strip() for word in words})


def test_arbitrary_text_is_typed_or_refused_but_never_blanked():
    draw = random.Random(0)
    pieces = [*"0123456789" * 2, *"-+.,/: e$%()€T", "2021", "jan", "inf", "pm", "\u00a0"]
    for _ in range(1500):
        words = [draw.choice("123") + "".join(draw.choices(pieces, k=draw.randrange(6))) for _ in range(2)]
        try:
            _, values = guess_and_convert("x", pa.array(words[: draw.choice([1, 2])]))
        except InputError:
            continue
        assert values.null_count == 0, words


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((" $-   ", "$3.00", "$4.00"), [0, 3, 4]),
        (("3,50 €", " -   € ", "4,00 €"), [3.5, 0, 4]),
        (("1,212.50-", "3.00", "-4.00"), [-1212.5, 3, -4]),
        (("1", "\\N", "-nan", "3"), [1, None, None, 3]),
    ],
)
def test_numbers_from_accounting_software_and_database_dumps(words, expected):
    column, values = read(*words)
    assert (column.kind, column.words, values) == ("number", (), expected)
    assert convert(column, pa.array(words)).to_pylist() == expected
