"""The readers of a graph: `steps`, `paths` and `grad`."""

import math
from itertools import islice

import numpy as np
import pytest
import sympy
import torch

from autograd import Value, array, grad, paths, steps
from autograd.graph import order, sweep


@pytest.mark.parametrize("seed", range(5))
def test_steps_tell_what_backward_does(seed, programs):
    xs = [Value(x) for x in np.random.default_rng(seed).normal(size=3)]
    out = programs.random(seed)(programs.ours, xs)
    taken = steps(out)
    assert all(node.grad == 0 for node in order(out))
    out.backward()

    so_far = {}
    for step in taken:
        assert step.upstream == step.node.grad  # a node has its whole gradient before it is used
        assert step.contribution == step.upstream * step.local
        assert step.before == so_far.get(step.operand, 0)
        so_far[step.operand] = step.after
    assert so_far == {node: node.grad for node in order(out)[:-1]}


def test_a_step_prints_as_a_line_of_the_chain_rule():
    w, x = Value(0.5, label="w"), Value(-2.0, label="x")
    z = w * x
    L = z**2
    z.label, L.label = "z", "L"
    assert str(steps(L)[1]) == "∂L/∂w += ∂L/∂z × ∂z/∂w = -2 × (-2) = 4   (0 → 4)"


def test_the_products_of_the_paths_sum_to_the_derivative():
    x = Value(0.7)
    s = x.sin()
    y = x * s
    assert [path.nodes for path in paths(y, x)] == [(y, x), (y, s, x)]
    products = [path.product for path in paths(y, x)]
    assert products == pytest.approx([math.sin(0.7), 0.7 * math.cos(0.7)])
    assert list(paths(y, Value(1.0))) == []


def test_paths_come_one_at_a_time():
    x = y = Value(1.0)
    for _ in range(50):
        y = y + y
    assert [path.product for path in islice(paths(y, x), 3)] == [1, 1, 1]


def test_steps_and_paths_work_after_an_update_but_grad_refuses():
    a, b = Value(2.0, label="a"), Value(3.0)
    y = a * b
    a.data = 9
    assert steps(y)[1].local == next(paths(y, b)).product == 2
    with pytest.raises(ValueError, match="a has changed since the forward pass, from 2 to 9"):
        grad(y, b)


def test_five_derivatives_match_sympy():
    s, x = sympy.Symbol("x"), Value(0.3)
    theirs, ours = sympy.exp(sympy.sin(s)) / (1 + s**2), x.sin().exp() / (1 + x**2)
    for _ in range(5):
        theirs, ours = theirs.diff(s), grad(ours, x)
        assert ours.data == pytest.approx(float(theirs.subs(s, 0.3)), rel=1e-10)
    assert x.grad == 0


def test_grad_gives_a_fresh_node_each_time():
    a, b = Value(2.0), Value(3.0)
    results = [*grad(a * b, [a, a, b]), grad(a, a), grad(a, b)]
    assert [d.data for d in results] == [3, 3, 2, 1, 0]
    assert len({*results, a, b}) == 7


def test_grad_with_respect_to_an_inner_node():
    z = Value(2.0) * 3
    assert grad(z**2, z).data == 12


@pytest.mark.parametrize("read", [grad, paths])
def test_a_variable_made_again_in_a_notebook_is_noticed(read):
    L = Value(2.0, label="w") ** 2
    with pytest.raises(ValueError, match="another leaf with that label"):
        read(L, Value(2.0, label="w"))
    with pytest.raises(TypeError, match="must be a Value, but got float"):
        read(L, 2.0)


def test_grad_by_a_matrix_keeps_its_shape():
    W = np.array([[Value(1.0), Value(2.0)], [Value(3.0), Value(4.0)]])
    assert [[d.data for d in row] for row in grad((W**2).sum(), W)] == [[2, 4], [6, 8]]


def test_a_step_does_not_pass_off_a_leaf_or_a_constant_as_another_number():
    assert str(steps(Value(2.0) * 3)[0]).startswith("∂out/∂Value(2) +=")
    assert "∂(x·0.99999)" in str(steps((Value(2.0, label="x") * 0.99999).exp())[0])


def test_steps_and_paths_use_the_callers_names():
    w, x = Value(0.5), Value(-2.0)
    z = w * x
    L = z**2
    assert str(steps(L)[1]).startswith("∂L/∂w += ∂L/∂z × ∂z/∂w")
    assert str(next(paths(L, w))) == "L → z → w:  -2 × -2 = 4"


def test_the_sweep_starts_anywhere_and_lets_a_step_be_changed():
    w, x = Value(0.5), Value(-2.0)
    z = w * x
    L = z**2 + w
    assert sweep(order(L), {L: 1.0})[w] == 5 and w.grad == 0
    assert sweep(order(L), {z: 3.0})[w] == -6

    def without_z(node, position, upstream, slope):
        return 0.0 if node is z else upstream * slope

    assert sweep(order(L), {L: 1.0}, chain=without_z)[w] == 1


def test_grad_of_arrays_has_pytorchs_shapes_and_numbers():
    def f(W, b, c, m=np):
        return m.tanh(W @ b * c)

    point = np.arange(6).reshape(2, 3) / 4, np.array([0.5, -1, 0.25]), np.array(0.5)
    variables = [array(point[0]), array(point[1]), Value(point[2])]
    tensors = tuple(map(torch.tensor, point))
    jacobians = torch.autograd.functional.jacobian(lambda *xs: f(*xs, torch), tensors)
    out = f(*variables)
    for ours, theirs in zip(grad(out, variables), jacobians, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours.data, theirs)
    np.testing.assert_allclose(grad(out.sum(), variables[0]).data, jacobians[0].sum(0))
    assert type(grad(out.sum(), variables)[2]) is Value and grad(out.sum(), []) == []
