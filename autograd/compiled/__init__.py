"""The fast path: trace a function on one sample, flatten it into a tape, run that on batches.

trace.py records the graph, lower.py turns it and its gradient into instructions, tape.py packs
those into integer arrays, and kernel.py runs them. program.py ties these together.
"""

from autograd.compiled.batches import Batches, Watch, blame, leaves
from autograd.compiled.rows import Floats, Ints, Rows, as_column
from autograd.compiled.run.notices import stream
from autograd.compiled.trace.tracer import flatten, numbers

__all__ = [
    "Batches",
    "Floats",
    "Ints",
    "Rows",
    "Watch",
    "as_column",
    "blame",
    "flatten",
    "leaves",
    "numbers",
    "stream",
]
