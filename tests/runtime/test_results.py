import pytest

from weald.runtime.results import percent


@pytest.mark.parametrize(
    ("share", "decimals", "text"),
    [
        (0, 1, "0%"),
        (1, 1, "100%"),
        (0.254, 0, "25%"),
        (0.254, 1, "25.4%"),
        (0.004, 0, "0.4%"),
        (0.9996, 1, "99.96%"),
    ],
)
def test_a_share_reads_as_none_or_all_only_if_it_is(share, decimals, text):
    assert percent(share, decimals) == text
