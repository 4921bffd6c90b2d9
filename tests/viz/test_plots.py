import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import nn
from autograd import Value, sigmoid
from viz import plots

X = np.random.default_rng(0).uniform(-1, 1, (40, 2))


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def test_history_has_a_curve_for_each_loss(ax):
    assert plots.history(SimpleNamespace(loss=[3, 2], val_loss=[4, 5]), ax=ax) is ax
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 3], [2, 2]], [[1, 4], [2, 5]]]


def test_history_without_validation_has_one_curve(ax):
    plots.history(SimpleNamespace(loss=[1, 1e-4], val_loss=[]), ax=ax)
    assert len(ax.lines) == 1 and ax.get_yscale() == "log"


def side(x):
    return x[1] - x[0] ** 2 + 0.3


ABOVE = side(X.T) >= 0


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lambda x: Value(5 * side(x)), ABOVE),
        (lambda x: [Value(side(x))], 2 * ABOVE[:, None] - 1),
        (lambda x: sigmoid(Value(side(x))), 2 * ABOVE - 1),
        (lambda x: 0.5 + side(x) / 2, ABOVE),
        (lambda x: [0, side(x)], np.eye(2)[ABOVE.astype(int)]),
        (SimpleNamespace(predict=lambda X: np.where(side(X.T) >= 0, 1, -1)), ABOVE),
    ],
    ids=["logit", "score", "probability", "least squares", "two outputs", "predict"],
)
def test_regions_follow_the_models_border(model, y, ax):
    plots.boundary(model, pd.DataFrame(X, columns=["$_$", "b"]), y, ax=ax)
    [image] = ax.images
    pixels, (left, right, bottom, top) = image.get_array(), image.get_extent()
    plane = np.meshgrid(np.linspace(left, right, 513), np.linspace(bottom, top, 513))
    orange = pixels[..., 0] > pixels[..., 2]
    assert np.mean(orange == (side(plane) >= 0)) > 0.999
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), X[ABOVE])
    assert ax.get_xlabel() == "$_$"


def test_boundary_refuses_what_it_cannot_show():
    model = nn.MLP(2, [1])
    with pytest.raises(ValueError, match=r"\(rows, 2\).*\(4, 3\)"):
        plots.boundary(model, np.zeros((4, 3)), [0] * 4)
    with pytest.raises(ValueError, match="class 2"):
        plots.boundary(model, X[:3], [0, 1, 2])
    with pytest.raises(ValueError, match="nan"):
        plots.boundary(lambda x: np.nan, X, ABOVE)


def test_feature_maps_share_one_scale(ax):
    maps = np.arange(24.0).reshape(2, 3, 4) - 5
    plots.feature_maps(np.vectorize(Value)(maps), ax=ax)
    np.testing.assert_array_equal([image.get_array() for image in ax.images], maps)
    assert {image.get_clim() for image in ax.images} == {(-18, 18)}


def test_gradient_flow_by_layer_pools_the_samples(ax):
    model = nn.MLP(2, [3, 3, 1], activation="tanh")
    outputs = [[layer(x) for x in X[:2]] for layer in model.layers[:1]]
    for layer in model.layers[1:]:
        outputs.append([layer(h) for h in outputs[-1]])
    loss = sum(out**2 for out in outputs[-1])
    plots.gradient_flow(loss, ax=ax)
    assert not any(p.grad for p in model.parameters())
    loss.backward()
    expected = [np.sqrt(np.mean([h.grad**2 for h in np.ravel(hs)])) for hs in outputs]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
    assert [t.get_text() for t in ax.get_xticklabels()] == ["layer 0", "layer 1", "layer 2"]


@pytest.mark.parametrize("by_hand", [False, True])
def test_gradient_flow_by_step_shows_a_gradient_vanish(by_hand, ax):
    cell = nn.RNNCell(1, 1, bias=False, nonlinearity="linear")
    cell.load_state_dict({"weight_ih": [[1]], "weight_hh": [[0.5]]})
    h = cell(1, cell(1, cell(1))) if by_hand else nn.Recurrent(cell)([1, 1, 1])
    plots.gradient_flow(h[0], ax=ax)
    assert list(ax.lines[0].get_ydata()) == [0.25, 0.5, 1]


def test_gradient_flow_needs_layers():
    with pytest.raises(ValueError, match="no layers"):
        plots.gradient_flow(Value(1) * 2)


def test_history_puts_metrics_on_an_axis_of_their_own(ax):
    curves = {"metrics": {"$_$": [0.5, 0.9]}, "val_metrics": {"$_$": [0.4, 0.8]}}
    plots.history(SimpleNamespace(loss=[3, 2], val_loss=[4, 5], **curves), ax=ax)
    right = ax.figure.axes[1]
    assert [list(line.get_ydata()) for line in right.lines] == [[0.5, 0.9], [0.4, 0.8]]
    assert len(right.get_legend().get_texts()) == 4


def test_the_legend_of_boundary_is_outside_the_data(ax):
    plots.boundary(lambda x: side(x), X, ABOVE, ax=ax)
    ax.figure.draw_without_rendering()
    assert not ax.get_legend().get_window_extent().overlaps(ax.get_window_extent())


def test_boundary_matches_columns_by_name_and_drops_nothing():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = nn.Sequential(nn.Dropout(), nn.Linear(2, 1, init="small"))
    nn.fit(model, frame, X[:, 0] > 0, loss=nn.hinge, progress=False)
    straight, turned = (
        plots.boundary(model, frame[names], X[:, 0] > 0, ax=Figure().subplots()).images[0]
        for names in (["a", "b"], ["b", "a"])
    )
    assert np.mean(straight.get_array() == turned.get_array().swapaxes(0, 1)) > 0.999


def test_feature_maps_take_labels(ax):
    plots.feature_maps(np.ones((2, 3, 3)), labels=["step 0", 60], ax=ax)
    assert [text.get_text() for text in ax.texts] == ["step 0", "60"]
    with pytest.raises(ValueError, match="2 maps, but 1 labels"):
        plots.feature_maps(np.ones((2, 3, 3)), labels="ab", ax=ax)


def test_a_plot_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"matplotlib.*\[notebooks\]"):
        plots.feature_maps(np.ones((3, 3)))
