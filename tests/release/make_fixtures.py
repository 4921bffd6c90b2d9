"""Write tests/release/data/ with the code of the release: `python tests/release/make_fixtures.py`.

The files record what the release did, so run this only to add a fixture.
"""

import importlib
import inspect
import json
import os
import pickle
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

RELEASE = "adc8e42"
DATA = Path(__file__).resolve().parent / "data"
PACKAGES = ["autograd", "autograd.testing", "nn", "viz"]
OWN = ("autograd", "nn", "viz")


def signature(function):
    """List each parameter as [name, kind, default]. A default is written as text."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception class that takes anything
        return None

    def default(x):
        return None if x is inspect.Parameter.empty else getattr(x, "__name__", None) or repr(x)

    return [[p.name, p.kind.name, default(p.default)] for p in parameters]


def public_names():
    """Map each public name, and each public member of a class, to its signature."""
    found = {}
    for package in PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            thing = getattr(module, name)
            found[f"{package}:{name}"] = signature(thing)
            for base in thing.__mro__ if inspect.isclass(thing) else ():
                for key in vars(base) if base.__module__.split(".")[0] in OWN else ():
                    if not key.startswith("_"):
                        member = getattr(thing, key)
                        method = inspect.isfunction(member)
                        found[f"{package}:{name}.{key}"] = signature(member) if method else None
    return found


def models():
    """Return each kind of model, with the shape of one input."""
    import autograd
    import nn

    frozen = nn.MLP(3, [3, 1], activation="tanh")
    frozen.layers[0].freeze()
    head = nn.Flatten(), nn.Linear(4, 1)
    return {
        "neuron": (nn.Neuron(3, activation="sigmoid"), (3,)),
        "layer": (nn.Layer(3, 2, activation="softmax"), (3,)),
        "mlp": (nn.MLP(3, [4, 1]), (3,)),
        "mlp-frozen": (frozen, (3,)),
        "mlp-function": (nn.MLP(3, [2, 1], activation=autograd.softplus), (3,)),
        "sequential": (
            nn.Sequential(nn.Linear(3, 2), nn.Tanh(), autograd.sin, nn.Sigmoid(), nn.softmax),
            (3,),
        ),
        "ensemble": (nn.Ensemble([nn.MLP(3, [2, 1], activation="tanh"), nn.Neuron(3)]), (3,)),
        "conv1d": (
            nn.Sequential(nn.Conv1d(1, 2, 2), nn.MaxPool1d(2), nn.AvgPool1d(2), *head),
            (1, 9),
        ),
        "conv2d": (
            nn.Sequential(
                nn.Conv2d(1, 2, 3, padding="same"),
                nn.ReLU(),
                nn.MaxPool2d(2),
                nn.AvgPool2d(2),
                nn.Flatten(),
            ),
            (1, 4, 4),
        ),
        "rnn": (nn.Recurrent(nn.RNNCell(2, 2), return_sequences=True), (3, 2)),
        "lstm": (nn.Recurrent(nn.LSTMCell(2, 2)), (3, 2)),
        "gru": (nn.Sequential(nn.Embedding(4, 2), nn.Recurrent(nn.GRUCell(2, 2))), (3,)),
    }


def train(model, X, y, optimizer, compiled=False):
    import nn

    options = {"epochs": 3, "batch_size": 2, "shuffle": False, "progress": False}
    return nn.fit(model, X, y, optimizer=optimizer, compiled=compiled, **options)


def graph():
    """Return a graph with labels, scopes, a custom op and a derivative, by name."""
    import autograd
    from autograd import Value

    w, x = Value(0.5, label="w"), Value(-2.0, label="x")
    w.velocity = 0.25
    with autograd.scope("net"), autograd.scope("unit", kind="neuron"):
        h = autograd.dot([w, 2.0], [x, w], 0.25).tanh()
    h.label = "h"
    # Only a function that can be imported can be pickled. The slope of eˣ is max(eˣ, x) = eˣ.
    own_exp = autograd.Op("own_exp", autograd.exp, autograd.maximum, text="e^{}")
    L = (own_exp(h) - 1) ** 2 + (w * x).relu() + 2**w / x
    by_hand = Value(3.0, (w,), "by_hand")
    L.backward()
    return {"w": w, "x": x, "h": h, "L": L, "dw": autograd.grad(L, w), "by_hand": by_hand}


def write():
    import nn

    def keep(name, thing):
        (DATA / f"{name}.pickle").write_bytes(pickle.dumps(thing, protocol=4))

    random.seed(0)
    rng = np.random.default_rng(0)
    expected = {}
    for name, (model, shape) in models().items():
        X = rng.integers(4, size=(4, *shape)) if name == "gru" else rng.normal(size=(4, *shape))
        outputs = nn.predict(model, X, compiled=False)
        y = rng.uniform(size=outputs.shape)
        keep(name, model)
        nn.save(model, DATA / f"{name}.safetensors")
        losses = train(model, X, y, nn.SGD(model.parameters(), lr=0.1)).loss
        expected[name] = {"X": X, "y": y, "outputs": outputs, "losses": losses}

    X, y = rng.normal(size=(4, 3)), rng.uniform(size=4)
    for name, options in ("SGD", {"momentum": 0.9}), ("Adam", {"betas": (0.8, 0.9)}):
        model = nn.MLP(3, [2, 1], activation="tanh")
        optimizer = getattr(nn, name)(model.parameters(), 0.05, weight_decay=0.01, **options)
        train(model, X, y, optimizer)
        keep(name.lower(), (model, optimizer))
        expected[name.lower()] = {"X": X, "y": y, "losses": train(model, X, y, optimizer).loss}

    options = {"validation": (X, y), "patience": 2, "progress": False, "compiled": False}
    history = nn.fit(nn.MLP(3, [1]), X, y, epochs=3, **options)
    keep("history", history)
    expected["history"] = vars(history)

    X, y = rng.normal(size=(12, 2)), rng.choice([-1, 1], 12)
    perceptron = nn.Perceptron(variant="voted", epochs=2).fit(X, y)
    keep("perceptron", perceptron)
    expected["perceptron"] = {"X": X, "y": y, "outputs": perceptron.predict(X), "w": perceptron.w}

    nodes = graph()
    keep("graph", nodes)
    second = importlib.import_module("autograd").grad(nodes["dw"], nodes["w"])
    expected["graph"] = {"L": nodes["L"].data, "dw": nodes["w"].grad, "ddw": second.data}

    for name, table in ("expected", expected), ("names", public_names()):
        rows = (f'"{k}": {json.dumps(v, default=np.ndarray.tolist)}' for k, v in table.items())
        (DATA / f"{name}.json").write_text("{\n" + ",\n".join(rows) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    if "--in-release" in sys.argv:
        assert Path(importlib.import_module("nn").__file__).is_relative_to(Path.cwd())
        write()
    else:
        DATA.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as folder:
            archive = subprocess.check_output(["git", "archive", RELEASE], cwd=DATA.parents[2])
            subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
            command = [sys.executable, DATA.parent / "make_fixtures.py", "--in-release"]
            subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": folder}, check=True)
