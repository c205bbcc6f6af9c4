"""The families of models that `--model` offers."""

from operator import attrgetter
from typing import Any

import weald
from weald.errors import InputError, suggestion

# Each family's estimators are this name followed by Regressor or Classifier.
FAMILIES = {
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
    "tree": "DecisionTree",
    "one-rule": "OneR",
    "boosting": "GradientBoosting",
    "auto": "Auto",
    "network": "neural.Network",
}
DEFAULT_FAMILY = "forest"


def estimator_of(family: str, classify: bool, parameters: dict[str, Any]) -> Any:
    """An estimator with its own defaults for all but `parameters`."""
    if family not in FAMILIES:
        raise InputError(f"There is no model {family!r}. {suggestion(family, FAMILIES)}")
    estimator = attrgetter(FAMILIES[family] + ("Classifier" if classify else "Regressor"))(weald)()
    known = estimator.get_params()
    for name in parameters.keys() - known.keys():
        raise InputError(f"{type(estimator).__name__} has no parameter {name!r}. {suggestion(name, known)}")
    return estimator.set_params(**parameters)
