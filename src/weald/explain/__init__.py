"""Why a model predicts what it does, in the columns, categories and units of the user's own table."""

from weald.explain.column_redundancy import Redundancy, redundancy
from weald.explain.dependence import PartialDependence, partial_dependence
from weald.explain.importances import Importance, importance
from weald.explain.prediction_trust import Trust, trust
from weald.explain.rule_text import rules
from weald.explain.shap import ShapValues, shap_values
from weald.explain.similar_rows import Neighbors, neighbors
from weald.explain.words import strongest_words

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
    "strongest_words",
    "trust",
]
