"""A copy of some `Rows`, laid out for the backward pass: four rows at a time share one list of successors.

A state's actions mostly lead to the same states. So one read of V' serves four rows, and no sum runs across lanes.
"""

from typing import Any

import numpy as np

from tabular_agents.native.compiler import compiled, subroutine
from tabular_agents.native.instructions import as_int, natural
from tabular_agents.native.lanes import LANES, block, first_of, load, pack, some
from tabular_agents.native.struct import Bools1, Floats1, Indices1, Struct, aligned_zeros
from tabular_envs import checks

_SHORT = 16
_FULL = 0.9


class Blocks(Struct):
    """Block b holds the rows from 4b on. Its entry j is the column `columns[j]`, with four `weights` from 4j on.

    A block has an even number of entries, so that the sums take two at a time.
    """

    starts: Indices1
    is_loose: Bools1
    """Whether a block is left out, since its rows are long and are summed as quickly one by one."""
    lengths: Indices1
    """The entries that each block wants, whether or not they fit."""
    columns: Indices1
    weights: Floats1
    used: int
    wanted: int
    """The sum of the lengths, which is `used` without the gaps that moves have left."""
    _limit: int
    current: Bools1
    """By block, whether it agrees with the rows. A spare last one stands for the rows that fill no block."""
    all_current: bool
    merged: Floats1
    is_listed: Bools1
    """By column, for the block that is being copied. Zero between calls."""
    listed: Indices1
    saved = ["_limit"]  # so that an agent's size does not depend on whether it was loaded

    def __init__(self, n_rows: int, width: int) -> None:
        count = n_rows // LANES
        self.starts, self.lengths, self.is_loose = (np.zeros(count, kind) for kind in (np.uint32, np.uint32, bool))
        self.current, self.is_listed = np.zeros(count + 1, bool), np.zeros(width, bool)
        self.merged, self.listed = aligned_zeros((LANES * width,), float), np.zeros(width + 1, np.uint32)
        self.columns, self.weights = np.zeros(0, np.uint32), np.zeros(0)

    def make_room(self) -> None:
        """Take a larger pool, or the same one without its gaps, if `catch_up` needs it."""
        if self.wanted > _FULL * self._limit:
            self.reserve(self.wanted * 4 // 3 + 64)
        elif self.used > self._limit:
            self.reserve(self._limit)

    def restore(self, state: dict[str, Any], prefix: str = "") -> None:
        self.reserve(max(0, state[prefix + "_limit"].item()))

    def reserve(self, entries: int) -> None:
        checks.fits("the agent's table of transitions", (4 + 8 * LANES) * entries)
        self.columns, self.weights = np.zeros(entries, np.uint32), aligned_zeros((LANES * entries,), float)
        self.lengths[:], self.current[:], self.all_current = 0, False, False
        self.used, self.wanted, self._limit = 0, 0, entries

    @compiled
    def start_afresh(self, limit: int) -> None:
        """All the rows have changed. Blocks that would pass this many entries are to be left out."""
        for b in range(len(self.lengths)):
            self.lengths[b], self.current[b] = 0, False
        self.used, self.wanted, self._limit, self.all_current = 0, 0, min(limit, len(self.columns)), False

    @compiled
    def note_change(self, row: int) -> None:
        self.current[natural(row) // LANES] = self.all_current = False

    @subroutine
    def catch_up(self, rows: Any) -> bool:
        """Copy the blocks that have changed. False means that `make_room` must come first."""
        for b in range(0 if self.all_current else len(self.starts)):
            if not self.current[b]:
                self.current[b] = self._copy(rows, b)
        self.all_current = self.used <= self._limit and self.wanted <= _FULL * self._limit
        return self.all_current

    @compiled
    def _copy(self, rows: Any, b: int) -> bool:
        self.is_loose[b], dense = True, 0
        for row in range(LANES * b, LANES * (b + 1)):
            dense += rows.sizes[row] == rows.width
        if dense and rows.width > _SHORT:
            self._resize(b, 0)
            return True
        size, stored = self._transpose(rows, LANES * b) if dense == LANES else self._merge(rows, LANES * b)
        self.listed[size], size = self.listed[0], size + size % 2  # the repeat finds its weights already taken
        worthwhile = size <= max(2 * _SHORT, stored // 2)
        self._resize(b, size if worthwhile else 0)
        fits = self.used <= self._limit
        for k in range(size):
            column, j = self.listed[k], self.starts[b] + k
            if worthwhile and fits:
                self.columns[j], self.weights[block(LANES * j)] = column, self.merged[block(LANES * column)]
            self.merged[block(LANES * column)], self.is_listed[column] = 0.0, False
        self.is_loose[b] = not worthwhile
        return fits

    @compiled
    def _resize(self, b: int, length: int) -> None:
        if length > self.lengths[b]:
            self.starts[b], self.used = self.used, self.used + length
        self.wanted, self.lengths[b] = self.wanted + length - self.lengths[b], length

    @compiled
    def _merge(self, rows: Any, first: int) -> tuple[int, int]:
        """Give the numbers of the block's columns, and of its weights that are not zero."""
        size = stored = 0
        for i in range(LANES):
            for j in rows.entries(first + i):
                column, weight = rows.column(first + i, j), rows.weights[j]
                self.merged[LANES * column + i] += weight
                self.listed[size], stored = column, stored + (weight > 0.0)
                size = natural(size + ((weight > 0.0) & (not self.is_listed[column])))
                self.is_listed[column] |= weight > 0.0
        return size, stored

    @compiled
    def _transpose(self, rows: Any, first: int) -> tuple[int, int]:
        """`_merge`, for four dense rows."""
        i, j, m, n, size = rows.starts[first], rows.starts[first + 1], rows.starts[first + 2], rows.starts[first + 3], 0
        for k in range(rows.width):
            weights = pack(rows.weights[i + k], rows.weights[j + k], rows.weights[m + k], rows.weights[n + k])
            self.merged[block(LANES * k)], self.listed[size] = weights, k
            size = natural(size + some(weights > 0.0))
        return size, size

    @compiled
    def holds(self, b: int) -> bool:
        return self.current[b] and not self.is_loose[b]

    @compiled
    def entries(self, rows: Any, step: int = 1) -> range:
        b = natural(first_of(rows)) // LANES
        return range(as_int(self.starts[b]), as_int(self.starts[b]) + as_int(self.lengths[b]), step)

    @compiled
    def successor(self, j: int, x: Floats1) -> tuple[float, Any]:
        return x[self.columns[j]], load(self.weights, LANES * j)

    @compiled
    def dot(self, rows: Any, x: Floats1) -> Any:
        sums = pack(0.0, 0.0, 0.0, 0.0)
        for j in self.entries(rows, 2):
            (a, u), (b, w) = self.successor(j, x), self.successor(j + 1, x)
            sums += u * a + w * b
        return sums

    @compiled
    def scatter(self, rows: Any, x: Floats1, centres: Any) -> Any:
        sums = pack(0.0, 0.0, 0.0, 0.0)
        for j in self.entries(rows, 2):
            (a, u), (b, w) = self.successor(j, x), self.successor(j + 1, x)
            sums += u * (a - centres) ** 2 + w * (b - centres) ** 2
        return sums

    @compiled
    def moments(self, rows: Any, x: Floats1, centre: float) -> tuple[Any, Any]:
        first = second = pack(0.0, 0.0, 0.0, 0.0)
        for j in self.entries(rows, 2):
            (a, u), (b, w) = self.successor(j, x), self.successor(j + 1, x)
            a, b = a - centre, b - centre
            first, second = first + (u * a + w * b), second + (u * a * a + w * b * b)
        return first, second

    @compiled
    def distance(self, rows: Any, x: Floats1, y: Floats1) -> Any:
        sums = pack(0.0, 0.0, 0.0, 0.0)
        for j in self.entries(rows, 2):
            (a, u), (b, w) = self.successor(j, x), self.successor(j + 1, x)
            a, b = a - y[self.columns[j]], b - y[self.columns[j + 1]]
            sums += u * (a * a) + w * (b * b)
        return sums
