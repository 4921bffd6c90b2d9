"""`compile`, and what it shares with `nn.fit`: a function bound to the rows of a data set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd.compiled.program import Program
from autograd.compiled.rows import Floats, Ints, Rows, Shapes, as_column, distinct
from autograd.compiled.run.machine import BadIndexError, Machine
from autograd.compiled.trace.noise import generator
from autograd.compiled.trace.tracer import Function, numbers
from autograd.compiled.trace.variables import Variables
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
        function: Function,
        parameters: Sequence[Value],
        data: Rows,
        *,
        gradient: bool,
        programs: dict[Shapes, Program] | None = None,
        watch: Watch = iter,
    ) -> None:
        self._function, self._parameters, self._data = function, parameters, data
        self._gradient, self._watch = gradient, watch
        self._tables = [data.table(group) for group in data.groups]
        # For each row: its group, and its place in that group's table.
        self._group_of, self._place = np.empty((2, data.count), np.intp)
        for k, group in enumerate(data.groups):
            self._group_of[group], self._place[group] = k, np.arange(len(group))
        self._compile({} if programs is None else programs)
        self._variables = Variables(function) if programs is None else None

    def refresh(self) -> None:
        """Catch up with what the user's code has changed: captured `Value`s, and variables."""
        changed = self._variables and self._variables.differ()
        if changed or any(program.is_stale() for program in self._programs):
            self._compile({})
            self._variables = Variables(self._function)
        for program in self._programs:
            program.read_captured()

    def total(self, weights: Floats, rows: Ints, grads: Floats) -> float:
        """Return the function summed over these rows, and add that sum's gradient to `grads`."""
        total = 0.0
        for k, places, noise in self._by_group(rows):
            self._programs[k].weights[:] = weights
            total += self._run(k, places, noise, grads)
        return total

    def results(self) -> list[Floats]:
        """Return what a function with no parameters gives: an array for each group of rows."""
        arrays = []
        for k, places, noise in self._by_group(np.arange(self._data.count)):
            results = np.empty((len(places), len(self._programs[k].tape.outputs)))
            self._run(k, places, noise, np.empty(0), results)
            arrays.append(results.reshape(len(places), *self._programs[k].shape))
        return arrays

    def _compile(self, known: dict[Shapes, Program]) -> None:
        self._programs = [self._program(group, known) for group in self._watch(self._data.groups)]
        self._machine = Machine(self._programs)

    def _program(self, group: Ints, known: dict[Shapes, Program]) -> Program:
        """Return the program for a group of rows: a known one if it still holds, or a new one."""
        shapes = self._data.shapes(group[0])
        samples = []
        if (program := known.get(shapes)) and not program.is_stale():
            if len(program.samples) == 1:  # it has yet to be checked on a second row
                samples = distinct([*program.samples, *self._data.examples(group)])
            if len(samples) < 2:
                program.read_captured()
                return program
        samples = samples or self._data.examples(group)
        try:
            program = Program(self._function, samples, self._parameters, gradient=self._gradient)
        except (ValueError, IndexError):
            self._run_eagerly(self._data.example_rows(group))
            raise
        known[shapes] = program
        return program

    def _by_group(self, rows: Ints) -> list[tuple[int, Ints, Floats | None]]:
        """Split rows by shape, into (group, places in its table, noise for each of those rows)."""
        if len(self._programs) == 1:
            count = self._programs[0].noise
            return [(0, rows, generator().random((len(rows), count)) if count else None)]
        groups, places = self._group_of[rows], self._place[rows]
        # The noise is drawn row after row, as an eager run draws it.
        counts = np.array([program.noise for program in self._programs])[groups]
        drawn = generator().random(counts.sum()) if counts.any() else np.empty(0)
        parts = []
        for k in np.unique(groups).tolist():
            chosen = groups == k
            noise = drawn[chosen.repeat(counts)].reshape(chosen.sum(), -1) if drawn.size else None
            parts.append((k, places[chosen], noise))
        return parts

    def _run(self, k: int, places: Ints, noise: Floats | None, *outputs: Floats) -> float:
        table, rows = self._tables[k], places
        if noise is not None:
            table, rows = np.concatenate([table[places], noise], axis=1), np.arange(len(places))
        try:
            return self._machine.run(self._programs[k], table, rows, *outputs)
        except BadIndexError as error:
            row = self._data.groups[k][error.row if noise is None else places[error.row]]
        self._run_eagerly([row])
        raise ValueError(f"row {row} of {self._data.name}: an index of pick is out of range")

    def _run_eagerly(self, rows: Iterable[int]) -> None:
        """Call the function on these rows, to have it say which is bad, and how."""
        for row in rows:
            with blame(self._data.name, row):
                self._function(*self._data.sample(row))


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


def compile(function: Function, parameters: Iterable[Value]) -> Callable[..., float]:
    """Turn the loss of one sample into a fast function of a batch.

        step = compile(lambda x, y: nn.mse(model(x), y), model.parameters())
        loss = step(X, y)

    `step` takes a batch for each argument of `function`. It returns the mean over the rows, and
    adds the gradient of that mean to each parameter's `.grad`.

    `function` is traced once for each shape of sample. The `Value`s that it uses are read again on
    each call, but plain Python numbers stay as they were. It raises `TraceError` if it compares,
    tests or reads `.data` of anything that depends on a sample or a parameter, if it draws random
    numbers, or if an eager run on another row disagrees with the trace.
    """
    if not callable(function):
        raise TypeError(f"compile needs a function, but got {type(function).__name__}")
    weights = leaves(parameters)
    programs: dict[Shapes, Program] = {}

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
