import bz2
import csv
import datetime
import gzip
import io
import json
import random

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import weald
from weald.io import reading

pytestmark = pytest.mark.filterwarnings("ignore:Row .* is the header")

CLEAN = (
    "name,sold,price,cab,zip\n"
    '"Smith, J",2021-04-25,1200.5,yes,007\n'
    "NA,2021-04-03,,no,123\n"
    "Lee,2021-05-06,30,yes,456\n"
)
EXPECTED = {
    "name": ["Smith, J", "NA", "Lee"],
    "sold": [datetime.datetime(2021, 4, 25), datetime.datetime(2021, 4, 3), datetime.datetime(2021, 5, 6)],
    "price": [1200.5, None, 30],
    "cab": [True, False, True],
    "zip": ["007", "123", "456"],
}


def values(frame):
    return {name: [None if pd.isna(value) else value for value in frame[name]] for name in frame}


SAVED = {
    "clean": CLEAN,
    "gzipped": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zstandard": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Sales report\n\n" + CLEAN,
    "title with separators": "Sales; by month,,,,\n,,,,\n" + CLEAN,
    "export details": "Exported by,Ann\nDate,2024-01-01\n\n" + CLEAN,
    "group names": "Who,,What,,\n" + CLEAN,
    "comments": "# one, two, three, four\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "empty rows below": CLEAN + ",,,,\n\n  \n",
    "spaces around names": CLEAN.replace("name,sold", " name ,sold "),
    "spaces around values": CLEAN.replace("Lee", " Lee "),
    "space after separators": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "spare separators": CLEAN.replace("\n", ",\n"),
    "spare separator in header": CLEAN.replace("\n", ",\n", 1),
    "spare separators in rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "german": "name;sold;price;cab;zip\nSmith, J;25.04.2021;1.200,5 €;YES;007\n"
    "NA;03.04.2021;-;No;123\nLee;06.05.2021;30 €;yes;456\n",
    "tabs": CLEAN.replace(",", "\t").replace("\t J", ", J"),
    "json lines": "\n".join(
        json.dumps({name: column[row] for name, column in EXPECTED.items()}, default=str) for row in range(3)
    ),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    assert values(read(SAVED[form])) == EXPECTED


def test_empty_rows_inside_the_table_are_skipped_and_reported(read):
    with pytest.warns(UserWarning, match="row 4 and 1 more"):
        assert values(read(CLEAN.replace("Lee", "\n,,,,\nLee"))) == EXPECTED


def test_an_empty_line_in_a_single_column_is_a_missing_value(read):
    assert values(read("x\n1\n\n3\n\n")) == {"x": [1, None, 3]}
    assert values(read("x\n1,5\n2,25\n")) == {"x": [1.5, 2.25]}


def test_a_header_with_blanks_or_years_is_not_mistaken_for_a_title(read):
    assert values(read(",a\nx,y\nz,w\n")) == {"Unnamed: 0": ["x", "z"], "a": ["y", "w"]}
    assert values(read("a,,c\nx,y,z\n")) == {"a": ["x"], "Unnamed: 1": ["y"], "c": ["z"]}
    assert list(read("Title\nland,2019,2020\nPeru,1,2\nChad,3,4\n")) == ["land", "2019", "2020"]
    assert read("a,b").shape == (0, 2)


def test_other_columns_settle_the_decimal_mark_or_the_user_does(read):
    assert values(read("a;b\n1,234;0,5\n")) == {"a": [1.234], "b": [0.5]}
    assert values(read("a;b\n1.234;0,5\n"))["a"] == [1234]
    assert values(read("a;b\n1.234;0.5\n"))["a"] == [1.234]
    assert values(read("a;b\n1,234;5\n", decimal=","))["a"] == [1.234]


def test_column_types_override_a_guess_and_order_levels(read):
    types = {"n": "text", "size": ["Low", "High"], "day": "%d/%m/%Y"}
    table = read("n,size,day\n1.50,High,03/04/2021\n2,Low,05/04/2021\n", column_types=types)
    assert table["n"].tolist() == ["1.50", "2"]
    assert table["size"].min() == "Low"
    assert table["day"].dt.month.tolist() == [4, 4]


def test_late_rows_count_in_a_columns_type(read):
    table = read("a,b,c\n" + "1,NA,03/04/2021\n" * 5000 + "007,2,25/04/2021\n")
    assert values(table.tail(2)) == {
        "a": ["1", "007"],
        "b": [None, 2],
        "c": [datetime.datetime(2021, 4, 3), datetime.datetime(2021, 4, 25)],
    }


def test_a_stray_word_among_numbers_is_kept_and_reported(read):
    with pytest.warns(UserWarning, match="'a' is mostly numbers.*'about 5'"):
        assert read("a,b\n" + "1,2\n" * 500 + "about 5,2\n")["a"].iloc[-1] == "about 5"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for_and_then_read(read, encoding):
    contents = "a,b\nx,1\né,2\n".encode(encoding)
    with pytest.raises(weald.InputError, match="encoding"):
        read(contents)
    assert values(read(contents, encoding=encoding)) == {"a": ["x", "é"], "b": [1, 2]}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("a,b,a\n1,2,3\n", "Columns 1 and 3 are both named 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 has 3 cells where the header has 2"),
        ("a,b\nx,y,z\nu,v,w\n", "Row 2 has 3 cells"),
        ("Title\na,b,c\n1,2,3\n\n4,5\n6,7,8\n", "Row 5 has 2 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "Row 3 has a quote that is never closed"),
        ("5.1,3.5,1.4,setosa\n4.9,3.0,1.4,setosa\n", "Row 1 holds numbers"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "Row 4 looks like totals"),
        ("a,b\nkg,m\n1,2\n3,4\n5,6\n", "Row 2 looks like units"),
        ("a;b\n1,234;5\n", "decimal="),
        ("a,b\n03/04/2021,1\n", "column_types"),
        ("<!DOCTYPE html>\n<p>Not found</p>", "no table"),
        (b"%PDF-1.7\n", "no table"),
        (b"\x7fELF\x02\x01\0\0", "no table"),
        (b"PK\x03\x04broken", "damaged"),
        (b"PAR1\x15broken", "damaged"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        ('{"a": 1}\n{"a": \n', "Row 2 is not a whole JSON object"),
        ('{"a": 1, "a": 2}\n', "Row 1 has the key 'a' twice"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(read, contents, cause):
    with pytest.raises(weald.InputError, match=rf"{cause}"):
        read(contents)


@pytest.mark.parametrize(
    ("row", "cause"), [(b"1,2,3", "Row 502 has 3"), (b"\xe9,2", "Line 1,002 is not UTF-8")]
)
def test_a_fault_deep_in_a_file_has_its_row_number(read, small_blocks, row, cause):
    with pytest.raises(weald.InputError, match=cause):
        read(b"a,b\n" + b'1,"x\ny"\n' * 500 + row + b"\n" + b"1,2\n" * 500)


def test_a_file_past_a_limit_is_refused(read):
    with pytest.raises(weald.InputError, match="limit is 100,000"):
        read(",".join(f"c{i}" for i in range(100_001)))
    with pytest.raises(weald.InputError, match="Line 102 is longer than the limit"):
        read("a,b\n" + "1,2\n" * 100 + '1,"' + "x" * (40 << 20))


def test_a_missing_file_gets_the_nearest_name(tmp_path):
    (tmp_path / "sales.csv").touch()
    with pytest.raises(weald.InputError, match=r"no such file\. Did you mean 'sales\.csv'"):
        weald.read_table(tmp_path / "sale.csv")


def test_json_lines_may_change_keys_and_types_along_the_way(read, small_blocks):
    records = [{"a": 1, "b": 1}] * 9 + [{"a": 1.5, "b": "?", "c": "x"}, {"d": [1]}]
    assert values(read("\n".join(map(json.dumps, records))).tail(3)) == {
        "a": [1, 1.5, None],
        "b": [1, None, None],
        "c": [None, "x", None],
        "d": [None, None, "[1]"],
    }


def test_a_workbook_reads_like_the_csv(read):
    book = openpyxl.Workbook()
    for row in (["Sales"], [], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)):
        book.active.append(["n/a" if cell is None else cell for cell in row])

    def saved():
        book.save(file := io.BytesIO())
        return file.getvalue()

    assert values(read(saved())) == EXPECTED
    other = book.create_sheet("Other")
    other.append(["A note"])
    assert values(read(saved())) == EXPECTED
    other.append(["now", "a table"])
    with pytest.raises(weald.InputError, match=r"several sheets.*sheet="):
        read(saved())
    assert values(read(saved(), sheet="Sheet")) == EXPECTED


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_in_random_dialects_read_back(read, small_blocks, seed):
    rng = random.Random(seed)
    separator, line_end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n"])
    mark = rng.choice(".,")
    makers = [
        lambda: "w" + "".join(rng.choices('ab é,;|\t"\n', k=rng.randrange(8))) + "z",
        lambda: rng.randrange(-999, 999),
        lambda: rng.randrange(-999, 999) + 0.25,
        lambda: datetime.datetime(2020, 1, 1) + datetime.timedelta(rng.randrange(999)),
    ]
    rows = rng.randrange(1, 120)
    table = {"id": list(range(rows))}
    for place in range(rng.randrange(1, 6)):
        make = rng.choice(makers)
        table[f"column {place}"] = [None if row and rng.random() < 0.1 else make() for row in range(rows)]

    text = io.StringIO()
    text.write(rng.choice(["", "\ufeff"]) + rng.choice(["", f"A title{line_end}{line_end}"]))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting)
    writer.writerow(table)
    for row in zip(*table.values(), strict=True):
        writer.writerow(str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row)
    assert values(read(text.getvalue())) == table


def test_bare_inch_marks_do_not_hide_the_ends_of_rows(read, small_blocks):
    table = read("a,b\n" + '12\' 4","x\n""y"\n' * 200)
    assert_frame_equal(table, pd.DataFrame({"a": ["12' 4\""] * 200, "b": ['x\n"y'] * 200}))


def test_the_frame_can_be_edited_and_missing_values_cost_no_digits(read):
    table = read("a,b,c\n9007199254740993,yes,1\n,,2\n")
    table.loc[0, "c"] = 5
    assert values(table) == {"a": [9007199254740993, None], "b": [True, None], "c": [5, 2]}


def test_a_large_file_is_typed_as_its_columns_of_text_would_be(read, monkeypatch):
    table = weald.sample_table(6000).astype(str)
    table["late"] = [None] * 5000 + [" x "] * 1000
    table["padded"] = [" a", " "] * 3000
    table["unique"] = [str(row / 7) for row in range(6000)]
    text = table.to_csv(index=False)
    monkeypatch.setattr("weald.io.delimited.BLOCK_BYTES", 150_000)
    monkeypatch.setattr(reading, "_SAMPLE_ROWS", 500)
    packed = read(text)
    monkeypatch.setattr(reading, "_SAMPLE_ROWS", 10**9)
    assert_frame_equal(packed, read(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('gauge,picks\n1.250,"1,2"\n2.125,3\n3.375,"2,4"\n', 1.25),
        ('gauge,picks\n1.250,"1,2"\n2.125,"3,1,2"\n', 1.25),
        ('gauge,other,more\n1.250,"4,2",0.5\n', 1.25),
        ('gauge,share\n"1,250","0,5"\n', 1.25),
        ('gauge,n\n"1,250",5\n', 1250),
        ("gauge;picks;share\n1.250;1,2;0.5\n2.125;3;0.5\n", 1.25),
    ],
)
def test_other_columns_do_not_change_a_number(read, text, expected):
    assert read(text)["gauge"][0] == expected


@pytest.mark.parametrize(
    "text",
    [
        'gauge,picks\n1.250,"4,2"\n',
        'gauge,picks\n"1,250","1,2"\n"2,125",3\n',
        "gauge;picks\n1.250;1,2\n2.125;3\n",
        "gauge\ta\tb\n1.250\t0,5\t0.5\n",
    ],
)
def test_columns_that_disagree_on_the_decimal_mark_ask_for_it(read, text):
    with pytest.raises(weald.InputError, match=r"'gauge'.*decimal="):
        read(text)
    assert read(text, decimal=".")["gauge"][0] in (1.25, 1250)
