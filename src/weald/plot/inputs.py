"""A picture takes a result, or a model and a table from which it computes that result."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from weald.errors import InputError
from weald.explain import ShapValues, shap_values
from weald.explain.arguments import row_labels, table_of
from weald.validation.evaluate import evaluate
from weald.validation.evaluation import Evaluation

Kind = TypeVar("Kind")

METRICS = {
    "rmse": "RMSE",
    "r2": "R²",
    "mae": "MAE",
    "rmsle": "RMSE of the log",
    "r2_log": "R² of the log",
    "brier": "Brier score",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
}


def metric_name(metric: str) -> str:
    return METRICS.get(metric, metric.replace("_", " "))


def result_of(kind: type[Kind], make: Callable[..., Kind], source: Any, *arguments: Any) -> Kind:
    if isinstance(source, kind):
        return source
    if not hasattr(source, "predict"):
        raise InputError(
            f"This picture takes the result of {make.__name__}(), or a fitted model and a table, but got a "
            f"{type(source).__name__}."
        )
    return make(source, *arguments)


def shap_of_rows(source: Any, X: Any, choose: Callable[[int], Any]) -> tuple[ShapValues, Any, int]:
    """SHAP values, the positions in them of the rows to draw, and the number of rows given.

    `choose` picks the rows from their number. With a model, only those rows are explained.
    """
    if isinstance(source, ShapValues) or not hasattr(source, "predict"):
        result = result_of(ShapValues, shap_values, source, X)
        return result, choose(len(result.values)), len(result.values)
    table = table_of(X)
    rows = choose(table.n_rows)
    result = shap_values(source, table.take(rows))
    result.data.index = row_labels(X, table.n_rows)[rows]
    return result, np.arange(len(rows)), table.n_rows


def regression_evaluation(source: Any, X: Any, y: Any) -> Evaluation:
    evaluation = result_of(Evaluation, evaluate, source, X, y)
    if evaluation.classes is not None:
        raise InputError(
            "This picture is for regression. For classes, use plot.confusion, roc or calibration."
        )
    return evaluation


def classification_evaluation(
    source: Any, X: Any, y: Any, *, needs_probabilities: bool = False
) -> Evaluation:
    evaluation = result_of(Evaluation, evaluate, source, X, y)
    if evaluation.classes is None:
        raise InputError(
            "This picture is for classes. For regression, use plot.predicted_vs_actual or residuals."
        )
    if needs_probabilities and evaluation.probabilities is None:
        raise InputError("This picture needs probabilities, and the model gives none. Use plot.confusion.")
    return evaluation


def rows_of(evaluation: Evaluation) -> str:
    kind = "" if evaluation.rows == "unchecked" else evaluation.rows.replace("train", "training") + " "
    return f"{len(evaluation.actual):,} {kind}rows"
