"""A backward pass that skips the actions which provably cannot win."""

import math
from typing import Any

import numpy as np

from tabular_agents.maths.planner import Planner
from tabular_agents.maths.rows import highest
from tabular_agents.native.compiler import compiled, subroutine
from tabular_agents.native.instructions import flat, natural
from tabular_agents.native.lanes import LANES, block, maximum, minimum
from tabular_agents.native.struct import Floats1, Floats2, Indices1

_WORTHWHILE = 24
"""Stored successors per row from which testing an action costs less than evaluating it."""
_RECALLED = 3
"""The number of steps, before the last, at which V' still differs too unevenly from the one after it."""
_ROUNDING = 1e-9


class EliminatingPlanner(Planner):
    """A planner whose `index_rule` is a `CountBonus`: r + p.V', plus a bonus that does not depend on V'.

    From one V' to another, p.V' rises by at most the largest rise of any entry (MacQueen 1967). So a row's value at
    the step after bounds its present one, in a stationary model, and so does its value at this step of the last plan.
    Where the bound is below the best action's value, it stands in for Q. Values and policy are exactly those of the
    full pass.
    """

    ranks_blocks = True

    eliminates: bool
    leaders: Indices1
    """The row of each state's largest bound."""
    contested: Indices1
    rivals: Indices1
    owners: Indices1
    dots: Floats1
    bonuses: Floats1
    ceiling: Floats1
    """The bound on r + p.V', less the sum of the largest rises since the last step."""
    old_bounds: Floats2
    old_values: Floats2
    """For each of the recalled steps, the last plan's bounds and its V'."""
    saved = []

    def create_model(self, *, clipped: bool = True, monotone: bool = False) -> None:
        super().create_model(clipped=clipped, monotone=monotone)
        plain = not (self.row_stride or self.problem.masked or self._keeps_plans or self._extended or monotone)
        self.eliminates = plain and self.n_rows >= LANES
        self._create_bounds(0, 0)

    def _create_bounds(self, states: int, pairs: int) -> None:
        self.leaders, self.contested = (self.table(states, dtype=np.uint32) for _ in range(2))
        self.rivals, self.owners = (self.table(pairs, dtype=np.uint32) for _ in range(2))
        self.dots, self.bonuses, self.ceiling = (self.table(pairs) for _ in range(3))
        self.old_bounds, self.old_values = self.table(_RECALLED, pairs), self.table(_RECALLED, states)
        self.old_bounds[...] = math.inf

    @compiled
    def _is_worthwhile(self) -> bool:
        return self.eliminates and self.model.used >= _WORTHWHILE * self.n_rows

    @compiled
    def catch_up(self) -> bool:
        return self._is_worthwhile() or super().catch_up()

    @compiled
    def crowded(self) -> bool:
        return super().crowded() or (self._is_worthwhile() and len(self.ceiling) == 0)

    def make_room(self) -> None:
        super().make_room()
        if self.eliminates and self.model.used >= _WORTHWHILE * self.n_rows and not len(self.ceiling):
            self._create_bounds(self.n_states, self.n_rows)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        super().update(h, s, a, reward, s_next)
        for k in range(_RECALLED if len(self.ceiling) else 0):
            self.old_bounds[k, self.row(h, s, a)] = math.inf

    @compiled
    def _pass_backward(self) -> None:
        if self._is_worthwhile():
            self._prunes = self._pruned = False
            self._plan_by_elimination()
        else:
            super()._pass_backward()

    @subroutine
    def _plan_by_elimination(self) -> None:
        self.begin_episode()
        for row in range(self.n_rows):  # V_H = 0
            self.ceiling[row] = self.model.reward[row] if self.model.visits[row] > 0 else math.inf
        risen = 0.0
        for h in range(self.horizon - 1, -1, -1):
            self.begin_step(h)
            k = self.horizon - 2 - h
            if 0 <= k < _RECALLED:
                self._recall(natural(k), self.v[natural(h + 1)], risen)
            self._bound(h, risen + _ROUNDING * (1.0 + abs(risen)))
            self._challenge(h, self._evaluate_leaders(h, risen), risen)
            for row in range(self.n_rows if 0 <= k < _RECALLED else 0):
                self.old_bounds[natural(k), row] = self.ceiling[row] + risen
            v = self.v[h]
            for s in range(self.n_states):
                v[s] = self.clip(v[s], float(self.horizon - h))
            risen += self._largest_rise(v, self.v[h + 1], self.rest_reward)

    @compiled
    def _largest_rise(self, new: Floats1, old: Floats1, at_ending: float) -> float:
        for s in range(self.n_states):
            self.dots[s] = new[s] - old[s]
        ending = at_ending if self.model.n_outcomes > self.n_states else -math.inf
        return max(ending, highest(self.dots, 0, self.n_states))

    @subroutine
    def _recall(self, k: int, v_next: Floats1, risen: float) -> None:
        bounds, values = self.old_bounds[k], self.old_values[k]
        shift = self._largest_rise(v_next, values, 0.0) + _ROUNDING * (1.0 + abs(risen)) - risen
        for row in range(self.n_rows):
            self.ceiling[row] = min(self.ceiling[row], bounds[row] + shift)
        for s in range(self.n_states):
            values[s] = v_next[s]

    @subroutine
    def _bound(self, h: int, slack: float) -> None:
        rule: Any = self.index_rule
        q = flat(self.q[natural(h)])
        for first in range(0, self.n_rows, LANES):
            rows = block(min(first, self.n_rows - LANES))
            bonuses = self.bonuses[rows] = rule.bonus(natural(h), rows)
            q[rows] = self.ceiling[rows] + bonuses + slack

    @subroutine
    def _evaluate_leaders(self, h: int, risen: float) -> int:
        """List the states in which another action might win, and give their number."""
        q, v, count = flat(self.q[natural(h)]), self.v[natural(h)], 0
        for s in range(self.n_states):
            leader, first, second = natural(s * self.n_actions), -math.inf, -math.inf
            for row in range(leader, leader + self.n_actions):
                leader = row if q[row] > first else leader
                first, second = maximum(first, q[row]), maximum(second, minimum(first, q[row]))
            self.leaders[s], v[s] = leader, second
        self.model.dot_each(self.leaders, self.v[natural(h + 1)], self.dots)
        for s in range(self.n_states):
            row, rival = self.leaders[s], v[s]
            value = v[s] = q[row] = self._evaluate(h, row, self.dots[s], risen)
            self.contested[count], count = s, natural(count + (rival >= value))
        return count

    @subroutine
    def _challenge(self, h: int, contested: int, risen: float) -> None:
        q, v, count = flat(self.q[natural(h)]), self.v[natural(h)], 0
        for s in self.contested[:contested]:
            for row in range(natural(s * self.n_actions), (s + 1) * self.n_actions):
                self.rivals[count], self.owners[count] = row, s
                count = natural(count + ((q[row] >= v[s]) & (row != self.leaders[s])))
        self.model.dot_each(self.rivals[:count], self.v[natural(h + 1)], self.dots)
        for i in range(count):
            row, s = self.rivals[i], self.owners[i]
            value = q[row] = self._evaluate(h, row, self.dots[i], risen)
            v[s] = max(v[s], value)

    @compiled
    def _evaluate(self, h: int, row: int, dot: float, risen: float) -> float:
        """The rank of a row, from the product of its counts and V'."""
        if self.model.visits[row] == 0:
            return self.index_rule.untried(h, row)
        value = self.model.reward[row] + dot * self.model.inverse[row]
        self.ceiling[row] = value - risen
        return value + self.bonuses[row]

    def _spares_q(self) -> bool:
        return self._spares or self.eliminates

    @compiled
    def _lacks_q(self, h: int, s: int) -> bool:
        return self._is_worthwhile() or super()._lacks_q(h, s)
