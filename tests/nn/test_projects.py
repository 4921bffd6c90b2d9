"""What a project needs of `fit`: dropout, metrics and hooks."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score

import autograd
import nn

rng = np.random.default_rng(0)
X, CLASSES = rng.normal(size=(23, 3)), rng.integers(2, size=23)
both_paths = pytest.mark.parametrize("compiled", [True, False])


def net(p=0.0):
    random.seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Dropout(p), nn.Linear(4, 2))


def fit(model, X=X, y=CLASSES, **options):
    defaults = {"loss": nn.cross_entropy, "epochs": 3, "batch_size": 5, "seed": 0}
    return nn.fit(model, X, y, **{**defaults, "progress": False, **options})


def weights(model):
    return np.concatenate([array.ravel() for array in model.state_dict().values()])


def close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def test_dropout_zeroes_its_share_and_scales_the_rest_as_pytorch_does():
    random.seed(0)
    x = np.array([autograd.Value(2.0) for _ in range(4000)]).reshape(40, 100)
    out = nn.Dropout(0.3)(x)
    autograd.total(out.ravel()).backward()
    ours = np.array([v.data for v in out.flat])
    theirs = torch.nn.Dropout(0.3)(torch.full((4000,), 2.0, dtype=torch.float64))
    close(np.unique(ours), theirs.unique())
    assert out.shape == (40, 100) and np.mean(ours == 0) == pytest.approx(0.3, abs=0.025)
    close([v.grad for v in x.flat], ours / 2)


@pytest.mark.parametrize("p", [-0.1, 1, 20, "half", float("nan")])
def test_dropout_takes_a_share(p):
    with pytest.raises((TypeError, ValueError), match="share to drop"):
        nn.Dropout(p)


def test_train_and_eval_reach_every_part():
    class Net(nn.Module):
        def __init__(self):
            self.parts = {"a": [net(0.5)]}
            self.layer = nn.Layer(1, 1, activation=nn.Dropout())
            self.layer.holder = self

    model = Net()
    inner = model.parts["a"][0][2], model.layer.neurons[0].activation
    assert model.eval() is model and not any(m.training for m in (model, *inner))
    assert inner[0]([1, 2]).tolist() == [1, 2]
    assert not pickle.loads(pickle.dumps(model.parts["a"][0])).training
    assert model.train() is model and all(m.training for m in (model, *inner))


def test_a_subclass_keeps_its_own_train_and_training():
    class Student(nn.Linear):
        def train(self):
            return fit(self, *self.training)

        def forward(self, x):
            return super().forward(x) / len(self.training)

    model = Student(3, 2)
    model.training = X, CLASSES
    assert len(model.train().loss) == 3


@both_paths
def test_each_row_of_each_update_gets_a_fresh_mask(compiled):
    # The output spells the mask in binary, and a learning rate of 0 keeps it so.
    head = nn.Linear(30, 1, bias=False)
    head.load_state_dict({"weight": [2.0 ** np.arange(30) / 2]})
    model = nn.Sequential(nn.Dropout(0.5), head).eval()
    options = {"loss": lambda out, y: out[0], "optimizer": nn.SGD(head.parameters(), lr=0)}
    history = fit(model, np.ones((2, 30)), [0, 0], epochs=20, compiled=compiled, **options)
    sums = [round(2 * loss) for loss in history.loss]
    assert len(set(sums)) == 20
    assert any(total % 2 for total in sums)  # were a batch's two masks one, each sum would be even
    assert not model.training


def test_dropout_is_repeatable_and_the_same_compiled_as_eager():
    def losses(**options):
        return fit(net(0.5), **options).loss

    assert losses() == losses() != fit(net()).loss
    close(losses(), losses(compiled=False))
    assert losses(shuffle=False) != losses(shuffle=False, seed=1)
    for shuffle in True, False:  # it follows random.seed
        assert losses(seed=None, shuffle=shuffle) == losses(seed=None, shuffle=shuffle)


def test_dropout_on_sequences_of_many_lengths_is_the_same_compiled_as_eager():
    sequences = [rng.normal(size=(n, 2)) for n in (3, 1, 4, 1, 5, 3, 2)]
    labels = [(x[:, 0] > 0).astype(int) for x in sequences]
    layers = nn.Recurrent(nn.GRUCell(2, 3), return_sequences=True), nn.Dropout(), nn.Linear(3, 2)
    model = nn.Sequential(nn.Dropout(0.1), *layers)
    twin = copy.deepcopy(model)
    close(fit(model, sequences, labels).loss, fit(twin, sequences, labels, compiled=False).loss)


@both_paths
def test_validation_prediction_and_minimize_drop_nothing(compiled):
    model, plain = net(0.5), net()
    history = fit(model, validation=(X, CLASSES), compiled=compiled)
    plain.load_state_dict(model.state_dict())
    outputs = nn.predict(lambda x: model(x), X, compiled=compiled)
    close(outputs, nn.predict(plain, X))
    expected = torch.nn.functional.cross_entropy(torch.tensor(outputs), torch.tensor(CLASSES))
    close(history.val_loss[-1], expected.item())
    options = {"loss": nn.cross_entropy, "iterations": 2, "compiled": compiled}
    assert nn.minimize(model, X, CLASSES, **options) == nn.minimize(plain, X, CLASSES, **options)
    assert model.training


SCORES, THREE = rng.normal(size=(40, 3)), rng.integers(3, size=40)
LOGITS, TWO = 3 * SCORES[:, 0], (SCORES[:, 0] + SCORES[:, 1] > 0).astype(int)
FITTED = TWO + SCORES[:, 2] / 3


@pytest.mark.parametrize(
    ("outputs", "targets", "truth", "guesses"),
    [
        (SCORES, THREE, THREE, SCORES.argmax(1)),
        (SCORES.tolist(), 0.9 * np.eye(3)[THREE] + 0.1 / 3, THREE, SCORES.argmax(1)),
        (SCORES[:1], np.eye(3)[THREE[:1]], THREE[:1], SCORES[:1].argmax(1)),
        (SCORES.reshape(8, 5, 3), THREE.reshape(8, 5), THREE, SCORES.argmax(1)),
        (np.split(SCORES, [1, 9]), np.split(THREE, [1, 9]), THREE, SCORES.argmax(1)),
        (LOGITS, TWO, TWO, LOGITS >= 0),
        (LOGITS[:, None], 2 * TWO - 1, TWO, LOGITS >= 0),
        (np.split(LOGITS[:, None], [3]), np.split(TWO, [3]), TWO, LOGITS >= 0),
        (1 / (1 + np.exp(-LOGITS)), TWO.astype(bool), TWO, LOGITS >= 0),
        (FITTED, TWO, TWO, FITTED >= 0.5),
    ],
)
def test_accuracy_matches_scikit_learn(outputs, targets, truth, guesses):
    assert nn.accuracy(outputs, targets) == pytest.approx(accuracy_score(truth, guesses))


def test_accuracy_takes_a_threshold():
    assert nn.accuracy([0.1, 0.3], [1, 1], threshold=0) == 1


@pytest.mark.parametrize(
    ("outputs", "targets", "message"),
    [
        (SCORES, THREE + 1, "from 0 to 2"),
        (SCORES, THREE[:5], "number of rows"),
        (LOGITS, THREE - 1, "0 or 1"),
        (LOGITS * np.nan, TWO, "nan in row 0"),
    ],
)
def test_accuracy_refuses_what_is_no_class(outputs, targets, message):
    with pytest.raises(ValueError, match=message):
        nn.accuracy(outputs, targets)


@both_paths
def test_metrics_are_measured_after_each_epoch(compiled, capsys):
    model, seen = net(0.5), []
    history = fit(
        model,
        X[:15],
        CLASSES[:15],
        validation=(X[15:], CLASSES[15:]),
        metrics={"accuracy": nn.accuracy, "sum": lambda outputs, y: outputs.sum() + y.sum()},
        on_epoch=lambda epoch, history: seen.append(nn.predict(model, X)),
        compiled=compiled,
        progress=True,
    )
    for curves, rows in (history.metrics, slice(15)), (history.val_metrics, slice(15, None)):
        close(curves["accuracy"], [np.mean(z[rows].argmax(1) == CLASSES[rows]) for z in seen])
        close(curves["sum"], [z[rows].sum() + CLASSES[rows].sum() for z in seen])
    assert f"val_sum {history.val_metrics['sum'][-1]:.4g}" in "".join(capsys.readouterr())
    assert history.loss == fit(net(0.5), X[:15], CLASSES[:15], compiled=compiled).loss


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": [nn.accuracy]}, "metrics must be like"),
        ({"metrics": {"each": lambda outputs, y: y}}, "'each' must give one number"),
        ({"on_epoch": True}, "on_epoch must be a function"),
    ],
)
def test_a_bad_hook_is_named_and_changes_no_weight(options, message):
    model = net()
    with pytest.raises(TypeError, match=message):
        fit(model, **options)
    assert (weights(model) == weights(net())).all()


def test_on_epoch_stops_with_true_alone():
    assert len(fit(net(), on_epoch=lambda epoch, history: np.int64(epoch) == 1).loss) == 2
    assert len(fit(net(), on_epoch=lambda epoch, history: history.loss).loss) == 3


def test_an_error_in_on_epoch_keeps_what_was_learnt():
    model, twin = net(), net()
    with pytest.raises(ZeroDivisionError):
        fit(model, on_epoch=lambda epoch, history: 1 / epoch)
    fit(twin, epochs=1)
    close(weights(model), weights(twin))


def shrink(model, knobs):
    for p in model.parameters():
        p.data *= 0.5


CHANGES = {
    "weights": shrink,
    "a captured Value": lambda model, knobs: setattr(knobs["value"], "data", weights(model)[0]),
    "a plain number": lambda model, knobs: knobs.update(number=knobs["number"] / 2),
    "what is frozen": lambda model, knobs: model[0].freeze(),
}


@both_paths
@pytest.mark.parametrize("hook", ["on_epoch", "schedule"])
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_hook_acts_as_it_would_between_two_fits(change, hook, compiled):
    def start():
        model, knobs = net(), {"value": autograd.Value(1.0), "number": 1.0}
        options = {"optimizer": nn.Adam(model.parameters(), lr=0.1), "shuffle": False}
        options["loss"] = lambda z, y: nn.cross_entropy(z * knobs["value"] * knobs["number"], y)
        return model, knobs, {**options, "validation": (X[:7], CLASSES[:7])}

    (model, knobs, options), (twin, twin_knobs, twin_options) = start(), start()

    def called(epoch, *history):
        change(model, knobs)
        return 1

    history, expected = fit(model, compiled=compiled, **options, **{hook: called}), []
    for _ in range(3):
        if hook == "schedule":
            change(twin, twin_knobs)
        expected += fit(twin, epochs=1, compiled=False, **twin_options).val_loss
        if hook == "on_epoch":
            change(twin, twin_knobs)
    close(history.val_loss, expected)
    close(weights(model), weights(twin))


def test_a_schedule_may_assign_a_variable_that_the_loss_reads():
    def losses(compiled):
        scale = 1.0

        def schedule(epoch):
            nonlocal scale
            scale = 0.5**epoch
            return 1

        def loss(z, y):
            return scale * nn.cross_entropy(z, y)

        return fit(net(), loss=loss, schedule=schedule, compiled=compiled).loss

    close(losses(True), losses(False))


def test_patience_also_restores_a_layer_that_was_unfrozen_later():
    model, kept = net(), []
    optimizer = nn.SGD(model.parameters(), lr=0.01)
    model[0].freeze()

    def wreck(epoch, history):
        kept.append(weights(model))
        model.unfreeze()
        optimizer.lr = 100

    history = fit(model, optimizer=optimizer, validation=(X, CLASSES), patience=2, on_epoch=wreck)
    assert history.best_epoch == 0 and (kept[-1][:12] != kept[0][:12]).all()
    assert (weights(model) == kept[0]).all()


def test_threads_each_build_a_model_and_fit_it():
    start = net().state_dict()

    def job(seed):
        model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Dropout(0.3), nn.Linear(4, 2))
        model.load_state_dict(start)
        return fit(model, seed=seed, validation=(X, CLASSES)).val_loss

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(16))) == list(map(job, range(16)))
