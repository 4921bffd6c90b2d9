"""Backprop with matrices. Write the backward pass of each function in layers.py, with NumPy.

`dout` is the gradient of the loss by a layer's output, and `cache` is what its forward pass kept.
A gradient has the shape of its variable. Run `pytest` to test your answers.
"""


def affine_backward(dout, cache):
    """Return dx, dW and db."""
    raise NotImplementedError


def relu_backward(dout, cache):
    """Return dx."""
    raise NotImplementedError


def batch_norm_backward(dout, cache):
    """Return dx, dgamma and dbeta. The mean and the variance depend on x too."""
    raise NotImplementedError


def network_gradients(W1, W2, X, y, decay):
    """Return the gradients of `network_loss`, as {"dW1": ..., "dW2": ...}."""
    raise NotImplementedError
