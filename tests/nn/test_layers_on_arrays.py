"""Convolutions, pooling and recurrent layers take and give `autograd.Array`s."""

import numpy as np
import pytest

import autograd
import nn


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Conv1d(2, 3, 2, padding=1), (2, 4)),
        (nn.Conv2d(1, 2, 2, bias=False), (3, 3)),
        (nn.MaxPool2d(2), (2, 4, 4)),
        (nn.AvgPool1d(2), (6,)),
        (nn.Flatten(), (2, 3)),
        (nn.RNNCell(3, 2), (3,)),
        (nn.GRUCell(3, 2, bias=False), (3,)),
        (nn.Recurrent(nn.LSTMCell(3, 2), return_sequences=True), (4, 3)),
    ],
)
def test_an_array_gives_what_a_list_of_values_gives(layer, shape):
    numbers = np.random.default_rng(0).normal(size=shape)
    x, listed = autograd.array(numbers), autograd.array(numbers)
    out, expected = layer(x), layer(listed.tolist())
    assert isinstance(out, autograd.Array)
    np.exp(out).sum().backward()
    autograd.total(map(autograd.exp, expected.flat)).backward()
    np.testing.assert_array_equal(out.data, autograd.array(expected).data)
    np.testing.assert_allclose(x.grad, listed.grad)
    assert x.grad.any()


def test_an_embedding_gives_rows_of_its_table_for_any_kind_of_token():
    layer = nn.Embedding(4, 2)
    for tokens in [3, 0, 3], autograd.array([3, 0, 3]):
        layer.zero_grad()
        out = autograd.array(layer(tokens))
        out.sum().backward()
        np.testing.assert_array_equal(out.data, layer.state_dict()["weight"][[3, 0, 3]])
        assert [p.grad for p in layer.parameters()] == [1, 1, 0, 0, 0, 0, 2, 2]


def test_a_cell_labels_its_state():
    h, c = nn.LSTMCell(1, 2)([1.0])
    assert [x.label for x in (*h, *c)] == ["h[0]", "h[1]", "c[0]", "c[1]"]
