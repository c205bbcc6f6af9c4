import base64
import json
import os
import re
import shutil
import subprocess
import sys
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import weald

pytestmark = pytest.mark.filterwarnings("error")

MARKUP = '</td><script>document.title="ran"</script><img src=x>$a_{$ 🌲'


def text_of(report):
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", report.html, flags=re.S)).split())


@pytest.fixture(scope="module")
def auctions():
    return weald.split(weald.sample_table(2_500)[["sold", "kind", "condition", "price"]], time="sold")


@pytest.fixture(scope="module")
def prices(auctions):
    return weald.RandomForestRegressor(20, time="sold", random_state=0).fit(auctions[0], "price")


@pytest.fixture(scope="module")
def awkward():
    """26 classes, and markup for the target's name, a column's name, a level and a class."""
    level = np.random.default_rng(0).integers(26, size=600)
    labels = np.array([MARKUP, *"BCDEFGHIJKLMNOPQRSTUVWXYZ"])
    table = pd.DataFrame({MARKUP * 3: labels[level % 5], "n": level // 5, MARKUP: labels[level]})
    return weald.report(weald.RandomForestClassifier(20, random_state=0).fit(table, MARKUP), table)


def test_the_page_leads_with_the_score_and_how_it_was_measured(prices, auctions, tmp_path):
    train, valid = auctions
    report = weald.report(prices, valid, tmp_path / "r.html", train=train)
    assert (tmp_path / "r.html").read_text(encoding="utf-8") == report.html
    text, miss = text_of(report), np.abs(prices.predict(valid) - valid["price"]).mean()
    assert f"off by {round(miss, -1):,.0f} on average" in text
    parts = [
        "predicting the median",
        f"{len(valid)} rows that the model never saw",
        "found none",
        "depends most on kind",
    ]
    places = [text.index(part) for part in [*parts, "Where the errors are largest", "The columns"]]
    assert places == sorted(places)


def test_a_leak_comes_before_the_score(auctions):
    table = auctions[0].assign(fee=auctions[0]["price"] * 0.05)
    text = text_of(weald.report(weald.RandomForestRegressor(3).fit(table, "price"), table))
    assert (
        text.index("may be too good")
        < text.index("off by")
        < text.index("(out of bag)")
        < text.index("'fee'")
    )


def test_scores_on_training_rows_come_with_a_warning(auctions):
    table = auctions[0].assign(price=auctions[0]["price"] > 40_000)
    text = text_of(
        weald.report(weald.DecisionTreeClassifier(max_depth=2).fit(table, "price"), table, checks=False)
    )
    assert text.index("will do worse on new ones") < text.index("gets price right")


def test_the_page_finds_where_the_model_errs_and_says_when_it_samples():
    random = np.random.default_rng(0)
    X = random.integers(4, size=(13_000, 2))
    y = X[:, 0] + random.normal(0, np.where(X[:, 1] == 2, 3, 0.1))
    text = text_of(weald.report(weald.DecisionTreeRegressor().fit(X[:999], y[:999]), X[999:], y=y[999:]))
    assert "Against all rows 1 is 2" in re.sub(r"(?<=rows)(?=1)", " ", text)
    assert "a sample of 10,000 of 12,001 held-out rows" in text


@pytest.mark.parametrize("y", [[1.5] * 6, ["a"] * 6, [0.5, 2, 1, 4, 3, 1]])
def test_a_model_that_learns_nothing_is_called_so(y):
    table = pd.DataFrame({"x": [1] * 6, "y": y})
    kind = weald.RandomForestClassifier if isinstance(y[0], str) else weald.RandomForestRegressor
    text = text_of(weald.report(kind(20, random_state=0).fit(table, "y"), table))
    assert "not clearly better than the baseline" in text
    assert "No column clearly helps" in text


def test_names_stay_text_in_the_page_and_its_pictures(awkward):
    assert "<script" not in awkward.html
    assert f"Predicting {MARKUP}" in text_of(awkward)
    addresses = re.findall(r'(?:src|href)="([^"]*)"', awkward.html)
    assert len(addresses) == 4
    for address in addresses:
        svg = ElementTree.fromstring(base64.b64decode(address.removeprefix("data:image/svg+xml;base64,")))
        assert not [element for element in svg.iter() if "script" in element.tag]


_MEASURE = """<body><script>
const frame = document.createElement("iframe");
frame.style = "width: 360px; height: 640px; border: 0";
frame.srcdoc = %s;
frame.onload = () => {
  const page = frame.contentDocument, root = page.documentElement;
  document.body.textContent = JSON.stringify({
    title: page.title, overflow: root.scrollWidth - root.clientWidth,
    drawn: [...page.images].map(image => image.naturalWidth > 0),
  });
};
document.body.append(frame);
</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_fits_a_phone_and_draws_its_pictures_in_a_browser(awkward, tmp_path):
    page = tmp_path / "phone.html"
    page.write_text(_MEASURE % json.dumps(awkward.html).replace("<", "\\u003c"), encoding="ascii")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom" + " no-sandbox" * (
        hasattr(os, "geteuid") and not os.geteuid()
    )
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    dom = subprocess.run(
        [*command, page.as_uri()], capture_output=True, check=True, timeout=60
    ).stdout.decode()
    found = json.loads(unescape(re.search(r"<body>(.*)</body>", dom)[1]))
    assert found == {"title": f"Predicting {MARKUP}", "overflow": 0, "drawn": [True] * 4}


def test_bad_arguments_are_refused_before_any_work(prices, auctions, tmp_path):
    with pytest.raises(weald.InputError, match="train="):
        weald.report(prices, *auctions)
    with pytest.raises(weald.InputError, match="does not exist"):
        weald.report(prices, auctions[1], tmp_path / "absent" / "r.html")
    with pytest.raises(weald.InputError, match="no column 'price'"):
        weald.report(prices, auctions[1].drop(columns="price"))


def test_a_bare_import_reaches_everything_and_loads_nothing():
    script = (
        "import sys, weald; assert 'numba' not in sys.modules; weald.explain.rules;"
        "assert 'matplotlib' not in sys.modules; weald.plot.tree; import weald.reporting;"
        "assert callable(weald.report) and 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("far", ["9999-12-31", "0001-01-01"])
def test_a_date_that_means_never_is_drawn(far):
    table = pd.DataFrame({"ends": ["2021-03-05", far, "2022-07-19", None] * 40, "open": [0.0, 1, 0, 2] * 40})
    assert far in weald.report(weald.RandomForestRegressor(5, random_state=0).fit(table, "open"), table).html
