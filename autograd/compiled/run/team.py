"""A parallel loop for the kernel, whose parts may be as short as some microseconds.

To wake a thread takes longer than that. So while a job runs, each helper spins in `serve` and
watches its row of a board. The main thread posts a part there, and takes it back if the helper has
not begun it by the time that its own part is done. So a busy or missing helper holds up nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from autograd.compiled.rows import Ints
from autograd.compiled.run.jit import cached, helper
from autograd.compiled.run.simd import Pointer, offset, pointer, primitive

CORES: int = numba.config.NUMBA_NUM_THREADS

_FUNCTION, _ARGUMENTS, _PARTS = range(1, 4)  # the places in a row, after its state
_IDLE, _POSTED, _BEGUN = range(3)
_ROW = 16  # two cache lines, so that no helper's spinning slows another

_INT = ir.IntType(64)
_PART = ir.FunctionType(ir.VoidType(), [_INT] * 3)  # the part, the parts, the arguments' address


def new_board(threads: int) -> Ints:
    return np.zeros(threads * _ROW, np.int64)


def _read(builder: Any, row: Any) -> Any:
    builder.fence("seq_cst")  # it also slows the spinning, which leaves a shared core to others
    return builder.load_atomic(row, "acquire", 8)


def _take(builder: Any, row: Any, state: Any) -> Any:
    """Change a row's state if it is `_POSTED`, and tell whether it was."""
    return builder.extract_value(builder.cmpxchg(row, _INT(_POSTED), state, "seq_cst"), 1)


def _call(builder: Any, function: Any, part: Any, parts: Any, arguments: Any) -> None:
    builder.call(builder.inttoptr(function, _PART.as_pointer()), [part, parts, arguments])


def _write(builder: Any, row: Any, state: Any) -> None:
    builder.store_atomic(state, row, "release", 8)


read, take = primitive(_read, types.int64), primitive(_take, types.boolean)
write, call = primitive(_write, types.none), primitive(_call, types.none)


@partial(cached, is_slow=False)
def serve(board: Ints, part: int, patience: int) -> None:
    """Run each part that is posted for this helper, until it has looked so many times in vain."""
    row, waited = offset(pointer(board), part * _ROW), 0
    while waited < patience:
        waited += 1
        if read(row) == _POSTED and take(row, _BEGUN):
            call(row[_FUNCTION], part, row[_PARTS], row[_ARGUMENTS])
            write(row, _IDLE)
            waited = 0


@helper
def _share(board: Pointer, parts: int, function: int, arguments: int) -> None:
    for part in range(1, parts):
        row = offset(board, part * _ROW)
        row[_FUNCTION], row[_ARGUMENTS], row[_PARTS] = function, arguments, parts
        write(row, _POSTED)
    for part in range(parts):
        if part == 0 or take(offset(board, part * _ROW), _IDLE):
            call(function, part, parts, arguments)
    for part in range(1, parts):
        while read(offset(board, part * _ROW)) != _IDLE:
            pass


def shared(function: Callable[..., None]) -> Any:
    """Make `run(board, parts, arguments)`, to call `function(part, parts, *arguments)` on each."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    compiled = numba.njit(function, **options)

    @intrinsic  # type: ignore[untyped-decorator]
    def addresses(typing_context: Any, given: Any) -> Any:
        """The address of a `_PART` that calls the function, and that of these arguments."""
        kinds = types.int64, types.int64, *given
        compiled.compile(kinds)
        target, pair = compiled.overloads[kinds], types.UniTuple(types.int64, 2)

        def generate(context: Any, builder: Any, signature: Any, xs: Any) -> Any:
            context.add_linking_libs([target.library])
            stored = cgutils.alloca_once_value(builder, xs[0])
            entry = ir.Function(builder.module, _PART, builder.module.get_unique_name("part"))
            entry.linkage = "internal"
            entry.attributes.add("noinline")  # or it would be compiled twice
            inner = ir.IRBuilder(entry.append_basic_block())
            loaded = inner.load(inner.inttoptr(entry.args[2], stored.type))
            arguments = [*entry.args[:2], *cgutils.unpack_tuple(inner, loaded)]
            status, _ = context.call_internal_no_propagate(
                inner, target.fndesc, target.signature, arguments
            )
            with inner.if_then(status.is_error):  # out of memory: never go on without this part
                nothing = ir.FunctionType(ir.VoidType(), [])
                inner.call(cgutils.get_or_insert_function(builder.module, nothing, "llvm.trap"), [])
            inner.ret_void()
            both = [builder.ptrtoint(x, _INT) for x in (entry, stored)]
            return context.make_tuple(builder, pair, both)

        return pair(given), generate

    def run(board: Pointer, parts: int, arguments: tuple[Any, ...]) -> None:
        entry, stored = addresses(arguments)
        _share(board, parts, entry, stored)

    return numba.njit(run, inline="always")


@helper
def share_of(part: int, parts: int, count: int, unit: int) -> tuple[int, int]:
    """Return the start and the end of a part of `count` items, split at multiples of `unit`."""
    if parts == 1:
        return 0, count
    each = -(-count // (parts * unit)) * unit
    return min(part * each, count), min(part * each + each, count)
