"""Weighs several models on rows that they did not see, and joins them into one sum of trees."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax

from weald.dataset.harm import does_harm
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.model.model import Model
from weald.trees.storage import concatenate

_LEAST_SHARE = 0.04  # A member with a smaller share is not worth its size.
_EVENNESS = 3.0  # The pull toward an even blend, which is that of about as many rows.
_STANDARD_ERRORS = 2.0  # By which one member must beat the blend to be used alone.


@dataclass(frozen=True, eq=False)
class Blend:
    """The raw score is `offset` plus the weighted sum of the members' raw scores."""

    weights: np.ndarray
    offset: np.ndarray
    link: Link
    shares: np.ndarray  # Each member's share, adding up to one.

    def raw(self, raws: np.ndarray) -> np.ndarray:
        return self.offset + np.einsum("m,mro->ro", self.weights, raws)


def error_of(raw: np.ndarray, link: Link, targets: np.ndarray, weights: np.ndarray | None) -> float:
    """The root of the mean squared error or, for classes, of the Brier score summed over them."""
    return float(np.sqrt(np.average(_squares(raw, link, targets), weights=weights)))


def _squares(raw: np.ndarray, link: Link, targets: np.ndarray) -> np.ndarray:
    residuals = np.array(link(raw))
    residuals[np.arange(len(targets)), targets if link.classes_per_target else 0] -= (
        1 if link.classes_per_target else targets
    )
    return np.square(residuals).sum(axis=1)


def choose_blend(
    links: list[Link], raws: np.ndarray, targets: np.ndarray, weights: np.ndarray | None, prior: np.ndarray
) -> Blend:
    """`raws` is members by rows by outputs, and `prior` the classes' shares.

    A member is chosen alone if the others add nothing, or if it beats the blend by more than chance.
    """
    mass = np.full(len(targets), 1 / len(targets)) if weights is None else weights / weights.sum()
    squares = np.array([_squares(raw, link, targets) for raw, link in zip(raws, links, strict=True)])
    best, kept = int((squares * mass).sum(axis=1).argmin()), np.ones(len(links), bool)
    while kept.sum() > 1:
        if links[0].classes_per_target:
            blend = _stack(links, raws, targets, mass, kept, prior)
        else:
            blend = _average(raws[:, :, 0], targets, mass, kept)
        if (blend.shares[kept] >= _LEAST_SHARE).all():
            if not links[0].classes_per_target and does_harm(
                targets, raws[best, :, 0], blend.raw(raws)[:, 0], weights
            ):
                break
            excess = mass * (_squares(blend.raw(raws), blend.link, targets) - squares[best])
            if excess.sum() <= _STANDARD_ERRORS * np.sqrt(np.square(excess).sum()):
                return blend
            break
        kept[np.where(kept, blend.shares, np.inf).argmin()] = False
    alone = np.eye(len(links))[best]
    return Blend(alone, np.zeros(raws.shape[2]), links[best], alone)


def _average(predicted: np.ndarray, targets: np.ndarray, mass: np.ndarray, kept: np.ndarray) -> Blend:
    """The weighted mean with the least squared error."""
    residuals = (predicted[kept] - targets) * np.sqrt(mass)
    residuals /= np.abs(residuals).max() or 1
    products = np.einsum("ar,br->ab", residuals, residuals)
    products /= products.diagonal().min() or 1
    products += np.eye(len(products)) * (_EVENNESS / len(targets) + 1e-9)
    # Any multiple of the best weights that add up to one also minimises |Rw|**2 + (1 - sum(w))**2.
    system = np.vstack([np.linalg.cholesky(products).T, np.ones(len(products))])
    shares = np.zeros(len(kept))
    shares[kept] = nnls(system, np.eye(len(system))[-1])[0]
    shares /= shares.sum()
    return Blend(shares, np.zeros(1), Link(), shares)


def _stack(
    links: list[Link],
    raws: np.ndarray,
    targets: np.ndarray,
    mass: np.ndarray,
    kept: np.ndarray,
    prior: np.ndarray,
) -> Blend:
    """Logistic regression on how far each member departs from the classes' shares, with no negative weight.

    A booster departs in log-odds, and a forest in probabilities, which is all that its trees can give.
    """
    link, logs = Link("softmax", links[0].classes_per_target), np.log(prior)
    prior, logs = (prior[1:], logs[1:] - logs[0]) if link.has_one_score else (prior, logs - logs.mean())
    neutral = np.array([prior if one.kind == "shares" else logs for one in links])
    departures, start = (raws - neutral[:, None])[kept], logs
    if link.has_one_score:
        departures, start = np.pad(departures, [(0, 0), (0, 0), (1, 0)]), np.pad(logs, (1, 0))
    departures -= departures.mean(axis=2, keepdims=True)
    # At a weight of one, each member's departures are as large as the largest's.
    sizes = np.sqrt(np.einsum("mro,mro,r->m", departures, departures, mass)) + 1e-12
    factors = sizes.max() / sizes
    departures *= factors[:, None, None]
    rows, pull = np.arange(len(targets)), _EVENNESS / len(targets)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_shares = log_softmax(start + np.einsum("m,mro->ro", weights, departures), axis=1)
        gradients, uneven = np.exp(log_shares), weights - weights.mean()
        gradients[rows, targets] -= 1
        value = pull * (uneven**2).sum() - (mass * log_shares[rows, targets]).sum()
        return value, 2 * pull * uneven + np.einsum("mro,ro->m", departures, gradients * mass[:, None])

    even = np.full(len(sizes), 1 / len(sizes))
    found = minimize(loss, even, jac=True, method="SLSQP", bounds=[(0, 2)] * len(even), tol=1e-7).x.clip(0)
    weights, shares = np.zeros((2, len(kept)))
    weights[kept], shares[kept] = found * factors, found / (found.sum() or 1)
    return Blend(weights, logs - weights @ neutral, link, shares)


def join(models: Sequence[Model | None], blend: Blend) -> Model:
    """The members share one schema. Forests come first, since small trees at the end are predicted faster."""
    used = [(model, weight) for model, weight in zip(models, blend.weights, strict=True) if model and weight]
    used.sort(key=lambda pair: not pair[0].ensemble.averaged)
    base, parts = blend.offset.copy(), []
    for model, weight in used:
        trees = model.ensemble.trees
        parts.append(trees._replace(index=trees.index.copy()))
        parts[-1].index["weight"] *= weight * model.ensemble.scale
        base += weight * model.ensemble.base
    ensemble, first = Ensemble(concatenate(parts), base, averaged=False), used[0][0]
    return Model(first.schema, ensemble, blend.link, first.outcome, first.origin)
