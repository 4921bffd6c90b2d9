"""Running programs on many rows: the memory, the threads and the calls to the kernel."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from autograd.compiled.program import Program
from autograd.compiled.rows import Floats, Ints

# In multiply-adds of whole registers: what pays for waking a thread, and for adding its share of
# one parameter's gradient.
_WORK_FOR_A_THREAD, _WORK_FOR_A_PARAMETER = 500_000, 5
_WORK_FOR_A_CALL = 500_000_000  # single multiply-adds; Ctrl-C is seen between calls
_NO_RESULTS = np.empty((0, 0))


class BadIndexError(Exception):
    """A `pick` was out of range in this row of the table."""

    def __init__(self, row: int) -> None:
        self.row = row


class Machine:
    """The memory and the threads that programs run on."""

    def __init__(self, programs: Sequence[Program]) -> None:
        from autograd.compiled.run.kernel import run  # Numba is slow to import
        from autograd.compiled.run.simd import REGISTER

        self._run = run
        parameters = len(programs[0].weights)
        self._share_of_work = REGISTER * (_WORK_FOR_A_THREAD + _WORK_FOR_A_PARAMETER * parameters)
        self._size = max(program.tape.size for program in programs)
        self._memory = _aligned(self._size)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self._cores = min(cores or 1, 8)
        self._pool = ThreadPoolExecutor(self._cores)  # starts no thread until it is used
        self._spare: list[tuple[Floats, Floats]] = []  # memory and gradients for other threads

    def run(
        self,
        program: Program,
        table: Floats,
        rows: Ints,
        grads: Floats,
        results: Floats = _NO_RESULTS,
    ) -> float:
        """Return the first output summed over `table[rows]`, and add its gradient to `grads`."""
        work = program.tape.work
        if work * len(rows) < 2 * self._share_of_work:
            return self._call(program, table, rows, results, self._memory, grads)
        most = max(_WORK_FOR_A_CALL // (work * program.tape.lanes), 1) * program.tape.lanes
        most *= self._cores
        parts = (rows[at : at + most] for at in range(0, len(rows), most))
        return sum(self._share(program, table, part, grads, results) for part in parts)

    def _share(
        self, program: Program, table: Floats, rows: Ints, grads: Floats, results: Floats
    ) -> float:
        """Split the rows between threads, each with its own memory and gradients."""
        threads = min(self._cores, program.tape.work * len(rows) // self._share_of_work)
        each = -(-len(rows) // (16 * max(threads, 1))) * 16
        starts = range(each, len(rows), each)
        while len(self._spare) < len(starts):
            self._spare.append((_aligned(self._size), np.zeros_like(grads)))
        others = [
            self._pool.submit(self._call, program, table, rows[at : at + each], results, *own)
            for at, own in zip(starts, self._spare, strict=False)
        ]
        try:
            total = self._call(program, table, rows[:each], results, self._memory, grads)
            for other, (_, own) in zip(others, self._spare, strict=False):
                total += other.result()
                grads += own
                own.fill(0.0)
        except BaseException:
            self._spare = []  # a thread may still be writing to them
            raise
        return total

    def _call(
        self,
        program: Program,
        table: Floats,
        rows: Ints,
        results: Floats,
        memory: Floats,
        grads: Floats,
    ) -> float:
        tape = program.tape
        arrays = tape.code, tape.slots, tape.records, tape.outputs, tape.lanes, tape.stride
        alive = np.empty(tape.length, np.int32)
        total, fault = self._run(
            arrays, program.scalars, memory, alive, table, rows, rows, results, grads
        )
        if fault >= 0:
            raise BadIndexError(fault)
        return total


def _aligned(size: int) -> Floats:
    """Return zeros that start on a cache line."""
    memory = np.zeros(size + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][:size]
