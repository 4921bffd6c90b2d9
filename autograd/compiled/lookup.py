"""`Lookup`: reading a table at a row that is data, at a cost that the table's size does not set."""

import numpy as np
from numpy.typing import NDArray

from autograd.op import Op


class Lookup(Op):
    """The op `lookup(table[row, column], row, column)`, for a 2-D table of leaves.

    It passes its first operand on, so a graph holds the one entry that was read, where `pick`
    would hold a whole column. The compiler reads `table` at each sample's own row instead.
    """

    def __init__(self, table: NDArray[np.object_]) -> None:
        super().__init__("lookup", _entry, _one, _zero, _zero, text="{}", gate=True)
        self.table = table


# These are no lambdas, so that a graph with a look-up can be pickled.


def _entry(entry: float, row: float, column: float) -> float:
    return entry


def _one(*_: object) -> float:
    return 1.0


def _zero(*_: object) -> float:
    return 0.0
