import random

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import SGDClassifier

import nn

X = [[0, 0], [0, 1], [1, 0], [1, 1]]
AND, OR, XOR = [-1, -1, -1, 1], [-1, 1, 1, 1], [-1, 1, 1, -1]


@pytest.mark.parametrize("init", ["zeros", "random"])
def test_it_learns_and_and_or_but_not_xor(init):
    random.seed(0)
    for y in AND, OR:
        model = nn.Perceptron(init=init, shuffle=True).fit(X, y)
        assert model.converged and model.predict(X).tolist() == y
    model = nn.Perceptron(init=init, epochs=20).fit(X, XOR)
    assert not model.converged and model.history[-1].epoch == 19


def test_without_a_bias_the_origin_is_always_positive():
    model = nn.Perceptron(bias=False).fit(X, OR)
    assert not model.converged and model.b == 0 and model.predict([[0, 0]]) == 1


def test_the_history_lists_each_update():
    updates = nn.Perceptron(epochs=1).fit(X, AND).history
    assert [(u.row, u.w.tolist(), u.b) for u in updates] == [(0, [0, 0], -1), (3, [1, 1], 0)]


@pytest.mark.parametrize("variant", ["standard", "averaged"])
def test_weights_match_scikit_learn(variant):
    rng = np.random.default_rng(0)
    points, y = rng.normal(size=(40, 3)), rng.choice([-1, 1], 40)
    y[0] = -1  # the two differ only at a tie, which the first row is
    rule = {"loss": "perceptron", "penalty": None, "learning_rate": "constant", "eta0": 1}
    theirs = SGDClassifier(
        **rule, max_iter=5, tol=None, shuffle=False, average=variant == "averaged"
    ).fit(points, y)
    ours = nn.Perceptron(variant=variant, epochs=5).fit(points, y)
    np.testing.assert_allclose([*ours.w, ours.b], [*theirs.coef_[0], *theirs.intercept_])


def test_long_lived_weights_outvote_the_last():
    points, y = [[1]] * 6, [1] * 5 + [-1]
    assert nn.Perceptron(epochs=1).fit(points, y).predict([[1]]) == -1
    assert nn.Perceptron(epochs=1, variant="voted").fit(points, y).predict([[1]]) == 1


@pytest.mark.parametrize("variant", ["standard", "averaged", "voted"])
def test_the_graph_and_a_saved_copy_predict_the_same(variant, tmp_path):
    points = np.random.default_rng(0).normal(size=(30, 2))
    model = nn.Perceptron(variant=variant, epochs=3).fit(points, points.prod(axis=1) > 0)
    expected = model.predict(points).tolist()
    assert [model(x).data for x in points] == expected
    nn.save(model, tmp_path / "p")
    nn.load(twin := nn.Perceptron(variant=variant), tmp_path / "p")
    assert twin.predict(pd.DataFrame(points)).tolist() == expected


@pytest.mark.parametrize(
    ("points", "y", "message"),
    [
        (X, [1, 1], "4 rows"),
        (X, [0, 1, 2, 1], "row 2 has 2"),
        (X, [0, 1, -1, 1], "two classes"),
        ([[0], [np.nan]], [0, 1], "row 1"),
        ([[0], [1, 2]], [0, 1], "one length"),
        ([], [], "one or more"),
    ],
)
def test_bad_data_is_named_and_changes_nothing(points, y, message):
    model = nn.Perceptron().fit(X, AND)
    with pytest.raises(ValueError, match=message):
        model.fit(points, y)
    assert model.predict(X).tolist() == AND


@pytest.mark.parametrize("points", [[[0], ["1"]], np.array([[0], ["1"]], dtype=object)])
def test_a_string_is_no_number(points):
    model = nn.Perceptron().fit(X, AND)
    with pytest.raises(TypeError, match=r"row 1 of X.*str '1'"):
        model.fit(points, [0, 1])
    assert model.predict(X).tolist() == AND
