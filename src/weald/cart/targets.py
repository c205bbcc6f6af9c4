"""What every search needs to know of a node's targets."""

import numpy as np

from weald.cart.inputs import Classes, Means, NodeRows
from weald.runtime.jit import as_float, generic, implements, inner
from weald.runtime.pointers import Buffer
from weald.runtime.simd import LANES, bits, lane_numbers, load, lowest_bit


def as_means(values: np.ndarray) -> Means:
    """Targets for the grower, from rows by outputs."""
    first = values[:, 0]
    # Measuring from one of the values keeps the keys the same when the targets are shifted or scaled.
    deviations = first - first[0]
    reach = max(-deviations.min(), deviations.max()) if values.shape[1] == 1 else np.ptp(values, axis=0).max()
    scale = 1 / max(float(reach), 1e-300)
    keys = (deviations * scale).astype(np.float32)
    return Means(keys, np.array(values, np.float64, order="C").ravel(), values.shape[1], scale)


def as_classes(labels: np.ndarray, n_classes: int) -> Classes:
    return Classes(labels.astype(np.float32), n_classes)


@generic
def is_mixed(targets: Means | Classes, rows: NodeRows, size: int) -> bool:
    """Whether the rows' targets differ at all."""
    raise NotImplementedError


@implements(is_mixed, Classes)
def _classes_are_mixed(targets: Classes, rows: NodeRows, size: int) -> bool:
    return rows.keys[0] != rows.keys[size - 1]


@implements(is_mixed, Means)
def _means_are_mixed(targets: Means, rows: NodeRows, size: int) -> bool:
    if keys_differ(rows.keys, size):
        return True
    # Targets may differ by less than single precision shows. Measured from one of this node's, they show it.
    mixed, width = False, targets.n_outputs
    first = targets.values + rows.ids[0] * width
    for i in range(size):
        row = targets.values + rows.ids[i] * width
        rows.keys[i] = (row[0] - first[0]) * targets.scale
        for output in range(width):
            mixed |= row[output] != first[output]
    return mixed


@inner
def keys_differ(keys: Buffer, size: int) -> bool:
    for start in range(0, size, LANES):
        if bits((load(keys + start) != keys[0]) & (lane_numbers() < size - start)):
            return True
    return False


@inner
def find_runs(keys: Buffer, size: int, ends: Buffer) -> int:
    """Lists where each class's rows end, and returns how many classes there are."""
    n_runs = 0
    for start in range(0, size - 1, LANES):
        changes = bits((load(keys + start) != load(keys + start + 1)) & (lane_numbers() < size - 1 - start))
        while changes:
            ends[n_runs] = start + lowest_bit(changes) + 1
            n_runs += 1
            changes &= changes - 1
    ends[n_runs] = size
    return n_runs + 1


@generic
def target_of(targets: Means | Classes, row: int) -> float:
    """The first output, or the class number."""
    raise NotImplementedError


@implements(target_of, Means)
def _first_output(targets: Means, row: int) -> float:
    return targets.values[row * targets.n_outputs]


@implements(target_of, Classes)
def _class_number(targets: Classes, row: int) -> float:
    return targets.keys[row]


@inner
def mean_target(targets: Means | Classes, rows: NodeRows, size: int) -> float:
    amount = weight = 0.0
    for i in range(size):
        amount += as_float(rows.weights[i]) * target_of(targets, rows.ids[i])
        weight += rows.weights[i]
    return amount / weight
