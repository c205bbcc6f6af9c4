import numpy as np
import pandas as pd

import weald


def test_each_column_has_its_type_gaps_values_and_flag(frame):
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
            "weight": [*map(str, rows[1:]), "heavy"],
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
    assert found.loc["weight", "why"] == "'heavy' is not a number"
    assert "column_types={'when': '%d/%m/%Y'}" in found.loc["when", "why"]
    assert found["flag"][found["flag"] != ""].to_dict() == {
        "id": "identifier",
        "ticket": "identifier",
        "firm": "constant",
        "blank": "empty",
        "weight": "mostly numbers",
        "when": "unreadable",
    }


def test_five_hundred_columns_fit_a_screen_or_two_with_the_flagged_ones_first():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 499))).assign(id=range(30))
    description = weald.describe(table)
    lines = repr(description).splitlines()
    assert len(description.table) == 500
    assert len(lines) < 70
    assert lines[2].startswith("id ")


def test_names_and_levels_stay_text_in_a_terminal_and_a_notebook():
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
