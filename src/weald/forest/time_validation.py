"""With `time`, a forest is tuned and calibrated by trees that grow on the earlier rows and predict the latest."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from weald.calibration.conformal import MOST_CALIBRATION_ROWS, calibrate
from weald.calibration.temperature import temperature_scaled
from weald.cart.bags import tree_seeds
from weald.cart.ranked_dataset import RankedDataset
from weald.dataset.encoder import Encoder, StepTarget, apply_encoding
from weald.dataset.sampling import sample_rows
from weald.dataset.splits import hold_out
from weald.dataset.validation_sample import ValidationSample
from weald.errors import InputError
from weald.forest.folds import encode_and_rank
from weald.forest.members import grow_members, residual_weight
from weald.forest.params import ForestParams
from weald.forest.trends import fit_trend
from weald.forest.tuning import validation_size
from weald.model.ensemble import Ensemble
from weald.model.link import Link
from weald.model.model import Model
from weald.model.uncertainty import Uncertainty
from weald.runtime.deferred import Deferred

_LATEST_SHARE, _MOST_LATEST_ROWS = 0.15, 40_000
_FEWEST_MEMBERS, _MOST_MEMBERS = 8, 32  # Of the forest that calibrates, which has a third of the final one's.


class Calibration(NamedTuple):
    """What was learned from other rows than the out-of-bag ones."""

    link: Link
    uncertainty: Uncertainty | Deferred[Uncertainty | None] | None

    def applied_to(self, model: Model) -> Model:
        """A regressor keeps its own link, whose bounds come from all the rows."""
        return replace(
            model,
            link=self.link if model.link.classes_per_target else model.link,
            uncertainty=self.uncertainty,
        )


def split_by_time(
    encoder: Encoder, asked: ForestParams, seed: int
) -> tuple[RankedDataset, ValidationSample] | None:
    """The earlier rows, and a sample of the latest. None without `time`, or if no such split exists."""
    given = encoder.given
    if given.times is None:
        return None
    size = max(1, min(_MOST_LATEST_ROWS, round(_LATEST_SHARE * given.n_rows)))
    try:
        earlier_rows, latest_rows = hold_out(given.n_rows, size, **given.split_keys)
    except InputError:
        return None
    earlier = encode_and_rank(
        Encoder(StepTarget(given.take(earlier_rows)), encoder.steps, encoder.n_threads), asked, seed
    )
    n_rows = min(MOST_CALIBRATION_ROWS, validation_size(earlier))
    latest = ValidationSample.of(given, latest_rows[sample_rows(len(latest_rows), n_rows)])
    return earlier, replace(
        latest, features=apply_encoding(earlier.dataset.schema, given.schema, latest.features)
    )


def validate_on_latest(
    earlier: RankedDataset, latest: ValidationSample, whole: RankedDataset, params: ForestParams, seed: int
) -> tuple[ForestParams, Calibration]:
    """A smaller forest of the same kind gives the residual trees' weight, the temperature and the errors."""
    link, drawn = params.link(earlier.dataset), whole.bags(params.bootstrap, params.max_samples)
    n_members = min(
        params.n_estimators, int(np.clip(params.n_estimators // 3, _FEWEST_MEMBERS, _MOST_MEMBERS))
    )
    bags, seeds = earlier.bags(drawn.replace, drawn.share), tree_seeds(seed, 0, n_members)
    forest, _ = grow_members(earlier, replace(params, residual_weight=1.0, verbose=0), bags, seeds)

    def predict(trees: Ensemble) -> np.ndarray:
        return trees.raw(latest.features, earlier.n_threads)

    if params.residual_leaf is not None:
        residuals = predict(forest.only("residual"))
        weight = residual_weight(
            latest.capped_targets, predict(forest) - residuals, residuals, latest.weights, link, 0
        )
        leaf = params.residual_leaf if weight or params.has_extra_trees else None
        forest, params = (
            forest.with_weight("residual", weight),
            replace(params, residual_weight=weight, residual_leaf=leaf),
        )
    raw = predict(forest)
    if params.scales_temperature:
        link = temperature_scaled(link, raw, latest.targets[:, 0], latest.weights)
    if params.trend is not None:
        params = replace(params, trend=fit_trend(whole, params.splitter))
    # How far members spread past the end of their rows differs between forests, so widths here do without it.
    return params, Calibration(link, calibrate(latest, link(raw)))
