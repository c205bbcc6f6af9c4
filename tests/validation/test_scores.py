import numpy as np
import pytest
from sklearn import metrics

from weald.validation import scores
from weald.validation.evaluation import Evaluation


def regression(random, n_rows=200, **options):
    actual = random.lognormal(2, 0.3, n_rows)
    predicted = actual * random.lognormal(0, 0.15, n_rows)
    return Evaluation("held-out", actual, predicted, np.array(7.0), transform="log1p", **options)


def classification(random, n_rows=200, n_classes=2, **options):
    counts = random.integers(1, 6, (n_rows, n_classes)) ** 2  # Few values, so that scores tie.
    shares = counts / counts.sum(axis=1, keepdims=True)
    actual = (shares.cumsum(axis=1) < random.random((n_rows, 1))).sum(axis=1)
    guess, positive = np.full(n_classes, 1 / n_classes), 1 if n_classes == 2 else None
    classes = np.arange(n_classes)
    return Evaluation("held-out", actual, shares.argmax(axis=1), guess, classes, shares, positive, **options)


def three_classes(random, n_rows=200, **options):
    return classification(random, n_rows, 3, **options)


@pytest.mark.parametrize("seed", range(3))
def test_regression_scores_are_scikit_learns(seed):
    random = np.random.default_rng(seed)
    weights = random.integers(0, 4, 200) * 1.0 if seed else None
    found = regression(random, weights=weights)
    pair = found.actual, found.predicted
    assert found.scores == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*pair, sample_weight=weights),
            "mae": metrics.mean_absolute_error(*pair, sample_weight=weights),
            "r2": metrics.r2_score(*pair, sample_weight=weights),
            "rmsle": metrics.root_mean_squared_log_error(*pair, sample_weight=weights),
            "r2_log": metrics.r2_score(*np.log1p(pair), sample_weight=weights),
        }
    )


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_class_scores_are_scikit_learns(seed, n_classes):
    random = np.random.default_rng(seed)
    weighted = {"sample_weight": random.integers(0, 4, 200) * 1.0 if seed else None}
    found = classification(random, n_classes=n_classes, weights=weighted["sample_weight"])
    decided, shares = (found.actual, found.predicted), (found.actual, found.probabilities)
    ranked = (found.actual, found.probabilities[:, 1]) if n_classes == 2 else shares
    average = "binary" if n_classes == 2 else "macro"
    assert found.scores == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(*decided, **weighted),
            "balanced_accuracy": metrics.balanced_accuracy_score(*decided, **weighted),
            "precision": metrics.precision_score(*decided, average=average, **weighted),
            "recall": metrics.recall_score(*decided, average=average, **weighted),
            "log_loss": metrics.log_loss(*shares, **weighted),
            "brier": metrics.brier_score_loss(*shares, **weighted),
            "roc_auc": metrics.roc_auc_score(*ranked, multi_class="ovr", **weighted),
            "pr_auc": metrics.average_precision_score(*ranked, **weighted),
        }
    )
    assert (found.confusion.to_numpy() == metrics.confusion_matrix(*decided, **weighted)).all()


@pytest.mark.parametrize("make", [regression, classification, three_classes])
def test_a_rows_influence_is_how_far_its_weight_moves_the_score(make):
    def estimates(weights):
        return dict(make(np.random.default_rng(0), weights=weights)._estimates())

    plain = estimates(np.ones(200))
    for row in range(8):
        for name, nudged in estimates(1 + 1e-5 * (np.arange(200) == row)).items():
            assert (nudged.value - plain[name].value) / 1e-5 == pytest.approx(
                plain[name].influence[row], abs=1e-7
            )


@pytest.mark.parametrize("make", [regression, classification, three_classes])
def test_intervals_hold_the_true_score_as_often_as_they_claim(make):
    random = np.random.default_rng(0)
    truth = make(random, 200_000).scores
    held = [
        [low <= truth[name] <= high for name, (_, low, high) in make(random)._figures.items()]
        for _ in range(400)
    ]
    assert np.mean(held, axis=0) == pytest.approx(0.95, abs=0.04)


def test_repeating_each_row_within_its_group_does_not_narrow_an_interval():
    once = classification(np.random.default_rng(0), groups=np.arange(200))
    repeated = once.only(np.repeat(np.arange(200), 4))
    assert repeated.table[["low", "high"]].to_numpy() == pytest.approx(once.table[["low", "high"]].to_numpy())


def test_a_perfect_score_on_few_rows_still_has_a_wide_interval():
    estimate = dict(scores.of_decisions(np.arange(20) % 2, np.arange(20) % 2, np.ones(20), 1))["accuracy"]
    low, high = scores.interval(estimate, None, 0.95)
    assert 0.8 < low < 0.85
    assert high == pytest.approx(1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [regression, classification, three_classes])
def test_one_row_has_scores_but_no_intervals(make):
    table = make(np.random.default_rng(0), 1).table
    assert table["score"].notna().any()
    assert table["low"].isna().all()
