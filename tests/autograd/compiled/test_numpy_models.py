"""A traced function gets `Array`s, so a model written in NumPy compiles."""

import numpy as np
import pytest
import torch

import autograd
import nn
from autograd import TraceError, compile
from autograd.compiled.program import Program

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(9, 4)), rng.integers(3, size=9)
WEIGHTS = rng.normal(size=(4, 5)), rng.normal(size=5), rng.normal(size=(5, 3))


def in_place(z):
    z[z < 0] = 0
    return z


ACTIVATIONS = {
    "maximum": (lambda z: np.maximum(0, z), torch.relu),
    "clip": (lambda z: np.clip(z, -0.5, 1), lambda z: z.clamp(-0.5, 1)),
    "where": (lambda z: np.where(z > 0, z, 0.1 * z), lambda z: torch.where(z > 0, z, 0.1 * z)),
    "product": (lambda z: z * (z > 0), torch.relu),
    "both": (lambda z: z * ((z > -1) & (z <= 1)), lambda z: z * ((z > -1) & (z <= 1))),
    "mask": (in_place, torch.relu),
    "exp": (lambda z: np.exp(np.maximum(0, z)), lambda z: z.relu().exp()),
}


def parameters(numbers):
    return np.frompyfunc(nn.Parameter, 1, 1)(numbers)


def loss_of(g, W1, b1, W2):
    def loss(x, y):
        z = g(x @ W1 + b1) @ W2
        z = z - np.max(z)
        return np.log(np.exp(z).sum()) - z[y]

    return loss


@pytest.mark.parametrize("hold", [autograd.array, parameters])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_loss_and_gradient_are_pytorchs(name, hold):
    ours, theirs = ACTIVATIONS[name]
    weights = [hold(w) for w in WEIGHTS]
    leaves = [p for w in weights for p in w.flat]
    loss = compile(loss_of(ours, *weights), leaves)(X, Y)

    W1, b1, W2 = tensors = [torch.tensor(w, requires_grad=True) for w in WEIGHTS]
    logits = theirs(torch.tensor(X) @ W1 + b1) @ W2
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(Y))
    expected.backward()
    assert loss == pytest.approx(expected.item())
    grads = np.concatenate([t.grad.numpy() for t in tensors], axis=None)
    assert [p.grad for p in leaves] == pytest.approx(grads)


def test_a_tie_on_plain_arrays_is_no_reason_to_refuse():
    W = parameters(np.zeros((4, 2)))
    assert compile(lambda x: np.maximum(0, x @ W).sum(), W.flat)(X) == 0
    assert W[0, 0].grad == pytest.approx(X[:, 0].mean() / 2)


def test_comparisons_of_the_sample_itself():
    def f(x):
        return np.where(x == 1, -x, x) + (x >= 2) + np.argmax(x)

    rows = np.array([[1.0, 2, 0], [3, 1, 1], [0, 0, 5]])
    assert nn.predict(f, rows).tolist() == [f(row).tolist() for row in rows]


def test_a_result_whose_size_depends_on_the_numbers_is_refused():
    with pytest.raises(TraceError, match=r"test_numpy_models\.py"):
        nn.predict(lambda x: x[x > 0].sum(), X)


def test_a_label_out_of_range_names_its_row():
    weights = [autograd.array(w) for w in WEIGHTS]
    with pytest.raises(IndexError, match="row 2 of the batch"):
        compile(loss_of(np.tanh, *weights), weights[0].flat)(X[:3], [0, 1, 3])


def test_it_is_about_as_much_work_as_the_same_model_made_of_layers():
    shapes = (64, 32), 32, (32, 10), 10
    W1, b1, W2, b2 = arrays = [autograd.array(rng.normal(size=shape)) for shape in shapes]
    layers = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))

    def work(model, weights):
        def loss(x, y):
            return nn.cross_entropy(model(x), y)

        return Program(loss, [(np.ones(64), 1.0)], weights, gradient=True).tape.work

    weights = [p for array in arrays for p in array.flat]
    in_numpy = work(lambda x: np.maximum(0, x @ W1 + b1) @ W2 + b2, weights)
    assert in_numpy < 1.2 * work(layers, layers.parameters())
