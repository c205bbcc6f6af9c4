import numpy as np
import pandas as pd

import weald
from weald.explain import trust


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
    assert "depends most on kind" in weald.report(opaque(prices), later).html
    assert trust(opaque(prices), later.assign(kind="Crane")).outside["kind"].all()


def test_trust_counts_dissenting_trees(buyers, slotted, later):
    votes = buyers.classes_[buyers.predict_trees(later).argmax(axis=2)]
    dissent = (votes != buyers.predict(later)[:, None]).mean(axis=1)
    np.testing.assert_allclose(trust(buyers, later).table["disagreement"], dissent)
    assert trust(slotted, later).table["disagreement"].isna().all()
