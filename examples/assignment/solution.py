"""Right answers, with which to try the tests. The tests do not read them."""

import numpy as np


def affine_backward(dout, cache):
    x, W = cache
    dx = dout @ W.T
    dW = x.T @ dout
    db = dout.sum(axis=0)
    return dx, dW, db


def relu_backward(dout, cache):
    return dout * (cache > 0)


def batch_norm_backward(dout, cache):
    xhat, std, gamma = cache
    dxhat = dout * gamma
    dx = (dxhat - dxhat.mean(axis=0) - xhat * (dxhat * xhat).mean(axis=0)) / std
    return dx, (dout * xhat).sum(axis=0), dout.sum(axis=0)


def network_gradients(W1, W2, X, y, decay):
    H = np.tanh(X @ W1)
    E = np.exp(H @ W2)
    dscores = E / E.sum(axis=1, keepdims=True)
    dscores[np.arange(len(y)), y] -= 1
    dscores /= len(y)
    dH = dscores @ W2.T
    dZ = dH * (1 - H**2)
    return {"dW1": X.T @ dZ + decay * W1, "dW2": H.T @ dscores + decay * W2}
