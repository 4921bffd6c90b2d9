"""Running programs on many rows: the memory, the threads and the calls to the kernel."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from autograd.compiled.program import Program
from autograd.compiled.rows import Floats, Ints

# In multiply-adds of whole registers: what pays for waking a thread, and for adding its share of
# one parameter's gradient.
_WORK_FOR_A_THREAD, _WORK_FOR_A_PARAMETER = 500_000, 5
_WORK_FOR_A_CALL = 500_000_000  # single multiply-adds; Ctrl-C is seen between calls
NO_RESULTS = np.empty((0, 0))


class BadIndexError(Exception):
    """An index was out of range in this row of the table."""

    def __init__(self, row: int) -> None:
        self.row = row


class Job(NamedTuple):
    """A program and its data. Each row of `table` has a length, and may get a row of `results`."""

    program: Program
    table: Floats
    lengths: Ints
    results: Floats = NO_RESULTS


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

    def run(self, job: Job, rows: Ints, grads: Floats) -> float:
        """Return the first output summed over `rows`, and add its gradient to `grads`."""
        tape, work = job.program.tape, job.program.tape.work
        if tape.length > 1:  # longest first, so that the rows still running fill whole vectors
            lengths = job.lengths[rows]
            rows = rows[np.argsort(-lengths, kind="stable")]
            work = int(work * lengths.mean() / tape.length) + 1
        if work * len(rows) < 2 * self._share_of_work:
            return self._call(job, rows, self._memory, grads)
        most = max(_WORK_FOR_A_CALL // (tape.work * tape.lanes), 1) * tape.lanes * self._cores
        parts = (rows[at : at + most] for at in range(0, len(rows), most))
        return sum(self._share(job, part, work, grads) for part in parts)

    def _share(self, job: Job, rows: Ints, work: int, grads: Floats) -> float:
        """Split rows of this much work between threads, each with its own memory and gradients."""
        threads = min(self._cores, work * len(rows) // self._share_of_work)
        each = -(-len(rows) // (16 * max(threads, 1))) * 16
        starts = range(each, len(rows), each)
        while len(self._spare) < len(starts):
            self._spare.append((_aligned(self._size), np.zeros_like(grads)))
        others = [
            self._pool.submit(self._call, job, rows[at : at + each], *own)
            for at, own in zip(starts, self._spare, strict=False)
        ]
        try:
            total = self._call(job, rows[:each], self._memory, grads)
            for other, (_, own) in zip(others, self._spare, strict=False):
                total += other.result()
                grads += own
                own.fill(0.0)
        except BaseException:
            self._spare = []  # a thread may still be writing to them
            raise
        return total

    def _call(self, job: Job, rows: Ints, memory: Floats, grads: Floats) -> float:
        program, table, lengths, results = job
        total: float
        total, fault = self._run(
            *program.tape.packed, program.scalars, memory, table, lengths, rows, results, grads
        )
        if fault >= 0:
            raise BadIndexError(fault)
        return total


def _aligned(size: int) -> Floats:
    """Return zeros that start on a cache line."""
    memory = np.zeros(size + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][:size]
