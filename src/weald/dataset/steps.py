"""Chooses the steps that learn features from the target. A new kind of step is added here."""

from weald.dataset.dataset import Dataset
from weald.dataset.encoder import Encoder, Step, StepTarget, threads_for
from weald.dataset.target_encoding import CategoryStep, categorical_slots
from weald.runtime.threads import thread_map
from weald.table.schema import Schema


def choose_encoder(
    dataset: Dataset, n_threads: int, *, merge_rare: bool = True, refine: bool = True
) -> Encoder:
    """Without `refine`, no feature is added. An exact tree also keeps its rare categories apart."""
    target, refine = StepTarget(dataset), refine and dataset.targets.shape[1] == 1

    def choose(slot: int) -> Step:
        return CategoryStep.choose(target, slot, merge_rare=merge_rare, may_score=refine)

    return Encoder(
        target,
        thread_map(choose, categorical_slots(dataset.schema), threads_for(dataset, n_threads)),
        n_threads,
    )


def encoder_like(schema: Schema, dataset: Dataset, n_threads: int) -> Encoder:
    """The steps that gave an earlier model its schema."""
    target = StepTarget(dataset)
    return Encoder(
        target,
        [CategoryStep.like(schema, target, slot) for slot in categorical_slots(dataset.schema)],
        n_threads,
    )
