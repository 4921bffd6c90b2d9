"""State, copies, gradients and random numbers in a function give the eager result, or a refusal."""

import builtins
import copy
import itertools
import linecache
import pickle
import random
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import autograd
import nn
from autograd import Op, TraceError, Value, compile, grad
from autograd.compiled import Batches, Rows, drawing_from, noise

# Each construct maps (state, weight, input, running result) to the next result.


def difference(s, w, x, h):
    d, s.previous = x - s.previous, x
    return h + d


def recurrent(s, w, x, h):
    s.h = (w * s.h + h).tanh().detach()
    return h + s.h


def delay(s, w, x, h):
    s.queue.append(x)
    return h + s.queue.popleft()


def warm_up(s, w, x, h):
    s.calls += 1
    return h * (0.5 if s.calls > 7 else 1.0)


def counted(s, w, x, h):
    return h * Value(next(s.counter))


def first_row(s, w, x, h):
    s.first = x if s.first is None else s.first
    return h + (x - s.first)


def cached_square(s, w, x, h):
    s.square = w * w if s.square is None else s.square
    return h + s.square


def rare_draw(s, w, x, h):
    return h * (s.rng.random() < 0.9)


def behind_a_shut_gate(s, w, x, h):
    s.level += 0.25
    return h + (w * 0 + s.level - 2).relu()


def inner_backward(s, w, x, h):
    v = Value(x)
    (v * v).backward()
    return h * v.grad


def reads_grad(s, w, x, h):
    return h * (1 + w.grad)


def reads_steps(s, w, x, h):
    return h * autograd.steps(w * w)[0].local


def copies_weight(s, w, x, h):
    return h * copy.copy(w)


def copies_result(s, w, x, h):
    return h + copy.deepcopy(h)


def pickles_input(s, w, x, h):
    return h * pickle.loads(pickle.dumps(x))


def through_text(s, w, x, h):
    return h * float(f"{x:.3f}")


def checks_the_type(s, w, x, h):
    return h * (2 if isinstance(x, float) else 3)


def detaches_by_type(s, w, x, h):
    return h * (w.detach() if isinstance(x, float) else w)


def copies_input(s, w, x, h):
    return h * copy.deepcopy([x])[0] + copy.copy(x)


def copies_constant(s, w, x, h):
    return h + copy.deepcopy(s.zero)


def derivative_of_detached(s, w, x, h):
    v = Value(x)
    return h + grad(v * v.detach() * w, v)


def derivative_at_input(s, w, x, h):
    v = x if isinstance(x, Value) else Value(x)
    return h + grad((v * w).sin(), v)


def detaches(s, w, x, h):
    return h * h.detach().cos()


def keeps_its_result(s, w, x, h):
    s.last = (h * w).tanh()
    return s.last


def sets_up_once(s, w, x, h):
    s.gain = Value(s.setup.random()) if s.gain is None else s.gain
    return h * s.gain


def seeds_its_own(s, w, x, h):
    return h * np.random.default_rng(1).random()


def asks_for_noise(s, w, x, h):
    return h * autograd.heaviside(noise(1)[0] - 0.3)


REFUSED = [
    *(difference, recurrent, delay, warm_up, counted, first_row, cached_square, rare_draw),
    *(behind_a_shut_gate, inner_backward, reads_grad, reads_steps, copies_weight, copies_result),
    *(pickles_input, through_text, checks_the_type, detaches_by_type),
]
COMPILED = [
    *(copies_input, copies_constant, derivative_of_detached, derivative_at_input, detaches),
    *(keeps_its_result, sets_up_once, seeds_its_own, asks_for_noise),
]


