import pytest

import weald
from weald.explain import importance, redundancy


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
