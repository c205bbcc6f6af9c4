import numpy as np
import pytest

from weald.dataset.splits import folds, hold_out
from weald.errors import InputError


def random_keys(seed):
    random = np.random.default_rng(seed)
    n_rows = int(random.integers(200, 600))
    keys = {
        "times": random.integers(0, 40, n_rows),
        "groups": random.integers(0, 50, n_rows),
        "strata": random.integers(0, 3, n_rows),
    }
    return n_rows, {name: key for at, (name, key) in enumerate(keys.items()) if seed >> at & 1}


def assert_honest(train, held, times=None, groups=None, strata=None):
    assert len(train)
    assert len(held)
    assert not set(train) & set(held)
    if times is not None:
        assert times[train].max() < times[held].min()
    if groups is not None:
        assert not set(groups[train]) & set(groups[held])


@pytest.mark.parametrize("seed", range(24))
def test_any_holdout_keeps_instants_and_groups_apart(seed):
    n_rows, keys = random_keys(seed)
    train, held = hold_out(n_rows, n_rows // 5, seed=seed, **keys)
    assert_honest(train, held, **keys)
    assert abs(len(held) - n_rows // 5) <= (0.04 * n_rows if keys.keys() - {"strata"} else 0)
    if not {"times", "groups"} <= keys.keys():
        assert len(train) + len(held) == n_rows


@pytest.mark.parametrize("seed", range(24))
def test_any_folds_hold_a_row_out_at_most_once(seed):
    n_rows, keys = random_keys(seed)
    splits = folds(n_rows, 4, seed=seed, **keys)
    for train, held in splits:
        assert_honest(train, held, **keys)
    counts = np.bincount(np.concatenate([held for _, held in splits]), minlength=n_rows)
    assert len(splits) == 4
    assert set(counts) == ({0, 1} if "times" in keys else {1})


def test_strata_keep_their_shares_and_a_lone_row_trains():
    strata = np.repeat([0, 1, 2], [989, 10, 1])
    _, held = hold_out(1000, 200, strata=strata)
    assert np.bincount(strata[held], minlength=3).tolist() == [198, 2, 0]


def test_a_rare_class_reaches_every_fold_of_whole_groups():
    groups = np.repeat(np.arange(100), 4)
    strata = np.zeros(400, int)
    strata[:20:4] = 1
    assert [strata[held].sum() for _, held in folds(400, 5, groups=groups, strata=strata)] == [1] * 5


def test_short_lived_groups_cost_few_rows_in_a_split_by_both():
    times = np.arange(1000)
    train, held = hold_out(1000, 200, times=times, groups=(times + 3) // 10)
    assert len(train) + len(held) >= 990


def test_one_huge_instant_or_group_still_leaves_both_sides():
    key = np.repeat([0, 1], [1, 99])
    assert [len(side) for side in hold_out(100, 20, times=key)] == [1, 99]
    assert sorted(len(side) for side in hold_out(100, 20, groups=key)) == [1, 99]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"times": np.zeros(9)}, "same time"),
        ({"groups": np.zeros(9, int)}, "at least 2 groups"),
        ({"times": np.arange(9), "groups": np.zeros(9, int)}, "too few groups"),
    ],
)
def test_a_table_that_cannot_be_split_says_why(keys, message):
    with pytest.raises(InputError, match=message):
        hold_out(9, 2, **keys)
