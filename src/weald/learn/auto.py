"""Tries forests and boosters on the same held-out rows, and keeps their best blend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from math import inf, nan
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from weald.learn.blending import choose_blend, error_of, join
from weald.learn.boost_settings import BoostSettings, trial_splits
from weald.learn.boosting import rehearse_booster, require_one_target
from weald.learn.forest import learn_forest, with_uncertainty
from weald.learn.holdout import Split
from weald.learn.jury import Jury
from weald.learn.sampling import sample_rows
from weald.learn.settings import ForestSettings
from weald.learn.sizing import first_plan
from weald.learn.target_encoding import apply_encoding
from weald.learn.training import Training
from weald.learn.uncertainty import calibrate
from weald.model.link import Link
from weald.model.model import Model
from weald.runtime.progress import Progress
from weald.trees.matrix import by_rows

# In the order in which they get their turn under a time limit.
_MEMBERS: dict[str, BoostSettings | ForestSettings] = {
    "boosting": BoostSettings(),
    "forest": ForestSettings(),
    "extra trees": ForestSettings(splitter="random"),
    "shallow boosting": BoostSettings(max_leaf_nodes=8, max_features=0.3),
}
_TIMED_ROWS = 20_000
_TREES_OF_A_FULL_FIT = 400  # A forest at its defaults, with its pilots and corrections, in plain trees.
_FEWEST_MEMBERS = 20


class Standing(NamedTuple):
    name: str
    share: float  # Of the blend.
    error: float  # On the held-out rows.


@dataclass(frozen=True, eq=False)
class _Tried:
    link: Link
    raw: np.ndarray  # For the judging rows, which it did not see. NaN where it cannot say.
    finish: Callable[[], Model]  # Fits all the rows.


@dataclass
class _Contest:
    training: Training
    splits: list[Split]
    seed: int
    n_threads: int
    jury: Any = None  # The first booster settles which rows judge,
    rows: Any = None  # and their positions.

    def attempt(self, settings: BoostSettings | ForestSettings, seconds: float) -> _Tried | None:
        if isinstance(settings, BoostSettings):
            return self._try_booster(settings, seconds)
        return self._try_forest(settings, seconds)

    def _try_booster(self, settings: BoostSettings, seconds: float) -> _Tried:
        settings = replace(settings, loss="log_loss" if self.training.heads else "squared_error")
        trial, finish = rehearse_booster(
            self.training, settings, self.splits, self.seed, self.n_threads, seconds
        )
        assert trial is not None
        self.rows, self.jury = trial.rows, Jury.of(self.training, trial.rows, trial.features)
        link = (
            Link("softmax", self.training.heads) if self.training.heads else Link(bounds=self.training.bounds)
        )
        return _Tried(link, trial.raw, lambda: finish().model)

    def _try_forest(self, settings: ForestSettings, seconds: float) -> _Tried | None:
        """Out-of-bag rows are honest judges, unless the rows have an order in time."""
        if (affordable := self._within(settings, seconds)) is None:
            return None
        fit = partial(learn_forest, asked=affordable, seed=self.seed, n_threads=self.n_threads, score=True)
        if self.training.times is None:
            forest = fit(self.training)
            model, raw = forest.model, forest.out_of_bag
            return None if raw is None else _Tried(model.link, raw[self.rows], lambda: model)
        past = fit(self.training.take(self.splits[0][0])).model
        features = apply_encoding(past.schema, by_rows(self.training.features)[self.rows])
        return _Tried(past.link, past.core.raw(features, self.n_threads), lambda: fit(self.training).model)

    def _within(self, settings: ForestSettings, seconds: float) -> ForestSettings | None:
        """A forest cannot stop half way, so a few trees on some rows show how many fit in the time."""
        if seconds == inf:
            return settings
        training, plain = self.training, first_plan(settings, self.training).settings
        sample = training.take(sample_rows(training.n_rows, _TIMED_ROWS))
        start, n_timed = monotonic(), 4 * self.n_threads
        timed = replace(plain, n_estimators=n_timed, refine=False)
        learn_forest(replace(sample, times=None), timed, self.seed, self.n_threads, score=False)
        spent = monotonic() - start
        a_tree = spent / n_timed * (training.n_rows / sample.n_rows) ** 1.2
        n_trees = (seconds - spent) / a_tree / (1 if training.times is None else 3)
        if n_trees >= _TREES_OF_A_FULL_FIT:
            return settings
        n_members = min(100, int(n_trees / 2.5))
        return replace(plain, n_estimators=n_members) if n_members >= _FEWEST_MEMBERS else None


def learn_auto(
    training: Training, monotonic_cst: Any, time_limit: float | None, seed: int, n_threads: int, verbose: bool
) -> tuple[Model, list[Standing]]:
    """Where no rows can be held out, the result is the forest."""
    require_one_target(training)
    deadline = monotonic() + (time_limit or inf)
    members = {name: replace(settings, monotonic_cst=monotonic_cst) for name, settings in _MEMBERS.items()}
    contest = _Contest(training, trial_splits(BoostSettings(), training, seed), seed, n_threads)
    if not contest.splits or training.heads == (1,):
        forest = learn_forest(training, members["forest"], seed, n_threads, score=False)  # type: ignore[arg-type]
        model = (
            with_uncertainty(forest.model, forest.bags, forest.jury, n_threads)
            if forest.jury
            else forest.model
        )
        return model, [Standing("forest", 1.0, nan)]

    tried: dict[str, _Tried] = {}
    with Progress("Trying models", len(members), verbose=verbose) as progress:
        for name, settings in members.items():
            seconds = (deadline - monotonic()) / 2
            if tried and seconds <= (time_limit or 0) / 20:
                break
            if member := contest.attempt(settings, seconds):
                tried[name] = replace(member, finish=cache(member.finish))
                if time_limit:  # Its final fit is paid for now, so that the time left is known.
                    tried[name].finish()
            progress.advance(note=name)
    return _blend(training, contest.jury, tried)


def _blend(training: Training, jury: Jury, tried: dict[str, _Tried]) -> tuple[Model, list[Standing]]:
    raws, links = np.array([one.raw for one in tried.values()]), [one.link for one in tried.values()]
    judged = ~np.isnan(raws).any(axis=(0, 2))
    raws, jury = raws[:, judged], jury.take(np.flatnonzero(judged))
    targets, weights = jury.targets[:, 0], jury.weights
    counts = (
        np.bincount(training.targets[:, 0], training.weights, *training.heads)
        if training.heads
        else np.ones(1)
    )
    counts = np.where(counts > 0, counts, counts.sum() / (2 * training.n_rows))  # As a booster starts.
    blend = choose_blend(links, raws, jury.tame_targets[:, 0], weights, counts / counts.sum())
    blend = replace(blend, link=replace(blend.link, bounds=blend.link.bounds or training.bounds))

    models = [
        one.finish() if weight else None for one, weight in zip(tried.values(), blend.weights, strict=True)
    ]
    uncertainty = calibrate(jury, blend.link(blend.raw(raws)))
    errors = [error_of(raw, link, targets, weights) for raw, link in zip(raws, links, strict=True)]
    standings = [
        *map(Standing, tried, blend.shares.tolist(), errors),
        Standing("blend", 1.0, error_of(blend.raw(raws), blend.link, targets, weights)),
    ]
    return replace(join(models, blend), uncertainty=uncertainty), standings
