"""Models saved in each released format must open and predict the same in every later version.

Run this file as a script to save a folder for a new format when it is released. Never save over an old one.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import weald
from weald.model.file import FORMAT_VERSION

SAVED = Path(__file__).parent / "saved"


def answers(model, rows):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(rows)
    bounds = [model.predict_interval(rows, 0.8)] if hasattr(model, "predict_interval") else []
    return np.column_stack([model.predict(rows), *bounds])


@pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*/*.weald")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_model_predicts_what_it_did(path, tmp_path):
    if path.stem == "network":
        pytest.importorskip("torch")
    rows = pd.read_parquet(path.with_name("rows.parquet"))
    tolerance = 1e-4 if path.stem == "network" else 1e-9
    weald.load(path).save(tmp_path / "again.weald")
    for model in map(weald.load, (path, tmp_path / "again.weald")):
        np.testing.assert_allclose(answers(model, rows), np.load(path.with_suffix(".npy")), rtol=tolerance)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_every_earlier_format_has_its_models(version):
    assert len(list((SAVED / f"format-{version}").glob("*.weald"))) >= 8


if __name__ == "__main__":
    folder, table = SAVED / f"format-{FORMAT_VERSION}", weald.sample_table(400)
    folder.mkdir(parents=True)
    train, later = table[:380], table[380:]
    later.to_parquet(folder / "rows.parquet")
    small = {"max_depth": 4, "random_state": 0}
    for name, (estimator, target) in {
        "forest": (weald.RandomForestRegressor(12, target_transform="log", **small), "price"),
        "forest-of-classes": (weald.RandomForestClassifier(6, time="sold", **small), "buyer"),
        "extra-trees": (weald.ExtraTreesClassifier(6, **small), "has_cab"),
        "tree": (weald.DecisionTreeRegressor(**small), "price"),
        "one-rule": (weald.OneRClassifier(), "buyer"),
        "boosting": (weald.GradientBoostingClassifier(n_estimators=8, **small), "buyer"),
        "auto": (weald.AutoClassifier(random_state=0), "has_cab"),
        "network": (weald.neural.NetworkRegressor(layers=[8], epochs=2, random_state=0), "price"),
    }.items():
        estimator.fit(train, target).save(folder / f"{name}.weald")
        np.save(folder / f"{name}.npy", answers(estimator, later))
