"""Shares the growing of a forest between the workers of a Dask cluster."""

from dataclasses import replace
from math import ceil
from numbers import Integral
from typing import Any, TypeVar

import dask
import numpy as np
from distributed import Client, default_client

from weald.calibration.conformal import MOST_CALIBRATION_ROWS
from weald.cart.bags import DEFAULT_SHARE, make_bags, tree_seeds
from weald.dask.samples import Window, encode_partition, within
from weald.dask.schema_inference import TableSummary, require_frame, shared, summarise
from weald.dask.subforests import SharedChoices, Subforest, calibrated, choose, grow, joined
from weald.dataset.params import is_auto
from weald.errors import InputError
from weald.estimators.forests import Forest
from weald.estimators.parameters import check_parameters
from weald.forest.out_of_bag_scores import OutOfBagRows
from weald.forest.params import ForestParams
from weald.table.frames import Name, as_table

AnyForest = TypeVar("AnyForest", bound=Forest)

MOST_SHARE = 0.9  # Of the table in a sample, and of a sample in a bag: both must leave rows out.
MOST_SAMPLE_ROWS = 10_000_000
_BYTES_A_CELL, _BYTES_A_ROW = 32, 300  # At a worker's peak: pieces, matrix, scores and ranks; then trees.
_MEMORY_SHARE = 0.5  # Dask starts to spill at 0.6.
_TUNING_ROWS = 60_000
_FEWEST_MEMBERS_FOR_RESIDUALS = 8  # In a sub-forest. Fewer leave too few out of bag for a residual.


def fit(model: AnyForest, frame: Any, target: Name, *, sample_rows: int | None = None) -> AnyForest:
    """Fits a forest to a Dask `frame` on the current client's cluster, and returns it as an ordinary model.

    `target` names a column. Each worker grows members on a fair sample of at most `sample_rows` encoded rows.
    By default that is what its memory allows.
    """
    _check(model, frame, sample_rows)
    table = as_table(frame._meta)
    target = table.labels[table.position(target)]
    client, workers = _cluster()
    summary, seed = summarise(frame, target, model._roles()), model._seed()
    share = min(MOST_SHARE, (sample_rows or _affordable_rows(summary, workers)) / summary.n_rows)
    asked = _for_samples(model._forest_params(), summary.n_rows, share)

    summary_task = shared(summary)
    parts = enumerate(frame.to_delayed())
    encoded = client.compute(
        [dask.delayed(encode_partition)(part, at, summary_task, seed) for at, part in parts]
    )
    summary_future = client.compute(summary_task)

    def sample(window: Window) -> list[Any]:
        return client.map(within, encoded, window=window, pure=False)

    def threads(address: str) -> int:
        return min(workers[address]["nthreads"], model._n_threads if model.n_jobs else 2**31)

    addresses = sorted(workers)
    tuning_sample = sample(Window(0.0, min(share, _TUNING_ROWS / summary.n_rows)))
    chosen = client.submit(
        choose, tuning_sample, summary_future, asked, seed, threads(addresses[0]), pure=False
    ).result()
    params, n_subforests = _divide(chosen.params, asked, share, len(workers))
    chosen, validation_share = (
        replace(chosen, params=params),
        min(share / 2, MOST_CALIBRATION_ROWS / summary.n_rows),
    )
    choices_future = client.compute(shared(chosen))

    subforests: list[Any] = []
    for number, seeds in enumerate(np.array_split(tree_seeds(seed, 0, params.n_estimators), n_subforests)):
        address, pieces = addresses[number % len(addresses)], sample(Window(number / n_subforests, share))
        earlier = subforests[number - len(addresses)] if number >= len(addresses) else None
        arguments = (pieces, summary_future, choices_future, seeds, validation_share, threads(address))
        subforests.append(
            client.submit(
                _grow_after, earlier, *arguments, workers=address, allow_other_workers=True, pure=False
            )
        )
    del tuning_sample, pieces, arguments  # Each piece is then dropped as soon as its sub-forest has grown.
    return _fitted(model, client.gather(subforests), summary, chosen)


def _grow_after(_earlier: Subforest | None, *arguments: Any) -> Subforest:
    """Waiting for the same worker's last sub-forest keeps one sample in its memory at a time."""
    return grow(*arguments)