def train(constructs, rows, *, compiled):
    """Return the loss and the gradient of three updates of a new model made of `constructs`."""
    s = SimpleNamespace(previous=0.0, h=Value(0.0), queue=deque([0.0] * 9), calls=0, level=0.0)
    s.counter, s.rng, s.setup = itertools.count(1), np.random.default_rng(0), random.Random(0)
    s.first = s.square = s.gain = None
    s.zero, w = Value(0.0), Value(0.7)

    def f(x):
        h = w * x
        for construct in constructs:
            h = construct(s, w, x, h)
        return h

    def eager(batch):
        losses = [f(x) / len(batch) for x in batch]
        autograd.total(losses).backward()
        return sum(loss.data for loss in losses)

    step, seen = compile(f, [w]) if compiled else eager, []
    with drawing_from(np.random.default_rng(5)):
        for batch in rows:
            seen += step(batch), w.grad
            w.data -= 0.1
    return seen


ROWS = [[1.0, 4.0, 9.0, -2.0], [0.0, 1.0, 2.0, 0.5], [3.0, -1.0, 0.25, 2.0]]


@pytest.mark.parametrize("construct", REFUSED)
def test_it_is_refused_at_a_line_of_its_own(construct):
    with pytest.raises(TraceError, match=r"At line \d+ of .*test_check\.py, `") as caught:
        train([construct], ROWS, compiled=True)
    lines = {line for *_, line in construct.__code__.co_lines()}
    assert any(f"At line {line} " in str(caught.value) for line in lines)


@pytest.mark.parametrize("construct", COMPILED)
def test_it_compiles_to_the_eager_result(construct):
    expected = train([construct], ROWS, compiled=False)
    assert train([construct], ROWS, compiled=True) == pytest.approx(expected)


@pytest.mark.parametrize("seed", [*range(150), 275, 1040, 1603, 2183, 5099])
def test_any_mix_gives_the_eager_result_or_is_refused(seed):
    rng = random.Random(seed)
    constructs = rng.choices(COMPILED, k=rng.randint(1, 4)) + rng.sample(REFUSED, rng.randint(0, 2))
    rng.shuffle(constructs)
    size = rng.choice([1, 2, 5])
    rows = [[rng.choice([0.0, 1.0, rng.gauss(0, 1)]) for _ in range(size)] for _ in range(3)]
    try:
        found = train(constructs, rows, compiled=True)
    except TraceError as error:
        assert "test_check.py" in str(error) and not set(constructs) <= set(COMPILED)
    else:
        assert found == pytest.approx(train(constructs, rows, compiled=False))


def test_compiling_one_function_does_not_let_another_through():
    w, counter = Value(2.0), itertools.count(1)
    assert compile(lambda x: w * x * Value(1.0), [w])([1.0, 2.0]) == 3
    with pytest.raises(TraceError):
        compile(lambda x: w * x * Value(next(counter)), [w])([1.0, 2.0])


def test_a_copied_sample_and_target_are_the_rows_own():
    assert nn.predict(lambda x: copy.deepcopy(x) * 2, [[1, 2], [3, 4]]).tolist() == [[2, 4], [6, 8]]
    w = Value(0.0)
    assert compile(lambda y: (w - copy.copy(y)) ** 2, [w])([1, 3]) == 5


def test_a_derivative_does_not_pass_a_detach():
    def slope(x):
        v = Value(x)
        return grad(v * v.detach(), v)

    assert nn.predict(slope, [0, 1, 2]).tolist() == [0, 1, 2]


def test_a_function_that_logs_its_calls_compiles_with_a_warning():
    w, log = Value(2.0), []

    def f(x):
        log.append(x)
        return w * x

    with pytest.warns(RuntimeWarning, match="changes `log`"):
        assert compile(f, [w])([1.0, 2.0]) == 3


