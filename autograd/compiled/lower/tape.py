"""The tape: instructions put in order, grouped into tiles, and packed into integer arrays.

`code` has a row of five integers for each instruction: its code, then

    ADD … POW   result, a, b, c                        (offsets of slots in memory)
    SPLAT       result, scalar
    PICK        result, list, length, slot of the index
    ARGMAX      result, list, length
    DOT         result, list, length, second list
    WEIGHTED    record, list, length, tiles            (a tile: 4 lists, 4 biases, 4 results)
    CLEAR       0, list, length
    REDUCE      record, rows, length, columns          (lists of rows and columns, then parameters)

Lists and records are places in `pool`. A slot holds one register's number for every lane.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from autograd.compiled.lower.lowering import INPUT, Lowered
from autograd.compiled.run import codes as c

_MOST_LANES = 64
_MEMORY = 64 << 20  # bytes of slots for a thread: a larger tape gets fewer lanes
_FOREVER = 1 << 60


class Tape:
    """What the kernel needs to run one graph. It holds no `Value`, so models can share it."""

    def __init__(self, lowered: Lowered) -> None:
        schedule, last_use = _schedule(lowered)
        slots = _assign_slots(lowered, schedule, last_use)
        count = max(slots.values(), default=0) + 2  # the last slot takes a tile's spare results
        self.lanes = min(_MOST_LANES, max(1, _MEMORY // (count * 8 * c.CHUNK)) * c.CHUNK)
        # An odd number of cache lines, so that slots spread over all of the cache's sets.
        self.stride = ((self.lanes // c.CHUNK) | 1) * c.CHUNK
        self.size = count * self.stride

        packer = _Packer(lowered, {r: slot * self.stride for r, slot in slots.items()})
        packer.instructions(schedule, spare=self.size - self.stride)
        packer.reductions()
        self.code = np.array(packer.code, np.int32).reshape(-1, 5)
        self.pool = np.array(packer.pool, np.int32)
        self.outputs = np.array([packer.offsets[r] for r in lowered.outputs], np.int32)
        self.constants = lowered.constants
        self.work = packer.work + 8 * len(self.code) + 1  # about the multiply-adds for one sample


def _schedule(lowered: Lowered) -> tuple[list[int], dict[int, int]]:
    """Order the registers that are needed by level, and find the last level that reads each."""
    instructions, lists = lowered.instructions, lowered.lists
    last_use = dict.fromkeys(lowered.outputs, _FOREVER)
    seen = _summed_lists(lowered)
    for k in seen:
        last_use.update(dict.fromkeys(lists[k], _FOREVER))

    def place(r: int) -> tuple[int, int, tuple[int, ...]]:
        return instructions[r].level, instructions[r].code, instructions[r].lists

    schedule = []
    for r in sorted(range(len(instructions)), key=place, reverse=True):
        instruction = instructions[r]
        if r in last_use or instruction.code in (INPUT, c.PICK):  # a pick also checks its index
            schedule.append(r)
            last_use.setdefault(r, instruction.level)
            reads = list(instruction.registers)
            for k in instruction.lists:
                if k not in seen:
                    seen.add(k)
                    reads += lists[k]
            for operand in reads:
                last_use.setdefault(operand, instruction.level)
    return sorted(schedule, key=lambda r: (place(r), r)), last_use


def _summed_lists(lowered: Lowered) -> set[int]:
    return {*lowered.sums, *(x for terms in lowered.sums.values() for x, _ in terms)}


def _assign_slots(
    lowered: Lowered, schedule: list[int], last_use: dict[int, int]
) -> dict[int, int]:
    """Give each register a slot, reusing those of dead registers. Inputs take the first ones."""
    slots: dict[int, int] = {}
    free: list[int] = []
    dying = defaultdict(list)
    count = 0
    for level, registers in groupby(schedule, lambda r: lowered.instructions[r].level):
        for r in registers:
            slots[r] = free.pop() if free else count
            count += slots[r] == count
            dying[last_use[r]].append(slots[r])
        free += reversed(dying.pop(level, ()))
    return slots


class _Packer:
    """Writes the rows of `code` and the lists and records in `pool`."""

    def __init__(self, lowered: Lowered, offsets: dict[int, int]) -> None:
        self.lowered, self.offsets = lowered, offsets
        self.code: list[int] = []
        self.pool: list[int] = []
        self.work = 0
        self._places: dict[int, int] = {}

    def instructions(self, schedule: list[int], spare: int) -> None:
        instructions, offsets = self.lowered.instructions, self.offsets
        for (code, lists), group in groupby(schedule, lambda r: instructions[r][::3]):
            length = len(self.lowered.lists[lists[0]]) if lists else 0
            if code == c.WEIGHTED:
                self._weighted(list(group), self._list(lists[0]), length, spare)
                continue
            for r in group if code != INPUT else ():
                operands = [offsets[x] for x in instructions[r].registers]
                if code == c.SPLAT:
                    operands = [~instructions[r].scalars[0]]
                elif lists:
                    operands = [
                        self._list(lists[0]),
                        length,
                        *operands,
                        *map(self._list, lists[1:]),
                    ]
                    self.work += length
                self._row(code, offsets[r], *operands)

    def _weighted(self, registers: list[int], inputs: int, length: int, spare: int) -> None:
        """Pack dots over one list of inputs, such as a layer's neurons, into tiles."""
        record: list[int] = []
        for tile in _tiles(registers, c.WEIGHTED_ROWS):
            scalars = [self.lowered.instructions[r].scalars for r in _padded(tile, c.WEIGHTED_ROWS)]
            record += [self._list(weights) for weights, _ in scalars]
            record += [~bias for _, bias in scalars]
            record += [self.offsets[r] for r in tile] + [spare] * (c.WEIGHTED_ROWS - len(tile))
        tiles = len(record) // (3 * c.WEIGHTED_ROWS)
        self._row(c.WEIGHTED, self._store(record), inputs, length, tiles)
        self.work += tiles * c.WEIGHTED_ROWS * length

    def reductions(self) -> None:
        """Pack the parameters' gradients. Rows that meet the same columns form a matrix product."""
        lists = self.lowered.lists
        read = sorted({self.offsets[r] for k in _summed_lists(self.lowered) for r in lists[k]})
        self._row(c.CLEAR, 0, self._store(read), len(read))

        blocks = defaultdict(list)
        for u, terms in self.lowered.sums.items():
            columns, parameters = zip(*terms, strict=True)
            blocks[columns].append((u, parameters))
        for columns, rows in blocks.items():
            record = [self._list(u) for u in _padded([u for u, _ in rows], c.REDUCE_ROWS)]
            height = len(record)
            record += map(self._list, _padded(columns, c.REDUCE_COLUMNS))
            width = len(record) - height

            targets = np.full((height, width), c.NOWHERE)
            targets[: len(rows), : len(columns)] = [parameters for _, parameters in rows]
            runs = targets.reshape(-1, c.REDUCE_COLUMNS)
            runs[(runs[:, 0] >= 0) & (np.diff(runs) == 1).all(axis=1), 1] = c.CONSECUTIVE
            record += targets.ravel().tolist()
            length = len(lists[columns[0]])
            self._row(c.REDUCE, self._store(record), height, length, width)
            self.work += height * width * length

    def _row(self, *fields: int) -> None:
        self.code += (*fields, 0, 0, 0)[:5]

    def _list(self, k: int) -> int:
        if k not in self._places:
            refs = self.lowered.lists[k]
            self._places[k] = self._store(~r if r < 0 else self.offsets[r] for r in refs)
        return self._places[k]

    def _store(self, items: Iterable[int]) -> int:
        place = len(self.pool)
        self.pool += items
        return place


def _tiles(items: Sequence[int], size: int) -> list[Sequence[int]]:
    return [items[i : i + size] for i in range(0, len(items), size)]


def _padded(items: Sequence[int], size: int) -> list[int]:
    return [*items, *[items[-1]] * (-len(items) % size)]
