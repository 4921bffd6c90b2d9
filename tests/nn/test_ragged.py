"""Sequences of different lengths are compiled once where that is sound, and always train right."""

import copy
import random

import numpy as np
import pytest

import autograd
import nn
from autograd.compiled import batches
from autograd.compiled.lower import tape
from autograd.compiled.run import machine
from autograd.compiled.trace import tracer

LENGTHS = [3, 1, 7, 7, 2, 5, 1, 4, 6, 2, 3, 7, 5, 1, 2, 4, 6, 3, 2]


def words(lengths=LENGTHS, vocabulary=9):
    rng = np.random.default_rng(0)
    return [rng.integers(vocabulary, size=n).tolist() for n in lengths]


def tags(X):
    return [[word % 3 for word in sentence] for sentence in X]


def labels(X):
    return [sentence[0] % 3 for sentence in X]


def tagger(cell=nn.LSTMCell, vocabulary=9, every=True):
    recurrent = nn.Recurrent(cell(2, 4), return_sequences=every)
    return nn.Sequential(nn.Embedding(vocabulary, 2), recurrent, nn.Tanh(), nn.Linear(4, 3))


@pytest.fixture
def programs(monkeypatch):
    """Each program that is compiled."""
    made, make = [], batches.Program

    def program(*args, **options):
        made.append(make(*args, **options))
        return made[-1]

    random.seed(0)
    monkeypatch.setattr(batches, "Program", program)
    return made


