"""Drop-column importance: the held-out error of a model that is fitted again without each column."""

from typing import Any

import numpy as np
from sklearn.base import clone

from weald.dataset.splits import hold_out
from weald.dataset.targets import names_in
from weald.errors import InputError
from weald.explain.arguments import table_of
from weald.explain.importance_scoring import ErrorMeasure, targets_of
from weald.table.frames import Name, Table
from weald.table.keys import group_codes, time_key


def refit_errors(
    estimator: Any,
    valid: Table,
    y: Any,
    train: Any,
    sample_weight: Any,
    members: list[list[Name]],
    metric: str | None,
    seed: Any,
) -> tuple[np.ndarray, ErrorMeasure]:
    """The held-out error of a fit on every column, and then of one without each list of `members`."""
    model, random = estimator._model, np.random.default_rng(seed)
    actual, targets, weights = targets_of(estimator, valid, y, sample_weight)
    fitting: tuple[Any, ...]
    if train is None:
        origin = model.origin
        times = None if origin.time is None else time_key(valid, origin.time)
        units = None if origin.group is None else group_codes(valid, origin.group)
        fit_on, held = hold_out(valid.n_rows, -(-valid.n_rows // 4), times=times, groups=units, seed=random)
        fitting = valid.take(fit_on), actual[fit_on], None if weights is None else weights[fit_on]
        valid, targets, weights = valid.take(held), targets[held], None if weights is None else weights[held]
    elif any(given is not None and not names_in(valid, given) for given in (y, sample_weight)):
        raise InputError("With `train`, give `y` and `sample_weight` as names of columns in both tables.")
    else:
        fitting = table_of(train), *estimator._actual(train, y, sample_weight)
    measure, shared_seed = ErrorMeasure.of(model, metric, targets, weights), int(random.integers(2**31))
    ignored = [name for name in fitting[0].labels if name not in set(model.schema.names)]

    def error(dropped: list[Name]) -> float:
        if len(dropped) == len(model.schema.columns):
            guess = (
                model.origin.baseline
                if model.link.classes_per_target
                else model.outcome.to_targets(fitting[1]).mean(0)
            )
            return float(measure.error(measure.loss(slice(None), guess[None])))
        copy = clone(estimator).set_params(ignore=[*ignored, *dropped], random_state=shared_seed)
        refit = copy.fit(*fitting).model_
        predicted = refit.link(refit.raw(valid, estimator.n_jobs))
        if refit.link.classes_per_target != model.link.classes_per_target:
            raise InputError(
                "A class is too rare to be in the rows fitted on. Pass the training table as `train`."
            )
        return float(measure.error(measure.loss(slice(None), predicted)))

    return np.array([error(dropped) for dropped in [[], *members]]), measure