def test_a_generator_is_found_wherever_the_code_names_it():
    class Flip(nn.Module):
        def __init__(self):
            self.options = {"source": SimpleNamespace(rng=np.random.default_rng(0))}

        def forward(self, x):
            return x[::-1] if self.options["source"].rng.random() < 1e-9 else x

    def imports_late(x):
        import random as late

        return x * (late.random() < 1 - 1e-9)

    def by_default(x, draw=random.Random(0).random):  # noqa: B008
        return x * (draw() < 1 - 1e-9)

    for model in nn.Sequential(Flip(), nn.Linear(2, 1)), imports_late, by_default:
        with pytest.raises(TraceError, match="draws random numbers, which"):
            nn.predict(model, [[1, 2], [3, 4]])


def test_another_threads_random_numbers_and_values_are_its_own():
    def interrupt():
        v = Value(random.random() + np.random.rand())
        v.data += 1
        assert v > 0

    def model(x):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(getattr(threading, "interrupt")).result()  # noqa: B009 (not named here)
        return 2 * x

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threading, "interrupt", interrupt, raising=False)
        assert nn.predict(model, [1, 2]).tolist() == [2, 4]


def test_threads_each_build_a_model_and_fit_it():
    def job(_):
        X = np.random.rand(40, 30)
        return nn.fit(nn.MLP(30, [40, 1]), X, X[:, 0], epochs=8, progress=False).loss

    with ThreadPoolExecutor(4) as pool:
        assert all(loss[-1] < loss[0] for loss in pool.map(job, range(12)))


@pytest.mark.parametrize("part", ["forward", "slope"])
def test_a_rule_that_compares_its_operands_is_refused(part):
    rules = {"forward": lambda a, b: a * b, "slope": lambda out, a, b: b}
    rules[part] = lambda *xs: xs[-1] * (xs[-2] == xs[-1])
    op, w = Op("mine", rules["forward"], rules["slope"], rules["slope"]), Value(1.0)
    with pytest.raises(TraceError, match=r"compares.*test_check\.py"):
        compile(lambda x: op(w * x, w + 0), [w])([1.0, 2.0])


def test_noise_is_fresh_for_each_row_and_call_and_is_what_eager_rows_draw():
    def f(x):
        return autograd.dot(x, noise(len(x)))

    rows = [np.ones(n) for n in (1, 3, 1, 2, 3)]
    step = compile(f, [])
    with drawing_from(np.random.default_rng(0)):
        found = [step(rows), step(rows), step(rows[1:2])]
    drawn = np.random.default_rng(0).random(23)
    assert found == pytest.approx([drawn[:10].sum() / 5, drawn[10:20].sum() / 5, drawn[20:].sum()])


def test_refresh_sees_what_a_callback_changes():
    s = SimpleNamespace(gain=Value(2.0), shift=1.0, mask=np.ones(2), g=abs, flip=Value(1.0))

    def f(x):
        return s.g(s.gain * x * s.mask[1] + s.shift) * (1 if s.flip > 0 else -1)

    batches = Batches(f, [], Rows({"X": np.array([1.0, -2.0])}, "X"), gradient=False)
    changes = [
        lambda: setattr(s.gain, "data", 3.0),
        lambda: setattr(s, "gain", Value(5.0)),
        lambda: setattr(s, "shift", 0.5),
        lambda: s.mask.fill(2.0),
        lambda: setattr(s, "g", autograd.tanh),
        lambda: setattr(s.flip, "data", -1.0),
    ]
    for change in changes:
        change()
        batches.refresh()
        assert batches.results()[0] == pytest.approx([f(1.0).data, f(-2.0).data])


def test_a_line_of_a_notebook_is_quoted_without_its_made_up_path(monkeypatch):
    source, path = "def f(x):\n    return w * x if x > 0 else w\n", "/ipykernel_1/2901844077.py"
    monkeypatch.setitem(linecache.cache, path, (len(source), None, source.splitlines(True), path))
    cell = {"w": Value(1.0)}
    exec(builtins.compile(source, path, "exec"), cell)
    with pytest.raises(TraceError, match="At line 2, `return w"):
        compile(cell["f"], [cell["w"]])([1.0, -1.0])
