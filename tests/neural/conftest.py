import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def sales():
    """Shops in two kinds, and a region whose gaps say much about the price."""
    random, n = np.random.default_rng(0), 1500
    shop, size = random.integers(30, size=n), random.lognormal(size=n)
    region = random.choice(np.array(["north", "south", "east", None]), n, p=[0.3, 0.3, 0.3, 0.1])
    price = 20 + 4 * (shop % 2) + 2 * np.log(size) + 10 * pd.isna(region) + random.normal(0, 0.5, n)
    return pd.DataFrame(
        {
            "shop": [f"shop {at}" for at in shop],
            "region": region,
            "size": np.where(random.random(n) < 0.03, np.nan, size),
            "floor": random.integers(5, size=n),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(n) // 5, "D"),
            "price": price,
        }
    )


@pytest.fixture(scope="session")
def quick():
    pytest.importorskip("torch")
    return {"layers": (32, 16), "epochs": 8, "learning_rate": 0.02, "n_jobs": 1, "random_state": 0}


@pytest.fixture(scope="session")
def network(sales, quick):
    from weald.neural import NetworkRegressor

    return NetworkRegressor(**quick).fit(sales[:1200], "price")
