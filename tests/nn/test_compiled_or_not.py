"""`fit` and `predict` give the same numbers with and without compiling."""

import random

import numpy as np
import pytest

import autograd
import nn
from autograd import Value

rng = np.random.default_rng(0)
X, Y, CLASSES = rng.normal(size=(12, 3)), rng.normal(size=12), rng.integers(3, size=12)


class Net(nn.Module):
    def __init__(self, formula):
        self.formula = formula
        self.linear, self.drop, self.table = nn.Linear(3, 3), nn.Dropout(0.3), nn.Embedding(3, 3)
        self.w = np.array([nn.Parameter(random.uniform(-1, 1)) for _ in range(3)])
        self.scales, self.chosen, self.heat = [1.0] * 300, {0}, Value(1.0)

    def forward(self, x):
        return self.formula(self, x)


def assert_same(formula, X=X, y=Y, hook=None, **options):
    def train(compiled):
        random.seed(0)
        net, rows = Net(formula), X.copy()
        history = nn.fit(
            net,
            rows,
            y,
            optimizer=nn.SGD(net.parameters(), lr=0.05),
            on_epoch=hook and (lambda epoch, _: hook(net, epoch, rows)),
            epochs=4,
            seed=0,
            progress=False,
            compiled=compiled,
            **options,
        )
        return np.append(history.loss, nn.predict(net, X, compiled=compiled))

    assert train(True) == pytest.approx(train(False))


def scaled_in_place(net, x):
    x *= net.w
    return x.sum()


@pytest.mark.parametrize(
    "formula",
    [
        lambda net, x: np.tanh(np.maximum(0, net.linear(x))) @ net.w,
        lambda net, x: np.tanh(np.maximum(0, net.drop(net.linear(x)) - 0.1)) @ net.w,
        lambda net, x: np.log1p(np.exp(x * net.w)).sum(),
        scaled_in_place,
        lambda net, x: ((x > 0) + (x > 1)) @ net.w,
        lambda net, x: ((x > 0) * (x < 2) + (x > 1) + 2 * (x < -1)) @ net.w,
    ],
)
def test_numpy_code_that_compiles_also_runs_eagerly(formula):
    assert_same(formula)


def test_a_label_as_an_index():
    def loss(z, label):
        return np.log(np.exp(z).sum()) - z[label]

    assert_same(lambda net, x: net.linear(x), y=CLASSES, loss=loss)


def test_a_second_try_that_may_upset_state_is_reported():
    calls = []

    def formula(net, x):
        calls.append(1)
        return np.log1p(np.exp(x * net.w)).sum()

    with pytest.warns(Warning, match="changed `calls` twice"):
        nn.predict(Net(formula), X, compiled=False)
    assert len(calls) == len(X) + 1


def prune(net, epoch, _):
    net.w[epoch % 2] = 0.0


def rescale(net, epoch, _):
    net.scales[150] = epoch / 2


def choose(net, epoch, _):
    net.chosen.clear()
    net.chosen.add((epoch + 1) % 3)


def cool(net, *_):
    net.heat = net.heat * 0.5


def add_attribute(net, epoch, _):
    net.late = epoch / 2


def change_the_data(net, epoch, rows):
    rows *= 2


@pytest.mark.parametrize("hook", [prune, rescale, choose, cool, add_attribute, change_the_data])
def test_what_a_hook_changes(hook):
    def formula(net, x):
        scale = net.scales[150] * net.heat * getattr(net, "late", 1.0)
        return scale * (x @ net.w) + sum(x[i] for i in net.chosen)

    assert_same(formula, hook=hook)


def test_a_hook_ties_two_rows_of_an_embedding():
    def tie(net, *_):
        net.table.weight[1] = net.table.weight[2]

    assert_same(lambda net, token: net.table(token) @ net.w, X=CLASSES, hook=tie)


def test_a_metric_may_change_its_arguments():
    def error(outputs, targets):
        targets -= outputs
        return abs(targets).mean()

    y = Y.copy()
    assert_same(lambda net, x: x @ net.w, y=y, metrics={"error": error})
    assert (y == Y).all()


def test_a_compiled_step_follows_train_and_eval():
    net = Net(lambda net, x: net.drop(x) @ net.w)
    step = autograd.compile(lambda x, y: nn.mse(net(x), y), net.parameters())
    plain = pytest.approx(np.mean((nn.predict(net, X) - Y) ** 2))
    for _ in range(2):
        net.train()
        assert step(X, Y) != plain
        net.eval()
        assert step(X, Y) == plain


@pytest.mark.parametrize("start", [np.zeros(20), [Value(0.0)] * 20])
def test_a_window_of_earlier_rows_is_refused(start):
    def formula(net, x):
        net.window = np.append(net.window[1:], x[0])
        return x[1] + net.window[0]

    net = Net(formula)
    net.window = start
    with pytest.raises(autograd.TraceError, match="keeps"):
        nn.predict(net, X)


def test_a_hook_that_only_looks_causes_no_new_trace():
    def traces(epochs):
        seen = []

        def formula(net, x, note=seen.append):
            note(isinstance(x, autograd.Array))
            net.hidden = net.linear(x)
            return net.hidden @ net.w

        net = Net(formula)
        net.hidden = None
        with pytest.warns(Warning, match="changes"):  # the list
            nn.fit(net, X, Y, epochs=epochs, on_epoch=lambda *_: net(X[0]), progress=False)
        return sum(seen)

    assert traces(4) == traces(0)
