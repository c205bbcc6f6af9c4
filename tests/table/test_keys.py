from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from weald.errors import InputError
from weald.table.frames import as_table
from weald.table.keys import group_codes, time_key


@pytest.mark.parametrize(
    "times",
    [
        [10.5, 2.0, 9.0],
        [2**62 + 2, 2**62, 2**62 + 1],
        ["10", "2", "9"],
        ["01/02/2021", "25/12/2020", "02/01/2021"],
        pa.array(["01/02/2021", "25/12/2020", "02/01/2021"]).dictionary_encode(),
        [date(2021, 2, 1), date(1960, 1, 1), date(2021, 1, 2)],
        [datetime(2021, 1, 1, hour, tzinfo=UTC) for hour in (3, 1, 2)],
    ],
)
def test_times_of_any_kind_sort_by_time(frame, times):
    assert time_key(as_table(frame({"when": times})), "when").argsort().tolist() == [1, 2, 0]


def test_categories_give_the_time_only_if_they_have_an_order(frame):
    table = as_table(frame({"when": ["autumn", "spring", "summer"]}))
    assert time_key(table, "when", ["spring", "summer", "autumn"]).tolist() == [2, 0, 1]
    with pytest.raises(InputError, match="'when' cannot give the time"):
        time_key(table, "when")


@pytest.mark.parametrize("times", [[1.0, None, 3.0], ["2021-01-01", "", "2021-01-03"]])
def test_a_row_without_a_time_is_refused_by_its_place(frame, times):
    with pytest.raises(InputError, match=r"no time for 1 of the rows \(the first is row 2\)"):
        time_key(as_table(frame({"when": times})), "when")


@pytest.mark.parametrize(
    "labels",
    [
        ["b", None, "a", "b ", ""],
        [7.0, None, 0.5, 7.0, float("nan")],
        pa.array(["b", None, "a", "b", None]).dictionary_encode(),
    ],
)
def test_groups_are_numbered_and_missing_values_form_one(frame, labels):
    assert group_codes(as_table(frame({"who": labels})), "who").tolist() == [0, 1, 2, 0, 1]
