"""No row is dropped, merged or taken for the header in silence."""

import csv
import io
import random

import pytest

import weald

pytestmark = pytest.mark.filterwarnings("error")

ANSWERS = "".join(f"{7000 + n},{'Yes' if n % 2 else 'No'},{'Yes' if n % 3 else 'No'}\n" for n in range(60))


@pytest.mark.parametrize("seed", range(60))
def test_stray_quotes_anywhere_are_refused_or_lose_no_row(read, small_blocks, seed):
    rng = random.Random(seed)
    separator, line_end = rng.choice(",\t;"), rng.choice(["\n", "\r\n"])
    rows = [[str(n), f"title {n}", f"note {n}", str(n % 5)] for n in range(rng.randrange(5, 80))]
    first, second = sorted(rng.sample(range(len(rows)), 2))
    place = rng.choice([1, 2])
    rows[first][place] = rng.choice(['"Best ever', '"'])
    rows[second][rng.choice([place, place, 3 - place])] = rng.choice(['a 12" pan', 'fits 12"', '"', "plain"])
    text = "".join(separator.join(row) + line_end for row in [["id", "title", "note", "stars"], *rows])
    with pytest.raises(weald.InputError, match=r"quote"):
        read(text)
    assert read(text, quotes=False)["title"].tolist() == [row[1] for row in rows]


def test_cells_of_several_lines_are_not_taken_for_merged_rows(read):
    assert len(read('id,address\n1,"12 Main St\nSpringfield,IL"\n2,"3 Elm St\nSalem,OR"\n')) == 2
    assert len(read('name,address\nAnn,"12 Main St\nSpringfield, IL"\n')) == 1
    like_rows = 'id,data,n\n1,"a,5\n2,b",6\n'
    with pytest.raises(weald.InputError, match=r"Row 2 .*'data'.*quotes=True"):
        read(like_rows)
    assert read(like_rows, quotes=True)["data"].tolist() == ["a,5\n2,b"]


def test_lines_joined_by_quotes_in_a_single_column_are_reported(read):
    with pytest.warns(UserWarning, match="joins 3 lines"):
        read('title\n"Best\nLeaks\nA 12" pan\nLoud\n')


@pytest.mark.parametrize("ending", ['2,"y', '2,"y\n', '"2,y\n3,z\n', '2,"y\r\n3,z\r\n'])
def test_a_quote_that_is_open_at_the_end_is_refused(read, ending):
    with pytest.raises(weald.InputError, match="Row 3 has a quote that is never closed"):
        read("a,b\n1,x\n" + ending)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("name,,,city\nann,x,y,rome\nbob,z,w,oslo\n", ["name", "Unnamed: 1", "Unnamed: 2", "city"]),
        ("name,,,n\nann,x,y,1\nbob,z,w,2\n", ["name", "Unnamed: 1", "Unnamed: 2", "n"]),
        (",,size\na,x,1\nb,y,2\n", ["Unnamed: 0", "Unnamed: 1", "size"]),
        ("#,name\n1,ann\n2,bob\n", ["#", "name"]),
        ("# a,b\n1.0,2.0\n3.0,4.0\n", ["# a", "b"]),
        ("0,1,2\n5,2,7\n9,1,3\n", ["0", "1", "2"]),
        (",0\n0,1.5\n1,2.5\n", ["Unnamed: 0", "0"]),
        ("land,2020\nPeru,5\nChad,7\n", ["land", "2020"]),
        ("id,400,402,404\n1,0.5,0.2,0.7\n2,0.1,0.3,0.2\n", ["id", "400", "402", "404"]),
        ("land,1/22/20,1/23/20\nPeru,5,1\nChad,7,2\n", ["land", "1/22/20", "1/23/20"]),
    ],
)
def test_blank_or_numbered_names_are_the_header(read, text, names):
    table = read(text)
    assert (list(table), len(table)) == (names, 2)


