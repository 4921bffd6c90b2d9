"""stepgrad in one minute: train a net, step through backprop, draw it, check a derivative."""

import math
import random
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import nn
import viz
from autograd import Value, array, grad, sigmoid, steps
from autograd.testing import DerivativeError, check_derivative

sys.stdout.reconfigure(encoding="utf-8")  # for ∂ and σ, where output is redirected on Windows

print("1. An MLP learns handwritten digits")
X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, test_size=0.25, random_state=0)
random.seed(0)
model = nn.MLP(64, [32, 10])
optimizer = nn.Adam(model.parameters(), lr=0.01)
nn.fit(model, X_train, y_train, loss=nn.cross_entropy, optimizer=optimizer, epochs=30, seed=0)
accuracy = (nn.predict(model, X_test).argmax(axis=1) == y_test).mean()
print(f"held-out accuracy: {accuracy:.1%}")

print("\n2. Backprop through one neuron, step by step")
w, x, b = Value(0.5, label="w"), Value(2.0, label="x"), Value(-0.3, label="b")
z = w * x + b
a = sigmoid(z)
L = (a - 1) ** 2
z.label, a.label, L.label = "z", "a", "L"
for step in steps(L):
    print(step)

print("\n3. Backprop through a net written in NumPy, as matrices")
rng = np.random.default_rng(0)
X, Y = rng.normal(size=(2, 2)), rng.normal(size=(2, 1))
W1, W2 = array(rng.normal(size=(2, 3))), array(rng.normal(size=(3, 1)))
Z1 = X @ W1
A1 = np.tanh(Z1)
P = A1 @ W2
E = ((P - Y) ** 2).mean()
print(viz.draw(E, wrt=W1))

print("\n4. Their gradient graphs")
folder = Path("out")
folder.mkdir(exist_ok=True)
drawings = {
    "neuron.svg": viz.draw(L),
    "paths_to_w.svg": viz.draw(L, wrt=w),
    "graph_of_dw.svg": viz.draw(grad(L, w)),
    "stepper.html": viz.step(L),
    "net.svg": viz.draw(E),
    "one_entry_of_dW1.svg": viz.draw(E, wrt=W1[0, 0]),
    "net_stepper.html": viz.step(E),
}
for name, drawing in drawings.items():
    drawing.save(folder / name)
    print("wrote", folder / name)

print("\n5. A derivative by hand, checked")


def loss(w, b, x):
    return (sigmoid(w * x + b) - 1) ** 2


def first_try(w, b, x):
    a = 1 / (1 + math.exp(-(w * x + b)))
    return 2 * (a - 1) * a * (1 - a)


try:
    check_derivative(loss, {"w": first_try})
except DerivativeError as error:
    print(error)
print(check_derivative(loss, {"w": lambda w, b, x: first_try(w, b, x) * x}))
