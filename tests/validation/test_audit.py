import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

import weald


@pytest.fixture
def sales():
    return weald.sample_table().drop(columns="buyer")


def leaks(*tables, target="price", **options):
    return [(leak.check, *leak.columns) for leak in weald.audit(*tables, target=target, **options).leaks]


def grouped_rows(jitter=0.0, repeats=4, seed=0):
    """Pure noise, with each entity on several rows."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(500, 6)).repeat(repeats, axis=0)
    table = pd.DataFrame(values + random.normal(0, jitter, values.shape), columns=[*"abcde", "price"])
    return table.assign(who=random.permutation(500).repeat(repeats))


@pytest.mark.parametrize("target", ["price", "buyer"])
@pytest.mark.parametrize("time", [None, "sold"])
def test_a_split_by_time_is_clean(frame, time, target):
    train, valid = weald.split(frame(weald.sample_table()), time="sold")
    found = weald.audit(train, valid, target=target, time=time)
    assert found.leaks == found.cautions == []
    assert "no leaks" in repr(found)


@pytest.mark.parametrize("time", [None, "sold"])
@pytest.mark.parametrize("as_text", [False, True])
def test_training_on_early_months_of_every_year_is_caught(sales, time, as_text):
    early = (sales["sold"].dt.year < 2023) | (sales["sold"].dt.month < 10)
    n_later = (sales["sold"][early] > sales["sold"][~early].min()).sum()
    sales["sold"] = sales["sold"].astype(str) if as_text else sales["sold"]
    [leak] = weald.audit(sales[early], sales[~early], target="price", time=time).leaks
    assert leak.message.startswith(f"{n_later} training rows")
    assert "validation starts at 2023-10-0" in leak.message
    assert "time='sold'" in leak.remedy


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [30, 2000])
def test_a_random_split_of_dated_rows_is_only_said_to_be_no_forecast(rows, seed):
    train, valid = weald.split(weald.sample_table(rows, seed), random_state=seed)
    [finding] = weald.audit(train, valid, target="price").findings
    assert (finding.kind, finding.columns) == ("caution", ("sold",))
    assert leaks(train, valid, time="sold") == [("time", "sold")]


def test_copied_rows_are_caught_even_under_new_row_numbers(sales):
    train, valid = weald.split(sales.drop(columns="sold"))
    valid = pd.concat([valid, train[:20]]).assign(row=5000 + np.arange(420))
    [leak] = weald.audit(train.assign(row=range(1600)), valid, target="price").leaks
    assert leak.message.startswith("20 validation rows (5%)")
    assert "except for 'row'" in leak.message


def test_oversampling_before_the_split_is_caught(sales):
    sales["rare"] = np.arange(2000) % 100 == 0
    table = pd.concat([sales] + [sales[sales["rare"]]] * 4)
    assert leaks(*weald.split(table), target="rare") == leaks(table, target="rare") == [("rows",)]


@pytest.mark.parametrize("n_columns", [1, 3, 6, 9])
def test_rows_that_coincide_because_there_are_few_kinds_are_no_leak(n_columns):
    table = pd.DataFrame(np.random.default_rng(0).integers(3, size=(3000, n_columns + 1)))
    assert weald.audit(*weald.split(table), target=0).findings == weald.audit(table, target=0).findings == ()


@pytest.mark.parametrize("jitter", [0, 0.01, 0.1])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("classes", [False, True])
def test_repeated_groups_are_caught_with_or_without_a_column_that_names_them(jitter, named, classes):
    table = grouped_rows(jitter) if named else grouped_rows(jitter).drop(columns="who")
    table["price"] = table["price"] > 0 if classes else table["price"]
    for tables in [table], weald.split(table):
        found = weald.audit(*tables, target="price").leaks
        assert "group=" in found[0].remedy


def test_the_column_that_names_the_groups_is_named_even_by_the_cheap_checks():
    assert leaks(grouped_rows(0.3), thorough=False) == [("entities", "who")]


@pytest.mark.parametrize("labels", [int, str])
def test_groups_kept_apart_are_clean(labels):
    table = grouped_rows(0.01)
    table["who"] = table["who"] if labels is int else "patient " + table["who"].astype(str)
    apart = weald.split(table, group="who")
    assert leaks(table, group="who") == leaks(*apart, group="who") == leaks(*apart) == []
    assert leaks(*weald.split(table), group="who") == [("entities", "who")]


@pytest.mark.parametrize("n_columns", [1, 2, 3, 20])
@pytest.mark.parametrize("noise", [0.3, 100])
def test_independent_rows_give_no_finding(n_columns, noise):
    random = np.random.default_rng(n_columns)
    table = pd.DataFrame(random.normal(size=(3000, n_columns))).assign(level=random.integers(900, size=3000))
    table["price"] = np.sin(3 * table[0]) + random.normal(0, noise, 3000)
    assert weald.audit(*weald.split(table), target="price").findings == ()


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_small_tables_that_are_merely_easy_have_no_leak(load):
    table = load(as_frame=True).frame
    assert leaks(table, target="target") == []
    for seed in range(10):
        assert leaks(*weald.split(table, random_state=seed), target="target") == []


@pytest.mark.parametrize(
    ("target", "make"),
    [
        ("price", lambda table: np.log(table["price"])),
        ("price", lambda table: table["price"] * np.random.default_rng(0).normal(0.05, 0.001, 2000)),
        (
            "price",
            lambda table: pd.qcut(table["price"], 15, labels=False).map(lambda band: f"b{band * 7 % 15}"),
        ),
        ("has_cab", lambda table: table["has_cab"].map({True: "glazed", False: "open"})),
        ("has_cab", lambda table: table["has_cab"] ^ (np.arange(2000) % 100 == 0)),
        ("has_cab", lambda table: table["sold"].where(table["has_cab"])),
    ],
)
def test_a_column_that_gives_the_target_away_is_named(sales, target, make):
    assert leaks(sales.assign(late=make(sales)), target=target, thorough=False) == [("giveaway", "late")]


def test_a_column_that_gives_away_only_a_rare_class_is_named():
    table = weald.sample_table(30_000).assign(fraud=np.arange(30_000) % 1000 == 0)
    table["refund"] = table["price"].where(table["fraud"], 0)
    assert leaks(table, target="fraud") == [("giveaway", "refund")]


def test_the_parts_of_a_total_are_named(sales):
    sales["paid"] = np.random.default_rng(0).integers(50_000, size=2000)
    sales["owed"] = sales["price"] - sales["paid"]
    assert leaks(sales) == [("giveaway", "paid", "owed")]
    assert leaks(sales, ignore="owed") == []


def test_drift_is_told_apart_from_leaks_and_needs_no_validation_target(sales):
    train, valid = weald.split(sales)
    valid = valid.assign(hours=np.nan, region="Moon", year_made=valid["year_made"] + 10).drop(columns="price")
    found = weald.audit(train, valid, target="price")
    assert found.leaks == []
    assert [finding.columns for finding in found.drift] == [("region",), ("hours",), ("year_made",)]
    assert "an unseen category in 100%" in found.drift[0].message
    assert list(found.table["kind"]) == ["caution", "drift", "drift", "drift"]


def test_names_stay_text_in_a_notebook_and_a_terminal(sales):
    found = weald.audit(sales.assign(**{"<b>\x1b[31m": sales["price"]}), target="price")
    assert "&lt;b&gt;" in found._repr_html_()
    assert "\x1b" not in repr(found)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 2, 5, 100])
def test_tiny_constant_and_blank_tables_are_audited_quietly(rows):
    table = weald.sample_table(rows).assign(blank=np.nan, same=1, far=np.inf, price=3.5)
    other = weald.sample_table(1, seed=9).assign(blank=np.nan, same=1, far=np.inf)
    assert leaks(table) == leaks(table, other) == []


def test_rows_without_a_target_are_passed_over(sales):
    sales["tax"] = sales["price"] / 5
    sales.loc[::3, "price"] = np.nan
    assert leaks(*weald.split(sales)) == [("giveaway", "tax")]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Price"}, "Did you mean 'price'"),
        ({"target": [1, 2]}, "must be the name of a column"),
        ({"target": "price", "time": "kind"}, "cannot give the time"),
        ({"target": "price", "group": "maker"}, "Did you mean 'make'"),
    ],
)
def test_a_wrong_column_is_refused_by_name(sales, options, message):
    with pytest.raises(weald.InputError, match=message):
        weald.audit(sales, **options)


@pytest.mark.parametrize(("filled", "noise", "leaks"), [(0.14, 0.3, False), (0.14, 0, False), (0.6, 0, True)])
def test_a_mostly_empty_column_is_no_leak_and_empty_rows_are_not_to_form_a_group(filled, noise, leaks):
    random = np.random.default_rng(0)
    owner = random.integers(0, 500, 6000)
    table = pd.DataFrame({"owner": np.where(random.random(6000) < filled, "no. " + owner.astype(str), None)})
    table["age"], table["price"] = random.random(6000), random.normal(size=500)[owner]
    table["price"] += noise * random.normal(size=6000)
    found = [one for one in weald.audit(table, target="price").findings if one.check == "entities"]
    assert [one.kind for one in found] == ["leak"] * leaks
    assert all("First fill in the 40% of rows" in one.remedy for one in found)
