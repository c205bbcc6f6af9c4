"""Grows a forest's members. Each has a main tree, and perhaps a residual tree, a trend and an outlier tree."""

from dataclasses import replace
from typing import Any

import numpy as np

from weald.cart.bags import Bags
from weald.cart.out_of_bag import out_of_bag_raw
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.harm import does_harm
from weald.dataset.sampling import at_rows, sample_rows
from weald.forest.params import ForestParams
from weald.forest.voting import with_hard_votes
from weald.model.ensemble import Ensemble, TreeRole
from weald.model.link import Link
from weald.runtime.progress import Progress
from weald.trees.buffer import TreeBuffer
from weald.trees.prediction import add_trees

# A row's target reaches its neighbours' residuals with the opposite sign. So out of bag the residual trees look
# worth less than they are on new rows, and this is added to their fitted weight. Without it, tables with little
# noise err 0.5% to 3% more.
OUT_OF_BAG_SHORTFALL = 0.4
_MOST_WEIGHT = 1.2  # A weight fitted far above 1 overshoots on new rows.
_ROWS_CHECKED_FOR_HARM = 20_000


def grow_members(
    ranked: RankedDataset, params: ForestParams, bags: Bags, seeds: np.ndarray
) -> tuple[Ensemble, np.ndarray | None]:
    """The members, and their out-of-bag raw scores if those were needed on the way.

    All of a member's trees grow on one bag, so a member has one set of rows that it never saw.
    """
    dataset, ranked, trend = (
        ranked.dataset,
        ranked.without(params.dropped_features),
        trend_values(params, ranked),
    )
    targets = dataset.capped_targets if params.isolates_outliers else dataset.targets
    has_residuals = params.residual_leaf is not None
    roles: list[TreeRole] = ["main", "residual", "outlier"][: 1 + has_residuals + params.isolates_outliers]  # type: ignore[assignment]
    n_grown = len(seeds) * len(roles)
    buffer, progress = TreeBuffer(n_grown + 1), Progress("Growing trees", n_grown, verbose=params.verbose > 0)

    def out_of_bag(trees: Ensemble) -> np.ndarray:
        return out_of_bag_raw(trees, bags, seeds, ranked.out_of_bag.features, ranked.n_threads)

    def fit_more(table: RankedDataset, goals: np.ndarray, **changes: Any) -> np.ndarray:
        own = table.with_targets(goals)
        return out_of_bag(
            own.fit_trees(replace(params, **changes), bags, seeds, progress, variant=1, buffer=buffer)
        )

    with progress:
        main = (ranked.with_targets(targets - trend) if params.has_extra_trees else ranked).fit_trees(
            params, bags, seeds, progress, forced=params.forced, balance=params.balance_bags, buffer=buffer
        )
        if params.voting == "hard":
            return with_hard_votes(main, dataset.plain_link, dataset.n_features), None
        if not has_residuals:
            return main, None
        raw = out_of_bag(main) + trend
        residuals = fit_more(
            ranked, np.nan_to_num(dataset.capped_targets - raw), min_samples_leaf=params.residual_leaf
        )
        excess: Any = 0
        if params.isolates_outliers:
            # Split off by its time, an outlier among the last rows would be predicted for every later one.
            timeless = (
                ranked.without(dataset.time_features)
                if len(dataset.time_features) < dataset.n_features
                else ranked
            )
            excess = fit_more(timeless, dataset.targets - targets, min_samples_leaf=1, max_features=None)

    weight = params.residual_weight
    if weight is None:
        rows = np.flatnonzero(~np.isnan(raw[:, 0]))
        actual, weights, link = (
            dataset.capped_targets[rows],
            at_rows(dataset.capped_weights, rows),
            params.link(dataset),
        )
        weight = residual_weight(actual, raw[rows], residuals[rows], weights, link, OUT_OF_BAG_SHORTFALL)
        if not (weight or params.has_extra_trees):
            return main, raw
    places = np.split(np.arange(n_grown), len(roles))
    if params.trend is not None:
        buffer.add(np.array([n_grown]), params.trend)
        places.insert(2, np.full(len(seeds), n_grown))
        roles.insert(2, "trend")
    trees = buffer.trees().select(np.column_stack(places).ravel())
    members = replace(main, trees=trees, trees_per_member=len(roles), roles=tuple(roles))
    return members.with_weight("residual", weight), raw + weight * residuals + excess


def trend_values(params: ForestParams, ranked: RankedDataset) -> Any:
    """The trend in each training row, or 0 if there is none."""
    if params.trend is None:
        return 0
    values = np.zeros((ranked.dataset.n_rows, 1))
    add_trees(params.trend, ranked.dataset.features, values, ranked.n_threads)
    return values


def residual_weight(
    targets: np.ndarray,
    raw: np.ndarray,
    residuals: np.ndarray,
    weights: np.ndarray | None,
    link: Link,
    bonus: float,
) -> float:
    """The least-squares weight of the predicted `residuals`, plus `bonus`; or half of that, or 0, if it does harm."""
    weighted = residuals if weights is None else residuals * weights[:, None]
    if not (size := np.vdot(weighted, residuals)):
        return 0.0
    best = float(np.clip(np.vdot(weighted, targets - raw) / size + bonus, 0, _MOST_WEIGHT))
    rows = sample_rows(len(targets), _ROWS_CHECKED_FOR_HARM)
    for weight in (best, best / 2):
        outputs = zip(
            targets[rows].T, link(raw[rows]).T, link(raw[rows] + weight * residuals[rows]).T, strict=True
        )
        if not any(does_harm(*output, at_rows(weights, rows)) for output in outputs):
            return weight
    return 0.0
