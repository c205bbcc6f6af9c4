import textwrap

import pytest

from weald.cli.messages import in_options


@pytest.mark.parametrize(
    ("advice", "expected"),
    [
        (
            "Split with weald.split(table, group='owner'), and fit with group='owner'.",
            "Fit with --group 'owner'.",
        ),
        (
            'Hold out the latest rows: weald.split(table, time="it\'s").',
            'Hold out the latest rows: --time "it\'s".',
        ),
        ("If so, split and fit with time='sold (day)'.", "If so, fit with --time 'sold (day)'."),
        ("Unless it is known, fit with ignore=['paid'].", "Unless it is known, fit with --ignore 'paid'."),
        ("Name what they share with group= to split and to fit.", "Name what they share with --group."),
        ("Declare it in missing_values.", "Declare it in --missing."),
    ],
)
def test_advice_is_given_in_the_commands_own_options_however_it_is_wrapped(advice, expected):
    for width in range(30, 80, 7):
        assert in_options(textwrap.fill(advice, width, subsequent_indent="  ")).split() == expected.split()
