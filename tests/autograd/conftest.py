"""Each op in PyTorch, and random programs that run on either engine."""

import random

import pytest
import torch

from autograd import ops
from autograd.op import Variadic


def _flat(result, *xs):
    """Tie a step function to its operands, so that PyTorch gives a slope of 0, not an error."""
    return result.double() + 0 * sum(xs)


TORCH = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "neg": torch.neg,
    "pow": torch.pow,
    "abs": torch.abs,
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "sin": torch.sin,
    "cos": torch.cos,
    "tanh": torch.tanh,
    "log1p": torch.log1p,
    "expm1": torch.expm1,
    "tan": torch.tan,
    "sinh": torch.sinh,
    "cosh": torch.cosh,
    "arctan": torch.arctan,
    "erf": torch.erf,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "maximum": torch.maximum,
    "minimum": torch.minimum,
    "sign": torch.sign,
    "gated": torch.mul,
    "same": torch.clone,
    "softplus": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
    "leaky_relu": lambda x, leak: torch.where(x > 0, x, leak * x),
    "where": lambda c, a, b: torch.where(c > 0, a, b) + 0 * c,
    "heaviside": lambda x: _flat(x > 0, x),
    "equal": lambda a, b: _flat(a == b, a, b),
    "log_base": lambda a, b: torch.log(a) + 0 * b,
    "dot": lambda *xs: (
        torch.stack(xs[: len(xs) // 2]) @ torch.stack(xs[len(xs) // 2 : -1]) + xs[-1]
    ),
    "total": lambda *xs: torch.stack(xs).sum(),
    "logsumexp": lambda *xs: torch.stack(xs).logsumexp(0),
    "largest": lambda *xs: torch.stack(xs).max(0).values,
    "argmax": lambda *xs: _flat(torch.stack(xs).argmax(), *xs),
    "pick": lambda i, *xs: torch.stack(xs)[int(i.detach())] + 0 * i,
}


def torch_op(name, *xs):
    return TORCH[name](*(torch.as_tensor(x, dtype=torch.float64) for x in xs))


def our_op(name, *xs):
    return ops.TABLE[name](*xs)


def arity(op):
    return 5 if isinstance(op, Variadic) else len(op.slopes)


def random_program(seed, size=40):
    """Return f(apply, leaves): every op of the table, on shared nodes, kept within its domain."""

    def f(apply, leaves):
        rng, nodes = random.Random(seed), list(leaves)
        names = [*ops.TABLE, *rng.choices(list(ops.TABLE), k=max(size - len(ops.TABLE), 0))]
        rng.shuffle(names)
        for name in names:
            xs = [rng.choice(nodes) for _ in range(arity(ops.TABLE[name]))]
            if len(xs) > 1 and rng.random() < 0.3:
                xs[rng.randrange(len(xs))] = rng.uniform(-2, 2)
            if name in ("log", "log1p", "sqrt", "pow", "log_base", "div"):
                k = int(name == "div")
                xs[k] = apply("add", apply("abs", xs[k]), 0.5)
            elif name == "pick":
                xs[0] = apply("argmax", *rng.choices(nodes, k=4))
            # Squashed, so that nothing overflows; and moved off 0, so that no two nodes tie.
            nodes.append(apply("sin", apply("add", apply(name, *xs), rng.uniform(0.1, 1))))
        return apply("total", *nodes)

    return f


@pytest.fixture(scope="session")
def programs():
    """The helpers above, for the test files beside and below this one."""

    class Programs:
        random, ours, torch, size = map(staticmethod, (random_program, our_op, torch_op, arity))

    return Programs
