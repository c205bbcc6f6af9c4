"""Decides which features a network embeds as categories, and how it scales the numbers."""

from collections.abc import Mapping

import numpy as np

from weald.dataset.dataset import Dataset
from weald.dataset.params import is_auto
from weald.errors import InputError, suggestion
from weald.neural.inputs import LARGEST, CategoricalInput, Inputs, robust_scale
from weald.neural.params import NetworkParams
from weald.table.features import Feature

N_PIECES = 24
_MOST_EMBEDDED_NUMBERS = 128  # In a wider table, pieces cost more time than they win.
_MOST_AUTO_CATEGORIES = 9000
_MOST_WEIGHTS = 2**22  # In one embedding, unless the user sets its width.
_SAMPLE = 20_000
_TRENDS = ("year", "elapsed")


def default_width(n_categories: int) -> int:
    """fastai's rule of thumb."""
    return max(1, min(600, round(1.6 * n_categories**0.56)))


def select_inputs(training: Dataset, params: NetworkParams) -> Inputs:
    features = list(training.schema.features)
    unseen = {one.source: at for at, one in enumerate(features) if one.operation == "unseen"}
    categoricals, numbers, flagged = [], {}, {}
    for at, feature in enumerate(features):
        column = training.features[:, at]
        values, counts = np.unique(column, return_counts=True)
        if feature.operation == "code" or _is_categorical(feature, column, values, training, params):
            kept = _worth_learning(values, counts)
            width = _width(feature.name, int(np.count_nonzero(kept == kept)), params.embedding_sizes)
            categoricals.append(CategoricalInput(at, kept, width, unseen.get(feature.source)))
        if feature.operation == "code" or len(values) == 1:
            continue
        # A whole number that is embedded stays a number too, which keeps its order and places new values.
        if np.isnan(values[-1]):
            flagged[feature.source] = at
            values, counts = values[:-1], counts[:-1]
        if len(values) > 1:
            numbers[at] = _scaling_and_knots(
                values.astype(np.float64).clip(-LARGEST, LARGEST), counts, feature
            )

    embedded = [features[one.feature].name for one in categoricals]
    for name in {str(name) for name in params.embedding_sizes or ()}.difference(embedded):
        raise InputError(
            f"embedding_sizes names {name!r}, which is not categorical. Make it so with "
            f"column_types={{{name!r}: 'text'}}. {suggestion(name, embedded) if embedded else ''}".strip()
        )
    piecewise = [at for at, (_, knots) in numbers.items() if knots is not None and params.embed_numbers]
    piecewise = piecewise if len(piecewise) <= _MOST_EMBEDDED_NUMBERS else []
    order = list(dict.fromkeys([*piecewise, *numbers]))
    return Inputs(
        tuple(sorted(categoricals, key=lambda categorical: categorical.width)),
        np.array(order, np.int64),
        np.array([numbers[at][0] for at in order]).reshape(-1, 4).T,
        np.array([numbers[at][1] for at in piecewise]).reshape(-1, N_PIECES + 1),
        np.array(list(flagged.values()), np.int64),
    )


def _width(name: str, n_categories: int, chosen: Mapping | None) -> int:
    by_name = {str(key): int(width) for key, width in (chosen or {}).items()}
    return by_name.get(name) or int(
        min(default_width(n_categories), max(4, _MOST_WEIGHTS // (n_categories + 1)))
    )


def _worth_learning(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The values to embed. If most rows have a unique value, those are dropped: they would only memorise."""
    alone = counts == 1
    return (values[~alone] if alone.sum() > max(100, counts.sum() / 2) else values).astype(np.float64)


def _is_categorical(
    feature: Feature, column: np.ndarray, values: np.ndarray, training: Dataset, params: NetworkParams
) -> bool:
    declared = training.roles.column_types or {}
    if feature.operation not in ("number", "date") or feature.part in (*_TRENDS, "dayofyear"):
        return False
    source = training.schema.columns[feature.source]
    kind = declared.get(source.name)
    if source.kind == "boolean" or (isinstance(kind, str) and kind == "number"):
        return False
    values = values[~np.isnan(values)]
    if len(values) < 3 or (values != np.rint(values)).any():
        return False
    if not is_auto(params.max_levels):
        return len(values) <= params.max_levels
    return N_PIECES < len(values) <= min(_MOST_AUTO_CATEGORIES, len(column) / 3) and _acts_as_identifier(
        column, training
    )


def _acts_as_identifier(column: np.ndarray, training: Dataset) -> bool:
    """Whether neighbouring values differ in their targets, as identifiers do and measurements do not.

    This is an analysis of variance: of single values, beyond what the column's quantile bins explain.
    """
    rows = (
        np.random.default_rng(0).permutation(len(column))[: 5 * _SAMPLE] if len(column) > 5 * _SAMPLE else ...
    )
    _, code, counts = np.unique(column[rows], return_inverse=True, return_counts=True)
    piece = np.unique((counts.cumsum() - counts / 2) * N_PIECES // len(code), return_inverse=True)[1][code]
    targets = training.targets[rows, 0]
    if not training.classes_per_target:
        targets = targets - targets.mean()

    def explained(cell: np.ndarray) -> float:
        if not training.classes_per_target:
            return float((np.bincount(cell, targets) ** 2 / np.bincount(cell)).sum())
        pairs, sums = np.unique(cell * training.classes_per_target[0] + targets, return_counts=True)
        return float((sums**2 / np.bincount(cell)[pairs // training.classes_per_target[0]]).sum())

    by_value, total = explained(code), len(code) if training.classes_per_target else targets @ targets
    between = (by_value - explained(piece)) / max(1, len(counts) - piece.max() - 1)
    within = (total - by_value) / max(1, len(code) - len(counts))
    return bool(between > 2 * within)


def _scaling_and_knots(
    values: np.ndarray, counts: np.ndarray, feature: Feature
) -> tuple[np.ndarray, np.ndarray | None]:
    """A number's scaling, and the knots of its piecewise linear embedding if it has over two values."""
    ranks = counts.cumsum()
    quantiles = values[np.searchsorted(ranks, np.linspace(0, ranks[-1], N_PIECES + 1))]
    low, median, high = quantiles[[N_PIECES // 4, N_PIECES // 2, 3 * N_PIECES // 4]]
    finite = values[np.abs(values) < LARGEST]
    spread = high - low if 0 < high - low < LARGEST / 2 else (np.ptp(finite) / 2 if len(finite) else 0)
    # Later dates are read as the latest one seen: a trend that a network extrapolates is rarely right.
    limits = values[[0, -1]] if feature.part in _TRENDS else (-LARGEST, LARGEST)
    scaling = np.array([median, spread or 1, *limits])
    return scaling, robust_scale(quantiles, scaling) if len(values) > 2 else None
