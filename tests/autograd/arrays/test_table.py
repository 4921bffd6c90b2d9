"""Every entry of the table against PyTorch: eager and compiled, to second order."""

import numpy as np
import pytest
import torch

import autograd
from autograd import Array, Value, array, grad
from autograd.arrays import table


def weights(shape):
    return np.random.default_rng(7).uniform(0.5, 1.5, shape)


def reference(case, point):
    """Return a loss, its gradient, and the gradient of that gradient's weighted sum."""
    xs = [torch.tensor(x, requires_grad=True) for x in point]
    out = case.torch(*xs)
    loss = (torch.sin(out) * torch.tensor(weights(out.shape))).sum()
    first = torch.autograd.grad(loss, xs, create_graph=True, materialize_grads=True)
    probe = sum((g * torch.tensor(weights(g.shape))).sum() for g in first) + 0 * loss
    second = torch.autograd.grad(probe, xs, materialize_grads=True)
    return out.detach(), loss.item(), [g.detach() for g in first], second


def loss_of(case, xs):
    out = case.ours(*xs)
    return np.sum(np.sin(out) * weights(np.shape(out)))


def probe_of(case, xs):
    return sum(np.sum(g * weights(g.shape)) for g in grad(loss_of(case, xs), xs))


def assert_close(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11)


def test_every_entry_has_a_case(case_names):
    covered = {name.split()[0] for name in case_names}
    assert {*table.UFUNCS, *(function.__name__ for function in table.FUNCTIONS)} <= covered


@pytest.mark.parametrize("seed", range(2))
def test_eager(case, seed):
    point = case.point(seed)
    out, _, first, second = reference(case, point)
    xs = [array(x) for x in point]
    ours = case.ours(*xs)
    assert isinstance(ours, Array if out.shape else Value)
    assert all(isinstance(entry, Value) for entry in np.asarray(ours).flat)
    assert np.shape(ours) == out.shape
    assert_close([ours.data], [out])

    loss_of(case, xs).backward()
    assert_close([x.grad for x in xs], first)
    assert_close([g.data for g in grad(probe_of(case, xs), xs)], second)


@pytest.mark.parametrize("order", [1, 2])
def test_compiled(case, order):
    """The sample is added to the parameters, so the trace must hold at a point it never saw."""
    traced, point = case.point(0), case.point(1)
    xs = [array(x) for x in traced]

    def f(shift):
        ends = np.cumsum([x.size for x in xs])[:-1]
        moved = [x + s.reshape(x.shape) for x, s in zip(xs, np.split(shift, ends), strict=True)]
        return (loss_of if order == 1 else probe_of)(case, moved)

    compiled = autograd.compile(f, [entry for x in xs for entry in x.flat])
    shift = np.concatenate([(b - a).ravel() for a, b in zip(traced, point, strict=True)])
    compiled([0 * shift])
    for x in xs:
        x.grad = 0
    compiled([shift])
    assert_close([x.grad for x in xs], reference(case, point)[1 + order])
