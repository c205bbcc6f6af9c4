"""What a model stores, against a plain recount of the training rows that reach each leaf."""

import numpy as np
import pytest
from scipy.special import softmax

import weald


def weights_for(y, weighted):
    """They depend on the target, so that a sum which ignores them is far off."""
    return (
        np.random.default_rng(0).uniform(1, 2, len(y)) * (1 + 2 * (y > np.median(y) - 0.5))
        if weighted
        else None
    )


def as_outputs(y, n_classes):
    return np.eye(n_classes)[y] if n_classes else y[:, None]


def sums_by_leaf(leaves, values):
    """For each row, the sum over the rows of its leaf."""
    return np.bincount(leaves, values)[leaves]


@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
def test_the_mean_prediction_on_training_rows_is_near_the_mean_target(case, weighted):
    table, y = case.training
    weights, outputs = weights_for(y, weighted), as_outputs(y, case.n_classes)
    model = case.new().fit(table, y, weights) if weighted else case.model
    found, expected = (
        np.average(one, axis=0, weights=weights) for one in (case.answers(model, table), outputs)
    )
    assert found == pytest.approx(expected, abs=0.06 * outputs.std())  # Two standard errors of the mean.


@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("direction", [1, -1], ids=["rising", "falling"])
def test_every_leaf_holds_the_mean_or_the_class_shares_of_its_rows(tree_case, weighted, direction):
    case = tree_case
    # A training row's target encoding is not the one it gets at prediction, so `apply` could not follow it.
    table, y = case.training[0].drop(columns="shop"), case.training[1]
    order = np.argsort(direction * y, kind="stable")
    table, y = table.iloc[order], y[order]
    weights, outputs = weights_for(y, weighted), as_outputs(y, case.n_classes)
    model = case.new().fit(table, y, weights)

    members = (
        zip(model.estimators_[:3], model.estimators_samples_, strict=False)
        if hasattr(model, "estimators_")
        else [(model, np.arange(len(y)))]
    )
    for member, drawn in members:
        leaves, nodes = member.apply(table)[drawn], member.tree_
        shares = np.ones(len(drawn)) if weights is None else weights[drawn]
        covers = sums_by_leaf(leaves, shares)
        means = np.column_stack(
            [sums_by_leaf(leaves, shares * output) / covers for output in outputs[drawn].T]
        )
        assert set(leaves) == set(np.flatnonzero(nodes.children_left < 0))
        np.testing.assert_allclose(nodes.value[leaves, 0], means, atol=1e-6)
        np.testing.assert_allclose(
            nodes.weighted_n_node_samples[leaves] / nodes.weighted_n_node_samples[0],
            covers / shares.sum(),
            rtol=1e-5,
        )
        assert (
            nodes.n_node_samples[leaves] == np.bincount(member.apply(table)[np.unique(drawn)])[leaves]
        ).all()


def random_booster(seed):
    """Numbers, weights, and parameters under which every tree is grown on all the rows."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(900, 5))
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + 0.5 * random.normal(size=900)
    X[random.random(X.shape) < 0.05] = np.nan
    settings = {
        "learning_rate": random.choice([0.05, 0.2]),
        "max_leaf_nodes": int(random.choice([3, 8, 20])),
        "min_samples_leaf": int(random.choice([8, 30])),
        "max_features": float(random.choice([0.5, 1.0])),
        "l2_regularization": [0.0, 4.0][seed % 2],
        "n_estimators": 4,
        "subsample": 1.0,
        "early_stopping": False,
        "random_state": seed,
    }
    weights = random.uniform(1, 3, 900) if seed % 4 else np.ones(900)
    return X, signal, weights / weights.mean(), settings


def newtons_steps(leaves, gradients, hessians, settings):
    steps = sums_by_leaf(leaves, gradients) / (sums_by_leaf(leaves, hessians) + settings["l2_regularization"])
    return settings["learning_rate"] * steps


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "huber"])
def test_every_leaf_of_a_booster_takes_newtons_step_for_its_rows(loss, seed):
    X, signal, weights, settings = random_booster(seed)
    y = np.floor(np.exp(signal / 2)) if loss == "poisson" else signal
    model = weald.GradientBoostingRegressor(loss=loss, alpha=0.6, **settings).fit(X, y, weights)
    before = np.full(len(y), np.average(y, weights=weights))
    if loss == "huber":
        before[:] = np.quantile(y, 0.5, weights=weights, method="inverted_cdf")
    threshold = np.quantile(abs(y - before), 0.6, weights=weights, method="inverted_cdf")
    for leaves, after in zip(model.apply(X).T, model.staged_predict(X), strict=True):
        assert np.bincount(leaves)[leaves].min() >= settings["min_samples_leaf"]
        if loss == "poisson":  # It is fitted in units of the mean, to which the penalty is relative.
            shares = weights / np.average(y, weights=weights)
            steps = newtons_steps(leaves, shares * (y - before), shares * before, settings)
            np.testing.assert_allclose(np.log(after / before), steps.clip(-1, 1), atol=1e-4)
        else:
            hessians = weights * (
                threshold / np.maximum(abs(y - before), threshold) if loss == "huber" else 1
            )
            steps = newtons_steps(leaves, hessians * (y - before), hessians, settings)
            np.testing.assert_allclose(after - before, steps, atol=1e-4)
        before = after


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_leaf_of_a_boosted_classifier_takes_newtons_step_for_its_rows(n_classes, seed):
    X, signal, weights, settings = random_booster(seed)
    y = np.digitize(signal, [-0.4, 0.8][: n_classes - 1])
    model = weald.GradientBoostingClassifier(**settings)
    outputs = as_outputs(y, n_classes)
    before = np.tile(np.log(np.average(outputs, axis=0, weights=weights)), (len(y), 1))
    before -= before[:, :1] if n_classes == 2 else before.max()
    for n_stages in (1, 2, 3):
        after = model.set_params(n_estimators=n_stages).fit(X, y, weights).decision_function(X)
        after = np.column_stack([np.zeros(len(y)), after]) if n_classes == 2 else after
        shares, factor = softmax(before, axis=1), 1 if n_classes == 2 else n_classes / (n_classes - 1)
        for k in range(n_classes == 2, n_classes):
            found = after[:, k] - before[:, k]
            # `apply` shows only a stage's first tree, but the rows of a leaf are those that take the same step.
            leaves = np.unique(found.round(9), return_inverse=True)[1]
            assert 1 < leaves.max() + 1 <= settings["max_leaf_nodes"]
            gradients, hessians = outputs[:, k] - shares[:, k], factor * shares[:, k] * (1 - shares[:, k])
            steps = newtons_steps(leaves, weights * gradients, weights * hessians, settings)
            np.testing.assert_allclose(found, steps.clip(-1, 1), atol=1e-4)
        before = after
