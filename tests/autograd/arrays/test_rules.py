"""The matrix rules are only shown, so each is evaluated here against the scalar sweep."""

import numpy as np
import pytest

from autograd import array
from autograd.arrays import array_graph


def assert_explained(graph):
    """Every link has a rule that gives its contribution, and so do its sums of scalars."""
    links = [link for link in graph.links if link.source.gradient is not None]
    assert links
    for link in links:
        assert link.rule, link
        assert link.rule.shape == link.source.shape
        np.testing.assert_allclose(link.rule.evaluate(), link.contribution, atol=1e-12)
        for index in np.ndindex(link.source.shape):
            total = sum(slope * link.target.gradient[j] for j, slope, _ in link.terms(index))
            assert total == pytest.approx(link.contribution[index], abs=1e-12)


@pytest.mark.parametrize("every_call", [False, True])
def test_each_rule_of_the_table_gives_the_gradient(case, every_call):
    xs = [array(x) for x in case.point(3)]
    out = case.ours(*xs)
    loss = np.sum(np.sin(out) * np.random.default_rng(0).normal(size=np.shape(out)))
    graph = array_graph(loss, {"xs": xs, "out": out}, every_call=every_call)
    assert_explained(graph)
    loss.backward()
    for x in xs:
        if found := graph.find(x):
            np.testing.assert_allclose(found[0].gradient, x.grad, atol=1e-12)
        else:
            assert not x.grad.any()


rng = np.random.default_rng(0)


def weights(*shapes):
    return [array(rng.normal(size=shape)) for shape in shapes]


def rules(graph):
    return {(x.source.name, x.target.name): x.rule and x.rule.text() for x in graph.links}


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def test_a_net_is_explained_in_its_own_names_and_lines():
    X, Y = rng.normal(size=(4, 2)), rng.normal(size=(4, 1))
    W1, b1, W2 = weights((2, 3), 3, (1, 3))
    Z1 = X @ W1 + b1
    A1 = sigmoid(Z1)
    P = A1 @ W2.T
    L = -np.sum(Y * P) / 4
    graph = array_graph(L)
    assert_explained(graph)
    assert [x.source for x in graph.variables if x.source] == [
        "Z1 = X @ W1 + b1",
        "A1 = sigmoid(Z1)",
        "P = A1 @ W2.T",
        "L = -np.sum(Y * P) / 4",
    ]
    assert rules(graph) == {
        ("Y", "L"): None,
        ("P", "L"): "−Y / 4",
        ("A1", "P"): "∇ @ W2",
        ("W2", "P"): "∇ᵀ @ A1",
        ("Z1", "A1"): "∇ ⊙ A1 ⊙ (1 − A1)",
        ("X", "Z1"): None,
        ("W1", "Z1"): "Xᵀ @ ∇",
        ("b1", "Z1"): "sum(∇, axis=0)",
    }
    _, to_weights, to_bias = graph.find(Z1)[0].links
    assert to_bias.note == "summed over axis 0"
    assert to_weights.rule.shapes() == "(4×2)ᵀ @ (4×3)"
    factors = [(x.name, at, j) for j, _, (x, at) in to_weights.terms((0, 1))]
    assert factors == [("X", (row, 0), (row, 1)) for row in range(4)]
    assert graph.find(W1[0, 1]) == (to_weights.source, (0, 1))


def test_floats_dot_weights_is_explained_as_a_product():
    X, [W] = rng.normal(size=(4, 2)), weights((2, 3))
    scores = X.dot(W)
    graph = array_graph(np.tanh(scores).sum())
    assert_explained(graph)
    assert rules(graph)["W", "scores"] == "Xᵀ @ ∇"


def test_a_name_used_in_a_loop_is_numbered():
    h, W = weights(2, (2, 2))
    for _ in range(2):
        h = np.tanh(W @ h)
    graph = array_graph(h.sum())
    assert_explained(graph)
    assert [x.name for x in graph.variables] == ["W", "h₀", "h₁", "h₂", "out"]
    assert rules(graph)["h₀", "h₁"] == "Wᵀ @ (∇ ⊙ (1 − h₁²))"


def test_a_named_join_has_the_gradient_of_its_own_uses_alone():
    h, x, w = weights(2, 1, 3)
    z = np.concatenate([h, x])
    L = (w * z).sum() + (h**2).sum()
    graph = array_graph(L)
    assert_explained(graph)
    np.testing.assert_allclose(graph.find(z)[0].gradient, w.data)
    np.testing.assert_allclose(graph.find(h)[0].gradient, w.data[:2] + 2 * h.data)
    assert rules(graph)["h", "z"] == "∇[0:2]"


def test_the_callers_names_serve_where_there_is_no_source():
    names = {"np": np, "array": array}
    exec("X = np.eye(2); W = array([[1, 2], [3, 4]]); Z = X @ W; L = (Z**2).sum()", names)
    assert rules(array_graph(names["L"], names)) == {
        ("Z", "L"): "2 · Z",
        ("X", "Z"): None,
        ("W", "Z"): "Xᵀ @ ∇",
    }


def test_an_array_filled_from_its_own_entries_is_still_backpropagated():
    [w] = weights(3)
    out = array(np.ones(3))
    for t in 1, 2:
        scaled = w * out[t - 1]
        out[t] = scaled[t] * 2
    L = (out**2).sum()
    graph = array_graph(L, {"out": out})
    L.backward()
    np.testing.assert_allclose(graph.find(w)[0].gradient, w.grad)


def test_the_numbers_are_those_of_the_forward_pass():
    [W] = weights(2)
    before, L = W.data.copy(), (W**2).sum()
    W.data = 0
    [link] = array_graph(L).links
    np.testing.assert_allclose([link.source.values, link.rule.evaluate()], [before, 2 * before])


def test_sums_with_too_many_terms_are_refused():
    [X] = weights(2000)
    Y = X / X.sum()
    link = array_graph(Y[0] + Y.sum()).links[-1]
    with pytest.raises(ValueError, match=r"`Y = X / X\.sum\(\)` have more than 2,000,000 terms"):
        link.terms((0,))


def test_weights_with_an_entry_set_by_hand_stay_one_array():
    W = array(np.ones((2, 2)))
    W[0, 0] = 3
    lower = np.tril(W)
    graph = array_graph((lower**2).sum(), {"W": W})
    assert_explained(graph)
    assert [x.name for x in graph.variables] == ["W", "lower", "out"]
    assert graph.find(W)[0].gradient.tolist() == [[6, 0], [2, 2]]
