"""`compile`, and what it shares with `nn.fit`: a function bound to the rows of a data set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd.compiled.program import Program
from autograd.compiled.rows import Floats, Ints, Rows, as_column
from autograd.compiled.run.machine import BadIndexError, Machine
from autograd.compiled.trace.tracer import numbers
from autograd.support.floats import show, warn
from autograd.value import Value

Watch = Callable[[list[Ints]], Iterable[Ints]]


class Batches:
    """A function compiled for each shape of sample in `data`.

    `programs` holds those that were compiled before, by shape, and is added to. `watch` may
    put a progress bar on the shapes.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        parameters: Sequence[Value],
        data: Rows,
        *,
        gradient: bool,
        programs: dict[Any, Program] | None = None,
        watch: Watch = iter,
    ) -> None:
        self._function, self._data = function, data
        programs = {} if programs is None else programs
        self._groups: list[tuple[Program, Floats]] = []
        # For each row: its group, and its place in that group's table.
        self._group_of, self._place = np.empty((2, data.count), np.intp)
        for k, group in enumerate(watch(data.groups)):
            shapes = data.shapes(group[0])
            if shapes not in programs or programs[shapes].is_stale():
                with blame(data.name, group[0]):
                    sample = data.sample(group[0])
                    programs[shapes] = Program(function, sample, parameters, gradient=gradient)
            else:
                programs[shapes].read_captured()
            self._groups.append((programs[shapes], data.table(group)))
            self._group_of[group], self._place[group] = k, np.arange(len(group))
        self._machine = Machine([program for program, _ in self._groups])

    def total(self, weights: Floats, rows: Ints, grads: Floats) -> float:
        """Return the function summed over these rows, and add that sum's gradient to `grads`."""
        if len(self._groups) == 1:
            return self._run(0, weights, rows, grads)
        groups, places = self._group_of[rows], self._place[rows]
        return sum(self._run(k, weights, places[groups == k], grads) for k in np.unique(groups))

    def results(self) -> list[Floats]:
        """Return what a function with no parameters gives: an array for each group of rows."""
        arrays, nothing = [], np.empty(0)
        for k, (program, table) in enumerate(self._groups):
            results = np.empty((len(table), len(program.tape.outputs)))
            self._run(k, nothing, np.arange(len(table)), nothing, results)
            arrays.append(results.reshape(len(table), *program.shape))
        return arrays

    def _run(self, k: int, weights: Floats, places: Ints, *outputs: Floats) -> float:
        program, table = self._groups[k]
        program.weights[:] = weights
        try:
            return self._machine.run(program, table, places, *outputs)
        except BadIndexError as error:
            row = self._data.groups[k][error.row]
        with blame(self._data.name, row):
            self._function(*self._data.sample(row))  # an eager run says what is wrong, and how
            raise ValueError("an index of pick is out of range")


@contextmanager
def blame(name: str, row: int) -> Iterator[None]:
    """Add the row to the message of an error that is about its data."""
    try:
        yield
    except (ValueError, IndexError) as error:
        error.args = (f"row {row} of {name}: {error}",)
        raise


def leaves(parameters: Iterable[Value]) -> list[Value]:
    """Return the parameters as a list with each one once. They must be leaf `Value`s."""
    listed = list(parameters)
    for x in listed:
        if not isinstance(x, Value) or x.op is not None:
            given = "a computed Value" if isinstance(x, Value) else type(x).__name__
            raise TypeError(f"each parameter must be a leaf Value, but got {given}")
    return list(dict.fromkeys(listed))


def compile(function: Callable[..., Any], parameters: Iterable[Value]) -> Callable[..., float]:
    """Turn the loss of one sample into a fast function of a batch.

        step = compile(lambda x, y: nn.mse(model(x), y), model.parameters())
        loss = step(X, y)

    `step` takes a batch for each argument of `function`. It returns the mean over the rows, and
    adds the gradient of that mean to each parameter's `.grad`.

    `function` is traced once for each shape of sample. The `Value`s that it uses are read again on
    each call, but plain Python numbers stay as they were. It raises `TraceError` if it compares,
    tests or reads `.data` of anything that depends on a sample or a parameter.
    """
    if not callable(function):
        raise TypeError(f"compile needs a function, but got {type(function).__name__}")
    weights = leaves(parameters)
    programs: dict[Any, Program] = {}

    def step(*batches: Any) -> float:
        names = [f"argument {k + 1}" for k in range(len(batches))]
        data = Rows(dict(zip(names, map(as_column, batches, names), strict=True)), "the batch")
        compiled = Batches(function, weights, data, gradient=True, programs=programs)
        grads = np.zeros(len(weights))
        loss = compiled.total(np.array(numbers(weights)), np.arange(data.count), grads) / data.count
        if not (np.isfinite(loss) and np.isfinite(grads).all()):
            what = "a gradient is not finite" if np.isfinite(loss) else f"the loss is {show(loss)}"
            warn(f"{what}; call the function on single rows to see at which op")
        for weight, gradient in zip(weights, (grads / data.count).tolist(), strict=True):
            weight.grad += gradient
        return loss

    return step
