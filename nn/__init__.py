"""Neural networks made of `Value`s. Read module.py, dense.py and losses.py first."""

from nn.activations import ReLU, Sigmoid, Tanh, gaussian, softmax, step
from nn.dense import MLP, Layer, Linear, Neuron, from_truth_table
from nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cosine_loss,
    cosine_similarity,
    cross_entropy,
    hinge,
    l2,
    mse,
    nll,
    sse,
)
from nn.module import Module
from nn.parameter import Parameter

__all__ = [
    "MLP",
    "Layer",
    "Linear",
    "Module",
    "Neuron",
    "Parameter",
    "ReLU",
    "Sigmoid",
    "Tanh",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cosine_loss",
    "cosine_similarity",
    "cross_entropy",
    "from_truth_table",
    "gaussian",
    "hinge",
    "l2",
    "mse",
    "nll",
    "softmax",
    "sse",
    "step",
]
