"""The largest mean of a value vector over a confidence set of distributions: an L1 ball, a box or a KL ball."""

import math

import numpy as np

from tabular_agents.maths.counts import Counts
from tabular_agents.native.compiler import compiled, subroutine
from tabular_agents.native.instructions import as_int, natural
from tabular_agents.native.struct import Floats1, Indices1, Struct


class Maximiser(Struct):
    """Maximises q.v over sets around a row's estimate p. Call `find_top` first, whenever v is new."""

    top: float
    in_order: bool
    order: Indices1
    """The outcomes by increasing value."""
    scratch: Floats1
    """Zero between calls."""

    def __init__(self, width: int) -> None:
        self.order, self.scratch = np.arange(width, dtype=np.uint32), np.zeros(width)

    @compiled
    def find_top(self, counts: Counts, v: Floats1) -> None:
        top = v[0]
        for s in range(1, counts.n_outcomes):
            top = max(top, v[s])
        self.top, self.in_order = top, False

    @subroutine
    def _sort(self, counts: Counts, v: Floats1) -> None:
        """Shell sort, which is quick when little has changed. Ties go by state, so the result depends on v alone."""
        order, gap = self.order, 1
        while gap < counts.n_outcomes // 27:
            gap = 3 * gap + 1
        while gap > 0:
            for i in range(gap, counts.n_outcomes):
                s, j = order[i], natural(i)
                while j >= gap:
                    before = order[natural(j - gap)]
                    if not (v[before] > v[s] or (v[before] == v[s] and before > s)):
                        break
                    order[j], j = before, natural(j - gap)
                order[j] = s
            gap //= 3
        self.in_order = True

    @compiled
    def l1(self, counts: Counts, row: int, v: Floats1, radius: float) -> float:
        """Over |q - p|_1 <= radius: half the radius moves from the worst successors to the best state."""
        if radius >= 2.0:
            return self.top
        to_move, gain = radius / 2 * counts.visits[row], 0.0
        if as_int(counts.sizes[row]) ** 2 <= counts.width:  # so few successors that a search beats walking all states
            emptied = -math.inf
            while to_move > 0.0 and emptied < self.top:
                worst, held = self.top, 0.0
                for j in counts.entries(row):
                    worst = min(worst, v[counts.columns[j]] if v[counts.columns[j]] > emptied else worst)
                for j in counts.entries(row):
                    held += counts.weights[j] if v[counts.columns[j]] == worst else 0.0
                gain += min(held, to_move) * (self.top - worst)
                to_move, emptied = to_move - held, worst
        else:
            if not self.in_order:
                self._sort(counts, v)
            self._spread_out(counts, row, counts.weights)
            for s in self.order[: counts.n_outcomes]:
                held = self._at(counts, row, counts.weights, s)
                gain += min(held, to_move) * (self.top - v[s])
                to_move -= held
                if to_move <= 0.0:
                    break
            self._tidy(counts, row)
        return (counts.dot(row, v) + gain) * counts.inverse[row]

    @compiled
    def box(
        self, counts: Counts, row: int, v: Floats1, low: Floats1, extra: Floats1, room: float, free: float
    ) -> float:
        """Over low <= q <= low + room + extra, where `low` and `extra` lie alongside the counts, and are 0 elsewhere.

        `free`, which is 1 - sum(low), goes to the best states.
        """
        value = counts.dot_using(low, counts.starts[row], row, v)
        if not self.in_order:
            self._sort(counts, v)
        self._spread_out(counts, row, extra)
        for i in range(counts.n_outcomes - 1, -1, -1):
            s = self.order[i]
            fits = room + self._at(counts, row, extra, s)
            value += min(fits, free) * v[s]
            free -= fits
            if free <= 0.0:
                break
        self._tidy(counts, row)
        return value

    @compiled
    def kl(self, counts: Counts, row: int, v: Floats1, radius: float) -> float:
        """Over KL(p || q) <= radius, through the dual (Filippi, Cappé and Garivier 2010).

        With m the best value among the seen successors and d = 1 + (m - v) / x, every x >= top - m gives the upper
        bound m + x - x exp(p.ln d - radius). Newton's method on ln x finds the least, so stopping early is safe.
        """
        best, worst = -math.inf, math.inf
        for j in counts.entries(row):
            if counts.weights[j] > 0.0:
                best, worst = max(best, v[counts.columns[j]]), min(worst, v[counts.columns[j]])
        mean = counts.expect(row, v)
        if radius < 1e-14 or self.top - worst < 1e-12:
            return mean
        low, high = max(self.top - best, 1e-12 * (self.top - worst)), (best - worst) / math.sqrt(8 * radius)
        x = max(low, min(math.sqrt(counts.variance(row, v, mean) / (2 * radius)), high))
        floor, log_d = low, 0.0
        for _ in range(60):
            log_d, first, second = self._dual_moments(counts, row, v, best, x)
            excess = log_d + math.log(first) - radius  # KL(p || q) - radius, for q proportional to p / d
            if abs(excess) < 1e-4 * radius or (excess < 0.0 and x == floor) or high <= low:
                break
            low, high = (x, high) if excess > 0.0 else (low, x)
            stepped = x * math.exp(-excess / (first - second / first))
            if low < stepped < high:
                x = stepped
            else:  # the floor may be the answer, so try it once before bisecting
                x = floor if low == floor and x > floor and stepped <= floor else math.sqrt(low * high)
                low = max(low, np.nextafter(floor, math.inf))
        else:
            log_d = self._dual_moments(counts, row, v, best, x)[0]
        return max(mean, min(self.top, best - x * math.expm1(log_d - radius)))

    @subroutine
    def _dual_moments(self, counts: Counts, row: int, v: Floats1, best: float, x: float) -> tuple[float, float, float]:
        """The means of ln d, 1 / d and 1 / d^2."""
        log_d = first = second = 0.0
        for j in counts.entries(row):
            if counts.weights[j] > 0.0:
                p, shrink = counts.weights[j] * counts.inverse[row], x / (x + (best - v[counts.columns[j]]))
                log_d -= p * math.log(shrink) if shrink < 1.0 else 0.0
                first += p * shrink
                second += p * shrink * shrink
        return log_d, first, second

    @compiled
    def _spread_out(self, counts: Counts, row: int, entries: Floats1) -> None:
        """Let `_at` look up by state the row's part of an array that lies alongside the counts."""
        if counts.sizes[row] != counts.width:
            for j in counts.entries(row):
                self.scratch[counts.columns[j]] = entries[j]

    @compiled
    def _at(self, counts: Counts, row: int, entries: Floats1, s: int) -> float:
        return entries[counts.starts[row] + s] if counts.sizes[row] == counts.width else self.scratch[s]

    @compiled
    def _tidy(self, counts: Counts, row: int) -> None:
        if counts.sizes[row] != counts.width:
            for j in counts.entries(row):
                self.scratch[counts.columns[j]] = 0.0
