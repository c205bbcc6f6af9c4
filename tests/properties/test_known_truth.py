"""The quick part of `benchmarks.known_truth`. Each bound is a target plus three standard errors of sampling."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

FAMILIES = ["forest", "booster", "auto"]
SEEDS = 2
# The independent training rows that a reported error and a calibration rest on.
STEADY = {
    "category_with_proxy": 4000,
    "ordered_identifier": 4000,
    "exact_copies": 1500,
    "oversampled_minority": 1000,  # What 3,000 rows are worth when one in eleven counts eight times.
    "few_kinds_of_row": 3000,
    "groups": 400,
    "faint_wrong_rows": 2400,
    "zero_inflated": 4000,
}
TRENDING = ["one_series_trends", "falling_to_zero"]
WITH_PEER = ["one_wild_target", "probability_floor", "rare_flag", "small_counts", "few_kinds_of_row"]


def run(folder, *options):
    command = [sys.executable, "-m", "benchmarks.known_truth", "--out", folder, *options]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    return pd.read_csv(folder / "cells.csv", index_col=["situation", "family"])


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    options = ["--situations", *STEADY, *TRENDING, "--families", *FAMILIES, "--seeds", str(SEEDS), "--peers"]
    return run(tmp_path_factory.mktemp("truth"), *options)


@pytest.fixture(scope="module")
def forest(tmp_path_factory):
    options = ["--situations", *WITH_PEER, "--families", "forest", "--seeds", "1", "--peers", "sklearn"]
    return run(tmp_path_factory.mktemp("peer"), *options).droplevel("family")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", STEADY)
def test_the_reported_error_is_not_too_good(cells, name, family):
    """With the truth's own error taken out, a row adds a standard deviation of at most about 0.5 to the ratio."""
    assert cells.loc[(name, family), "reported"] > 0.97 - 3 * 0.5 / (STEADY[name] * SEEDS) ** 0.5


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", STEADY)
def test_intervals_and_sets_cover(cells, name, family):
    noise = 3 * (0.9 * 0.1 / (STEADY[name] * SEEDS)) ** 0.5
    assert cells.loc[(name, family), "cover"] > 0.88 - noise
    assert cells.loc[(name, family), "strict"] < 0.93 + noise


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("name", ["zero_inflated", *TRENDING])
def test_a_target_that_is_never_negative_gets_no_negative_answer(cells, name, family):
    assert cells.loc[(name, family), "outside"] == 0


@pytest.mark.parametrize("family", FAMILIES)
def test_no_series_gets_the_trend_of_another(cells, family):
    """A model that ignores the trend falls behind by 30 days' growth, which is 0.03 on this scale."""
    assert cells.loc[("one_series_trends", family), "bias"] < 0.1


def test_a_forest_without_a_trend_stays_in_the_training_range(cells, forest):
    assert pd.concat([cells["beyond"], forest["beyond"]]).max() == 0


@pytest.mark.parametrize("name", WITH_PEER)
def test_the_forest_is_not_worse_than_scikit_learns(forest, name):
    """Both are scored on the same 20,000 rows, so there is little noise to allow for."""
    assert forest.loc[name, ["rmse", "median", "logloss"]].max() < 1.05


def test_the_smallest_probabilities_are_not_crushed(forest):
    assert forest.loc["probability_floor", "small"] > 1 / 3
