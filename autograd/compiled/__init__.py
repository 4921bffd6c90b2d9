"""The fast path: trace a function on one sample, lower it to a tape, and run that on batches.

trace/ records the graph and checks it against an eager run, lower/ turns it and its gradient into
a tape, and run/ runs tapes. program.py ties these together for one shape of sample, and batches.py
for a data set. `nn` imports only this module.
"""

from types import ModuleType

from autograd.compiled.batches import Batches, Watch, blame, compile, each_once, leaves
from autograd.compiled.padded import Padded
from autograd.compiled.program import no_collection
from autograd.compiled.rows import Floats, Ints, Rows, as_column
from autograd.compiled.run.notices import stream
from autograd.compiled.tables import lookup
from autograd.compiled.trace.eager import Eager
from autograd.compiled.trace.noise import drawing_from, noise
from autograd.compiled.trace.refusal import TraceError
from autograd.compiled.trace.tracer import flatten, numbers, tracing, watched

__all__ = [
    "Batches",
    "Eager",
    "Floats",
    "Ints",
    "Padded",
    "Rows",
    "TraceError",
    "Watch",
    "as_column",
    "blame",
    "compile",
    "drawing_from",
    "each_once",
    "flatten",
    "kernel_tools",
    "leaves",
    "lookup",
    "no_collection",
    "noise",
    "numbers",
    "stream",
    "tracing",
    "watched",
]


def kernel_tools() -> tuple[ModuleType, ModuleType]:
    """Return run/jit.py and run/team.py, for `nn`'s own kernel. They import Numba, slowly."""
    from autograd.compiled.run import jit, team

    return jit, team
