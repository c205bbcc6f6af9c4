import os
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest

from weald.table.categories import as_category_text
from weald.table.zones import in_zone, local_clock


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"])
@pytest.mark.parametrize("unit", ["s", "ns"])
def test_local_clocks_are_those_of_zoneinfo_long_after_2037(zone, unit):
    seconds = np.random.default_rng(0).integers(-(10**9), 4 * 10**9, 2000)
    dates = pa.array(seconds, pa.timestamp("s", zone)).cast(pa.timestamp(unit, zone))
    clocks = [datetime.fromtimestamp(one, ZoneInfo(zone)).replace(tzinfo=None) for one in seconds.tolist()]
    assert local_clock(dates).cast(pa.timestamp("s")).to_pylist() == clocks
    assert local_clock(in_zone(local_clock(dates), zone)).equals(local_clock(dates))


def test_a_repeated_time_is_the_earlier_and_a_skipped_time_ends_the_skip():
    clocks = pa.array([datetime(2041, 11, 3, 1, 30), datetime(2041, 3, 10, 2, 30), None])
    moments = in_zone(in_zone(clocks, "America/New_York"), "UTC").to_pylist()
    assert moments == [datetime(2041, 11, 3, 5, 30, tzinfo=UTC), datetime(2041, 3, 10, 7, tzinfo=UTC), None]


@pytest.mark.parametrize("zone", ["UTC", "Europe/London", "-03:30"])
def test_dates_with_a_zone_are_spelled_as_arrow_spells_them(zone):
    dates = pa.array([1_600_000_000_000, 1_610_000_000_500, None], pa.timestamp("ms", zone))
    assert as_category_text(dates).to_pylist() == dates.cast(pa.string()).to_pylist()


def test_zones_need_no_system_database():
    """Python then reads the slim files of the tzdata package."""
    script = (
        "import pyarrow as pa, weald\n"
        "table = pa.table({'at': pa.array([1594000000, 2224800000, 0], pa.timestamp('s', 'America/New_York'))})\n"
        "print(weald.TableEncoder().set_output(transform='pandas').fit_transform(table)['at.hour'].tolist())"
    )
    bare = os.environ | {"PYTHONTZPATH": "", "TZDIR": os.devnull}
    done = subprocess.run(
        [sys.executable, "-c", script], env=bare, capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[21.0, 20.0, 19.0]"
