"""`cross_validate`: held-out scores from every row of a table."""

import numbers
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from weald.dataset.splits import folds as split_into_folds
from weald.dataset.targets import as_classes
from weald.errors import InputError
from weald.table.as_read import noting_words
from weald.table.frames import as_table
from weald.table.keys import group_codes, time_key
from weald.validation import arrays
from weald.validation.evaluate import require_estimator
from weald.validation.evaluation import Evaluation
from weald.validation.splitting import column_of, is_name, take_rows


def cross_validate(
    model: Any,
    X: Any,
    y: Any,
    *,
    folds: int = 5,
    time: Any = None,
    group: Any = None,
    threshold: float | None = None,
    positive: Any = None,
    sample_weight: Any = None,
    confidence: float = 0.95,
    random_state: int | None = 0,
) -> Evaluation:
    """Fit a copy of the model for each fold, and score all the held-out predictions together.

    Without `time` or `group`, the folds are random, and stratified for classes. The result's `by_fold` has
    each fold's scores.

    Parameters
    ----------
    model : estimator
        Any scikit-learn regressor or classifier. It is not changed.
    X : table
        All the rows.
    y : str or array
        The target: a column's name or one value per row.
    folds : int, default 5
        The number of folds.
    time : str or array, optional
        Each fold is then a period that is predicted from the earlier ones. The default is the model's `time`.
    group : str or array, optional
        Each group then stays in one fold. The default is the model's `group`.
    threshold : float, optional
        The probability from which `positive` is predicted. By default the most probable class is predicted.
    positive : class, optional
        The class for precision, recall and the areas under curves. By default it is the last of two classes.
        With more classes, these scores are means over all.
    sample_weight : str or array, optional
        The rows' weights: a column's name or one value per row.
    confidence : float, default 0.95
        The confidence level of the intervals.
    random_state : int, default 0
        The seed for the folds.
    """
    require_estimator(model)
    if not isinstance(folds, numbers.Integral) or folds < 2:
        raise InputError(f"`folds` must be a whole number, 2 or more, not {folds!r}.")
    table = as_table(X)
    table.require_cells()
    y = table.resolve(y)
    settings = model.get_params() if arrays.is_weald_model(model) else {}
    time = settings.get("time") if time is None else time
    group = settings.get("group") if group is None else group
    declared = (settings.get("column_types") or {}).get(time) if is_name(time) else None
    groups = None if group is None else group_codes(*column_of(table, group, "group"))
    weights = arrays.read_weights(table, sample_weight)

    source, name = column_of(table, y, "y")
    if is_classifier(model):
        classes, actual = as_classes(source.values(source.position(name)), name)
    else:
        actual, classes = arrays.read_numbers(source, name), None
    splits = split_into_folds(
        table.n_rows,
        int(folds),
        times=None if time is None else time_key(*column_of(table, time, "time"), declared),
        groups=groups,
        strata=None if classes is None else actual,
        seed=random_state,
    )

    features = arrays.features_for(model, X, table, y)
    if arrays.is_weald_model(model) and is_name(sample_weight):
        features = table.without([sample_weight])
    values = actual if classes is None else classes[actual]
    by_fold, baselines, transform = [], [], settings.get("target_transform")
    if arrays.is_weald_model(model):
        features = noting_words(as_table(features))
    for train, held in splits:
        weighted = {} if weights is None else {"sample_weight": weights[train]}
        by_name = arrays.is_weald_model(model) and is_name(y)
        fitted = clone(model).fit(take_rows(features, train), y if by_name else values[train], **weighted)
        by_fold.append(arrays.predictions(fitted, take_rows(features, held), classes))
        baselines.append(
            arrays.best_constants(actual[train], classes, weighted.get("sample_weight"), transform)
        )

    scored = np.concatenate([held for _, held in splits])
    order = scored.argsort()
    scored = scored[order]
    predicted, probabilities = zip(*by_fold, strict=True)
    remark = (
        f"Each fold is predicted from earlier rows, so {table.n_rows - len(scored):,} rows are not scored."
    )
    return Evaluation(
        "held-out",
        actual[scored],
        np.concatenate(predicted)[order],
        **{name: np.array([one[name] for one in baselines]) for name in baselines[0]},
        classes=classes,
        probabilities=None if probabilities[0] is None else np.concatenate(probabilities)[order],
        positive=1 if classes is not None and len(classes) == 2 else None,
        transform=transform,
        weights=None if weights is None else weights[scored],
        groups=None if groups is None else groups[scored],
        folds=np.repeat(np.arange(len(splits)), [len(held) for _, held in splits])[order],
        confidence=confidence,
        remarks=() if time is None else (remark,),
    ).at(threshold, positive)
