"""A model applied to each partition of a Dask frame."""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from weald.dask.schema_inference import require_frame, shared
from weald.errors import InputError
from weald.estimators.base import Estimator


def predict(model: Any, frame: Any, *, probabilities: bool = False) -> Any:
    """A lazy series of predictions with the index of `frame`, or a frame for several targets or `probabilities`.

    `model` is any fitted estimator that predicts from a pandas frame.
    """
    require_frame(frame)
    method = "predict_proba" if probabilities else "predict"
    if isinstance(model, Estimator):
        # Dask runs a partition on each thread. The bare model also leaves out-of-bag arrays behind.
        model = model._model
        if probabilities and len(model.outcome.classes) != 1:
            raise InputError("probabilities needs a model of classes, with one target.")
        answer, example = partial(getattr(model, method), n_jobs=1), frame._meta
        names = model.classes if probabilities else model.outcome.names
    else:
        answer, example = getattr(model, method), frame.head(1, npartitions=-1)
        names = model.classes_ if probabilities else ()
    empty = _as_pandas(answer, list(names), example)[:0]
    # One task holds the model, so that it travels to each worker once.
    held = shared(partial(_as_pandas, answer, list(names)))
    return frame.map_partitions(_apply, held, shared(empty), meta=empty)


def _apply(part: pd.DataFrame, answer: Callable[[pd.DataFrame], Any], empty: Any) -> Any:
    """scikit-learn refuses a table of no rows."""
    return answer(part) if len(part) else empty


def _as_pandas(answer: Callable[[pd.DataFrame], Any], names: list[Any], part: pd.DataFrame) -> Any:
    values = answer(part)
    if values.ndim == 1:
        return pd.Series(values, part.index, values.dtype, names[0] if names else "prediction")
    return pd.DataFrame(values, part.index, names or None)
