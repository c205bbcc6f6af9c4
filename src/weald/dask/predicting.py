"""A model applied to each partition of a Dask frame."""

import uuid
from functools import partial
from typing import Any

import dask
import pandas as pd

from weald.dask.survey import require_frame
from weald.errors import InputError
from weald.estimators.base import Estimator


def predict(model: Any, frame: Any, *, probabilities: bool = False) -> Any:
    """A lazy series of predictions with the frame's index, or a frame for several targets or probabilities.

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
    empty = _as_pandas(answer(example), example.index, list(names), probabilities)[:0]
    # One task holds the model, so that it travels to each worker once.
    shared = dask.delayed(_Answerer(answer, list(names), probabilities, empty), name=f"model-{uuid.uuid4()}")
    return frame.map_partitions(_apply, shared, meta=empty)


class _Answerer:
    def __init__(self, answer: Any, names: list[Any], as_frame: bool, empty: Any) -> None:
        self.answer, self.names, self.as_frame, self.empty = answer, names, as_frame, empty


def _apply(part: pd.DataFrame, shared: _Answerer) -> Any:
    return (
        _as_pandas(shared.answer(part), part.index, shared.names, shared.as_frame)
        if len(part)
        else shared.empty
    )


def _as_pandas(values: Any, index: pd.Index, names: list[Any], as_frame: bool) -> Any:
    if values.ndim == 1 and not as_frame:
        return pd.Series(values, index, values.dtype, names[0] if names else "prediction")
    return pd.DataFrame(values, index, names or None)
