"""What a model stores about its training: a summary of the table, and how a forest's bags were drawn."""

from dataclasses import dataclass

import numpy as np

from weald.errors import require_intact
from weald.model.row_sketch import is_sketch
from weald.table.frames import Name
from weald.table.schema import Schema

MOST_DRAWS_A_ROW = 1000  # So that a row's count in a bag fits in 16 bits.


@dataclass(frozen=True, eq=False)
class Origin:
    """What a model remembers of its training table."""

    n_rows: int
    n_given: int  # Including the rows with zero weight.
    baseline: np.ndarray  # The mean in the target's own units, or the classes' shares.
    fingerprint: str
    row_sketch: np.ndarray  # Hashes of the training rows. See `row_sketch.py`.
    lows: np.ndarray  # Each feature's least and greatest value.
    highs: np.ndarray
    weight_unit: float = 1.0  # The sample weight that a node's weighted row count of 1 stands for.
    kept: np.ndarray | None = None  # Packed bits for the rows that had weight, if some had none.
    time: Name | None = None
    group: Name | None = None
    median: float | None = None  # Of a single target, in its own units.
    fitted_mean: float | None = None  # Its mean on the fitted scale, turned back into its own units.

    def kept_rows(self) -> np.ndarray | None:
        return None if self.kept is None else np.flatnonzero(np.unpackbits(self.kept))

    def check(self, schema: Schema, n_classes: int, n_outputs: int) -> None:
        """`n_classes` is the total of all targets, and 0 for regression."""
        n_features, baseline = len(schema.features), self.baseline
        require_intact(self.lows.ndim == 1 and self.lows.shape == self.highs.shape, "its origin")
        require_intact(schema.n_target_free <= len(self.lows) <= n_features, "its origin")
        require_intact(0 < self.n_rows < 2**31, "its origin")
        require_intact(
            baseline.shape == (n_classes or n_outputs,) and not np.isnan(baseline).any(), "its baseline"
        )
        require_intact(not n_classes or baseline.min() >= 0 < baseline.sum(), "its baseline")
        require_intact(is_sketch(self.row_sketch, n_features), "its sketch of the training rows")
        require_intact(self.kept is None or self.kept.dtype == np.uint8, "its rows")
        if (kept := self.kept_rows()) is None:
            require_intact(self.n_given == self.n_rows, "its rows")
        else:
            require_intact(len(kept) == self.n_rows and kept[-1] < self.n_given, "its rows")


@dataclass(frozen=True, eq=False)
class Bagging:
    """Enough to draw each member's bag again, `n_draws` of the training rows or groups, and to score it out of bag."""

    seeds: np.ndarray
    n_draws: int
    replace: bool
    copies: np.ndarray | None = None  # Shape (2, n): each duplicate row, and the earlier row that it repeats.
    # If each member holds out a fold: each lookup table of the schema, with shape (folds, codes).
    fold_encodings: tuple[np.ndarray, ...] = ()
    text_scores: np.ndarray | None = None
    """Rows by text scores, each from the linear model that was fitted without the row's fold."""
    n_text_folds: int = 1

    @property
    def n_folds(self) -> int:
        return len(self.fold_encodings[0]) if self.fold_encodings else self.n_text_folds

    def check(self, schema: Schema, n_rows: int, n_members: int) -> None:
        require_intact(self.seeds.dtype == np.int64 and self.seeds.shape == (n_members,), "the seeds")
        require_intact(0 < self.n_draws <= n_rows * (MOST_DRAWS_A_ROW if self.replace else 1), "the bags")
        require_intact(1 <= self.n_text_folds <= n_rows, "the folds")
        if (scores := self.text_scores) is not None:
            shaped = scores.shape == (n_rows, len(schema.text_score_slots))
            require_intact(shaped and scores.dtype == np.float32 and self.n_folds > 1, "the folds")
        if self.copies is not None:
            require_intact(self.copies.dtype == np.int32 and self.copies.shape[:-1] == (2,), "the bags")
            later, earlier = self.copies
            in_order = ((earlier >= 0) & (earlier < later) & (later < n_rows)).all()
            require_intact(in_order and not np.isin(later, earlier).any(), "the bags")
        if tables := self.fold_encodings:
            n_folds = len(tables[0]) if tables[0].ndim else 0
            shapes = [(n_folds, len(table)) for table in schema.lookup_tables().values()]
            require_intact(n_folds > 1 and [table.shape for table in tables] == shapes, "the folds")
