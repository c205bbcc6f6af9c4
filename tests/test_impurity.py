import pytest

import weald


def test_the_measures_give_their_textbook_values():
    assert weald.information([1, 0.5, 0.125]).tolist() == [0, 1, 3]
    assert weald.entropy([5, 5]) == 1
    assert weald.entropy([7, 0]) == 0
    assert weald.cross_entropy([1, 0], [0.25, 0.75]) == 2
    assert weald.cross_entropy([1, 1], [1, 0]) == float("inf")
    assert weald.gini_impurity([1, 1, 2]) == 0.625


@pytest.mark.parametrize("shares", [["a", "b"], [], [0, 0], [-1, 2]])
def test_what_is_no_shares_is_refused(shares):
    with pytest.raises(weald.InputError, match="share or count"):
        weald.entropy(shares)
