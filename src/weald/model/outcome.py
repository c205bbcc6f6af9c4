"""What a model predicts: its targets' names, their classes, and any transform of the target."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from weald.errors import InputError, suggestion
from weald.table.frames import Name

Transform = Literal["log", "log1p"]
TRANSFORMS = {"log": (np.log, np.exp), "log1p": (np.log1p, np.expm1)}


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a model predicts. `names` and `classes` have an entry for each target, or are empty."""

    names: tuple[Name, ...] = ()
    classes: tuple[np.ndarray, ...] = ()
    transform: Transform | None = None

    def to_fitted_scale(self, values: np.ndarray) -> np.ndarray:
        return TRANSFORMS[self.transform][0](values) if self.transform else values

    def to_own_units(self, values: np.ndarray) -> np.ndarray:
        return TRANSFORMS[self.transform][1](values) if self.transform else values

    def labels(self, codes: list[np.ndarray]) -> np.ndarray:
        """The classes at some positions, given for each target."""
        labels = [classes[at] for classes, at in zip(self.classes, codes, strict=True)]
        if len({column.dtype.kind for column in labels}) > 1:
            labels = [column.astype(object) for column in labels]
        return labels[0] if len(labels) == 1 else np.stack(labels, axis=-1)

    def to_targets(self, actual: np.ndarray) -> np.ndarray:
        """Shape (rows, targets), as used in fitting: on the fitted scale, or as positions among the classes."""
        actual = actual.reshape(len(actual), -1)
        if not self.classes:
            return self.to_fitted_scale(actual)
        codes = []
        for classes, labels in zip(self.classes, actual.T, strict=True):
            positions = {label: at for at, label in enumerate(classes.tolist())}
            try:
                codes.append([positions[label] for label in labels.tolist()])
            except KeyError as error:
                raise InputError(
                    f"The class {error} was not seen in training. {suggestion(error, positions)}"
                ) from None
        return np.array(codes, np.int64).T
