"""A scalar autograd engine that shows its work. Read ops.py, value.py and backprop.py first."""

from autograd.arrays import Array, array
from autograd.compiled import TraceError, compile
from autograd.derivative import grad
from autograd.op import Op
from autograd.support.functions import (
    cos,
    dot,
    exp,
    heaviside,
    largest,
    leaky_relu,
    log,
    logsumexp,
    maximum,
    minimum,
    pick,
    relu,
    sigmoid,
    sin,
    softplus,
    sqrt,
    tanh,
    total,
    where,
)
from autograd.support.scopes import scope
from autograd.text.derivation import derivation
from autograd.text.formula import formula
from autograd.text.steps import paths, steps
from autograd.value import Value

__all__ = [
    "Array",
    "Op",
    "TraceError",
    "Value",
    "array",
    "compile",
    "cos",
    "derivation",
    "dot",
    "exp",
    "formula",
    "grad",
    "heaviside",
    "largest",
    "leaky_relu",
    "log",
    "logsumexp",
    "maximum",
    "minimum",
    "paths",
    "pick",
    "relu",
    "scope",
    "sigmoid",
    "sin",
    "softplus",
    "sqrt",
    "steps",
    "tanh",
    "total",
    "where",
]
