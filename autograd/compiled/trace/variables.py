"""The variables that a function's code names, and whether they change.

A few eager runs cannot show what happens rarely or late: two dropout masks often agree by chance,
and a counter may matter only after a warm-up. But the generator or the counter changes at once.
"""

import dis
import operator
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from io import IOBase
from itertools import compress, takewhile
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

import numpy as np

from autograd.compiled.trace.refusal import Line, is_installed, is_users
from autograd.value import Value

Read = Callable[[], Any]

_GENERATORS = random.Random, np.random.Generator, np.random.RandomState
_SHARED = random.random, np.random.rand  # methods of the two global generators
_WRAPPERS = MethodType, BuiltinMethodType, partial, property, staticmethod, classmethod
_WRAPPED = "__self__", "__func__", "func", "args", "keywords", "fget"
_DEFAULTS = "__defaults__", "__kwdefaults__"
_CONTAINERS = list, tuple, deque, dict
_OURS = "autograd.", "nn."
_IMPLIED = "__call__", "__getitem__", "__wrapped__", "forward"  # run without being named
_MOST = 10_000  # variables, nearest first
_ITEMS = 64  # from each end of a list or a dict
_ENTRIES = 1_000_000  # in the largest array whose numbers are compared


class Variable(NamedTuple):
    """A place that a function can read, with what it held when it was found."""

    name: str
    read: Read
    held: Any
    state: object  # see `_state`
    contents: list[Any]  # see `_contents`
    outer: "Variable | None"  # the one that it was read through

    @property
    def is_generator(self) -> bool:
        """Whether it holds a generator of random numbers."""
        return isinstance(self.held, _GENERATORS)

    @property
    def makes_generators(self) -> bool:
        """Whether it holds what makes a generator, which may then go unseeded."""
        return any(self.held is maker for maker in (np.random.default_rng, *_GENERATORS))

    def has_changed(self) -> bool:
        """Tell whether it held plain data, and holds something else by now."""
        return self.state is not None and _state(_now(self.read)) != self.state

    def was_replaced(self) -> bool:
        """Tell whether it holds another object by now, or other objects are in it."""
        now = _now(self.read)
        if self.state is None and now is not self.held:
            return True
        contents = _contents(now)
        return len(contents) != len(self.contents) or any(
            map(operator.is_not, contents, self.contents)
        )

    def has_shifted(self) -> bool:
        """Tell whether an item has moved to another place, as in a window of the last few rows."""
        old, now = self.contents, _contents(_now(self.read))
        arrived = set(map(id, compress(now, map(operator.is_not, now, old))))
        return bool(arrived) and not arrived.isdisjoint(map(id, old))

    def got_a_result(self) -> bool:
        """Tell whether computed `Value`s were put here, as by `self.hidden = h` in a `forward`."""
        now = _now(self.read)
        first = [now, *_contents(now)[:1]]
        return any(isinstance(x, Value) and x.op for x in first) and self.was_replaced()


