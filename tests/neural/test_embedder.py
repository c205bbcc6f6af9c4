import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import weald
from weald.neural import EntityEmbedder, NetworkRegressor


@pytest.fixture(scope="module")
def embedder(sales, quick):
    return EntityEmbedder(**quick).fit(sales[:1200], "price")


def test_categories_become_named_columns(embedder, sales):
    new = sales[1200:]
    found = embedder.transform(new)
    shop = [f"shop.{axis}" for axis in range(11)]
    assert list(found)[:16] == [*shop, "region.0", "region.1", "region.2", "size", "floor"]
    assert list(found) == list(embedder.get_feature_names_out())
    assert found.index.equals(new.index)
    assert "price" not in found
    np.testing.assert_array_equal(found[shop], embedder.embedding("shop").table.loc[new.shop])
    np.testing.assert_array_equal(found["size"], new["size"])


def test_embeddings_serve_a_forest_or_any_model_in_a_pipeline(sales, quick):
    X, y = sales.drop(columns="price"), sales.price
    forest = make_pipeline(EntityEmbedder(**quick), weald.RandomForestRegressor(n_estimators=20))
    assert forest.fit(X[:1200], y[:1200]).score(X[1200:], y[1200:]) > 0.9
    X, dear = X[["shop", "region"]], np.where(y > 22, "dear", "cheap")
    linear = make_pipeline(EntityEmbedder(**quick), LogisticRegression()).set_output(transform="pandas")
    assert linear.fit(X[:1200], dear[:1200]).score(X[1200:], dear[1200:]) > 0.75


@pytest.mark.parametrize("alone", [True, False])
def test_noise_with_thousands_of_categories_does_not_inflate_a_forests_score(quick, alone):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"code": [f"c{at}" for at in random.integers(2000, size=6000)]})
    X, y = X if alone else X.assign(x=random.normal(size=6000)), random.normal(size=6000)
    settings = quick | {"embedding_sizes": {"code": 8}, "epochs": 5}

    def out_of_bag(embedded):
        forest = weald.RandomForestRegressor(
            n_estimators=30, min_samples_leaf=20, oob_score=True, random_state=0
        )
        return forest.fit(embedded, y).oob_score_

    naive = NetworkRegressor(**settings).fit(X, y).embedding("code").table.loc[X.code]
    assert out_of_bag(naive) > 0.1
    assert abs(out_of_bag(EntityEmbedder(**settings).fit(X, y).transform(X))) < 0.04


def test_training_rows_are_known_in_any_order_and_after_saving(embedder, sales, tmp_path):
    train = sales[:1200].dropna()
    whole, some = embedder.transform(train), train.sample(100, random_state=0)
    assert whole["shop.0"].nunique() == 5 * 30
    embedder.save(tmp_path / "embedder.weald")
    pd.testing.assert_frame_equal(
        weald.load(tmp_path / "embedder.weald").transform(some), whole.loc[some.index]
    )


def test_common_categories_keep_one_vector(embedder, sales):
    train = sales[:1200].dropna()
    assert embedder.transform(train)["region.0"].nunique() == 3


def test_similar_categories_are_near(embedder, network):
    for model in (embedder, network):
        found = model.embedding("shop")
        assert all(int(name.split()[1]) % 2 for name in found.nearest("shop 7", 4).index)
        assert list(model.embedding("region").table.index) == [
            "east",
            "north",
            "south",
            "(missing)",
            "(unseen)",
        ]
    with pytest.raises(weald.InputError, match="Did you mean 'shop 7'"):
        found.nearest("Shop 7")
    with pytest.raises(weald.InputError, match="'size' has no embedding"):
        network.embedding("size")


@pytest.mark.parametrize("columns", [["size"], ["shop", "size"]])
def test_tiny_tables_and_tables_without_categories_pass_through(sales, quick, columns):
    found = EntityEmbedder(**quick).fit_transform(sales[columns][:12], sales.price[:12])
    assert len(found) == 12
    np.testing.assert_array_equal(found["size"], sales["size"][:12])
