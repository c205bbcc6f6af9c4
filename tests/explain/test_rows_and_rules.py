import numpy as np
import pandas as pd
import pytest

import weald
from weald.explain import importance, neighbors, redundancy, rules, trust
from weald.explain.split_text import Questions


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


def test_a_cut_on_scores_is_a_set_of_levels(prices, auctions):
    questions = Questions(prices.model_, 0)
    nodes, checked = questions.nodes, 0
    features = prices.model_.encode(auctions)
    for node in np.flatnonzero(~nodes.is_leaf)[:200]:
        column = questions.column_at(node)
        if column.kind == "category":
            rightward = set(auctions[column.name][features[:, nodes.feature[node]] > nodes.threshold[node]])
            for side, answer in enumerate(questions.answers_at(node, most_levels=99)):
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


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_neighbors_share_the_most_leaves(auctions, later, n_jobs):
    model = weald.RandomForestRegressor(10, min_samples_leaf=5, n_jobs=n_jobs).fit(auctions, "price")
    for X, among in ((later, auctions), (later, None)):
        shared = (model.apply(X)[:, None] == model.apply(X if among is None else among)).mean(axis=2)
        if among is None:
            np.fill_diagonal(shared, 0)
        order = np.argsort(-shared, axis=1, kind="stable")[:, :4]
        found = neighbors(model, X, among, k=4)
        np.testing.assert_allclose(found.similarity, np.take_along_axis(shared, order, 1))
        np.testing.assert_array_equal(found.positions, np.where(found.similarity > 0, order, -1))


def test_neighbors_go_by_the_frames_labels(prices, auctions):
    named = auctions.set_axis([f"lot {n}" for n in range(len(auctions))])
    assert neighbors(prices, named.iloc[[7]], named).table.loc["lot 7", "neighbor"].iloc[0] == "lot 7"


def test_redundancy_finds_copies_of_any_type(auctions):
    table = auctions.assign(
        minutes=-(auctions["hours"] ** 2),
        code=auctions["kind"].str[::-1],
        lot=[f"lot {n}" for n in range(len(auctions))],
        batch=[f"b{n % 500}" for n in range(len(auctions))],
        constant=1,
    )
    found = redundancy(table)
    assert list(found.groups.values()) == [["kind", "code"], ["hours", "minutes"]]
    assert found.similarity.loc["hours", "minutes"] == pytest.approx(1)
    assert found.similarity.loc[["lot", "batch", "constant"], "region"].max() < 0.3
    model = weald.RandomForestRegressor(3).fit(table, "price")
    assert "kind + code" in importance(model, table, groups=redundancy(model, table).groups).table.index


def test_trust_names_the_values_that_training_never_saw(prices, auctions):
    rows = auctions[:4].copy()
    rows.loc[1, ["kind", "hours"]] = "Crane", 1e7
    rows.loc[2, "sold"] = pd.Timestamp("2030-01-01")
    rows.loc[3, ["hours", "condition"]] = None
    found = trust(prices, rows)
    assert found.table["outside"].tolist() == [(), ("kind", "hours"), ("sold",), ()]
    np.testing.assert_allclose(found.table["disagreement"], prices.predict_trees(rows).std(axis=1))
    assert repr(found).startswith("2 of 4 rows")


def test_a_model_without_trees_gets_a_report_and_range_checks(prices, opaque, later):
    assert "leans most on kind" in weald.report(opaque(prices), later).html
    assert trust(opaque(prices), later.assign(kind="Crane")).outside["kind"].all()


def test_trust_counts_dissenting_trees(buyers, slotted, later):
    votes = buyers.classes_[buyers.predict_trees(later).argmax(axis=2)]
    dissent = (votes != buyers.predict(later)[:, None]).mean(axis=1)
    np.testing.assert_allclose(trust(buyers, later).table["disagreement"], dissent)
    assert trust(slotted, later).table["disagreement"].isna().all()
