"""Learns a forest, or one tree, from a training table."""

from dataclasses import dataclass, replace

import numpy as np

from weald.errors import InputError
from weald.learn.bags import Bags
from weald.learn.jury import Jury
from weald.learn.members import Plan, grow_members
from weald.learn.out_of_bag import out_of_bag_raw
from weald.learn.pilots import JURY_CELLS, Pilots, has_choices
from weald.learn.planting import Ground, tree_seeds
from weald.learn.rehearsal import Lessons, rehearse
from weald.learn.sampling import sample_rows
from weald.learn.settings import ForestSettings, TreeSettings, make_recipe
from weald.learn.sharpening import sharpened
from weald.learn.sizing import first_plan, sized
from weald.learn.target_encoding import CategoryEncoder, apply_encoding, with_unseen_codes
from weald.learn.training import Training
from weald.learn.uncertainty import MOST_ROWS, calibrate_forest
from weald.learn.voting import with_hard_votes
from weald.model.model import Bagging, Model
from weald.model.seen import merged
from weald.table.fingerprint import fingerprint
from weald.trees.storage import concatenate

_PILOT_JURY_ROWS = 8_000
_KEPT_CELLS = 50_000


@dataclass(frozen=True, eq=False)
class Forest:
    model: Model
    plan: Plan
    bags: Bags
    training: Training  # As trees see the rows that are out of their bags.
    out_of_bag: np.ndarray | None  # Raw scores of the training rows.
    jury: Jury | None  # Rows to calibrate intervals on, if that is still to do.


def learn_tree(given: Training, settings: TreeSettings, seed: int, n_threads: int) -> Model:
    recipe, training = make_recipe(settings, given), with_unseen_codes(given, n_threads)
    ground = Ground.of(training, settings, seed, n_threads)
    every_row = Bags(training.n_rows, training.n_rows, training.n_rows, replace=False)
    ensemble = ground.plant(recipe, every_row, tree_seeds(seed, 0, 1))
    return Model(training.schema, ensemble, training.plain_link, training.outcome, ground.origin())


def learn_forest(given: Training, asked: ForestSettings, seed: int, n_threads: int, *, score: bool) -> Forest:
    """Out-of-bag predictions are made if the forest is refined, or else if asked for by `score`."""
    make_recipe(first_plan(asked, given).settings, given)  # Bad settings are refused before any work.
    encoder = CategoryEncoder(given, n_threads).choose(merge_rare=True, score=asked.refine)
    ground = Ground.encoded(encoder, asked, seed, n_threads)
    lessons = rehearse(encoder, ground, asked, seed) if given.times is not None else None
    plan = lessons.plan if lessons else choose_plan(ground, asked, seed)
    seeds = tree_seeds(seed, 0, plan.settings.n_estimators)
    return _finished(grow_forest(ground, plan, seeds), lessons, n_threads, score=score)


def extend_forest(
    earlier: Model, plan: Plan, given: Training, seed: int, n_threads: int, *, score: bool
) -> Forest:
    """Adds members like the earlier ones, up to the plan's number. `given` has the earlier schema's codes."""
    now, before = ([labels.tolist() for labels in one.outcome.classes] for one in (given, earlier))
    if now != before:
        raise InputError("warm_start needs the same classes as the earlier fit.")
    training = replace(given, schema=earlier.schema, features=apply_encoding(earlier.schema, given.features))
    same_rows = fingerprint(earlier.schema.unscored(training.features)) == earlier.origin.fingerprint
    if same_rows:
        encoder = CategoryEncoder(given, n_threads).like(earlier.schema)
        ground = Ground.encoded(encoder, plan.settings, seed, n_threads)
    else:
        ground = Ground.of(training, plan.settings, seed, n_threads)
    old, n_wanted = earlier.ensemble, plan.settings.n_estimators
    new = grow_forest(ground, plan, tree_seeds(seed, old.n_members, max(n_wanted, old.n_members + 1)))
    ensemble = replace(old, trees=concatenate([old.trees, new.model.ensemble.trees]), grown_importances=None)

    # On other rows, or by another rule, the earlier bags cannot be drawn again.
    bagging, was = new.model.bagging, earlier.bagging
    if bagging and was and same_rows and _rule(bagging) == _rule(was):
        bagging = replace(bagging, seeds=np.concatenate([was.seeds, bagging.seeds])[:n_wanted])
    else:
        bagging = None
    link, origin = new.model.link, new.model.origin
    if link.bounds is not None and earlier.link.bounds is not None:
        link = replace(link, bounds=link.bounds.union(earlier.link.bounds))
    if not same_rows:
        seen = merged(earlier.seen, training.features, training.outcome.to_own_units(training.targets))
        origin = replace(origin, seen=seen)
    model = Model(earlier.schema, ensemble.members(0, n_wanted), link, training.outcome, origin, bagging)
    unjudged = given.times is not None or bagging is None
    lessons = Lessons(plan, earlier.link if given.heads else link, earlier.uncertainty) if unjudged else None
    return _finished(replace(new, model=model, out_of_bag=None), lessons, n_threads, score=score)


