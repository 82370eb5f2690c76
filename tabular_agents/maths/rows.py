"""Rows of weights over next states, each stored sparsely until it fills up, and their sums against a value vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabular_agents.native.compiler import compiled
from tabular_agents.native.instructions import LANES, as_int, load, pack, total
from tabular_agents.native.struct import Floats1, Indices1, Size, Struct, aligned_zeros
from tabular_envs import checks


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """The array, followed by enough zeros to have at least that length."""
    if len(array) >= length:
        return array
    checks.fits("the agent's table of transitions", 2 * length * array.itemsize)
    larger = aligned_zeros((length,), array.dtype)
    larger[: len(array)] = array
    return larger


class Rows(Struct):
    """Row i has the entries `starts[i]` up to `starts[i] + sizes[i]` of `columns` and `weights`.

    Zero weights pad each row to a whole number of vector lanes. A row of size `width` is dense: its k-th entry is
    column k. Value vectors must have `width` entries.
    """

    width: Size
    starts: Indices1
    sizes: Indices1
    columns: Indices1
    weights: Floats1
    saved = ["starts", "sizes", "columns", "weights"]

    def __init__(self, n_rows: int, width: int) -> None:
        self.width = width
        self.starts, self.sizes = np.zeros(n_rows, np.uint32), np.zeros(n_rows, np.uint32)
        self.columns, self.weights = np.zeros(0, np.uint32), np.zeros(0)

    def reserve(self, entries: int) -> None:
        self.weights, self.columns = grown(self.weights, entries), grown(self.columns, entries)

    @compiled
    def entries(self, row: int) -> range:
        start = as_int(self.starts[row])
        return range(start, start + as_int(self.sizes[row]))

    @compiled
    def gather(self, x: Floats1, row: int, k: int) -> Any:
        """`x` at the columns of the row's entries k to k + LANES."""
        if self.sizes[row] == self.width:
            return load(x, k)
        j = self.starts[row] + k
        return pack(x[self.columns[j]], x[self.columns[j + 1]], x[self.columns[j + 2]], x[self.columns[j + 3]])

    @compiled
    def dot_using(self, weights: Floats1, start: int, row: int, x: Floats1) -> float:
        """`dot`, with the row's weights replaced by those from `weights[start]` on."""
        size = as_int(self.sizes[row])
        if size == 0:
            return 0.0
        # The two commonest rows get straight code: a short sparse one, and a dense one with two sums in flight.
        lanes, k = load(weights, start) * self.gather(x, row, 0), LANES
        if size == self.width:
            other = pack(0.0, 0.0, 0.0, 0.0)
            while k + LANES < size:
                other = other + load(weights, start + k) * load(x, k)
                lanes = lanes + load(weights, start + k + LANES) * load(x, k + LANES)
                k += 2 * LANES
            lanes = lanes + other
        while k < size:
            lanes = lanes + load(weights, start + k) * self.gather(x, row, k)
            k += LANES
        return total(lanes)

    @compiled
    def dot(self, row: int, x: Floats1) -> float:
        """The sum of weight * x."""
        return self.dot_using(self.weights, as_int(self.starts[row]), row, x)

    @compiled
    def dot_each(self, rows: Indices1, x: Floats1, out: Floats1) -> None:
        """`dot` of several rows, to the same bits. Two dense ones at a time share their reads of x."""
        i, width, weights = 0, self.width, self.weights
        while i < len(rows):
            if i + 1 < len(rows) and self.sizes[rows[i]] == self.sizes[rows[i + 1]] == width:
                one, two = as_int(self.starts[rows[i]]), as_int(self.starts[rows[i + 1]])
                a, b, k = load(weights, one) * load(x, 0), load(weights, two) * load(x, 0), LANES
                c = d = pack(0.0, 0.0, 0.0, 0.0)
                while k + LANES < width:
                    near, far = load(x, k), load(x, k + LANES)
                    c, d = c + load(weights, one + k) * near, d + load(weights, two + k) * near
                    a, b = a + load(weights, one + k + LANES) * far, b + load(weights, two + k + LANES) * far
                    k += 2 * LANES
                a, b = a + c, b + d
                if k < width:
                    a, b = a + load(weights, one + k) * load(x, k), b + load(weights, two + k) * load(x, k)
                out[i], out[i + 1], i = total(a), total(b), i + 2
            else:
                out[i], i = self.dot(rows[i], x), i + 1

    @compiled
    def scatter(self, row: int, x: Floats1, centre: float) -> float:
        """The sum of weight * (x - centre)^2."""
        lanes, k = pack(0.0, 0.0, 0.0, 0.0), 0
        while k < self.sizes[row]:
            deviation = self.gather(x, row, k) - pack(centre, centre, centre, centre)
            lanes = lanes + load(self.weights, self.starts[row] + k) * deviation * deviation
            k += LANES
        return total(lanes)

    @compiled
    def distance(self, row: int, x: Floats1, y: Floats1) -> float:
        """The sum of weight * (x - y)^2."""
        lanes, k = pack(0.0, 0.0, 0.0, 0.0), 0
        while k < self.sizes[row]:
            difference = self.gather(x, row, k) - self.gather(y, row, k)
            lanes = lanes + load(self.weights, self.starts[row] + k) * difference * difference
            k += LANES
        return total(lanes)

    def to_sparse(self) -> Any:
        """The weights as a SciPy CSR array."""
        from scipy.sparse import csr_array

        offsets = np.concatenate([[0], np.cumsum(self.sizes, dtype=np.int64)])
        positions = np.arange(offsets[-1]) - np.repeat(offsets[:-1], self.sizes)
        entries = np.repeat(self.starts, self.sizes) + positions
        columns = np.where(np.repeat(self.sizes == self.width, self.sizes), positions, self.columns[entries])
        matrix = csr_array((self.weights[entries], columns, offsets), shape=(len(self.sizes), self.width))
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix

    def fill(self, matrix: Any) -> None:
        """Take the rows of a SciPy CSR array. If it has too few, they repeat."""
        lengths = np.diff(matrix.indptr)
        dense = LANES * lengths >= self.width
        sizes = np.where(dense, self.width, lengths)
        offsets = np.append(0, np.cumsum((sizes + LANES - 1) // LANES * LANES))
        self.reserve(int(offsets[-1]))
        row = np.repeat(np.arange(len(lengths)), lengths)
        entries = offsets[row] + np.where(dense[row], matrix.indices, np.arange(matrix.nnz) - matrix.indptr[row])
        self.columns[entries], self.weights[entries] = matrix.indices, matrix.data
        self.starts.reshape(-1, len(sizes))[:], self.sizes.reshape(-1, len(sizes))[:] = offsets[:-1], sizes
