"""The report's scores against a baseline, how they were measured, and what the audit found."""

from typing import Any, NamedTuple

import numpy as np

from weald.dataset.targets import columns_of
from weald.errors import InputError
from weald.explain.columns import typed_column
from weald.plot.inputs import metric_name
from weald.reporting.context import ReportContext, table_from
from weald.reporting.formatting import amount, precise_percent, quoted
from weald.runtime.results import counted
from weald.table.frames import Table
from weald.validation.audit import Audit, audit

_MEANINGS = {
    "mae": ("Average error", "How far a prediction is from the truth, on average (MAE)."),
    "rmse": ("Root mean squared error", "Large errors count more (RMSE)."),
    "r2": ("Variation explained", "R², where 1 is perfect and 0 is as good as the average."),
    "accuracy": ("Accuracy", "The share of rows that get the right class."),
    "balanced_accuracy": (
        "Balanced accuracy",
        "The same, with rare classes counting as much as common ones.",
    ),
    "roc_auc": ("Ranking", "ROC AUC, where 1 is perfect and 0.5 is a coin toss."),
}
_SHARES = ("accuracy", "balanced_accuracy", "precision", "recall")
_HOW = {
    "held-out": "Measured on {n:,} rows that the model never saw in training.",
    "out-of-bag": "Measured on {n:,} training rows, each predicted only by the trees that never saw it "
    "(out of bag).",
    "train": "Measured on {n:,} rows that the model was trained on.",
    "partly train": "Measured on {n:,} rows, some of which the model was trained on.",
}


class Score(NamedTuple):
    metric: str
    name: str
    meaning: str
    value: str
    low: str
    high: str
    baseline: str


class Performance(NamedTuple):
    model_summary: str
    headline: str
    comparison: str
    warnings: list[str]
    leading: list[Score]
    scores: list[Score]
    method: list[str]
    audit: Audit | None
    audit_scope: str
    footnote: str


def of(context: ReportContext, checks: bool) -> Performance:
    evaluation, model = context.evaluation, context.model
    scores = {metric: _score(metric, row) for metric, row in evaluation.table.iterrows()}
    leading = [scores[metric] for metric in _MEANINGS if metric in scores]
    found, scope = _audit(context) if checks else (None, "The audit was skipped.")
    warnings = []
    if evaluation.rows.endswith("train"):
        warnings.append(
            "The model was trained on rows that are scored here, so it will do worse on new ones."
        )
    if found and found.leaks:
        warnings.append(
            f"The audit found {counted(len(found.leaks), 'leak')}, so the scores may be too good."
        )
    error = evaluation.table.loc["rmse" if evaluation.classes is None else "brier"]
    if not error["high"] < error["baseline"]:
        warnings.append("On these rows the model is not clearly better than the baseline.")

    method = [_HOW[evaluation.rows].format(n=len(evaluation.actual))]
    if evaluation.rows == "held-out" and (time := model.origin.time) in context.column_types:
        times = typed_column(context.column_types[time], context.columns_of(context.table)[time]).dropna()
        method += (
            [f"In them, {time} runs from {quoted(times.min())} to {quoted(times.max())}."]
            if len(times)
            else []
        )
    method += [f"Rows that share a {model.origin.group} count as one."] * (evaluation.groups is not None)
    method += ["Ranges are 95% intervals.", *evaluation.remarks]
    size = f"{counted(model.origin.n_rows, 'row')} and {counted(len(model.schema.columns), 'column')}"
    model_summary = f"{type(context.estimator).__name__}, fitted on {size}"
    return Performance(
        model_summary,
        *_headline(context),
        warnings,
        leading,
        list(scores.values()),
        method,
        found,
        scope,
        _footnote(context),
    )


def _score(metric: str, row: Any) -> Score:
    def shown(value: float) -> str:
        if np.isnan(value):
            return "n/a"
        if metric in _SHARES:
            return precise_percent(value)
        return (
            f"{round(value, 3) + 0:.3f}"
            if metric.startswith("r2") or metric.endswith("auc")
            else amount(value)
        )

    name, meaning = _MEANINGS.get(metric, ("", ""))
    figures = (shown(row[key]) for key in ("score", "low", "high", "baseline"))
    return Score(metric_name(metric), name, meaning, *figures)


def _headline(context: ReportContext) -> tuple[str, str]:
    evaluation = context.evaluation
    if evaluation.classes is not None:
        own, plain = evaluation.table.loc["accuracy", ["score", "baseline"]]
        guess = evaluation.classes[evaluation.guess.argmax()]
        return (
            f"The model gets {context.target} right in {precise_percent(own)} of rows.",
            f"Always predicting “{guess}”, the most frequent class in training, gets {precise_percent(plain)}.",
        )
    own, plain = evaluation.table.loc["mae", ["score", "baseline"]]
    comparison = f"Always predicting the median is off by {amount(plain)}"
    if own < plain:
        comparison += f", so the model removes {precise_percent(1 - own / plain)} of the error"
    if evaluation.actual.min() > 0:
        typical = float(np.median(np.abs(evaluation.predicted / evaluation.actual - 1)))
        comparison += f". Half of its predictions are within {precise_percent(typical)} of the truth"
    return f"Predictions of {context.target} are off by {amount(own)} on average.", comparison + "."


def _footnote(context: ReportContext) -> str:
    classes, positive = context.evaluation.classes, context.evaluation.positive
    if classes is None:
        return "The baseline predicts the constant that is best for each score on the training rows."
    whose = "means over the classes" if positive is None else f"those of “{classes[positive]}”"
    return f"The baseline predicts each class's share in training. Precision, recall and areas are {whose}."


def _audit(context: ReportContext) -> tuple[Audit, str]:
    origin = context.model.origin

    def side(table: Table, y: Any) -> Table:
        roles = {
            name: table.values(at)
            for name in (origin.time, origin.group)
            if name is not None and (at := table.find(name)) is not None
        }
        target = {context.target: columns_of(table, y, "target")[1][0]}
        return table_from(context.columns_of(table) | roles | target, table.n_rows)

    tables, scope = [side(context.table, context.y)], "It looked at the training table."
    if context.train is not None:
        if context.train.find(context.target) is None:
            raise InputError(f"`train` needs a column {context.target!r} that holds the target.")
        tables.insert(0, side(context.train, context.target))
        scope = "It looked at the training table, and compared it with the rows scored."
    elif not context.is_training:
        scope = (
            "It saw only the rows scored, so it could not look for leaks between them and the training table."
        )
    roles: dict[str, Any] = {"time": origin.time, "group": origin.group}
    roles = {role: name for role, name in roles.items() if all(name in table.labels for table in tables)}
    return audit(*tables, target=context.target, column_types=context.column_types, **roles), scope
