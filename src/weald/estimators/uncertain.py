"""Quantiles, intervals and sets, for any estimator whose model is calibrated."""

from typing import Any

import numpy as np

from weald.estimators.base import Estimator


class Intervals(Estimator):
    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """Rows by quantiles, in the target's own units. One number for `quantiles` gives one value a row."""
        return self._model.predict_quantiles(X, quantiles, self.n_jobs)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Rows by two: bounds that hold the target in about `coverage` of new rows, in its own units."""
        return self._model.predict_interval(X, coverage, self.n_jobs)


class Sets(Estimator):
    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Rows by `classes_`: a mask that holds the true class in about `coverage` of new rows.

        Where the model is right more often than that, the sets of its least certain rows are empty.
        """
        return self._model.predict_set(X, coverage, self.n_jobs)
