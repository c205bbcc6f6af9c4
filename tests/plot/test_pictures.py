import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import weald
from weald import explain, plot
from weald.validation.evaluation import Evaluation

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("error")

MATH, LONG = r"$\frac{ in $", "a very long name that goes on " * 6


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def table():
    table = weald.sample_table(500).rename(columns={"kind": MATH, "year_made": LONG})
    return table.assign(buyer="_" + table["buyer"] + "$_$", **{MATH: table[MATH] + "$^$"})


@pytest.fixture(scope="module")
def prices(table):
    return weald.RandomForestRegressor(10, target_transform="log", random_state=0).fit(table[:300], "price")


@pytest.fixture(scope="module")
def buyers(table):
    return weald.RandomForestClassifier(10, random_state=0).fit(table[:300], "buyer")


def words(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.figure.findobj(Text) if text.get_text()]


PICTURES = {
    "tree": lambda r, c, t, **ax: plot.tree(c, max_depth=2, **ax),
    "importance": lambda r, c, t, **ax: explain.importance(r, t).plot(**ax),
    "waterfall": lambda r, c, t, **ax: explain.shap_values(c, t).plot(row=3, top=4, **ax),
    "beeswarm": lambda r, c, t, **ax: explain.shap_values(r, t).plot(**ax),
    "curve": lambda r, c, t, **ax: explain.partial_dependence(r, t, "hours").plot(**ax),
    "dates": lambda r, c, t, **ax: plot.partial_dependence(c, t, "sold", **ax),
    "categories": lambda r, c, t, **ax: plot.partial_dependence(r, t, MATH, **ax),
    "two columns": lambda r, c, t, **ax: plot.partial_dependence(c, t, [MATH, LONG], **ax),
    "predicted": lambda r, c, t, **ax: plot.predicted_vs_actual(r, t, **ax),
    "residuals": lambda r, c, t, **ax: plot.residuals(r, t, **ax),
    "confusion": lambda r, c, t, **ax: weald.evaluate(c, t).plot(**ax),
    "roc": lambda r, c, t, **ax: plot.roc(c, t, **ax),
    "calibration": lambda r, c, t, **ax: plot.calibration(c, t, positive=c.classes_[0], **ax),
    "trees": lambda r, c, t, **ax: plot.score_by_trees(r, t, **ax),
    "parameter": lambda r, c, t, **ax: plot.score_by_parameter(c, "max_depth", [1, None], t, "buyer", **ax),
    "boundaries": lambda r, c, t, **ax: plot.boundaries(c, t[:20], columns=["hours", LONG], **ax),
    "comparison": lambda r, c, t, **ax: weald.compare(t, "price", models={MATH: r, LONG: r}).plot(**ax),
    "pca": lambda r, c, t, **ax: plot.pca(t, "buyer", **ax),
    "redundancy": lambda r, c, t, **ax: explain.redundancy(r, t).plot(**ax),
}


@pytest.mark.parametrize("name", PICTURES)
def test_each_picture_draws_awkward_names_on_the_given_axes(prices, buyers, table, name):
    before, ax = matplotlib.rcParams.copy(), Figure(layout="constrained").add_subplot()
    assert PICTURES[name](prices, buyers, table[300:], ax=ax) is ax
    assert max(len(line) for text in words(ax) for line in text.splitlines()) < 120
    assert matplotlib.rcParams == before
    assert not pyplot.get_fignums()


def test_both_regression_pictures_in_one_figure(prices, table):
    evaluation = weald.evaluate(prices, table[300:])
    for given in (None, Figure().add_subplot(), Figure().subplots(2)):
        left, right = evaluation.plot(ax=given)
        assert left.figure.axes == [left, right]
        np.testing.assert_allclose(left.collections[0].get_offsets()[:, 1], prices.predict(table[300:]))


def test_a_tree_shows_rules_counts_and_classes():
    table = pd.DataFrame({"size": ["Low"] * 3 + ["Medium"] * 5, "y": ["no"] * 3 + ["yes"] * 5})
    shown = words(plot.tree(weald.DecisionTreeClassifier().fit(table, "y")))
    assert {'size is "Medium"', "5 rows", "yes (100%)", "8 rows", "no"} <= set(shown)


