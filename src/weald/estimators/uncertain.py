"""Quantiles, intervals and sets, for any estimator whose model is calibrated."""

from typing import Any

import numpy as np

from weald.estimators.base import Estimator


class Intervals(Estimator):
    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """An array of shape (n, len(quantiles)) in the target's own units, or (n,) if `quantiles` is one number."""
        return self._model.predict_quantiles(X, quantiles, self.n_jobs)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """An array of shape (n, 2): bounds, in the target's own units, that hold about `coverage` of new targets."""
        return self._model.predict_interval(X, coverage, self.n_jobs)


class Sets(Estimator):
    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """A boolean array of shape (n, n_classes) that marks the true class in about `coverage` of new rows.

        If the model's accuracy is above `coverage`, the sets of its least certain rows are empty.
        """
        return self._model.predict_set(X, coverage, self.n_jobs)
