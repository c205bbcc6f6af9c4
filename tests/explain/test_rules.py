import numpy as np
import pandas as pd
import pytest

import weald
from weald.explain import rules
from weald.explain.split_text import SplitText


def tree_on(values, y):
    return weald.DecisionTreeRegressor().fit(pd.DataFrame({"c": values}), y)


@pytest.mark.parametrize(
    ("values", "left", "right"),
    [
        ([1, 1, 2, 3], "c <= 1.5", "c > 1.5"),
        ([False, False, True, True], "c is False", "c is True"),
        (["Low", "Low", "Medium", "Medium"], 'c is "Low"', 'c is "Medium"'),
        ([1, 2, None, None], "c is present", "c is missing"),
        (["a", "a", None, None], "c is present", "c is missing"),
        (
            pd.to_datetime(["2021-03-01 10:00:01"] * 2 + ["2021-03-01 10:00:02"] * 2),
            "up to 2021-03-01 10:00:01",
            "after",
        ),
    ],
)
def test_rules_speak_in_the_columns_own_values(values, left, right):
    lines = rules(tree_on(values, [0, 0, 7, 7])).splitlines()
    assert left in lines[2]
    assert lines[2].endswith(": 0, from 2 rows")
    assert right in lines[3]


def test_a_threshold_on_a_target_encoding_is_a_set_of_categories(prices, auctions):
    splits = SplitText(prices.model_, 0)
    nodes, checked = splits.nodes, 0
    features = prices.model_.encode(auctions)
    for node in np.flatnonzero(~nodes.is_leaf)[:200]:
        column = splits.column_at(node)
        if column.kind == "category":
            rightward = set(auctions[column.name][features[:, nodes.feature[node]] > nodes.threshold[node]])
            for side, answer in enumerate(splits.conditions_at(node, most_categories=99)):
                for level in answer.split('"')[1::2]:
                    assert (level in rightward) == (bool(side) != answer.startswith("is not"))
                    checked += 1
    assert checked


def test_a_rows_path_ends_at_its_prediction(auctions, later):
    tree = weald.DecisionTreeClassifier(max_depth=4).fit(auctions, "buyer")
    for row in range(10):
        assert f": {tree.predict(later)[row]} (" in rules(tree, later, row=row).splitlines()[-1]


def test_a_deep_tree_is_cut_off_and_says_so(model):
    assert len(rules(model, tree=1).splitlines()) < 210
    assert "cut off at max_depth=1" in rules(model, max_depth=1)
    with pytest.raises(weald.InputError, match="`tree` must be a position"):
        rules(model, tree=99)


def test_names_cannot_drive_the_terminal():
    assert "\x1b" not in rules(tree_on(["\x1b[2J", "b"], [0, 1]))


def test_a_rows_path_does_not_list_an_unseen_category_among_known_ones():
    table = pd.DataFrame({"kind": ["a", "b", "c"] * 20, "y": [0.0, 1.0, 5.0] * 20})
    tree = weald.DecisionTreeRegressor(max_depth=1).fit(table, "y")
    assert "kind is an unseen category" in rules(tree, {"kind": "z"})
    assert "unseen" not in rules(tree, {"kind": "c"})
