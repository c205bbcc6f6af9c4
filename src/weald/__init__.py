"""Fast decision forests on raw tables, with scores you can believe."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from weald import dask as dask
    from weald import explain as explain
    from weald import export as export
    from weald import neural as neural
    from weald import plot as plot
    from weald.errors import InputError as InputError
    from weald.errors import UnseenCategoriesWarning as UnseenCategoriesWarning
    from weald.estimators.auto import AutoClassifier as AutoClassifier
    from weald.estimators.auto import AutoRegressor as AutoRegressor
    from weald.estimators.boosting import GradientBoostingClassifier as GradientBoostingClassifier
    from weald.estimators.boosting import GradientBoostingRegressor as GradientBoostingRegressor
    from weald.estimators.encoder import TableEncoder as TableEncoder
    from weald.estimators.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from weald.estimators.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from weald.estimators.forests import RandomForestClassifier as RandomForestClassifier
    from weald.estimators.forests import RandomForestRegressor as RandomForestRegressor
    from weald.estimators.loading import load as load
    from weald.estimators.one_rule import OneRClassifier as OneRClassifier
    from weald.estimators.one_rule import OneRRegressor as OneRRegressor
    from weald.estimators.trees import DecisionTreeClassifier as DecisionTreeClassifier
    from weald.estimators.trees import DecisionTreeRegressor as DecisionTreeRegressor
    from weald.impurity import cross_entropy as cross_entropy
    from weald.impurity import entropy as entropy
    from weald.impurity import gini_impurity as gini_impurity
    from weald.impurity import information as information
    from weald.io.reading import read_table as read_table
    from weald.io.writing import write_table as write_table
    from weald.reporting import report as report
    from weald.table.description import describe as describe
    from weald.table.sample import sample_table as sample_table
    from weald.validation.audit import audit as audit
    from weald.validation.compare import compare as compare
    from weald.validation.cross_validation import cross_validate as cross_validate
    from weald.validation.evaluate import evaluate as evaluate
    from weald.validation.splitting import split as split

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without scikit-learn or Numba.
_HOMES = {
    "InputError": "weald.errors",
    "UnseenCategoriesWarning": "weald.errors",
    "TableEncoder": "weald.estimators.encoder",
    "ExtraTreesClassifier": "weald.estimators.forests",
    "ExtraTreesRegressor": "weald.estimators.forests",
    "RandomForestClassifier": "weald.estimators.forests",
    "RandomForestRegressor": "weald.estimators.forests",
    "DecisionTreeClassifier": "weald.estimators.trees",
    "DecisionTreeRegressor": "weald.estimators.trees",
    "GradientBoostingClassifier": "weald.estimators.boosting",
    "GradientBoostingRegressor": "weald.estimators.boosting",
    "AutoClassifier": "weald.estimators.auto",
    "AutoRegressor": "weald.estimators.auto",
    "compare": "weald.validation.compare",
    "load": "weald.estimators.loading",
    "report": "weald.reporting",
    "OneRClassifier": "weald.estimators.one_rule",
    "OneRRegressor": "weald.estimators.one_rule",
    "cross_entropy": "weald.impurity",
    "entropy": "weald.impurity",
    "gini_impurity": "weald.impurity",
    "information": "weald.impurity",
    "describe": "weald.table.description",
    "sample_table": "weald.table.sample",
    "read_table": "weald.io.reading",
    "write_table": "weald.io.writing",
    "audit": "weald.validation.audit",
    "split": "weald.validation.splitting",
    "evaluate": "weald.validation.evaluate",
    "cross_validate": "weald.validation.cross_validation",
}
_PACKAGES = ("explain", "plot")
_EXTRAS = ("dask", "export", "neural")  # Not in __all__, since their libraries may be absent.

__all__ = [*_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES or name in _EXTRAS:
        return import_module(f"weald.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'weald' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return found


def __dir__() -> list[str]:
    return __all__
