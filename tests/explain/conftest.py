from copy import copy
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest

import weald
from weald.model.link import Link


@pytest.fixture(scope="session")
def auctions():
    return weald.sample_table(1_500)


@pytest.fixture(scope="session")
def later():
    return weald.sample_table(300, seed=1)


@pytest.fixture(scope="session")
def prices(auctions):
    forest = weald.RandomForestRegressor(12, target_transform="log", ignore="buyer", random_state=0)
    return forest.fit(auctions, "price")


@pytest.fixture(scope="session")
def buyers(auctions):
    return weald.RandomForestClassifier(12, ignore="price", random_state=0).fit(auctions, "buyer")


def with_model(estimator, **changes):
    changed = copy(estimator)
    changed.model_ = replace(estimator.model_, bagging=None, **changes)
    return changed


@pytest.fixture(scope="session")
def slotted(auctions, buyers):
    """Weighted trees that each add to one class's score, as a booster's do."""
    forest = weald.RandomForestRegressor(6, max_depth=4, refine=False, ignore="buyer", random_state=0)
    model = forest.fit(auctions, "price").model_
    trees = model.ensemble.trees._replace(index=model.ensemble.trees.index.copy())
    trees.index["slot"], trees.index["weight"] = np.arange(6) % 3, np.linspace(-2e-5, 3e-5, 6)
    core = replace(
        model.ensemble, trees=trees, base=np.array([0.1, 0, -0.2]), averaged=False, trees_per_member=3
    )
    return with_model(buyers, core=core, schema=model.schema, link=Link("softmax", (3,)), origin=model.origin)


@dataclass(frozen=True)
class Opaque:
    kind: ClassVar[str] = "network"
    inner: object

    @property
    def n_outputs(self):
        return self.inner.n_outputs

    def raw(self, features, n_threads):
        return self.inner.raw(features, n_threads)


@pytest.fixture(scope="session")
def opaque():
    """Turns a model into one that predicts the same but shows no trees."""
    return lambda estimator: with_model(estimator, core=Opaque(estimator.model_.core))


@pytest.fixture(params=["prices", "buyers", "slotted"])
def model(request):
    return request.getfixturevalue(request.param)
