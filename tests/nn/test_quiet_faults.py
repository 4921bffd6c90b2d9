"""Nothing is quietly untrained or misread: columns, lost weights, labels, stalled searches."""

import pickle
import random
import sys

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from sklearn.datasets import load_breast_cancer

import nn
from autograd import Value

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
both_paths = pytest.mark.parametrize("compiled", [True, False])

X = np.random.default_rng(0).normal(size=(20, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "ç"])
TURNED = FRAME[["b", "ç", "a"]]
Y = (X[:, 0] > 0).astype(int)


def net(outputs=1):
    random.seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, outputs))


def fit(model, X=X, y=Y, **options):
    return nn.fit(model, X, y, epochs=2, seed=0, progress=False, **options)


def test_frames_are_matched_by_name_in_validation_and_in_a_second_fit():
    model, twin = net(3), net(3)
    assert fit(model, FRAME, FRAME, validation=(TURNED, TURNED)) == fit(
        twin, X, X, validation=(X, X)
    )
    assert fit(model, TURNED, TURNED) == fit(twin, X, X)
    assert nn.minimize(model, TURNED, X, iterations=2) == nn.minimize(twin, X, X, iterations=2)


def test_the_names_follow_a_model_wherever_it_goes(tmp_path):
    model, loaded = net(), net()
    fit(model, FRAME)
    nn.save(model, tmp_path / "weights")
    nn.load(loaded, tmp_path / "weights")
    copies = loaded, pickle.loads(pickle.dumps(model))
    for m in model, *copies, model[:2], nn.Ensemble(copies), nn.Sequential(model, nn.Sigmoid()):
        assert (nn.predict(m, TURNED) == nn.predict(m, X)).all()


def test_weights_from_a_file_with_no_names_take_columns_by_position(tmp_path):
    model = net()
    fit(model, FRAME)
    nn.save(net(), tmp_path / "weights")
    nn.load(model, tmp_path / "weights")
    assert (nn.predict(model, TURNED) == nn.predict(net(), TURNED.to_numpy())).all()


@pytest.mark.parametrize("names", ["[1", "[1]", '{"X": 1}'])
def test_damaged_names_are_refused(names, tmp_path):
    safetensors.numpy.save_file(net().state_dict(), tmp_path / "w", {"stepgrad_columns": names})
    with pytest.raises(ValueError, match="cannot load"):
        nn.load(net(), tmp_path / "w")


def test_a_perceptron_matches_columns_by_name(tmp_path):
    model, loaded = nn.Perceptron().fit(FRAME, Y), nn.Perceptron()
    nn.save(model, tmp_path / "weights")
    nn.load(loaded, tmp_path / "weights")
    assert (model.predict(TURNED) == 2 * Y - 1).all() and (
        loaded.predict(TURNED) == 2 * Y - 1
    ).all()
    assert (model.fit(TURNED.to_numpy(), Y).predict(TURNED) == 2 * Y - 1).all()  # it starts afresh


def test_other_names_get_a_warning():
    model, other, renamed = net(), net(), FRAME.rename(columns={"b": "B"})
    with pytest.warns(RuntimeWarning, match=r"validation data.*new: \['B'\], missing: \['b'\]"):
        fit(model, FRAME, validation=(renamed, Y))
    with pytest.warns(RuntimeWarning, match="taken by position"):
        assert (nn.predict(model, renamed) == nn.predict(model, X)).all()
    fit(other, TURNED)
    with pytest.warns(RuntimeWarning, match="fitted on different columns"):
        nn.Ensemble([model, other])


def test_weights_that_the_optimizer_lacks_are_named():
    model = net()
    model[0].freeze()
    optimizer = nn.Adam(model.parameters())
    fit(model, optimizer=optimizer)
    with pytest.warns(RuntimeWarning, match=r"does not hold 0.weight, 0.bias, so"):
        fit(model, on_epoch=lambda *_: model.unfreeze())
    with pytest.warns(RuntimeWarning, match=r"does not hold 0.weight, 0.bias, so"):
        fit(model, optimizer=optimizer)
    optimizer = nn.Adam(model.parameters())
    model.layers[2] = nn.Linear(4, 1)
    with pytest.warns(RuntimeWarning, match=r"does not hold 2.weight, 2.bias, so"):
        fit(model, optimizer=optimizer)


def test_arithmetic_on_new_parameters_gets_a_warning(tmp_path):
    class Scaled(nn.Module):
        def __init__(self):
            self.W = np.array([[nn.Parameter(1.0)] * 3]) * 0.1
            self.b = nn.Parameter(0.0)

        def forward(self, x):
            return self.W @ x + self.b

    with pytest.warns(RuntimeWarning, match=r"Scaled.W is neither trained nor saved.*arithmetic"):
        model = Scaled()
    with pytest.warns(RuntimeWarning, match=r"Scaled.W"):
        nn.save(model, tmp_path / "weights")
    with pytest.warns(RuntimeWarning, match=r"Scaled.W"):
        fit(model, compiled=False)


