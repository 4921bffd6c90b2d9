"""NumPy calls on arrays of `Value`s. Every entry is still a scalar node, and no op has a twin.

array.py takes each call, table.py says which scalar ops it makes, and groups.py notes what it was
given. From those notes variables.py finds the user's arrays, and rules.py their backward rules.
"""

from autograd.arrays.array import Array, array, wrap
from autograd.arrays.call import Call
from autograd.arrays.graph import ArrayGraph, array_graph, uses_arrays
from autograd.arrays.links import Link
from autograd.arrays.terms import Term, shape_text
from autograd.arrays.variables import Variable

__all__ = [
    "Array",
    "ArrayGraph",
    "Call",
    "Link",
    "Term",
    "Variable",
    "array",
    "array_graph",
    "shape_text",
    "uses_arrays",
    "wrap",
]
