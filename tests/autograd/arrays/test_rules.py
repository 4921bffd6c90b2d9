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
