"""What was written against the release keeps working. make_fixtures.py wrote data/ with it."""

import importlib
import json
import pickle
import runpy
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import nn
import viz
from autograd import formula, grad
from autograd.graph import order, scopes_of

DATA = Path(__file__).parent / "data"
MAKER = runpy.run_path(str(DATA.parent / "make_fixtures.py"))
NAMES, EXPECTED = (json.loads((DATA / f"{x}.json").read_bytes()) for x in ("names", "expected"))
MODELS = sorted(path.stem for path in DATA.glob("*.safetensors"))


def load(name):
    return pickle.loads((DATA / f"{name}.pickle").read_bytes())


def close(ours, released):
    np.testing.assert_allclose(ours, released, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_takes_every_call_that_it_took(name):
    package, path = name.split(":")
    module = importlib.import_module(package)
    assert path.split(".")[0] in module.__all__
    thing = reduce(getattr, path.split("."), module)
    if NAMES[name] is None:
        return
    now = MAKER["signature"](thing)
    places = {parameter: k for k, (parameter, _, _) in enumerate(now)}
    for k, (parameter, kind, default) in enumerate(NAMES[name]):
        if kind.startswith("VAR"):
            assert kind in [x[1] for x in now]
            continue
        _, kind_now, default_now = now[places[parameter]]
        assert default is None or default_now == default, parameter
        assert kind == "KEYWORD_ONLY" or (kind_now, places[parameter]) == (kind, k), parameter
    released = {parameter for parameter, _, _ in NAMES[name]}
    for parameter, kind, default in now:
        assert parameter in released or default is not None or kind.startswith("VAR"), parameter


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_a_pickled_model_predicts_and_trains_as_it_did(name, compiled):
    model, was = load(name), EXPECTED[name]
    close(nn.predict(model, was["X"], compiled=compiled), was["outputs"])
    optimizer = nn.SGD(model.parameters(), lr=0.1)
    close(MAKER["train"](model, was["X"], was["y"], optimizer, compiled).loss, was["losses"])
    again = pickle.loads(pickle.dumps(model))
    assert repr(again) == repr(model) and again.state_dict().keys() == model.state_dict().keys()


@pytest.mark.parametrize("name", MODELS)
def test_a_weight_file_loads(name):
    (model, _), was = MAKER["models"]()[name], EXPECTED[name]
    nn.load(model, DATA / f"{name}.safetensors")
    close(nn.predict(model, was["X"], compiled=False), was["outputs"])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", ["sgd", "adam"])
def test_a_pickled_optimizer_goes_on_from_its_state(name, compiled):
    (model, optimizer), was = load(name), EXPECTED[name]
    close(MAKER["train"](model, was["X"], was["y"], optimizer, compiled).loss, was["losses"])


def test_a_pickled_history_is_read_and_plotted():
    from matplotlib.figure import Figure

    history = load("history")
    assert {key: getattr(history, key) for key in EXPECTED["history"]} == EXPECTED["history"]
    assert "3 epochs" in repr(history) and history == load("history")
    axes = Figure().subplots()
    viz.history(history, ax=axes)
    close(axes.lines[0].get_ydata(), history.loss)


def test_a_pickled_perceptron_predicts_and_fits():
    perceptron, was = load("perceptron"), EXPECTED["perceptron"]
    assert perceptron.predict(was["X"]).tolist() == was["outputs"]
    close(perceptron.history[-1].w, was["w"])
    close(perceptron.fit(was["X"], was["y"]).w, was["w"])


def test_a_pickled_graph_is_differentiated_and_drawn():
    nodes, was = load("graph"), EXPECTED["graph"]
    w, L, dw = nodes["w"], nodes["L"], nodes["dw"]
    L.backward()
    close([L.data, dw.data, w.grad], [was["L"], was["dw"], 2 * was["dw"]])
    close(grad(dw, w).data, was["ddw"])
    close(float(formula(L).subs({"w": 0.5, "x": -2})), was["L"])
    assert [scope.name for scope in scopes_of(nodes["h"])] == ["net", "unit"]
    assert (w.velocity, order(nodes["by_hand"])[0]) == (0.25, w)
    assert "unit" in viz.draw(dw, fold="unit").svg
