"""Scopes: marks on the nodes that were made together, so that a drawing can fold them."""

from contextvars import ContextVar
from copy import copy

current: ContextVar["scope | None"] = ContextVar("scope", default=None)


class scope:  # noqa: N801 (used like a function: `with scope("layer"):`)
    """Mark the nodes made inside a `with` block as one part, which `viz` can fold into a box.

        with scope("attention"):
            ...

    Scopes nest. `kind` says what sort of part this is ("neuron", "layer" or "step"), for `fold=`.
    """

    __slots__ = ("_parent", "_token", "kind", "name")
    _parent: "scope | None"

    def __init__(self, name: str, *, kind: str | None = None) -> None:
        self.name, self.kind = name, kind

    def __enter__(self) -> None:
        if hasattr(self, "_token"):
            raise RuntimeError(f"scope {self.name!r} is already open: make a new one to nest it")
        mark = copy(self) if hasattr(self, "_parent") else self  # each block is a part of its own
        mark._parent = current.get()
        self._token = current.set(mark)

    def __exit__(self, *error: object) -> None:
        current.reset(self._token)
        del self._token  # a token cannot be copied or pickled

    def _path(self) -> list["scope"]:
        """List the scopes around this one, outermost first, and then this one."""
        path = [self]
        while parent := path[-1]._parent:
            path.append(parent)
        return path[::-1]

    def __repr__(self) -> str:
        return f"scope({self.name!r})"