def _rule(bagging: Bagging) -> tuple[int, bool, int, bool]:
    return bagging.n_draws, bagging.replace, bagging.n_folds, bagging.copies is None


def with_uncertainty(model: Model, bags: Bags, jury: Jury, n_threads: int) -> Model:
    assert model.bagging is not None
    left_out = jury.left_out(bags, model.bagging.seeds, n_threads)
    return replace(model, uncertainty=calibrate_forest(jury, model.ensemble, left_out, model.link, n_threads))


def choose_plan(ground: Ground, asked: ForestSettings, seed: int) -> Plan:
    training = ground.training
    if not has_choices(asked, training):
        return sized(first_plan(asked, training), asked, training, None)
    rows = sample_rows(training.n_rows, min(_PILOT_JURY_ROWS, max(1000, JURY_CELLS // ground.n_outputs)))
    jury = Jury.of(ground.out_of_bag, rows, trained_on=True)
    pilots = Pilots(ground, jury, asked, seed)
    pilots.choose()
    return sized(pilots.plan, asked, training, pilots.verdict)


def grow_forest(ground: Ground, plan: Plan, seeds: np.ndarray) -> Forest:
    training, settings = ground.training, plan.settings
    bags = ground.bags(settings.bootstrap, settings.max_samples)
    ensemble, out_of_bag = grow_members(ground, plan, bags, seeds)
    if settings.voting == "hard":
        ensemble = with_hard_votes(ensemble, training.plain_link, training.n_features)
    bagging = Bagging(seeds, bags.n_draws, bags.replace, training.copies, ground.fold_encodings)
    model = Model(training.schema, ensemble, plan.link(training), training.outcome, ground.origin(), bagging)
    return Forest(model, plan, bags, ground.out_of_bag, out_of_bag, None)


def _finished(forest: Forest, lessons: Lessons | None, n_threads: int, *, score: bool) -> Forest:
    """Scores the forest out of bag and calibrates it there, unless the latest rows have done that."""
    model, settings, training, raw = forest.model, forest.plan.settings, forest.training, forest.out_of_bag
    if lessons:
        model = replace(model, link=lessons.link, uncertainty=lessons.uncertainty)
    if model.bagging is None or not forest.bags.leaves_rows_out:
        return replace(forest, model=model)
    if raw is None and (score or settings.refine):
        raw = out_of_bag_raw(model.ensemble, forest.bags, model.bagging.seeds, training.features, n_threads)
    if lessons:
        return replace(forest, model=model, out_of_bag=raw)

    if raw is not None and settings.sharpens and training.heads:
        scored = np.flatnonzero(~np.isnan(raw[:, 0]))
        scored = scored[sample_rows(len(scored), max(2000, 2**20 // raw.shape[1]))]
        weights = None if training.tame_weights is None else training.tame_weights[scored]
        model = replace(model, link=sharpened(model.link, raw[scored], training.targets[scored, 0], weights))
    # Most fits are never asked for an interval, so only some rows are set aside for it here.
    n_kept = _KEPT_CELLS * (60 if settings.refine else 1) // training.n_features
    jury = Jury.of(training, sample_rows(training.n_rows, min(MOST_ROWS, max(1000, n_kept))), trained_on=True)
    return replace(forest, model=model, out_of_bag=raw, jury=jury)
