"""One test for each question. A wrong answer raises, so no test needs an `assert`."""

import layers
import numpy as np

from autograd.testing import check_backward, check_derivative


def test_affine(homework, seed):
    shapes = {"x": (4, 3), "W": (3, 2), "b": 2}
    check_backward(layers.affine_forward, homework.affine_backward, shapes=shapes, seed=seed)


def test_relu(homework, seed):
    check_backward(layers.relu_forward, homework.relu_backward, shapes={"x": (4, 3)}, seed=seed)


def test_batch_norm(homework, seed):
    shapes = {"x": (4, 3), "gamma": 3, "beta": 3}
    backward = homework.batch_norm_backward
    check_backward(layers.batch_norm_forward, backward, shapes=shapes, seed=seed)


def test_network(homework, seed):
    X = np.random.default_rng(seed).normal(size=(5, 2))
    check_derivative(
        layers.network_loss,
        homework.network_gradients,
        shapes={"W1": (2, 4), "W2": (4, 3)},
        at={"X": X, "y": np.array([0, 2, 1, 2, 2]), "decay": 0.1},
        seed=seed,
    )
