"""What the kernel of the stages is given, and what it fills in."""

from typing import NamedTuple

from weald.runtime.pointers import Buffer

NEWTON_STEP = -1.0
COVER_UNIT = 2.0**-30  # Weights are summed as whole multiples of this, so that their order does not matter.


class RowState(NamedTuple):
    """The rows, in blocks that the threads take in turn. Floats are summed within a block first."""

    step: int  # The number of rows, rounded up to whole SIMD vectors.
    block: int
    n_blocks: int
    n_outputs: int
    weighted: bool
    targets: Buffer
    weights: Buffer  # Negative for a row that is held out, and zero for padding.
    scores: Buffer  # Outputs by rows.
    derivatives: Buffer  # Gradients and hessians as floats,
    pairs: Buffer  # and the same memory once they are integers.
    block_sums: Buffer  # For each block: the two losses, then each output's absolute gradients and hessians.


class StageParams(NamedTuple):
    loss_code: int
    loss_parameter: float
    leaf_quantile: float  # Or `NEWTON_STEP`.
    learning_rate: float
    subsample: float
    seed: int
    first_stage: int
    n_stages: int  # If zero, the losses are only measured.


class StageOutput(NamedTuple):
    """Room for `max_leaves` in every tree."""

    n_leaves: Buffer
    splits: Buffer
    values: Buffer
    sizes: Buffer
    covers: Buffer
    losses: Buffer  # Before each stage: on training rows, and on held-out rows.