def assert_trains_as_eager(model, X, y, loss=nn.cross_entropy, batch_size=11):
    twin = copy.deepcopy(model)
    options = {"loss": loss, "epochs": 2, "batch_size": batch_size, "seed": 0, "progress": False}
    ours, eager = (
        nn.fit(net, X, y, optimizer=nn.SGD(net.parameters(), 0.3), compiled=net is model, **options)
        for net in (model, twin)
    )
    np.testing.assert_allclose(ours.loss, eager.loss, rtol=1e-10)
    for key, weights in twin.state_dict().items():
        np.testing.assert_allclose(model.state_dict()[key], weights, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("cell", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
@pytest.mark.parametrize("every", [True, False])
def test_all_lengths_share_one_program(cell, every, programs):
    X, model = words(), tagger(cell, every=every)
    assert_trains_as_eager(model, X, tags(X) if every else labels(X))
    outputs = zip(nn.predict(model, X), nn.predict(model, X, compiled=False), strict=True)
    for ours, eager in outputs:
        np.testing.assert_allclose(ours, eager, rtol=1e-10, strict=True)
    assert len(programs) == 2


@pytest.mark.parametrize("loss", [nn.mse, nn.hinge, nn.binary_cross_entropy_with_logits])
def test_other_losses_on_a_series_of_numbers(loss, programs):
    X = [np.array(sentence) / 4 for sentence in words()]
    model = nn.Sequential(nn.Recurrent(nn.GRUCell(1, 3), return_sequences=True), nn.Linear(3, 1))
    assert_trains_as_eager(model, X, [1.0 * (x > 1) for x in X], loss)
    assert len(programs) == 1


class Own(nn.Module):
    def __init__(self, pool):
        self.inner, self.pool, self.gain = tagger(), pool, nn.Parameter(0.7)

    def forward(self, x):
        return self.pool(self.inner(x) * self.gain)


@pytest.mark.parametrize(
    "pool",
    [
        lambda h: h[-1],
        lambda h: h.mean(axis=0),
        lambda h: (np.tanh(h) + h * autograd.sigmoid(h)).sum(axis=0),
        lambda h: (h - h.mean())[-1],
        lambda h: nn.softmax(h @ np.eye(3)).mean(axis=0) * 2,
    ],
)
def test_a_module_that_never_sees_the_length_is_compiled_once(pool, programs):
    X = words()
    assert_trains_as_eager(Own(pool), X, labels(X))
    assert len(programs) == 1


@pytest.mark.parametrize(
    "pool",
    [
        lambda h: h[-1] * (2 if len(h) == 4 else 1),
        lambda h: h[0],
        lambda h: h[::-1].cumsum(axis=0)[-1] / h.shape[0],
        lambda h: sum(row * t for t, row in enumerate(h)) + h[-1],
        lambda h: h[-1] * (2 if isinstance(h, np.ndarray) else 1),
    ],
)
def test_a_module_that_depends_on_the_length_is_compiled_for_each(pool, programs):
    X = words()
    assert_trains_as_eager(Own(pool), X, labels(X))
    assert len(programs) >= len(set(LENGTHS))


def test_a_loss_of_ones_own_that_sums_over_time(programs):
    def loss(logits, target):
        return sum(map(nn.cross_entropy, logits, target))

    X = words()
    assert_trains_as_eager(tagger(), X, tags(X), loss)


def test_a_state_that_would_overflow_after_a_row_ends_does_no_harm(programs):
    model = nn.Recurrent(nn.RNNCell(1, 1, nonlinearity=lambda z: (z * z).exp()))
    model.cell.load_state_dict(
        {"weight_ih": [[1]], "weight_hh": [[1]], "bias_ih": [0], "bias_hh": [0]}
    )
    X = [[0.0] + [-1.0] * 7] * 2 + [[1.0], [0.5]]  # from x = 1, h is inf by the fourth time step
    step = {"epochs": 1, "progress": False, "optimizer": nn.SGD(model.parameters(), 1e-6)}
    assert np.isfinite(nn.fit(model, X, [0, 0, 0, 0], **step).loss).all()
    assert len(programs) == 1


def test_a_few_very_long_rows_do_not_pad_all_the_others(programs):
    X = words([2, 1, 3] * 12 + [50])
    assert_trains_as_eager(tagger(nn.RNNCell), X, tags(X))
    assert [program.tape.length for program in programs] == [50, 2]


def test_frozen_embeddings_stay(programs):
    X, model = words(), tagger()
    model[0].freeze()
    assert_trains_as_eager(model, X, tags(X))
    assert len(programs) == 1


@pytest.mark.parametrize("row", [0, 2, 12])
def test_a_bad_word_is_named_with_its_row(row):
    X = words()
    X[row][-1] = 9
    with pytest.raises(ValueError, match=f"row {row} of the data: the token 9 is out of range"):
        nn.fit(tagger(), X, tags(X), loss=nn.cross_entropy, progress=False)


def test_a_sentence_with_too_few_tags_is_named():
    X = words()
    y = tags(X)
    y[5].pop()
    with pytest.raises(ValueError, match="row 5 of the data"):
        nn.fit(tagger(), X, y, loss=nn.cross_entropy, progress=False)


def test_the_work_for_a_row_does_not_grow_with_the_vocabulary(programs):
    X = words()
    for vocabulary in 10, 1000:
        model = tagger(vocabulary=vocabulary)
        nn.fit(model, X, tags(X), loss=nn.cross_entropy, epochs=1, progress=False)
    assert programs[0].tape.work == programs[1].tape.work


def test_dropout_draws_the_same_masks_as_an_eager_run(programs):
    X, (embedding, recurrent, _, head) = words(), tagger()
    model = nn.Sequential(embedding, nn.Dropout(0.3), recurrent, nn.Dropout(0.2), head)
    assert_trains_as_eager(model, X, tags(X))
    assert len(programs) == 1


def test_validation_and_metrics_see_each_row_at_its_own_length(programs):
    X, model = words(), tagger()
    options = {"validation": (X[:9], tags(X[:9])), "metrics": {"accuracy": nn.accuracy}}
    ours, eager = (
        nn.fit(
            net,
            X,
            tags(X),
            loss=nn.cross_entropy,
            epochs=2,
            seed=0,
            progress=False,
            compiled=net is model,
            **options,
        )
        for net in (model, copy.deepcopy(model))
    )
    np.testing.assert_allclose(ours.val_loss, eager.val_loss, rtol=1e-8)
    assert (ours.metrics, ours.val_metrics) == (eager.metrics, eager.val_metrics)
    assert len(programs) == 4


def test_threads_and_few_lanes_give_the_same(programs, monkeypatch):
    monkeypatch.setattr(machine, "_WORK_FOR_A_THREAD", 10)
    monkeypatch.setattr(machine, "_WORK_FOR_A_PARAMETER", 0)
    monkeypatch.setattr(tape, "_MEMORY", 1)
    X, model = words(LENGTHS * 3), nn.Sequential(tagger(nn.RNNCell), nn.Dropout(0.1))
    assert_trains_as_eager(model, X, tags(X), batch_size=50)
    assert len(programs) == 1


def test_a_graph_past_the_limit_is_traced_once(monkeypatch):
    monkeypatch.setattr(tracer, "MAX_NODES", 400)
    X, model, calls = words(), tagger(), []

    def counted(x):
        calls.append(x)
        return model(x)

    with pytest.raises(autograd.TraceError, match="more than 400 nodes"):
        nn.predict(counted, X)
    assert len(calls) == 1