@pytest.mark.parametrize(
    "text",
    [
        "1,20,300\n5,2,7\n9,1,3\n",
        "1,2,3\n4,5,6\n7,8,9\n",
        "ann,rome,34\nbob,oslo,28\ncy,bern,51\n",
        "ann,2021-04-25\nbob,2021-05-01\ncy,2021-06-13\n",
        "ann,2004\nbob,1999\ncy,1987\n",
        "red,small\nred,large\nblue,small\n",
        "1.5\n2.5\n3.5\n",
    ],
)
def test_a_file_with_no_header_is_refused_until_the_user_says_so(read, text):
    with pytest.raises(weald.InputError, match=r"Row 1 holds .*header_row=0"):
        read(text)
    assert len(read(text, header_row=0)) == 3
    assert len(read(text, header_row=1)) == 2


@pytest.mark.parametrize(
    "header",
    [
        "Respondent,Cycle?,Swim?\n,Response,Response\n",
        "Respondent,Q1,Q2\nYour number,Do you cycle?,Do you swim?\n",
        "Respondent,Q1,Q2\n(number),(word),(word)\n",
    ],
)
def test_a_second_header_row_is_named_and_can_be_joined(read, header):
    with pytest.raises(weald.InputError, match=r"Row 2 looks like .*header_row=\[1, 2\]"):
        read(header + ANSWERS)
    table = read(header + ANSWERS, header_row=[1, 2])
    assert table.iloc[:, 0].tolist() == list(range(7000, 7060))


def test_a_surveys_row_of_possible_answers_is_named(read):
    rows = "".join(f"{7000 + n},{'Bus,,' if n % 2 else ',Car,Foot'},Yes\n" for n in range(30))
    with pytest.raises(weald.InputError, match="Row 2 looks like"):
        read("Respondent,Travel?,,,Swim?\n,Bus,Car,Foot,Response\n" + rows)


def test_a_groups_name_is_joined_to_each_of_its_columns(read):
    table = read(",Men,,Women,\nland,old,young,old,young\nPeru,1,2,3,4\n", header_row=[1, 2])
    assert list(table) == ["land", "Men old", "Men young", "Women old", "Women young"]


def test_a_first_row_with_missing_values_is_data(read):
    assert len(read("id,a,b\n,Yes,No\n" + ANSWERS)) == 61
    assert len(read("id,a,b\nunknown,Maybe,No\n" + ANSWERS, column_types={"id": "text"})) == 61


def test_rows_above_the_header_are_reported_unless_its_row_is_given(read):
    text = 'Sales\n"Spring\n2021"\n\nid,a,b\n' + ANSWERS
    with pytest.warns(UserWarning, match="Row 4 is the header. Passed over 'Sales' and 1 more"):
        assert len(read(text)) == 60
    assert len(read(text, header_row=4)) == 60


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_files_joined_end_to_end_lose_their_later_headers(read, small_blocks, mark):
    with pytest.warns(UserWarning, match="repeat the header: row 62 and 1 more"):
        table = read(f"{mark}id,a,b\n{ANSWERS}" * 3)
    assert table["id"].tolist() == list(range(7000, 7060)) * 3


def test_a_note_under_the_table_is_named(read):
    with pytest.raises(weald.InputError, match="Row 63 looks like a note"):
        read(f"id,a,b\n{ANSWERS},,\nSource: a survey,,\n")


@pytest.mark.parametrize("seed", range(10))
def test_rows_with_spare_separators_keep_their_place(read, small_blocks, seed):
    rng = random.Random(seed)
    rows = [[n, rng.choice(["x", "y\nz", "a,b"])] for n in range(400)]
    text = io.StringIO()
    csv.writer(text).writerows([["n", "word"], *(row + [""] * rng.choice([0, 0, 1, 3]) for row in rows)])
    assert read(text.getvalue()).to_numpy().tolist() == rows


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_quoted_cell_may_span_many_blocks(read, small_blocks, line_end):
    rows = [[n, line_end.join(['é, "word"'] * (1 + n % 40))] for n in range(80)]
    text = io.StringIO()
    csv.writer(text, lineterminator=line_end).writerows([["n", "text"], *rows])
    assert read(text.getvalue()).to_numpy().tolist() == rows
