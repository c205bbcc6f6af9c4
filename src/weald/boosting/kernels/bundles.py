"""Feature bundling: columns whose bins occur in few combinations are counted as one column.

This suits the parts of a date, the attributes of a shop, one-hot columns and flags. The histogram of the
combinations is then added to each column's own bins, at a cost that does not depend on the rows.
"""

from dataclasses import dataclass

import numpy as np

from weald.runtime.jit import kernel
from weald.runtime.pointers import Buffer, pointers

_MOST_COMBINATIONS = 4096
_MOST_PAIRS = 1 << 21
_BUNDLES_TRIED = 8
_ROWS_A_STEP = 30  # One step of `Bundle.cost` takes as long as adding this many rows of a column.


@dataclass(frozen=True, eq=False)
class Bundle:
    features: list[int]
    codes: np.ndarray  # Each row's combination, or its bin if there is one feature.
    n_codes: int
    examples: np.ndarray | None = None  # A row for each combination.

    @property
    def cost(self) -> int:
        """The steps that it takes to clear one histogram, and to add it to its columns' bins."""
        return 0 if self.examples is None else self.n_codes * (len(self.features) + 2)


def bundle_columns(codes: np.ndarray, n_bins: np.ndarray, features: np.ndarray) -> list[Bundle]:
    """Each feature joins the recent bundle that it costs least to join, if any is worth it."""
    n_rows = codes.shape[1]
    bundles: list[Bundle] = []
    numbers, examples = np.zeros(_MOST_PAIRS, np.int16), np.empty(_MOST_COMBINATIONS, np.int64)
    joint = np.empty(n_rows, np.int16)
    for feature in features[np.argsort(-n_bins[features], kind="stable")].tolist():
        alone = Bundle([feature], codes[feature], int(n_bins[feature]))
        best, place, allowance = alone, len(bundles), n_rows // _ROWS_A_STEP
        for at in range(max(0, len(bundles) - _BUNDLES_TRIED), len(bundles)):
            old = bundles[at]
            most = min(_MOST_COMBINATIONS, (old.cost + allowance) // (len(old.features) + 3))
            if most < old.n_codes or old.n_codes * alone.n_codes > _MOST_PAIRS:
                continue
            # Most pairs fail within a few rows, so those are tried before whole columns are converted.
            for rows in (slice(8 * most), slice(None)):
                first, second = (one.codes[rows].astype(np.int16, copy=False) for one in (old, alone))
                if not (count := _combine(first, second, alone.n_codes, numbers, examples[:most], joint)):
                    break
            else:
                best = Bundle([*old.features, feature], joint.copy(), count, examples[:count].copy())
                place, allowance = at, best.cost - old.cost - 1
        bundles[place : place + 1] = [best]
    return bundles


@kernel
def _combine(
    firsts: Buffer, seconds: Buffer, n_seconds: int, scratch: Buffer, found: Buffer, result: Buffer
) -> int:
    """Numbers the pairs of codes as they appear. Gives their count, or 0 if `found` cannot hold them."""
    first, second, numbers, examples = pointers(firsts), pointers(seconds), pointers(scratch), pointers(found)
    count = row = 0
    while row < len(firsts):
        pair = first[row] * n_seconds + second[row]
        if not numbers[pair]:
            if count == len(found):
                break
            examples[count], numbers[pair] = row, count + 1
            count += 1
        pointers(result)[row] = numbers[pair] - 1
        row += 1
    for number in range(count):
        numbers[first[examples[number]] * n_seconds + second[examples[number]]] = 0
    return count if row == len(firsts) else 0
