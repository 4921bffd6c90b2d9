"""A function compiled for one shape of sample."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.compiled.lower.tape import Tape
from autograd.compiled.trace.randomness import watch_generators
from autograd.compiled.trace.tracer import (
    Trace,
    TraceError,
    flatten,
    no_collection,
    numbers,
    refuse,
)
from autograd.support.floats import quiet
from autograd.value import Value


class Program:
    """A tape, bound to the `Value`s that it reads."""

    def __init__(
        self,
        function: Callable[..., Any],
        sample: Sequence[Any],
        parameters: Sequence[Value],
        *,
        gradient: bool,
    ) -> None:
        with no_collection():
            trace, self.tape = _compile(function, sample, parameters, gradient)
            self.shape, self._frozen = trace.shape, trace.read
            del trace
        self._count = len(parameters)
        self.scalars = np.zeros(len(self.tape.scalars))
        self.weights = self.scalars[: self._count]
        self.read_captured()

    def read_captured(self) -> None:
        """Take in the present numbers of the `Value`s that are not parameters."""
        self.scalars[self._count :] = numbers(self.tape.scalars[self._count :])

    def is_stale(self) -> bool:
        """Tell whether a captured `Value`, whose `.data` the function read, has changed since."""
        return any(x._data != seen for x, seen in self._frozen.items())


def _compile(
    function: Callable[..., Any], sample: Sequence[Any], parameters: Sequence[Value], gradient: bool
) -> tuple[Trace, Tape]:
    for _ in range(2):  # a first call may differ from the rest, if it sets something up
        random_state = watch_generators(function)
        before = random_state()
        trace = _trace(function, sample, parameters)
        if gradient and len(trace.outputs) != 1:
            raise ValueError(f"a loss must be one number, but it has the shape {trace.shape}")
        if not trace.outputs:
            raise ValueError("the function gave no numbers")
        if random_state() != before:
            cause = "it draws random numbers, which would be the same for every sample"
            continue
        if not _agrees_with_eager(trace, function, sample):
            cause = "a second run on the same row gave another result, so its graph does not hold"
            continue
        return trace, Tape(trace, gradient=gradient)
    refuse(cause)


def _trace(function: Callable[..., Any], sample: Sequence[Any], weights: Sequence[Value]) -> Trace:
    try:
        return Trace(function, sample, weights)
    except (TraceError, MemoryError):
        raise
    except Exception as error:
        failure = error
    function(*sample)  # if this fails too, the fault is not the trace's, and this error says it
    try:
        refuse(f"it works on plain numbers but not on Values ({type(failure).__name__}: {failure})")
    except TraceError as error:
        raise error from failure


def _agrees_with_eager(trace: Trace, function: Callable[..., Any], sample: Sequence[Any]) -> bool:
    with quiet():
        shape, outputs = flatten(function(*(np.copy(x) if np.ndim(x) else x for x in sample)))
    return shape == trace.shape and np.allclose(
        numbers(outputs), numbers(trace.outputs), rtol=1e-10, atol=1e-13, equal_nan=True
    )