def test_an_output_that_a_module_keeps_is_no_lost_weight(tmp_path):
    class Keeps(nn.Linear):
        def forward(self, x):
            self.last = super().forward(x)
            return self.last

    model = Keeps(3, 1)
    model(X[0])
    nn.save(model, tmp_path / "weights")
    assert len(fit(model, compiled=False).loss) == 2


def probability_loss(z, y):
    return nn.binary_cross_entropy(z[0].sigmoid(), y)


@both_paths
@pytest.mark.parametrize("loss", [nn.hinge, nn.binary_cross_entropy_with_logits, probability_loss])
def test_three_labels_are_not_merged_into_two(loss, compiled):
    three = np.arange(20) % 3 - 1
    for train in fit, nn.minimize:
        with pytest.raises(ValueError, match="both −1 and 0"):
            train(net(), X, three, loss=loss, compiled=compiled)
    one_against_the_rest = fit(net(), y=three, loss=lambda z, y: loss(z, y * y), compiled=compiled)
    assert one_against_the_rest == fit(net(), y=three**2, loss=loss, compiled=compiled)


def test_three_labels_are_found_in_one_sample_and_across_sequences():
    with pytest.raises(ValueError, match="both −1 and 0"):
        nn.hinge([1, 2, 3], [-1, 0, 1])
    with pytest.raises(ValueError, match=r"row 2 of the data.*both −1 and 0"):
        fit(net(), [X[:2], X[:3], X[:1]], [[1, 1], [1, 1, -1], [0]], loss=nn.hinge)


def test_masked_numbers_are_never_used():
    masked = np.ma.masked_where(np.arange(60).reshape(20, 3) == 13, X)
    model, perceptron = net(), nn.Perceptron().fit(X, Y)
    for given in masked, list(masked), [list(row) for row in masked]:
        for use in lambda X: fit(model, X), lambda X: nn.predict(model, X), perceptron.predict:
            with pytest.raises((TypeError, ValueError), match="row 4"):
                use(given)
    for use in model, nn.MLP(3, [1]), perceptron, lambda row: nn.mse(row, X[0]):
        with pytest.raises(ValueError, match="masked"):
            use(masked[4])
    with pytest.raises(ValueError, match="masked"):
        model(list(masked))


@both_paths
def test_fit_leaves_no_gradient_on_what_it_does_not_train(compiled):
    model, scale = net(), Value(2.0)
    model[0].freeze()
    fit(model, loss=lambda z, y: scale * nn.mse(z, y), compiled=compiled)
    assert {p.grad for p in [scale, *model.unfreeze().parameters()]} == {0}


def test_weight_decay_also_shrinks_an_unused_weight():
    model = net()
    model.unused = nn.Parameter(1.0)
    fit(model, optimizer=nn.SGD(model.parameters(), lr=0.1, weight_decay=1))
    assert model.unused.data == pytest.approx(0.9**2)


@pytest.mark.parametrize("method", ["cg", "lbfgs"])
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-3, 1e-3), (1, 1e-6), (1e-3, 1), (1e3, 1e3)])
def test_minimize_solves_a_linear_problem_in_any_units(x_unit, y_unit, method):
    random.seed(0)
    model, y = nn.Linear(3, 1), y_unit * (X @ [1, -2, 3] + 0.5)
    for _ in range(2):  # nor does it complain when it starts at the solution
        nn.minimize(model, x_unit * X, y, method=method)
        assert np.var(y) > 1e6 * np.mean((nn.predict(model, x_unit * X) - y) ** 2)


@pytest.mark.parametrize("method", ["cg", "lbfgs"])
def test_minimize_backs_off_from_an_infinite_loss(method):
    random.seed(0)
    model = nn.Sequential(nn.Linear(30, 1, init="small"), nn.Sigmoid())
    table, labels = load_breast_cancer(return_X_y=True)
    history = nn.minimize(model, table, labels, loss=nn.binary_cross_entropy, method=method)
    assert history.loss[-1] < 0.25 and (np.diff(history.loss) <= 0).all()


@pytest.mark.parametrize("method", ["cg", "lbfgs"])
def test_minimize_says_when_it_gives_up(method):
    def misleading(z, y):  # its gradient points uphill
        return 2 * nn.mse(z, y).detach() - nn.mse(z, y)

    with pytest.warns(RuntimeWarning, match="gave up"):
        nn.minimize(net(), X, Y, loss=misleading, method=method)


def test_minimize_names_the_extra_that_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(ImportError, match=r"SciPy.*\[notebooks\]"):
        nn.minimize(net(), X, Y)
