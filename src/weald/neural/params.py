"""A network's parameters, and what "auto" means for each."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from weald.dataset.params import AUTO, is_auto

LARGE_TABLE = 100_000
FEWEST_ROWS_TO_HOLD_OUT = 200
_STEPS = 2000
_FEWEST_EPOCHS, _MOST_EPOCHS = 5, 40


@dataclass(eq=False, kw_only=True)
class SharedNetworkParams:
    """The parameters of both tasks. The estimators inherit these fields as their parameters."""

    layers: Any = (500, 250)
    dropout: float = 0.1
    weight_decay: float = 0.05
    learning_rate: float = 0.005
    batch_size: Any = AUTO
    epochs: Any = AUTO
    max_levels: Any = AUTO
    embedding_sizes: Any = None
    embed_numbers: bool = True
    early_stopping: Any = AUTO
    validation_fraction: Any = 0.15
    n_iter_no_change: Any = AUTO
    device: str = AUTO
    verbose: int = 0


@dataclass(eq=False, kw_only=True)
class NetworkParams(SharedNetworkParams):
    y_range: Any = None

    def settled(self, n_rows: int) -> "NetworkParams":
        """These parameters with every "auto" replaced by a value."""
        size = 1024 if n_rows > LARGE_TABLE else min(256, max(32, n_rows // 16))
        size = size if is_auto(self.batch_size) else int(self.batch_size)
        epochs = min(_MOST_EPOCHS, max(_FEWEST_EPOCHS, round(_STEPS / ceil(n_rows / size))))
        epochs = epochs if is_auto(self.epochs) else int(self.epochs)
        # A few epochs over many rows do not overfit, so early stopping would only double the time.
        stops = is_auto(self.epochs) and FEWEST_ROWS_TO_HOLD_OUT <= n_rows <= LARGE_TABLE
        return replace(
            self,
            layers=tuple(map(int, self.layers)),
            batch_size=size,
            epochs=epochs,
            early_stopping=stops if is_auto(self.early_stopping) else self.early_stopping,
            n_iter_no_change=max(5, epochs // 2) if is_auto(self.n_iter_no_change) else self.n_iter_no_change,
        )
