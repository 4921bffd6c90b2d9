"""The tape: a trace's instructions, with a slot of memory for each register, as integer arrays.

`code` has a row for each instruction: its code, its time step, the place and the number of its
results, the place and the number of its reads, and the place of its record. Results and reads are
lists in `slots`, of offsets into memory. A slot holds a register's number for every lane.
"""

from itertools import chain

import numpy as np

from autograd.compiled.lower.backward import lower_gradient
from autograd.compiled.lower.builder import Builder, Indices, Refs
from autograd.compiled.lower.bundles import Bundles
from autograd.compiled.lower.forward import Forward
from autograd.compiled.run.codes import CHUNK, MOST_LANES
from autograd.compiled.trace.tracer import Trace

# Bytes of slots for a thread. A tape gets 64 lanes if they fit in the first, else 32 or what fits.
_CACHE, _MEMORY = 4 << 20, 64 << 20


class Tape:
    """What the kernel needs to run one graph, and with `gradient` to backpropagate through it.

    `scalars` lists what the kernel reads beside a sample and the parameters: captured `Value`s
    and constants. `length` is the number of time steps, which is 1 unless rows differ in length.
    """

    def __init__(self, trace: Trace, *, gradient: bool) -> None:
        bundles, out = Bundles(trace), Forward(trace)
        for bundle in bundles.ordered:
            out.lower(bundle)
        outputs = out.in_registers(out.refs.of(trace.outputs))
        if gradient:
            lower_gradient(out, bundles, trace)
        self.scalars, self.work = out.refs.others, out.work + 1
        self.length = max(trace.times.values(), default=0) + 1

        reads = np.fromiter(chain.from_iterable(x.reads for x in out.instructions), np.int32)
        slots = _assign_slots(out, reads, outputs, len(trace.inputs))
        count = int(slots.max()) + 1
        most = MOST_LANES if count * 8 * MOST_LANES <= _CACHE else 32
        self.lanes = min(most, max(1, _MEMORY // (count * 8 * CHUNK)) * CHUNK)
        # A batch of 32 fills only half of 64 lanes. With an odd number of cache lines for a slot,
        # those halves still spread over all of the cache's sets.
        stride = self.lanes + CHUNK * (self.lanes == MOST_LANES)
        self.size = count * stride

        offsets = slots * stride
        lists = np.concatenate([offsets, offsets[reads]])
        records = np.concatenate([*out.records, np.empty(0, np.int32)])
        self.outputs = offsets[list(outputs)]
        rows, place = [], len(offsets)
        for code, time, results, own_reads, record in out.instructions:
            rows.append((code, time, results.start, len(results), place, len(own_reads), record))
            place += len(own_reads)
        table = np.array(rows, np.int32).reshape(-1, 7)
        self.packed = table, lists, records, self.outputs, self.lanes, stride, self.length


def _assign_slots(out: Builder, reads: Indices, outputs: Refs, input_count: int) -> Indices:
    """Give each register a slot, reusing those of dead registers. Inputs take the first ones."""
    numbers = np.arange(len(out.instructions))
    last_use = np.zeros(out.register_count, np.intp)
    last_use[input_count:] = numbers.repeat([len(x.results) for x in out.instructions])
    np.maximum.at(last_use, reads, numbers.repeat([len(x.reads) for x in out.instructions]))
    last_use[list(outputs)] = len(numbers)
    by_death = np.argsort(last_use, kind="stable").tolist()
    deaths = np.bincount(last_use, minlength=len(numbers)).tolist()

    slots, free = list(range(input_count)), list[int]()
    count, dead = input_count, 0
    for instruction, dying in zip(out.instructions, deaths, strict=False):
        # The slots that were freed last are the likeliest to be in the cache.
        kept = max(len(free) - len(instruction.results), 0)
        new = len(instruction.results) - (len(free) - kept)
        slots += *free[kept:], *range(count, count + new)
        free[kept:] = map(slots.__getitem__, by_death[dead : dead + dying])
        count, dead = count + new, dead + dying
    return np.array(slots, np.int32)
