"""Why a model predicts what it does, in the columns, levels and units of the user's own table."""

from weald.explain.contributions import ShapValues, shap_values
from weald.explain.dependence import PartialDependence, partial_dependence
from weald.explain.doubts import Trust, trust
from weald.explain.importances import Importance, importance
from weald.explain.rule_text import rules
from weald.explain.similar_rows import Neighbors, neighbors
from weald.explain.stand_ins import Redundancy, redundancy

__all__ = [
    "Importance",
    "Neighbors",
    "PartialDependence",
    "Redundancy",
    "ShapValues",
    "Trust",
    "importance",
    "neighbors",
    "partial_dependence",
    "redundancy",
    "rules",
    "shap_values",
    "trust",
]
