"""`compile`, and what it shares with `nn.fit`: a function bound to the rows of a data set."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autograd.compiled.program import Program, no_collection
from autograd.compiled.ragged import OnPadded, PaddedRows, is_ragged
from autograd.compiled.rows import Floats, Ints, Rows, Shapes, as_column, distinct
from autograd.compiled.run.machine import NO_RESULTS, BadIndexError, Job, Machine
from autograd.compiled.trace.eager import run_eagerly
from autograd.compiled.trace.noise import drawing_from, generator
from autograd.compiled.trace.refusal import TooLargeError
from autograd.compiled.trace.tracer import Function, numbers
from autograd.compiled.trace.variables import Variable, Variables
from autograd.graph import order, sweep
from autograd.support.floats import show, warn
from autograd.value import Value

Watch = Callable[[list[Ints]], Iterable[Ints]]


class Batches:
    """A function compiled for each shape of sample in `data`, or once for all their lengths.

    `programs` holds those that were compiled before, by shape, and is added to. `watch` may
    put a progress bar on the shapes. `refreshed` says that `refresh` will be called, which then
    compiles again only if it must. While `is_pure()`, a trace needs no check.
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
        refreshed: bool = False,
        is_pure: Callable[[], bool] = lambda: False,
    ) -> None:
        self._function, self._parameters, self._data = function, parameters, data
        self._gradient, self._watch, self._is_pure = gradient, watch, is_pure
        self._may_pad = programs is None and is_ragged(data)
        self._variables: list[Variable] | None = None
        if refreshed:
            self._compile_anew()
        else:
            with no_collection():
                self._compile({} if programs is None else programs)

    def refresh(self) -> None:
        """Catch up with what the user's code has changed: captured `Value`s, and variables."""
        known = self._variables
        changed = known is None or any(x.has_changed() or x.was_replaced() for x in known)
        if changed or any(program.is_stale() for program in self._programs):
            self._compile_anew()
        for program in self._programs:
            program.read_captured()

    def total(self, weights: Floats, rows: Ints, grads: Floats) -> float:
        """Return the function summed over these rows, and add that sum's gradient to `grads`."""
        total = 0.0
        for k, places, noise in self._by_group(rows):
            total += self._run(k, places, noise, weights, grads)
        return total

    def results(self) -> list[Floats]:
        """Return what a function with no parameters gives: an array for each of `data.groups`."""
        tables = []
        for k, places, noise in self._by_group(np.arange(self._data.count)):
            tables.append(self._room_for_results(k))
            self._run(k, places, noise, np.empty(0), np.empty(0), tables[k])
        return [
            self._shaped(tables[self._group_of[rows[0]]][self._place[rows]], rows[0])
            for rows in self._data.groups
        ]

    def _room_for_results(self, k: int) -> Floats:
        return np.empty((len(self._jobs[k].table), len(self._programs[k].tape.outputs)))

    def _shaped(self, results: Floats, row: int) -> Floats:
        """Give the flat results of rows like this one their shape, without any padding."""
        results = results.reshape(len(results), *self._programs[self._group_of[row]].shape)
        if isinstance(self._traced, OnPadded) and self._traced.gives_sequence:
            return results[:, : self._rows.lengths[row]]
        return results

    @no_collection()
    def _compile_anew(self) -> None:
        """Compile, and note the variables for `refresh`, except those that calls change."""
        before = Variables(self._function).found
        self._compile({})
        own = {x.name for x in before if x.has_changed() or x.got_a_result()}
        self._variables = [x for x in Variables(self._function).found if x.name not in own]

    def _compile(self, known: dict[Shapes, Program]) -> None:
        if self._may_pad:
            try:
                rows = PaddedRows(self._data)
                self._lay_out(OnPadded(self._function, rows.is_sequence), rows, {})
                if all(self._agrees_with_eager(group[-1]) for group in rows.groups):
                    return
            except (TooLargeError, MemoryError):
                raise
            except Exception:  # if the fault is not the padding's, it comes up again below
                pass
        self._lay_out(self._function, self._data, known)

    def _lay_out(self, function: Function, rows: Rows, known: dict[Shapes, Program]) -> None:
        """Make a program and a table for each group of `rows`."""
        self._traced, self._rows = function, rows
        # The largest comes first, so that a graph past the limit is refused at once.
        by_size = sorted(rows.groups, key=lambda group: -sum(map(np.size, rows.sample(group[0]))))
        programs = {group[0]: self._program(group, known) for group in self._watch(by_size)}
        self._programs = [programs[group[0]] for group in rows.groups]
        self.machine = Machine(self._programs)
        self._jobs = [
            Job(program, rows.table(group), rows.lengths[group])
            for program, group in zip(self._programs, rows.groups, strict=True)
        ]
        # For each row: its group, its place in that group's table, and how much noise it draws.
        self._group_of, self._place, self._draws = np.empty((3, rows.count), np.intp)
        for k, group in enumerate(rows.groups):
            self._group_of[group], self._place[group] = k, np.arange(len(group))
            self._draws[group] = np.sort(self._programs[k].noise_times).searchsorted(
                rows.lengths[group]
            )

    def _agrees_with_eager(self, row: int) -> bool:
        """Tell whether a row, padded and compiled, has the result and gradient of an eager run."""
        shape, outputs = run_eagerly(self._function, self._data.sample(row), seed=0)
        trained = self._parameters if self._gradient else []
        roots = [x for x in outputs if isinstance(x, Value) and trained]
        gradients = sweep(order(*roots), dict.fromkeys(roots, 1.0))
        expected = np.array([*numbers(outputs), *(gradients.get(w, 0.0) for w in trained)])

        with drawing_from(np.random.default_rng(0)):
            [(k, places, noise)] = self._by_group(np.array([row]))
        grads, table = np.zeros(len(trained)), self._room_for_results(k)
        weights = np.array(numbers(self._parameters), float)
        self._run(k, places, noise, weights, grads, table)
        [result] = self._shaped(table[places], row)
        rounding = 1e-12 * np.abs(expected).max()
        return result.shape == shape and np.allclose(
            np.append(result, grads), expected, 1e-8, rounding
        )

    def _program(self, group: Ints, known: dict[Shapes, Program]) -> Program:
        """Return the program for a group of rows: a known one if it still holds, or a new one."""
        shapes = self._rows.shapes(group[0])
        samples = []
        if (program := known.get(shapes)) and not program.is_stale():
            if len(program.samples) == 1:  # it has yet to be checked on a second row
                samples = distinct([*program.samples, *self._rows.examples(group)])
            if len(samples) < 2:
                program.read_captured()
                return program
        samples = samples or self._rows.examples(group)
        try:
            program = Program(
                self._traced,
                samples,
                self._parameters,
                gradient=self._gradient,
                is_pure=self._is_pure(),
            )
        except (ValueError, IndexError):
            self._run_eagerly(self._rows.example_rows(group))
            raise
        known[shapes] = program
        return program

    def _by_group(self, rows: Ints) -> list[tuple[int, Ints, Floats | None]]:
        """Split rows by shape, into (group, places in its table, noise for each of those rows)."""
        program = self._programs[0]
        if len(self._programs) == 1 and not program.noise_times.size:
            return [(0, rows if self._rows is self._data else self._place[rows], None)]
        # The noise is drawn row after row, as an eager run draws it.
        groups, draws = self._group_of[rows], self._draws[rows]
        drawn = generator().random(draws.sum()) if draws.any() else np.empty(0)
        if len(self._programs) == 1 and program.tape.length == 1:
            return [(0, self._place[rows], drawn.reshape(len(rows), -1))]
        parts: list[tuple[int, Ints, Floats | None]] = []
        for k in np.unique(groups).tolist():
            chosen, times, noise = rows[groups == k], self._programs[k].noise_times, None
            if times.size:
                noise = np.zeros((len(chosen), len(times)))
                noise[times < self._rows.lengths[chosen, None]] = drawn[(groups == k).repeat(draws)]
            parts.append((k, self._place[chosen], noise))
        return parts

    def _run(
        self,
        k: int,
        places: Ints,
        noise: Floats | None,
        weights: Floats,
        grads: Floats,
        results: Floats = NO_RESULTS,
    ) -> float:
        job, rows = self._jobs[k], places
        if noise is not None:  # the noise joins the rows, in a table of their own
            table = np.concatenate([job.table[places], noise], axis=1)
            own = results[places] if len(results) else results
            job, rows = Job(job.program, table, job.lengths[places], own), np.arange(len(places))
        elif results is not NO_RESULTS:
            job = job._replace(results=results)
        try:
            total = self.machine.run(job, weights, rows, grads)
        except BadIndexError as error:
            row = self._rows.groups[k][error.row if noise is None else places[error.row]]
        else:
            if job.results is not results:
                results[places] = job.results
            return total
        self._run_eagerly([row])
        raise ValueError(f"row {row} of {self._data.name}: an index of pick is out of range")

    def _run_eagerly(self, rows: Iterable[int]) -> None:
        """Call the function on these rows, to have it say which is bad, and how."""
        for row in rows:
            with blame(self._data.name, row):
                run_eagerly(self._function, self._data.sample(row), seed=0)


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
    return each_once(listed)


def each_once(values: list[Value]) -> list[Value]:
    """Return a list without its repeats: itself, if it has none."""
    return values if len(set(values)) == len(values) else list(dict.fromkeys(values))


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
