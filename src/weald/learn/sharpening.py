"""Calibrates a forest's probabilities. Averaging trees blurs them, and a power sharpens them again."""

from dataclasses import replace

import numpy as np

from weald.model.link import Link

_FEWEST_ROWS = 200
_MOST_CELLS = 40_000
_FLOOR = 0.005  # Shared between the classes: one that no tree voted for is unlikely, but not impossible.
_POWERS = 2 ** np.linspace(-0.5, 2.5, 13)
_SIGNIFICANT = 1.5  # Standard errors by which a power must beat none.


def sharpened(link: Link, raw: np.ndarray, classes: np.ndarray, weights: np.ndarray | None) -> Link:
    """The link with the power that gives the least Brier score, on rows that the trees had not seen."""
    if len(classes) < _FEWEST_ROWS or len(link.heads) != 1 or link.heads[0] < 2:
        return link
    rows = _telling_rows(link(raw), classes, weights)
    raw, classes, weights = raw[rows[0]], classes[rows[0]], rows[1]

    def losses(candidate: Link) -> np.ndarray:
        shares = candidate(raw)
        return weights * (np.einsum("ij,ij->i", shares, shares) - 2 * shares[np.arange(len(raw)), classes])

    best, plain = link, losses(link)
    least = plain
    step = 1 if losses(_with_power(link, _POWERS[3])).sum() < plain.sum() else -1
    for power in _POWERS[2 + step :: step]:
        tried = losses(_with_power(link, power))
        if tried.sum() >= least.sum():
            break
        best, least = _with_power(link, power), tried
    gains = plain - least
    return best if gains.sum() > _SIGNIFICANT * np.sqrt(gains @ gains) else link


def _with_power(link: Link, power: float) -> Link:
    return replace(link, power=float(power), floor=_FLOOR / link.heads[0])


def _telling_rows(
    shares: np.ndarray, classes: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """A sample of the rows, with their weights. Those that are right and sure lose nothing under any power."""
    rows = np.flatnonzero(shares[np.arange(len(classes)), classes] < 0.999)
    rows = rows[:: max(1, len(rows) // max(2000, _MOST_CELLS // shares.shape[1]))]
    return rows, np.ones(len(rows)) if weights is None else weights[rows]
