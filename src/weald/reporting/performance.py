"""How good the model is against a baseline, how that was measured, and what the audit found."""

from typing import Any, NamedTuple

import numpy as np

from weald.dataset.targets import columns_of
from weald.errors import InputError
from weald.explain.subject import readable
from weald.plot.inputs import metric_name
from weald.reporting.context import Study, amount, percent, quoted, table_from
from weald.runtime.results import counted
from weald.table.frames import Table
from weald.validation.audit import Audit, audit

_MEANINGS = {
    "mae": ("Average miss", "How far a prediction is from the truth, on average (MAE)."),
    "rmse": ("Miss, large ones weighted", "The root of the mean squared miss (RMSE)."),
    "r2": ("Variation explained", "R², where 1 is perfect and 0 is as good as the average."),
    "accuracy": ("Accuracy", "The share of rows that get the right answer."),
    "balanced_accuracy": (
        "Balanced accuracy",
        "The same, with rare answers counting as much as common ones.",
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


class Verdict(NamedTuple):
    subject: str
    headline: str
    comparison: str
    warnings: list[str]
    leading: list[Score]
    scores: list[Score]
    method: list[str]
    audit: Audit | None
    audit_scope: str
    footnote: str


def of(study: Study, checks: bool) -> Verdict:
    evaluation, model = study.evaluation, study.model
    scores = {metric: _score(metric, row) for metric, row in evaluation.table.iterrows()}
    leading = [scores[metric] for metric in _MEANINGS if metric in scores]
    found, scope = _audit(study) if checks else (None, "The audit was skipped.")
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
    if evaluation.rows == "held-out" and (time := model.origin.time) in study.column_types:
        times = readable(study.column_types[time], study.columns_of(study.table)[time]).dropna()
        method += (
            [f"In them, {time} runs from {quoted(times.min())} to {quoted(times.max())}."]
            if len(times)
            else []
        )
    method += [f"Rows that share a {model.origin.group} count as one."] * (evaluation.groups is not None)
    method += ["Ranges are 95% intervals.", *evaluation.remarks]
    size = f"{counted(model.origin.n_rows, 'row')} and {counted(len(model.schema.columns), 'column')}"
    subject = f"{type(study.estimator).__name__}, fitted on {size}"
    return Verdict(
        subject,
        *_headline(study),
        warnings,
        leading,
        list(scores.values()),
        method,
        found,
        scope,
        _footnote(study),
    )


def _score(metric: str, row: Any) -> Score:
    def shown(value: float) -> str:
        if np.isnan(value):
            return "n/a"
        if metric in _SHARES:
            return percent(value)
        return (
            f"{round(value, 3) + 0:.3f}"
            if metric.startswith("r2") or metric.endswith("auc")
            else amount(value)
        )

    name, meaning = _MEANINGS.get(metric, ("", ""))
    figures = (shown(row[key]) for key in ("score", "low", "high", "baseline"))
    return Score(metric_name(metric), name, meaning, *figures)


def _headline(study: Study) -> tuple[str, str]:
    evaluation = study.evaluation
    if evaluation.classes is not None:
        own, plain = evaluation.table.loc["accuracy", ["score", "baseline"]]
        guess = evaluation.classes[evaluation.guess.argmax()]
        return (
            f"The model gets {study.target} right in {percent(own)} of rows.",
            f"Always guessing “{guess}”, the commonest answer in training, gets {percent(plain)}.",
        )
    own, plain = evaluation.table.loc["mae", ["score", "baseline"]]
    comparison = f"Always guessing the median is off by {amount(plain)}"
    if own < plain:
        comparison += f", so the model removes {percent(1 - own / plain)} of the error"
    if evaluation.actual.min() > 0:
        typical = float(np.median(np.abs(evaluation.predicted / evaluation.actual - 1)))
        comparison += f". Half of its predictions are within {percent(typical)} of the truth"
    return f"Predictions of {study.target} are off by {amount(own)} on average.", comparison + "."


def _footnote(study: Study) -> str:
    classes, positive = study.evaluation.classes, study.evaluation.positive
    if classes is None:
        return "The baseline predicts the constant that is best for each score on the training rows."
    whose = "means over the answers" if positive is None else f"those of “{classes[positive]}”"
    return f"The baseline predicts each answer's share in training. Precision, recall and areas are {whose}."


def _audit(study: Study) -> tuple[Audit, str]:
    origin = study.model.origin

    def side(table: Table, y: Any) -> Table:
        roles = {
            name: table.values(at)
            for name in (origin.time, origin.group)
            if name is not None and (at := table.find(name)) is not None
        }
        target = {study.target: columns_of(table, y, "target")[1][0]}
        return table_from(study.columns_of(table) | roles | target, table.n_rows)

    tables, scope = [side(study.table, study.y)], "It looked at the training table."
    if study.train is not None:
        if study.train.find(study.target) is None:
            raise InputError(f"`train` needs a column {study.target!r} that holds the target.")
        tables.insert(0, side(study.train, study.target))
        scope = "It looked at the training table, and compared it with the rows scored."
    elif not study.is_training:
        scope = (
            "It saw only the rows scored, so it could not look for leaks between them and the training table."
        )
    roles: dict[str, Any] = {"time": origin.time, "group": origin.group}
    roles = {role: name for role, name in roles.items() if all(name in table.labels for table in tables)}
    return audit(*tables, target=study.target, column_types=study.column_types, **roles), scope
