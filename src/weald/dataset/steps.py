"""Chooses the steps that learn features from the target. A new kind of step is added here."""

from functools import partial

import numpy as np

from weald.dataset.dataset import Dataset
from weald.dataset.encoder import Encoder, Step, StepTarget, threads_for
from weald.dataset.target_encoding import CategoryStep, categorical_slots
from weald.dataset.text_scores import Trial, text_steps, text_steps_like, try_words
from weald.runtime.threads import thread_map
from weald.table.schema import Schema


def choose_encoder(
    dataset: Dataset, n_threads: int, *, merge_rare: bool = True, refine: bool = True
) -> Encoder:
    """Without `refine`, only columns declared as words gain features. An exact tree keeps rare categories apart."""
    target, refine = StepTarget(dataset), refine and dataset.targets.shape[1] == 1
    slots = categorical_slots(dataset.schema)
    trials = _try_text_columns(target, slots, n_threads, refine=refine)

    def choose(slot: int) -> list[Step]:
        category = CategoryStep.choose(target, slot, merge_rare=merge_rare, may_score=refine)
        return text_steps(target, category, trials.get(slot))

    chosen = thread_map(choose, slots, threads_for(dataset, n_threads))
    return Encoder(target, [step for steps in chosen for step in steps], n_threads)


def text_encoder(dataset: Dataset, n_threads: int) -> Encoder:
    """Only the steps of text columns. Categories keep their own codes."""
    encoder = choose_encoder(dataset, n_threads)
    encoder.steps = [step for step in encoder.steps if not isinstance(step, CategoryStep)]
    return encoder


def _try_text_columns(
    target: StepTarget, slots: list[int], n_threads: int, *, refine: bool
) -> dict[int, Trial]:
    """Short categories are tried only if other words are used already, which rules out an export anyway."""

    def tried(some: list[int]) -> dict[int, Trial]:
        return dict(zip(some, thread_map(partial(try_words, target), some, n_threads), strict=True))

    columns = {slot: target.column(slot) for slot in slots}
    forced = [slot for slot, column in columns.items() if column.use_words]
    optional = [
        slot for slot, one in columns.items() if refine and one.use_words is None and one.has_many_texts
    ]
    likely = [
        slot
        for slot in optional
        if columns[slot].may_use_words(int(np.sum(target.codes(slot) < columns[slot].n_codes)))
    ]
    trials = tried(forced + likely)
    if forced or any(trial.helps for trial in trials.values()):
        trials |= tried([slot for slot in optional if slot not in trials])
    return trials


def encoder_like(schema: Schema, dataset: Dataset, n_threads: int) -> Encoder:
    """The steps that gave an earlier model its schema."""
    target = StepTarget(dataset)
    steps = [
        step for slot in categorical_slots(dataset.schema) for step in text_steps_like(schema, target, slot)
    ]
    return Encoder(target, steps, n_threads)
