"""Rows of different lengths."""

from autograd.op import Op

# x in a row that has time step t, and 0 in a row that has ended. The traced row has them all.
present = Op("present", lambda x, t: x, lambda out, x, t: 1.0, lambda out, x, t: 0.0, gate=True)
