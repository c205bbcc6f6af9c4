import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import weald
from weald.model.file import FORMAT_VERSION
from weald.trees import packing


@pytest.fixture(scope="module")
def forest():
    table = weald.sample_table(300).rename(columns={"make": "make 🌲"})
    return weald.RandomForestClassifier(5, random_state=0).fit(table, "buyer"), table


def test_a_loaded_model_predicts_alike_and_saves_the_same_bytes(forest, tmp_path):
    model, table = forest
    model.save(tmp_path / "first.weald")
    loaded = weald.load(tmp_path / "first.weald")
    loaded.save(tmp_path / "second.weald")
    np.testing.assert_array_equal(loaded.predict_proba(table), model.predict_proba(table))
    assert (tmp_path / "first.weald").read_bytes() == (tmp_path / "second.weald").read_bytes()


def test_a_newer_format_says_to_upgrade_and_another_file_is_no_model(forest, tmp_path):
    forest[0].save(path := tmp_path / "model.weald")
    save_file(load_file(path), path, {"weald": f"{FORMAT_VERSION + 1} anything"})
    with pytest.raises(weald.InputError, match="Upgrade weald"):
        weald.load(path)
    path.write_text("sold,price\n", encoding="utf-8")
    with pytest.raises(weald.InputError, match="not a weald model"):
        weald.load(path)


@pytest.mark.parametrize(
    ("field", "value"), [("children", 10**6), ("children", 0), ("test", 10**6), ("threshold", np.nan)]
)
def test_a_node_that_leads_outside_its_tree_or_in_a_circle_is_refused(forest, field, value):
    model = forest[0].model_
    trees = packing.unpack(packing.pack(model.ensemble.trees))
    packing.check(trees, len(model.schema.features), 3)
    trees.splits[field][2] = value
    with pytest.raises(weald.InputError, match="a node's children or column"):
        packing.check(trees, len(model.schema.features), 3)
