"""Running programs on many rows: the memory, the threads and the calls to the kernel."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from autograd.compiled.program import Program
from autograd.compiled.rows import Floats, Ints
from autograd.compiled.run.codes import ROWS_TOGETHER

# In multiply-adds of whole registers: what pays for a thread, and for one with rows of its own to
# fetch a weight and hand back its gradient.
_WORK_FOR_A_THREAD, _WORK_FOR_A_PARAMETER = 500_000, 8
_WORK_FOR_A_CALL = 500_000_000  # single multiply-adds; Ctrl-C is seen between calls
# An idle helper looks for a part once for this much work in a call, which takes about a fifth of
# the call's time, and then leaves. To stay longer would slow other programs.
_WORK_FOR_A_LOOK = 50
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
        from autograd.compiled.run import launch, simd, team  # Numba is slow to import

        self._run, self._serve, self._register = launch.run, team.serve, simd.REGISTER
        self._parameters = programs[0].parameter_count
        self._size = max(program.tape.size for program in programs)
        self._memories, self._own_grads = _aligned(1, self._size), np.empty((0, 0))
        self._cores = min(team.CORES, 8)
        self._pool = ThreadPoolExecutor(self._cores)  # starts no thread until it is used
        self._helpers: dict[int, Future[None]] = {}
        # For the caller's own kernel: see team.py. `threads` is how many the last run had.
        self.board, self.threads = team.new_board(self._cores), 1

    def run(self, job: Job, weights: Floats, rows: Ints, grads: Floats) -> float:
        """Return the first output summed over `rows`, and add its gradient to `grads`."""
        tape, work = job.program.tape, job.program.tape.work
        if tape.length > 1:  # longest first, so that the rows still running fill whole vectors
            lengths = job.lengths[rows]
            rows = rows[np.argsort(-lengths, kind="stable")]
            work = int(work * lengths.mean() / tape.length) + 1
        if work * len(rows) < 2 * self._register * _WORK_FOR_A_THREAD:
            self.threads = 1
            return self._call(job, weights, rows, grads, 1)
        most = max(_WORK_FOR_A_CALL // (tape.work * tape.lanes), 1) * tape.lanes * self._cores
        pieces = (rows[at : at + most] for at in range(0, len(rows), most))
        return sum(
            self._call(job, weights, piece, grads, self._call_helpers(work, len(piece)))
            for piece in pieces
        )

    def _call_helpers(self, work: int, rows: int) -> int:
        """Have enough threads ready for rows of this much work. Return how many split the rows."""
        work = work * rows // self._register
        threads = max(min(self._cores, work // _WORK_FOR_A_THREAD), 1)
        paid_for = work // (_WORK_FOR_A_THREAD + _WORK_FOR_A_PARAMETER * self._parameters)
        parts = max(min(threads, paid_for, -(-rows // ROWS_TOGETHER)), 1)
        self.threads = parts if parts > 1 else threads
        for k in range(1, self.threads):
            if k not in self._helpers or self._helpers[k].done():
                self._helpers[k] = self._pool.submit(
                    self._serve, self.board, k, work // _WORK_FOR_A_LOOK
                )
        if parts > len(self._memories):
            self._memories = _aligned(parts, self._size)
            self._own_grads = _aligned(parts, self._parameters)
        return parts

    def _call(self, job: Job, weights: Floats, rows: Ints, grads: Floats, parts: int) -> float:
        program, table, lengths, results = job
        total: float
        total, fault = self._run(
            program.tape.packed,
            weights,
            program.scalars,
            (table, lengths, rows, results),
            grads,
            self._memories,
            self._own_grads,
            self.board,
            self.threads,
            parts,
        )
        if fault >= 0:
            raise BadIndexError(fault)
        return total


def _aligned(height: int, width: int) -> Floats:
    """Return a matrix of zeros that starts on a cache line."""
    memory = np.zeros(height * width + 8)
    return memory[-memory.ctypes.data % 64 // 8 :][: height * width].reshape(height, width)