def test_a_model_explains_only_the_row_that_a_waterfall_shows(prices, table, monkeypatch):
    def drawn(ax):
        return ax.get_title("left") + ax.get_title(), [bar.get_width() for bar in ax.patches]

    title, widths = drawn(plot.waterfall(explain.shap_values(prices, table[5:30]), row=-2))
    monkeypatch.setattr("weald.explain.shap.MOST_VALUES", table.shape[1])
    assert drawn(plot.waterfall(prices, table[5:30], row=-2)) == (title, pytest.approx(widths, rel=1e-4))
    assert "row 28" in title


def test_a_waterfall_ends_at_the_prediction(prices, table):
    last = plot.waterfall(prices, table[:2], row=1, top=3).patches[-1]
    assert np.exp(last.get_x() + last.get_width()) == pytest.approx(prices.predict(table[1:2])[0])


def test_roc_gives_the_area(table):
    X, y = table[[LONG]].to_numpy(), table["price"] > 40_000
    model = LogisticRegression().fit(X, y)
    assert f"True: area {roc_auc_score(y, model.decision_function(X)):.3f}" in words(plot.roc(model, X, y))


def test_boundaries_have_each_class_where_it_lies():
    X, y = make_blobs(100, centers=[(0, 5), (5, 0)], random_state=0)
    for model in (weald.DecisionTreeClassifier(), LogisticRegression()):
        image = plot.boundaries(model.fit(X, y), X, y).images[0].get_array()
        assert image[-1, 0, 2] > image[-1, 0, 0]  # Blue at the top left, and orange at the bottom right.
        assert image[0, -1, 0] > image[0, -1, 2]


def test_scores_by_depth_on_arrays():
    X, y = make_blobs(200, centers=4, cluster_std=2.5, random_state=0)
    ax = plot.score_by_parameter(weald.DecisionTreeClassifier(), "max_depth", [20, 1], X, y)
    train, held_out = (line.get_ydata() for line in ax.lines)
    assert train[0] < train[1] == 1
    assert 0.3 < held_out[1] < 1


def test_five_hundred_columns_stay_legible():
    X = pd.DataFrame(np.random.default_rng(0).random((120, 500))).add_prefix(LONG)
    model = weald.RandomForestRegressor(5, random_state=0).fit(X, X.iloc[:, 0])
    for ax in (plot.importance(model, X, X.iloc[:, 0]), plot.beeswarm(model, X), plot.redundancy(X)):
        ax.figure.draw_without_rendering()
        labels = ax.get_yticklabels()
        assert len({label.get_text() for label in labels}) == len(labels) <= 40
        assert not any(
            a.get_window_extent().overlaps(b.get_window_extent()) for a, b in itertools.pairwise(labels)
        )


def test_a_far_value_and_similar_categories_leave_a_curve_readable():
    years = np.array([1000, *range(1990, 2010)] * 5)
    categories = [f"Track Type Tractor - {n % 3}5.0 to 300.0 Horsepower" for n in range(len(years))]
    table = pd.DataFrame({"year": years, "class": categories})
    model = weald.DecisionTreeRegressor().fit(table, years % 7)
    ax = plot.partial_dependence(model, table, "year")
    assert np.ptp(np.diff(ax.lines[-1].get_xdata())) == 0
    assert {"1000", "2009", "year (not to scale)"} <= set(words(ax))
    assert (
        len({label.get_text() for label in plot.partial_dependence(model, table, "class").get_yticklabels()})
        == 3
    )


def test_a_million_points_become_a_density():
    actual = np.random.default_rng(0).normal(size=1_000_000)
    ax = plot.residuals(Evaluation("held-out", actual, actual / 2, np.zeros(())))
    assert ax.collections[0].get_array().sum() == 1_000_000
    assert len(ax.collections[0].get_offsets()) < 5_000


def test_a_picture_that_does_not_suit_names_one_that_does(prices, buyers, table):
    for picture, arguments, message in [
        (plot.roc, (prices, table), "predicted_vs_actual"),
        (plot.residuals, (buyers, table), "confusion"),
        (plot.boundaries, (buyers, table), "columns="),
        (plot.importance, (table,), r"importance\(\)"),
        (plot.score_by_trees, (weald.evaluate(prices, table),), "by_trees=True"),
        (plot.score_by_parameter, (prices, "max_dept", [1], table, "price"), "Did you mean 'max_depth'"),
    ]:
        with pytest.raises(weald.InputError, match=message):
            picture(*arguments)
    with pytest.raises(NotFittedError):
        plot.tree(weald.DecisionTreeRegressor())
    assert not pyplot.get_fignums()
