"""Calibrates a forest's probabilities by temperature scaling. Averaging trees blurs them, and a power undoes that.

A power alone would also crush a small probability that is real, so each class gets a least share too.
"""

from dataclasses import replace

import numpy as np

from weald.dataset.sampling import sample_rows
from weald.model.link import Link

_FEWEST_ROWS = 200  # On fewer, a power would fit noise.
_MOST_CELLS = 30_000  # Rows times classes. This bounds the time.
_FLOOR = 0.005  # Shared between the classes: one that no tree voted for is unlikely, but not impossible.
_POWERS = 2 ** np.linspace(-0.5, 2.5, 13)
_SIGNIFICANT = 1.5  # Standard errors by which a power must beat none.
_MIXTURE_STEPS = 12
_MOST_LEAST_SHARES = (
    0.04  # In all. More would keep a class that is sure in a few rows from being predicted there.
)


def temperature_scaled(link: Link, raw: np.ndarray, classes: np.ndarray, weights: np.ndarray | None) -> Link:
    """The link whose power lowers the Brier score and the log loss most, on rows that the trees had not seen."""
    if len(classes) < _FEWEST_ROWS or len(link.classes_per_target) != 1 or link.classes_per_target[0] < 2:
        return link
    n_classes = link.classes_per_target[0]
    right = link(raw)[np.arange(len(raw)), classes]
    rows, weights = _stratified_sample(right, weights, max(1500, _MOST_CELLS // n_classes))
    raw, classes, own = raw[rows], classes[rows], (np.arange(len(rows)), classes[rows])

    def calibrated(power: float) -> tuple[Link, np.ndarray, float]:
        """The link, each row's part of the Brier score, and the log loss."""
        powered = replace(link, power=float(power), floor=_FLOOR / n_classes)
        shares = powered(raw)
        least = _least_shares(shares[own], classes, weights, n_classes)
        shares = shares * (1 - least.sum()) + least
        log_loss = -weights @ np.log(np.maximum(shares[own], 1e-15))
        return replace(powered, least=tuple(least.tolist())), brier(shares), float(log_loss)

    def brier(shares: np.ndarray) -> np.ndarray:
        return weights * (np.einsum("ij,ij->i", shares, shares) - 2 * shares[own] + 1)

    plain, plain_log_loss = brier(link(raw)), calibrated(1)[2]
    best, least, lowest = link, plain, 2.0
    for powers in (_POWERS[3:], _POWERS[1::-1]):
        for power in powers if best is link else ():
            tried, squares, log_loss = calibrated(power)
            merit = squares.sum() / (plain.sum() or 1e-300) + log_loss / (plain_log_loss or 1e-300)
            if merit >= lowest or log_loss > plain_log_loss:
                break
            best, least, lowest = tried, squares, merit
    gains = plain - least
    return best if gains.sum() > _SIGNIFICANT * np.sqrt(gains @ gains) else link


def with_least_shares(link: Link, raw: np.ndarray, classes: np.ndarray, weights: np.ndarray | None) -> Link:
    """For a booster, whose steps can drive a rare class's probability far too low. Kept only if clearly better."""
    if len(classes) < _FEWEST_ROWS or sum(link.classes_per_target) < 2 or link.least:
        return link
    weights = np.ones(len(classes)) if weights is None else weights
    right = np.maximum(link(raw)[np.arange(len(classes)), classes], 1e-15)
    least = _least_shares(right, classes, weights, link.classes_per_target[0])
    gains = weights * np.log(1 - least.sum() + least[classes] / right)
    return (
        replace(link, least=tuple(least.tolist()))
        if gains.sum() > _SIGNIFICANT * np.sqrt(gains @ gains)
        else link
    )


def _least_shares(right: np.ndarray, classes: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray:
    """The likeliest weights, by expectation-maximisation, of a mixture of the model and of each class for certain."""
    totals = np.bincount(classes, weights, n_classes)
    least = 0.01 * totals / totals.sum()
    for _ in range(_MIXTURE_STEPS):
        by_chance = least[classes] / np.maximum(least[classes] + (1 - least.sum()) * right, 1e-300)
        least = np.bincount(classes, weights * by_chance, n_classes) / totals.sum()
    return np.minimum(least, _MOST_LEAST_SHARES / n_classes)


def _stratified_sample(
    right: np.ndarray, weights: np.ndarray | None, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Rows and their weights. Those with a low probability for their class matter most, so they are sampled apart."""
    kinds, rows, factors = np.searchsorted([0.1, 0.7, 0.999], right), [], []
    for kind, size in enumerate((most // 2, most // 2, most // 2, most // 10)):
        own = np.flatnonzero(kinds == kind)
        rows.append(own[sample_rows(len(own), size)])
        factors.append(np.full(len(rows[-1]), len(own) / max(1, len(rows[-1]))))
    chosen = np.concatenate(rows)
    return chosen, np.concatenate(factors) * (1 if weights is None else weights[chosen])
