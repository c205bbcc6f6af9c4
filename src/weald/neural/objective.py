"""A network's loss, and the scaling of its targets to and from unit variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import log_softmax, logit

from weald.dataset.dataset import Dataset
from weald.errors import InputError
from weald.model.link import Link
from weald.neural.network import Output


@dataclass(frozen=True, eq=False)
class Objective:
    """Squared error in units of the target's standard deviation, or log loss."""

    link: Link
    output: Output
    start: np.ndarray  # The last layer's first bias, which predicts the mean.
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def of(cls, training: Dataset, y_range: Any) -> "Objective":
        if training.targets.shape[1] > 1:
            raise InputError("A network predicts one target. Fit one for each, or use a forest.")
        targets, weights = training.targets[:, 0], training.weights
        if training.classes_per_target:
            link = Link("softmax", training.classes_per_target)
            counts = np.bincount(targets, weights, max(2, training.classes_per_target[0]))
            logs = np.log(counts / counts.sum() + 1e-6)
            return cls(link, Output(), np.diff(logs) if link.has_one_score else logs)
        mean = float(np.average(targets, weights=weights))
        reach = float(np.abs(targets - mean).max()) or 1.0  # Divided by this, no square overflows.
        deviation = reach * float(np.average(((targets - mean) / reach) ** 2, weights=weights)) ** 0.5
        if y_range is None:
            return cls(Link(), Output(mean, deviation), np.zeros(1), mean, deviation or 1.0)
        with np.errstate(all="ignore"):
            low, high = training.outcome.to_fitted_scale(np.array(y_range, np.float64)).tolist()
        if not -np.inf < low < mean < high:
            least, most = training.outcome.to_own_units(np.array([targets.min(), targets.max()]))
            raise InputError(
                f"y_range is {tuple(y_range)}, but the target runs from {least:g} to {most:g}. Give it "
                "in the target's own units"
                + (", as values that have a log." if training.outcome.transform else ".")
            )
        start = logit([(mean - low) / (high - low)])
        return cls(Link(), Output(low, high - low, bounded=True), start, mean, deviation or 1.0)

    def standard(self, values: Any) -> Any:
        return (values - self.mean) / self.deviation

    def loss(self, last: np.ndarray, rows: Dataset) -> float:
        """The loss that training minimises, given the last layer's values for some rows."""
        targets = rows.targets[:, 0]
        if not self.link.classes_per_target:
            losses = ((self.output(last[:, 0]) - targets) / self.deviation) ** 2
        else:
            scores = np.hstack([np.zeros_like(last), last]) if self.link.has_one_score else last
            losses = -log_softmax(scores, axis=1)[np.arange(len(targets)), targets]
        return float(np.average(losses, weights=rows.weights))
