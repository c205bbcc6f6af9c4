"""What the examples share: their arguments, their pictures, and generated tables to use in place of downloads."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import weald


def arguments(about):
    """The data file, if one was given, and the folder for pictures."""
    parser = ArgumentParser(description=about, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, metavar="FILE")
    parser.add_argument("--out", type=Path, help="the folder for pictures (default: pictures/NAME)")
    given = parser.parse_args()
    out = given.out or Path("pictures", Path(parser.prog).stem)
    out.mkdir(parents=True, exist_ok=True)
    return given.file, out


def heading(words):
    print(f"\n{words}\n{'-' * len(words)}")


def pair(**options):
    """Two axes side by side."""
    return plt.subplots(1, 2, figsize=(12, 4.8), layout="constrained", **options)[1]


def save(axes, path):
    figure = np.ravel(axes)[0].figure
    figure.savefig(path, dpi=120)
    plt.close(figure)
    print(f"Saved {path}")


def generated(table, path):
    weald.write_table(table, path)
    print(f"No file was given, so this runs on generated data, in {path}.")
    return path


def auctions(path, rows=3_000):
    """Sales of used machines over four years, under the column names of Blue Book for Bulldozers."""
    sales = weald.sample_table(rows).drop(columns="buyer")
    sales["UsageBand"] = pd.cut(sales["hours"], [0, 2_000, 6_000, np.inf], labels=["Low", "Medium", "High"])
    sizes = {"Backhoe": "Small", "Loader": "Medium", "Excavator": "Large / Medium", "Grader": "Large"}
    sales["ProductSize"] = sales["kind"].map(sizes)
    names = {"sold": "saledate", "price": "SalePrice", "kind": "ProductGroup", "year_made": "YearMade"}
    return generated(sales.rename(columns=names | {"hours": "MachineHoursCurrentMeter"}), path)


def districts(path, rows=4_000):
    """Districts whose houses cost more with income and near the sea, as in the California census."""
    random = np.random.default_rng(0)
    latitude, inland = random.uniform(32.5, 42, rows), random.exponential(0.9, rows)
    income, age = random.lognormal(1.2, 0.45, rows), random.integers(1, 53, rows)
    value = (40e3 + 30e3 * income + 500 * age) * (0.7 + np.exp(-inland)) * random.lognormal(0, 0.2, rows)
    table = {
        "longitude": (-117 - 0.8 * (latitude - 32.5) + inland).round(2),
        "latitude": latitude.round(2),
        "housing_median_age": age,
        "median_income": income.round(4),
        "ocean_proximity": np.where(inland < 0.6, "NEAR OCEAN", "INLAND"),
        "median_house_value": value.round(-2),
    }
    return generated(pd.DataFrame(table), path)


def passengers(path, rows=900):
    """Passengers whose chances follow sex, class and age. The fare only reflects the class."""
    random = np.random.default_rng(0)
    travel_class, female = random.choice([1, 2, 3], rows, p=[0.25, 0.2, 0.55]), random.random(rows) < 0.35
    age = random.normal(46 - 7 * travel_class, 13).clip(1, 80).round()
    log_odds = 2.2 + 2.7 * female - 1.1 * travel_class - 0.04 * age
    table = {
        "Survived": (random.logistic(size=rows) < log_odds).astype(int),
        "Pclass": travel_class,
        "Sex": np.where(female, "female", "male"),
        "Age": np.where(random.random(rows) < 0.2, np.nan, age),
        "SibSp": random.poisson(0.5, rows),
        "Parch": random.poisson(0.4, rows),
        "Fare": random.lognormal(5 - 0.9 * travel_class, 0.45).round(2),
        "Embarked": random.choice(["S", "C", "Q"], rows, p=[0.7, 0.2, 0.1]),
    }
    return generated(pd.DataFrame(table), path)