def _check(model: Any, frame: Any, sample_rows: Any) -> None:
    if not isinstance(model, Forest):
        raise InputError(
            "weald.dask.fit takes a RandomForest or ExtraTrees of weald's, whose trees grow independently, "
            f"not a {type(model).__name__}. Fit other models on a sample: frame.sample(frac=0.1).compute()."
        )
    check_parameters(type(model).__name__, model._parameters(), model._rules)
    require_frame(frame)
    if model.warm_start:
        raise InputError("weald.dask.fit always starts afresh. Leave out warm_start.")
    if sample_rows is not None and not (isinstance(sample_rows, Integral) and int(sample_rows) >= 100):
        raise InputError(f"sample_rows must be a whole number of at least 100. Got {sample_rows!r} instead.")


def _cluster() -> tuple[Client, dict[str, Any]]:
    try:
        client = default_client()
    except ValueError:
        raise InputError(
            "weald.dask.fit needs a cluster. Start one with distributed.Client(), or give that its address."
        ) from None
    client.submit(int, pure=False).result()  # Waits for a worker, and wakes an adaptive cluster.
    return client, client.scheduler_info(n_workers=-1)["workers"]


def _affordable_rows(summary: TableSummary, workers: dict[str, Any]) -> float:
    memory = min(worker["memory_limit"] or np.inf for worker in workers.values())
    return min(
        MOST_SAMPLE_ROWS,
        _MEMORY_SHARE * memory / (_BYTES_A_CELL * len(summary.schema.features) + _BYTES_A_ROW),
    )


def _for_samples(asked: ForestParams, n_rows: int, share: float) -> ForestParams:
    """A `max_samples` of the table becomes the share of a sample that holds as many rows."""
    asked = replace(asked, planned_rows=max(1, round(share * n_rows)), verbose=0)
    if asked.max_samples is None or is_auto(asked.max_samples):
        return asked
    wanted: Any = asked.max_samples / n_rows if isinstance(asked.max_samples, Integral) else asked.max_samples
    if wanted > share:
        raise InputError(
            f"max_samples asks for {wanted * n_rows:,.0f} rows a tree, but a worker's sample has "
            f"{asked.planned_rows:,}. Lower it or leave it out."
        )
    return replace(asked, max_samples=float(wanted / share))


def _divide(
    params: ForestParams, asked: ForestParams, share: float, n_workers: int
) -> tuple[ForestParams, int]:
    """Each sub-forest's parameters, and enough of them to use every worker and, if the members allow, every row."""
    n_subforests = n_workers * ceil(max(2, 1 / share) / n_workers)
    if is_auto(asked.n_estimators) and (shortfall := n_subforests / params.n_estimators) > 1:
        leaf = params.min_samples_leaf  # Larger leaves keep the model at its planned size.
        leaf = ceil(leaf * shortfall) if is_auto(asked.min_samples_leaf) else leaf
        params = replace(params, n_estimators=n_subforests, min_samples_leaf=leaf)
    if is_auto(asked.bootstrap) and is_auto(asked.max_samples):
        of_table = DEFAULT_SHARE if is_auto(params.max_samples) else params.max_samples
        params = replace(params, bootstrap=False, max_samples=min(of_table / share, MOST_SHARE))
    if params.n_estimators < _FEWEST_MEMBERS_FOR_RESIDUALS * n_subforests and not params.has_extra_trees:
        params = replace(params, residual_leaf=None)
    return params, min(n_subforests, params.n_estimators)


def _fitted(
    estimator: AnyForest, subforests: list[Subforest], summary: TableSummary, chosen: SharedChoices
) -> AnyForest:
    model, raw = calibrated(joined(subforests, summary.n_rows), subforests, chosen, estimator._n_threads)
    params, validation = chosen.params, subforests[0].validation
    bags = make_bags(params.bootstrap, params.max_samples, subforests[0].model.origin.n_rows, None)
    fitted = estimator._chosen(model, chosen.params, bags)
    if estimator.oob_score is not False:
        scorer = estimator.oob_score if callable(estimator.oob_score) else None
        fitted["oob_score_"] = OutOfBagRows(
            model, bags, validation.features, validation.targets, validation.weights
        ).score(raw, scorer)
    return estimator._keep(fitted, summary.given_columns, named=True)
