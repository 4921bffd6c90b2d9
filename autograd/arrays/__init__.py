"""NumPy calls on arrays of `Value`s. Every entry is still a scalar node, and no op has a twin.

array.py takes each call, table.py says which scalar ops it makes, and groups.py notes what it was
given. From those notes variables.py finds the user's arrays, and rules.py their backward rules.
"""

from autograd.arrays.array import Array, array, wrap
from autograd.arrays.call import Call

__all__ = ["Array", "Call", "array", "wrap"]
