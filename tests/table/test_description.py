import numpy as np
import pandas as pd
import pytest

import weald


def test_each_column_has_its_type_missing_share_values_and_flag(frame):
    rows = range(40)
    table = frame(
        {
            "id": list(rows),
            "price": [1000 + row**2 for row in rows],
            "size": ["Low", "High", None, "Low"] * 10,
            "day": ["25/04/2021", "03/04/2021"] * 20,
            "ticket": [f"T{row}" for row in rows],
            "firm": ["Acme"] * 40,
            "ticked": ["x", None] * 20,
            "blank": [""] * 40,
            "weight": [*(f"{row}.5" for row in rows[1:]), "heavy"],
            "stray": [*(["1", "2", "3"] * 13), "many"],
            "when": ["03/04/2021"] * 40,
        }
    )
    found = weald.describe(table, {"size": ["Low", "Medium", "High"]}).table
    assert found.loc["size", ["type", "gaps", "distinct", "values"]].tolist() == [
        "text",
        0.25,
        2,
        "Low < Medium < High",
    ]
    assert found.loc["day", "values"] == "2021-04-03 to 2021-04-25"
    assert found.loc["price", "values"] == "1000 to 2521"
    assert found.loc["weight", "why"] == "every value is a number, but for 'heavy'"
    assert found.loc["stray", "why"] == "'many' is not a number"
    assert "column_types={'when': '%d/%m/%Y'}" in found.loc["when", "why"]
    assert found["flag"][found["flag"] != ""].to_dict() == {
        "id": "identifier",
        "ticket": "identifier",
        "firm": "constant",
        "blank": "empty",
        "stray": "mostly numbers",
        "when": "unreadable",
    }


def test_five_hundred_columns_fit_a_screen_or_two_with_the_flagged_ones_first():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 499))).assign(id=range(30))
    description = weald.describe(table)
    lines = repr(description).splitlines()
    assert len(description.table) == 500
    assert len(lines) < 70
    assert lines[2].startswith("id ")


def test_names_and_categories_stay_text_in_a_terminal_and_a_notebook():
    description = weald.describe(pd.DataFrame({"<b>\x1b[31m": ["<script>\n", "a\tb"]}))
    assert "\x1b" not in repr(description)
    assert "&lt;script&gt;" in description._repr_html_()
    assert "<b>" not in description._repr_html_()


def test_a_table_with_nothing_in_it_is_still_described():
    assert repr(weald.describe(pd.DataFrame())) == "0 rows, 0 columns"
    assert (
        weald.describe(pd.DataFrame({"a": [], "b": pd.array([], "string")})).table["flag"].tolist()
        == ["empty"] * 2
    )


DAYS = [str(day) for day in pd.date_range("2020", periods=30).date]


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ([*range(1960, 2012), 1000, 1000], "1000"),
        ([*np.linspace(-20, 35, 50), -9999], "-9999"),
        ([*range(18, 90), 999, -999], "-999 and 999"),
        ([*range(40), -1, -1], "-1"),
        ([*DAYS, "9999-12-31"], "9999-12-31"),
        ([*DAYS, "1900-01-01"], "1900-01-01"),
        ([*range(100)] * 2, None),
        ([*range(-5, 40)] * 2, None),
        ([0, 0, *np.geomspace(1, 1e6, 40).round()], None),
        ([*DAYS, "2019-12-31"], None),
    ],
)
def test_placeholders_are_flagged_and_ordinary_extremes_are_not(values, named):
    row = weald.describe(pd.DataFrame({"x": values})).table.loc["x"]
    assert (row["flag"] == "placeholder") == bool(named)
    if named:
        assert row["why"].startswith(f"{named} may stand for missing")
        declared = weald.describe(pd.DataFrame({"x": values}), missing_values=named.split(" and "))
        assert declared.table.loc["x", "flag"] != "placeholder"
