"""One function per picture. Each takes `ax=` and returns the axes, and none changes Matplotlib's settings."""

from weald.plot import dispatch as dispatch  # Gives results their `.plot()`.
from weald.plot.classification import calibration, confusion, roc
from weald.plot.decision_boundaries import boundaries
from weald.plot.dendrogram import redundancy
from weald.plot.dependence import partial_dependence
from weald.plot.importances import importance
from weald.plot.model_comparison import comparison
from weald.plot.networks import embedding, losses, range_test
from weald.plot.principal_components import pca
from weald.plot.regression import diagnostics, predicted_vs_actual, residuals
from weald.plot.shap import beeswarm, waterfall
from weald.plot.tree_diagram import tree
from weald.plot.validation_curves import score_by_parameter, score_by_trees

__all__ = [
    "beeswarm",
    "boundaries",
    "calibration",
    "comparison",
    "confusion",
    "diagnostics",
    "embedding",
    "importance",
    "losses",
    "partial_dependence",
    "pca",
    "predicted_vs_actual",
    "range_test",
    "redundancy",
    "residuals",
    "roc",
    "score_by_parameter",
    "score_by_trees",
    "tree",
    "waterfall",
]
