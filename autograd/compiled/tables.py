"""`lookup`: reading a table at a row that is data, at a cost that the table's size does not set."""

import numpy as np
from numpy.typing import NDArray

from autograd.graph import output
from autograd.op import Op, Term
from autograd.support.functions import pick
from autograd.value import Value

Table = NDArray[np.object_]


class Lookup(Op):
    """The op `lookup(table[row, column], row, column)`, for one table of leaves.

    It passes its first operand on, so a graph holds the one entry that was read, where `pick`
    would hold a whole column. The compiler reads `table` at each sample's own row instead.
    """

    def __init__(self, table: Table) -> None:
        super().__init__("lookup", _entry, _one, _zero, _zero, text="{}", gate=True)
        self.table = table


def lookup(table: Table, row: Value) -> list[Term]:
    """Return `table[row]`, as nodes that depend on `row`, which must be in range."""
    entries = table[int(output(row))].tolist()
    if any(isinstance(entry, Value) and entry.op for entry in entries):
        return [pick(column, row) for column in table.T]
    op = Lookup(table)
    return [op(entry, row, float(column)) for column, entry in enumerate(entries)]


# These are no lambdas, so that a graph with a look-up can be pickled.


def _entry(entry: float, row: float, column: float) -> float:
    return entry


def _one(*_: object) -> float:
    return 1.0


def _zero(*_: object) -> float:
    return 0.0
