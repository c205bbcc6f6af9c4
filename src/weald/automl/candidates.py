"""Tries forests and boosters on the same held-out rows, and keeps their best blend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from math import inf, nan
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from weald.automl.blending import choose_blend, error_of, join
from weald.boosting.early_stopping import validation_splits
from weald.boosting.fit import validate_booster
from weald.boosting.params import BoostingParams
from weald.calibration.conformal import calibrate
from weald.calibration.temperature import with_least_shares
from weald.dataset.dataset import Dataset
from weald.dataset.encoder import apply_encoding
from weald.dataset.sampling import sample_rows
from weald.dataset.splits import Split
from weald.dataset.validation_sample import ValidationSample
from weald.forest.fit import fit_forest
from weald.forest.params import ForestParams
from weald.forest.sizing import starting_params
from weald.model.link import Link
from weald.model.model import Model
from weald.runtime.progress import Progress
from weald.trees.matrix import by_rows

# In the order in which they get their turn under a time limit.
_MEMBERS: dict[str, BoostingParams | ForestParams] = {
    "boosting": BoostingParams(),
    "forest": ForestParams(),
    "extra trees": ForestParams(splitter="random"),
    "shallow boosting": BoostingParams(max_leaf_nodes=8, max_features=0.3),
}
_TIMED_ROWS = 20_000
_TREES_OF_A_FULL_FIT = 400  # A forest at its defaults, with its tuning and residual trees, in plain trees.
_FEWEST_MEMBERS = 20


class MemberScore(NamedTuple):
    name: str
    share: float  # Of the blend.
    error: float  # On the held-out rows.


@dataclass(frozen=True, eq=False)
class _Candidate:
    link: Link
    raw: np.ndarray  # For the validation rows. NaN for one that was in every bag.
    finish: Callable[[], Model]  # Fits all the rows.


@dataclass
class _Candidates:
    dataset: Dataset
    splits: list[Split]
    seed: int
    n_threads: int
    validation: Any = None  # The first booster samples the validation rows,
    rows: Any = None  # and their positions.

    def attempt(self, params: BoostingParams | ForestParams, seconds: float) -> _Candidate | None:
        if isinstance(params, BoostingParams):
            return self._try_booster(params, seconds)
        return self._try_forest(params, seconds)

    def _try_booster(self, params: BoostingParams, seconds: float) -> _Candidate:
        classes = self.dataset.classes_per_target
        params = replace(params, loss="log_loss" if classes else "squared_error")
        stopping, finish = validate_booster(
            self.dataset, params, self.splits, self.seed, self.n_threads, seconds
        )
        assert stopping is not None
        self.rows, self.validation = stopping.rows, stopping.validation
        link = Link("softmax", classes) if classes else Link(bounds=self.dataset.bounds)
        return _Candidate(link, stopping.raw, lambda: finish().model)

    def _try_forest(self, params: ForestParams, seconds: float) -> _Candidate | None:
        """Out-of-bag rows serve for validation, unless the rows have an order in time."""
        if (affordable := self._within(params, seconds)) is None:
            return None
        fit = partial(fit_forest, asked=affordable, seed=self.seed, n_threads=self.n_threads, score=True)
        if self.dataset.times is None:
            forest = fit(self.dataset)
            model, raw = forest.model, forest.out_of_bag
            return None if raw is None else _Candidate(model.link, raw[self.rows], lambda: model)
        past = fit(self.dataset.take(self.splits[0][0])).model
        features = apply_encoding(past.schema, self.dataset.schema, by_rows(self.dataset.features)[self.rows])
        return _Candidate(past.link, past.core.raw(features, self.n_threads), lambda: fit(self.dataset).model)

    def _within(self, params: ForestParams, seconds: float) -> ForestParams | None:
        """A forest cannot stop half way, so a few trees on some rows show how many fit in the time."""
        if seconds == inf:
            return params
        dataset, plain = self.dataset, starting_params(params, self.dataset)
        sample = dataset.take(sample_rows(dataset.n_rows, _TIMED_ROWS))
        start, n_timed = monotonic(), 4 * self.n_threads
        timed = replace(plain, n_estimators=n_timed, refine=False)
        fit_forest(replace(sample, times=None), timed, self.seed, self.n_threads, score=False)
        spent = monotonic() - start
        # A tree's time grows a little faster than its rows, and with `time` a forest is fitted about three times.
        a_tree = spent / n_timed * (dataset.n_rows / sample.n_rows) ** 1.2
        n_trees = (seconds - spent) / a_tree / (1 if dataset.times is None else 3)
        if n_trees >= _TREES_OF_A_FULL_FIT:
            return params
        n_members = min(100, int(n_trees / 2.5))  # A member with its residual tree and its scores.
        return replace(plain, n_estimators=n_members) if n_members >= _FEWEST_MEMBERS else None


def fit_auto(
    dataset: Dataset, monotonic_cst: Any, time_limit: float | None, seed: int, n_threads: int, verbose: bool
) -> tuple[Model, list[MemberScore]]:
    """Where no rows can be held out, the result is the forest."""
    dataset.require_one_target()
    deadline = monotonic() + (time_limit or inf)
    members = {name: replace(params, monotonic_cst=monotonic_cst) for name, params in _MEMBERS.items()}
    candidates = _Candidates(dataset, validation_splits(BoostingParams(), dataset, seed), seed, n_threads)
    if not candidates.splits or dataset.classes_per_target == (1,):
        forest = fit_forest(dataset, members["forest"], seed, n_threads, score=False)  # type: ignore[arg-type]
        return forest.model, [MemberScore("forest", 1.0, nan)]

    tried: dict[str, _Candidate] = {}
    with Progress("Trying models", len(members), verbose=verbose) as progress:
        for name, params in members.items():
            seconds = (deadline - monotonic()) / 2
            if tried and seconds <= (time_limit or 0) / 20:
                break
            if member := candidates.attempt(params, seconds):
                tried[name] = replace(member, finish=cache(member.finish))
                if time_limit:  # Its final fit is paid for now, so that the time left is known.
                    tried[name].finish()
            progress.advance(note=name)
    return _blend(dataset, candidates.validation, tried)


def _blend(
    dataset: Dataset, validation: ValidationSample, tried: dict[str, _Candidate]
) -> tuple[Model, list[MemberScore]]:
    raws, links = np.array([one.raw for one in tried.values()]), [one.link for one in tried.values()]
    scored = ~np.isnan(raws).any(axis=(0, 2))
    raws, validation = raws[:, scored], validation.take(np.flatnonzero(scored))
    targets, weights = validation.targets[:, 0], validation.weights
    counts: np.ndarray = np.ones(1)
    if dataset.classes_per_target:
        counts = np.bincount(dataset.targets[:, 0], dataset.weights, *dataset.classes_per_target)
    counts = np.where(counts > 0, counts, counts.sum() / (2 * dataset.n_rows))  # As a booster starts.
    blend = choose_blend(links, raws, validation.capped_targets[:, 0], weights, counts / counts.sum())
    link = replace(blend.link, bounds=blend.link.bounds or dataset.bounds)
    if link.kind == "softmax":
        link = with_least_shares(link, blend.raw(raws), targets, weights)
    blend = replace(blend, link=link)

    models = [
        one.finish() if weight else None for one, weight in zip(tried.values(), blend.weights, strict=True)
    ]
    uncertainty = calibrate(validation, blend.link(blend.raw(raws)))
    errors = [error_of(raw, link, targets, weights) for raw, link in zip(raws, links, strict=True)]
    scores = [
        *map(MemberScore, tried, blend.shares.tolist(), errors),
        MemberScore("blend", 1.0, error_of(blend.raw(raws), blend.link, targets, weights)),
    ]
    return replace(join(models, blend), uncertainty=uncertainty), scores
