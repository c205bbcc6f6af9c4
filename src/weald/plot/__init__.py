"""One function a picture. Each takes `ax=` and returns the axes, and none changes Matplotlib's settings."""

from weald.plot.classification import calibration, confusion, roc
from weald.plot.dendrogram import redundancy
from weald.plot.dependence import partial_dependence
from weald.plot.importances import importance, waterfall
from weald.plot.maps import boundaries, pca
from weald.plot.networks import embedding, losses, range_test
from weald.plot.regression import diagnostics, predicted_vs_actual, residuals
from weald.plot.shap import beeswarm
from weald.plot.tree_diagram import tree
from weald.plot.tuning import comparison, score_by_parameter, score_by_trees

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
