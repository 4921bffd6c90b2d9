"""Lets NumPy treat a single `Value` as it treats an array of them."""


class NumpyScalar:
    """The part of `Value` that NumPy talks to."""

    __slots__ = ()