class Variables:
    """Lists the variables of a function: those that it names, and so on for what they hold."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._users: dict[str, CodeType | None] = dict.fromkeys(_IMPLIED)  # who uses each name
        count = -1
        while count < len(self._users):  # a function found late may name more of an earlier object
            count = len(self._users)
            self.found = [_note("", lambda: function, None)]
            seen = set()
            for outer in takewhile(lambda _: len(self.found) < _MOST, self.found):
                for name, read in self._places(outer) if id(outer.held) not in seen else ():
                    self.found.append(_note(name, read, outer))
                seen.add(id(outer.held))

    def line_of(self, variable: Variable) -> Line | None:
        """Return a line of the user's code that names a variable, or what it was read through."""
        code = self._users.get(variable.name)
        if code:
            for instruction in dis.get_instructions(code):
                line = instruction.positions and instruction.positions.lineno
                if line and instruction.argval == variable.name:
                    return code.co_filename, line
        return self.line_of(variable.outer) if variable.outer else None

    def _places(self, outer: Variable) -> Iterator[tuple[str, Read]]:
        """Yield what can be read through a variable. An item goes by the name of its holder."""
        x, name = outer.held, outer.name
        if isinstance(x, FunctionType):
            for free, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
                yield free, partial(getattr, cell, "cell_contents")
            if is_users(x.__globals__.get("__name__")):
                yield from self._globals(x, name)
        elif isinstance(x, _WRAPPERS):
            yield from ((name, partial(getattr, x, key, None)) for key in _WRAPPED)
        elif isinstance(x, _CONTAINERS):
            keys = list(x) if isinstance(x, dict) else range(len(x))
            if keys and not (isinstance(x[keys[0]], Value) and len(keys) > 8):  # a row of weights
                for key in dict.fromkeys([*keys[:_ITEMS], *keys[-_ITEMS:]]):
                    yield name, partial(lambda key: outer.read()[key], key)
        if outer.state is None and not isinstance(x, Value):
            yield from self._attributes(x)

    def _globals(self, function: FunctionType, name: str) -> Iterator[tuple[str, Read]]:
        """Yield a function's defaults, and the globals and the modules that it names."""
        if is_installed(function.__code__):  # too much to read, but it may use a shared generator
            yield name, lambda: _SHARED
            return
        yield from ((key, partial(getattr, function, key)) for key in _DEFAULTS)
        for key in self._learn_names(function.__code__):
            holder = function.__globals__ if key in function.__globals__ else sys.modules
            yield key, partial(holder.get, key)

    def _attributes(self, x: Any) -> Iterator[tuple[str, Read]]:
        """Yield the attributes that the user's code names, and all those of a layer or an op."""
        kinds = x.__mro__ if isinstance(x, type) else type(x).__mro__
        is_ours = callable(x) and any(str(kind.__module__).startswith(_OURS) for kind in kinds)
        own = getattr(x, "__dict__", {})
        for key in list(own):
            if key in self._users or (is_ours and not isinstance(x, type)):
                yield key, partial(own.get, key)
        for kind in kinds:
            for key, member in list(vars(kind).items()) if is_users(kind.__module__) else ():
                if key in self._users:
                    is_slot = isinstance(member, MemberDescriptorType)
                    yield key, partial(getattr, x, key) if is_slot else partial(vars(kind).get, key)

    def _learn_names(self, code: CodeType) -> list[str]:
        """Return the names that this code uses, with those of the functions inside it."""
        names = list(code.co_names)
        for name in *names, *code.co_freevars:
            self._users[name] = self._users.get(name) or code
        for inner in code.co_consts:
            names += self._learn_names(inner) if isinstance(inner, CodeType) else []
        return names


def _note(name: str, read: Read, outer: Variable | None) -> Variable:
    held = _now(read)
    return Variable(name, read, held, _state(held), _contents(held), outer)


def _now(read: Read) -> Any:
    try:
        return read()
    except (AttributeError, LookupError, TypeError, ValueError):  # it is empty, or gone
        return None


def _state(x: Any) -> object:
    """Return something to compare plain data by, or None for any other object."""
    if isinstance(x, int | float | str | np.number):
        return repr(x)  # so a nan equals itself
    if isinstance(x, (*_CONTAINERS, set)):
        return len(x)
    if isinstance(x, np.ndarray) and x.dtype != object and x.size <= _ENTRIES:
        return np.asarray(x).tobytes()
    if isinstance(x, random.SystemRandom | Iterator) and not isinstance(x, IOBase):
        return object()  # its state cannot be read, so it counts as changed
    return pickle.dumps(x) if isinstance(x, _GENERATORS) else None


def _contents(x: Any) -> list[Any]:
    """List a collection's items, or the names of an object's public attributes."""
    if isinstance(x, np.ndarray):
        return np.asarray(x).ravel().tolist() if x.dtype == object else []
    if isinstance(x, dict):
        return [*x, *x.values()]
    if isinstance(x, (*_CONTAINERS, set)):
        return list(x)
    names = () if isinstance(x, ModuleType) else getattr(x, "__dict__", ())
    return [name for name in names if not name.startswith("_")]
