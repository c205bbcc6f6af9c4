"""Peers that need more than one call to fit, behind `fit`, `predict` and `predict_proba`."""

from typing import Any

import numpy as np
import pandas as pd

MAX_ROUNDS = 2000
PATIENCE = 50
VALIDATION_FRACTION = 0.15


class YggdrasilRegressor:
    """Yggdrasil's forest behind `fit` and `predict`."""

    task = "REGRESSION"
    label = "the target"

    def __init__(self, random_state: int, n_jobs: int, **settings: Any) -> None:
        self.settings = settings | {"random_seed": random_state, "num_threads": n_jobs}

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        import ydf

        learner = ydf.RandomForestLearner(label=self.label, task=ydf.Task[self.task], **self.settings)
        self.model = learner.train(X.assign(**{self.label: y}), verbose=0)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(X, num_threads=self.settings["num_threads"])


class YggdrasilClassifier(YggdrasilRegressor):
    task = "CLASSIFICATION"

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        shares = self.predict(X)
        if shares.ndim == 1:
            shares = np.column_stack([1 - shares, shares])
        return shares[:, np.argsort([int(label) for label in self.model.label_classes()])]


class CatBoostRegressor:
    """CatBoost on a frame's categorical columns."""

    kind = "CatBoostRegressor"

    def __init__(self, random_state: int, n_jobs: int, **settings: Any) -> None:
        self.settings = settings | {"random_seed": random_state, "thread_count": n_jobs}

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        import catboost

        self.categorical = list(X.select_dtypes("category"))
        self.model = getattr(catboost, self.kind)(cat_features=self.categorical, **self.settings)
        self.model.fit(self.codes(X), y)

    def codes(self, X: pd.DataFrame) -> pd.DataFrame:
        """CatBoost refuses a missing category, and takes its code."""
        return X.assign(**{name: X[name].cat.codes for name in self.categorical})

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(self.codes(X))


class CatBoostClassifier(CatBoostRegressor):
    kind = "CatBoostClassifier"

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict_proba(self.codes(X))


class LightGBMRegressor:
    """LightGBM fitted as weald's booster is: early stopping finds the number of rounds, and all rows are refitted.

    The validation rows are the latest by `times`, or random ones.
    """

    kind = "LGBMRegressor"

    def __init__(self, times: np.ndarray | None, **settings: Any) -> None:
        self.times = times
        self.settings = settings

    def fit(self, X: pd.DataFrame, y: np.ndarray) -> None:
        import lightgbm

        random = np.random.default_rng(self.settings["random_state"])
        order = random.permutation(len(y)) if self.times is None else np.argsort(self.times, kind="stable")
        train, valid = np.split(order, [round(len(y) * (1 - VALIDATION_FRACTION))])
        self.model = getattr(lightgbm, self.kind)(n_estimators=MAX_ROUNDS, **self.settings)
        stop = lightgbm.early_stopping(PATIENCE, verbose=False)
        self.model.fit(X.iloc[train], y[train], eval_X=X.iloc[valid], eval_y=y[valid], callbacks=[stop])
        self.model.set_params(n_estimators=self.model.best_iteration_).fit(X, y)

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict(X)


class LightGBMClassifier(LightGBMRegressor):
    kind = "LGBMClassifier"

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        return self.model.predict_proba(X)
