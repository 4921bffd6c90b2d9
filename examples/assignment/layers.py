"""The forward passes. A row of `x` is one example."""

import numpy as np


def affine_forward(x, W, b):
    out = x @ W + b
    return out, (x, W)


def relu_forward(x):
    out = np.maximum(0, x)
    return out, x


def batch_norm_forward(x, gamma, beta):
    mean = x.mean(axis=0)
    std = np.sqrt(x.var(axis=0) + 1e-5)
    xhat = (x - mean) / std
    out = gamma * xhat + beta
    return out, (xhat, std, gamma)


def network_loss(W1, W2, X, y, decay):
    """The cross-entropy of a net with one hidden layer, plus weight decay. `y` holds classes."""
    H = np.tanh(X @ W1)
    E = np.exp(H @ W2)
    P = E / E.sum(axis=1, keepdims=True)
    data_loss = -np.log(P[np.arange(len(y)), y]).mean()
    penalty = decay / 2 * ((W1**2).sum() + (W2**2).sum())
    return data_loss + penalty
