"""Values such as -9999, a year of 1000 or 9999-12-31, which look like data but stand for a missing value."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_NINES = re.compile(r"-?99+(?:\.9+)?").fullmatch
_ROUND = re.compile(r"0|-?10*|1900").fullmatch
_FIRST_OR_LAST_DAY = re.compile(r".*-(?:01-01|12-3[01])").fullmatch
_FEWEST_NUMBERS, _FEWEST_DATES = 6, 3
_TEN_YEARS = 3652  # Days.


def find_placeholders(values: pa.Array, different: pa.Array) -> pa.Array:
    """Of the least and the greatest value, those that look like placeholders and are far from the rest."""
    is_date = pa.types.is_timestamp(values.type)
    if len(different) < (_FEWEST_DATES if is_date else _FEWEST_NUMBERS):
        return different[:0]
    different = different.sort()
    ordered = different.to_numpy(zero_copy_only=False)
    ordered = ordered.astype("M8[D]") if is_date else ordered
    places = np.nan_to_num(ordered.astype(np.float64), posinf=1e300, neginf=-1e300)
    # Without the ends, and so without a second placeholder, where there are enough values.
    margin = max(1, len(places) // 50)
    spread = places[-1 - margin] - places[margin]
    found = []
    for end, inner in ((0, 1), (len(places) - 1, len(places) - 2)):
        distance = abs(places[end] - places[inner])
        if is_date:
            suspect = distance > max(spread, _TEN_YEARS) and _FIRST_OR_LAST_DAY(str(ordered[end]))
        else:
            word, repeats = f"{ordered[end]:.7g}", pc.equal(values, different[end]).true_count > 1
            word = f"{places[end]:.0f}" if places[end].is_integer() else word
            only_negative = word == "-1" and places[inner] >= 0 and spread >= 10
            far = distance > spread and (_NINES(word) or (repeats and _ROUND(word)))
            suspect = far or (only_negative and repeats)
        if suspect:
            found.append(end)
    return different.take(np.array(found, np.intp))
