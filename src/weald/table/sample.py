"""A generated raw table, for trying weald without a download."""

import numpy as np
import pandas as pd

_DOLLARS_WHEN_NEW = {"Backhoe": 45e3, "Dozer": 110e3, "Excavator": 95e3, "Grader": 130e3, "Loader": 70e3}
_WORTH_BY_CONDITION = {"Poor": 0.65, "Fair": 0.85, "Good": 1.0, "Excellent": 1.15}
_REGIONS = ["North", "South", "East", "West", "Coast", "Highlands"]
_MAKES = [f"{start}{end}" for start in ("Ar", "Bel", "Cor", "Dun", "Fen") for end in ("by", "ford", "ton")]


def sample_table(rows: int = 2_000, seed: int = 0) -> pd.DataFrame:
    """Generated auctions of used machines in order of date, with text, dates and missing values.

    `price` (positive, skewed) is a target for regression, and `buyer` (three classes) for classification.
    `hours` and `condition` have missing values, and `region` affects neither target. The same `rows`
    and `seed` give the same table.
    """
    random = np.random.default_rng(seed)
    day = np.sort(random.integers(0, 4 * 365, rows))
    sold = pd.Timestamp("2021-01-01") + pd.to_timedelta(day, unit="D")
    kind = random.integers(len(_DOLLARS_WHEN_NEW), size=rows)
    make = random.integers(len(_MAKES), size=rows)
    condition = random.integers(len(_WORTH_BY_CONDITION), size=rows)
    age = 1 + np.minimum(random.gamma(2.5, 3.0, rows).astype(int), 29)
    hours = np.round(age * random.lognormal(6.3, 0.5, rows))
    has_cab = random.random(rows) < 0.6

    price = (
        np.array(list(_DOLLARS_WHEN_NEW.values()))[kind]
        * np.array(list(_WORTH_BY_CONDITION.values()))[condition]
        * (1 + 0.15 * np.sin(2.0 * make))
        * (0.15 + 0.85 * np.exp(-age / 12 - hours / 25_000))
        * np.where(has_cab, 1.12, 1.0)
        * (1 + 0.06 * np.sin(2 * np.pi * day / 365) + day / 20_000)
        * random.lognormal(0, 0.1, rows)
    )
    wear = age / 4 - condition * 0.6 + (kind == 0) + random.normal(0, 0.5, rows)

    table = pd.DataFrame(
        {
            "sold": sold,
            "kind": np.array(list(_DOLLARS_WHEN_NEW))[kind],
            "make": np.array(_MAKES)[make],
            "region": random.choice(_REGIONS, rows),
            "year_made": sold.year.to_numpy(np.int64) - age,
            "hours": np.where(random.random(rows) < 0.2, np.nan, hours),
            "condition": np.array(list(_WORTH_BY_CONDITION))[condition],
            "has_cab": has_cab,
            "buyer": np.array(["contractor", "dealer", "exporter"])[np.digitize(wear, [0.9, 2.4])],
            "price": np.round(price, -1),
        }
    )
    table["condition"] = table["condition"].mask(random.random(rows) < 0.1)
    return table
