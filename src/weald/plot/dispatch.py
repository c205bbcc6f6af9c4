"""Which picture each kind of result draws when its `.plot()` is called."""

from typing import Any

from matplotlib.axes import Axes

from weald.explain import Importance, PartialDependence, Redundancy, ShapValues
from weald.neural.results import Embedding, Losses, RangeTest
from weald.plot.classification import confusion
from weald.plot.dendrogram import redundancy
from weald.plot.dependence import partial_dependence
from weald.plot.importances import importance
from weald.plot.model_comparison import comparison
from weald.plot.networks import embedding, losses, range_test
from weald.plot.regression import diagnostics
from weald.plot.shap import beeswarm, waterfall
from weald.runtime.results import draw
from weald.validation.comparison import Comparison
from weald.validation.evaluation import Evaluation

draw.register(Comparison, comparison)
draw.register(Embedding, lambda result, ax=None: embedding(result, ax=ax))
draw.register(Importance, importance)
draw.register(Losses, lambda result, ax=None: losses(result, ax=ax))
draw.register(PartialDependence, partial_dependence)
draw.register(RangeTest, lambda result, ax=None: range_test(result, ax=ax))
draw.register(Redundancy, redundancy)


@draw.register
def _draw_evaluation(result: Evaluation, **options: Any) -> Any:
    return (diagnostics if result.classes is None else confusion)(result, **options)


@draw.register
def _draw_shap_values(result: ShapValues, row: int | None = None, **options: Any) -> Axes:
    if row is None and len(result.values) > 1:
        return beeswarm(result, **options)
    return waterfall(result, row=row or 0, **options)
