"""What to call a node: its label, the caller's variable, the derivative it holds, or v₁, v₂..."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np

from autograd import ops
from autograd.derivative import Derivative
from autograd.graph import scope_of, scopes_of
from autograd.text.notation import name_of, partial, subscript, superscript
from autograd.value import Value

Names = dict[Value, str]

_OURS = "autograd.", "viz."
_LONGEST_LIST = 1000  # a longer one is data, and not worth a search
_LOOPS = "<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>"  # their variables make poor names


def caller_variables() -> dict[str, object]:
    """Return the variables of whoever called us, the local ones first."""
    frame = sys._getframe()
    while frame.f_back and (
        frame.f_globals.get("__name__", "").startswith(_OURS) or frame.f_code.co_name in _LOOPS
    ):
        frame = frame.f_back
    variables: dict[str, object] = {}
    for name, x in [*frame.f_locals.items(), *frame.f_globals.items()]:
        # IPython keeps past results in _, __ and _7.
        if isinstance(name, str) and name.isidentifier() and not name.startswith("_"):
            variables.setdefault(name, x)
    return variables


def given_names(names: Mapping[Any, Any] | None) -> Names:
    """Name the unlabelled `Value`s in the variables of whoever called us, then apply `names`."""
    variables = list(caller_variables().items())
    items = [(f"{name}[{place}]", x) for name, xs in variables for place, x in _items(xs)]
    found: Names = {}
    for name, x in variables + items:
        if isinstance(x, Value) and not x.label:
            found.setdefault(x, name)
    return found | _checked(names)


def _items(xs: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(xs, np.ndarray) and xs.dtype == object and xs.ndim and xs.size <= _LONGEST_LIST:
        return [(",".join(map(str, place)), x) for place, x in np.ndenumerate(xs)]
    listed = type(xs) in (list, tuple) and 0 < len(xs) <= _LONGEST_LIST
    return enumerate(xs) if listed and isinstance(xs[0], Value) else ()


def neuron_names(nodes: list[Value], names: Names) -> Names:
    """Return `names`, with z0[2] and a0[2] for the sum and activation of layer 0's neuron 2."""
    neurons = defaultdict(list)
    for node in nodes:
        if node.op and (scope := scope_of(node)) and scope.kind == "neuron":
            neurons[scope].append(node)
    taken = {known(node, names) for node in nodes}
    found: Names = {}
    for scope, made in neurons.items():
        if made[0].op is ops.dot and scope.name.startswith("neuron "):
            layers = [str(s.name) for s in scopes_of(made[0]) if s.kind == "layer"]
            layer = "".join(re.findall(r"\d+", "".join(layers[-1:]))[:1])
            place = f"{layer}[{scope.name.removeprefix('neuron ')}]"
            # A neuron of a `Linear` has no activation, but a sum for each row.
            sums = made if all(node.op is ops.dot for node in made) else made[:1]
            found |= {made[-1]: f"a{place}"} | dict.fromkeys(sums, f"z{place}")
    for node in nodes:  # an activation that is a layer of its own
        if len(node.operands) == 1 and (z := found.get(node.operands[0], "")).startswith("z"):
            kinds = [scope.kind for scope in scopes_of(node) if scope.kind != "array"]
            if kinds[-1:] == ["layer"]:
                found.setdefault(node, f"a{z[1:]}")
    return {n: name for n, name in found.items() if not n.label and name not in taken} | names


def told_apart(nodes: list[Value], names: Names) -> Names:
    """Return `names`, with h#1, h#2 and so on for different nodes that are all called h."""
    called = defaultdict(list)
    for node in nodes:
        if name := known(node, names):
            called[name].append(node)
    return names | {
        node: f"{name}#{k}"
        for name, namesakes in called.items()
        if len(namesakes) > 1
        for k, node in enumerate(namesakes, 1)
    }


def _checked(names: Mapping[Any, Any] | None) -> Names:
    """Take {value: "name"}, or {"name": value} as `locals()` has it."""
    if names is None:
        return {}
    if isinstance(names, Mapping):
        found = {k: str(v) for k, v in names.items() if isinstance(k, Value)}
        found |= {v: str(k) for k, v in names.items() if isinstance(v, Value)}
        arrays = [(k, v) for k, v in names.items() if isinstance(v, np.ndarray | list | tuple)]
        found |= {x: f"{k}[{at}]" for k, v in arrays for at, x in _items(v) if x not in found}
        if found or arrays or not names:
            return found
    raise TypeError(f"names must map Values to names, as in {{w: 'w'}}, but got {names!r:.60}")


def held_gradient(node: Value) -> Value | None:
    """If `grad` made this node to hold the gradient of another, return that other."""
    scope = scope_of(node)
    return scope.gradient_of.get(node) if isinstance(scope, Derivative) else None


def derivative_name(node: Value, names: Names) -> str:
    """Write which gradient a node holds: ∂L/∂z, or ∂²L/∂w² for the gradient of a gradient."""
    below: list[Value] = []
    while (variable := held_gradient(node)) is not None:
        # ∂²L/∂z∂w would be wrong for an inner z: ∂L/∂w depends on z's operands in other ways too.
        if below and (variable.op or below[-1].op):
            break
        scope = scope_of(node)
        assert isinstance(scope, Derivative)
        below.append(variable)
        node = scope.root
    top = _brief(node, names) if held_gradient(node) is not None else known(node, names) or "out"
    bottoms = [_brief(variable, names) for variable in below]
    if len(below) == 1:
        return partial(top, bottoms[0])
    power = superscript(len(below))
    head, tail = partial(top, bottoms[0]), "".join(partial("", b)[2:] for b in bottoms[1:])
    return f"∂{power}{head[1:]}{power if len(set(below)) == 1 else tail}"


def _brief(node: Value, names: Names) -> str:
    if not known(node, names) and held_gradient(node) is not None:
        return derivative_name(node, names)
    return name_of(node, names, width=20)


def known(node: Value, names: Names) -> str:
    """Return the node's name, or "" if it has none."""
    return names.get(node) or str(node.label or "")


def spare_names(taken: set[str]) -> Iterator[str]:
    """Yield v₁, v₂ and so on, for nodes whose expression is too long to repeat."""
    names = ("v" + subscript(k) for k in count(1))
    return (name for name in names if name not in taken)
