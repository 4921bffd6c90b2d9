"""The nets of a first course, written in NumPy. Each returns its loss and its variables."""

import numpy as np

import autograd


def weights(rng, *shapes):
    return [autograd.array(rng.normal(size=shape) / np.sqrt(shape[0])) for shape in shapes]


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax_net(rng, rows=4, sizes=(3, 4, 3)):
    """two layers with a softmax loss"""
    inputs, hidden, classes = sizes
    X, y = rng.normal(size=(rows, inputs)), rng.integers(classes, size=rows)
    W1, b1, W2, b2 = weights(rng, (inputs, hidden), (hidden,), (hidden, classes), (classes,))
    Z1 = X @ W1 + b1
    A1 = np.maximum(0, Z1)
    Z2 = A1 @ W2 + b2
    E = np.exp(Z2)
    P = E / E.sum(axis=1, keepdims=True)
    L = -np.log(P[np.arange(rows), y]).mean()
    return L, locals()


def batch_norm(rng):
    """batch norm"""
    x, gamma, beta = weights(rng, (4, 3), (3,), (3,))
    target = rng.normal(size=(4, 3))
    mu = x.mean(axis=0)
    centred = x - mu
    var = (centred**2).mean(axis=0)
    std = np.sqrt(var + 1e-5)
    x_hat = centred / std
    out = gamma * x_hat + beta
    L = ((out - target) ** 2).mean()
    return L, locals()


def lstm_step(rng):
    """one LSTM step"""
    x, target = rng.normal(size=(2, 4)), rng.normal(size=(2, 3))
    h0, c0, Wx, Wh, b = weights(rng, (2, 3), (2, 3), (4, 12), (3, 12), (12,))
    z = x @ Wx + h0 @ Wh + b
    i = sigmoid(z[:, :3])
    f = sigmoid(z[:, 3:6])
    o = sigmoid(z[:, 6:9])
    g = np.tanh(z[:, 9:])
    c = f * c0 + i * g
    h = o * np.tanh(c)
    L = ((h - target) ** 2).sum()
    return L, locals()


def rnn_steps(rng):
    """three steps of an RNN"""
    xs, target = rng.normal(size=(3, 2)), rng.normal(size=2)
    Wx, Wh, b, Wy, h = weights(rng, (3, 2), (3, 3), (3,), (2, 3), (3,))
    for x in xs:
        h = np.tanh(Wx @ x + Wh @ h + b)
    y = Wy @ h
    L = ((y - target) ** 2).sum()
    return L, locals()


def attention_head(rng):
    """one attention head"""
    X, target = rng.normal(size=(3, 4)), rng.normal(size=(3, 2))
    Wq, Wk, Wv = weights(rng, (4, 2), (4, 2), (4, 2))
    Q = X @ Wq
    K = X @ Wk
    V = X @ Wv
    S = Q @ K.T / np.sqrt(2)
    E = np.exp(S)
    A = E / E.sum(axis=1, keepdims=True)
    out = A @ V
    L = ((out - target) ** 2).mean()
    return L, locals()


def digits_net(rng):
    """64-32-10 on 32 rows"""
    return softmax_net(rng, rows=32, sizes=(64, 32, 10))


NETS = [softmax_net, batch_norm, lstm_step, rnn_steps, attention_head, digits_net]
