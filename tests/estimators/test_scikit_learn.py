import numpy as np
import pytest
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.feature_selection import SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import weald

FORESTS = [
    getattr(weald, a + b)(12) for a in ("RandomForest", "ExtraTrees") for b in ("Regressor", "Classifier")
]
TREES = [getattr(weald, a + b)() for a in ("DecisionTree", "OneR") for b in ("Regressor", "Classifier")]
BOOSTERS = [getattr(weald, "GradientBoosting" + b)(n_estimators=40) for b in ("Regressor", "Classifier")]
BLENDS = [weald.AutoRegressor(), weald.AutoClassifier()]
SAMPLING = "A row of weight 2 is in a sample or out of it, where its two copies are drawn apart."


def cannot_pass(estimator):
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, SAMPLING) if type(estimator) not in map(type, TREES) else {}


@parametrize_with_checks(FORESTS + TREES + BOOSTERS + BLENDS, expected_failed_checks=cannot_pass)
def test_the_estimator_protocol(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def iris():
    return datasets.load_iris(return_X_y=True)


@pytest.mark.parametrize(
    "model",
    [
        BaggingClassifier(weald.DecisionTreeClassifier(criterion="entropy"), random_state=0),
        AdaBoostClassifier(weald.DecisionTreeClassifier(max_depth=1), n_estimators=20, random_state=0),
        CalibratedClassifierCV(weald.RandomForestClassifier(10, random_state=0), cv=2),
        make_pipeline(SelectFromModel(weald.ExtraTreesClassifier(20)), weald.RandomForestClassifier(10)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_inside_other_estimators(iris, model):
    assert cross_val_score(model, *iris, cv=3).mean() > 0.88


def test_a_search_over_a_raw_table_in_other_processes():
    sales = weald.sample_table(400)
    search = GridSearchCV(
        weald.RandomForestRegressor(10, random_state=0), {"max_depth": [1, None]}, cv=2, n_jobs=2
    )
    assert search.fit(sales.drop(columns="price"), sales["price"]).best_params_ == {"max_depth": None}


def test_scikit_learns_permutation_importance(iris):
    forest = weald.RandomForestClassifier(20, random_state=0).fit(*iris)
    assert np.argmax(permutation_importance(forest, *iris, random_state=0).importances_mean) in (2, 3)
