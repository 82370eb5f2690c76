"""How a backward pass goes through the states of one step. Each sweep gives the same values, but for rounding."""

from typing import Any

import numpy as np

from tabular_agents.maths.rows import highest
from tabular_agents.native.compiler import compiled, formula, subroutine
from tabular_agents.native.instructions import as_int, flat, natural
from tabular_agents.native.lanes import LANES, block, largest
from tabular_agents.native.struct import Indices1, Struct

_FEW = 64


@formula
def _keep_until(h: int, items: Indices1, steps: Indices1, count: int) -> int:
    """Close up a list to the items whose step is at most h, and give their number."""
    kept = 0
    for i in range(count):
        step = steps[i]
        items[kept], steps[kept] = items[i], step
        kept = natural(kept + (step <= h))
    return kept


class Sweep(Struct):
    """Every state, one row at a time."""

    saved = []

    def always_list(self) -> None:
        """Rows are so costly that it pays to sort them out even in the smallest model."""

    @compiled
    def is_ready(self, agent: Any) -> bool:
        """False means that `make_room` must come first."""
        return True

    @compiled
    def back_up(self, agent: Any, h: int) -> None:
        for s in range(agent.n_states):
            agent._conclude(h, s, agent.score(h, s))


class SparingSweep(Sweep):
    """Leaves out a state that has `deciding_actions`, and as many as at the last plan.

    Its value and its policy then stand. Only the Q of its other actions goes out of date.
    Before its `_first_step`, a state may be left out too, or be given values that mean nothing.
    """

    deciding: Indices1
    """Their number, by row // A."""
    states: Indices1
    first_steps: Indices1
    deepest: int
    """The latest of them."""
    n_states: int
    pairs: Indices1
    """Those of the `states` that are to be ranked one by one, as s A + a."""
    n_pairs: int
    fixed: bool
    """Whether the lists always hold everything, since they would serve too few backups to repay their making."""

    def __init__(self, agent: Any) -> None:
        self.deciding = agent.table(agent.n_rows // agent.n_actions, dtype=np.uint32)
        self.states, self.first_steps = (agent.table(agent.n_states, dtype=np.uint32) for _ in range(2))
        self.pairs = agent.table(agent.n_states * agent.n_actions, dtype=np.uint32)
        self.fixed = agent.q.size * len(self.pairs) < _FEW * agent.n_rows and not agent.problem.masked
        if self.fixed:
            self.n_states, self.n_pairs = len(self.states), len(self.pairs)
            self.states[:], self.pairs[:] = range(self.n_states), range(self.n_pairs)

    def always_list(self) -> None:
        self.fixed = False

    @compiled
    def back_up(self, agent: Any, h: int) -> None:
        if not self.fixed and (agent.row_stride or h == agent.horizon - 1):
            self._list_work(agent, h)
        if agent._can_prune() and h < self.deepest:
            self._drop_deeper(h)
        self._back_up_listed(agent, natural(h))

    @subroutine
    def _drop_deeper(self, h: int) -> None:
        """A test inside the loops that score would keep the compiler from moving their constants out."""
        self.n_states = _keep_until(h, self.states, self.first_steps, self.n_states)

    @subroutine
    def _list_work(self, agent: Any, h: int) -> None:
        self._clear()
        self.deepest = 0
        pair, first = 0, natural(h * agent.n_states if agent.row_stride else 0)
        for s in range(agent.n_states):
            before, self.deciding[first + s] = self.deciding[first + s], agent.deciding_actions(h, s)
            if before == 0 or before != self.deciding[first + s]:
                self._list_state(agent, s, pair, 0 if self.deciding[first + s] else agent._first_step(s))
                pair = max(pair, s * agent.n_actions)
                while pair < (s + 1) * agent.n_actions:
                    wanted = agent.can_play(h, s, pair - s * agent.n_actions)
                    pair = self._list_pair(agent, h, pair) if wanted else pair + 1

    @compiled
    def _clear(self) -> None:
        self.n_states = self.n_pairs = 0

    @compiled
    def _list_state(self, agent: Any, s: int, listed: int, first_step: int) -> None:
        """The pairs before `listed` are on the lists already."""
        self.states[natural(self.n_states)], self.first_steps[natural(self.n_states)] = s, first_step
        self.n_states, self.deepest = self.n_states + 1, max(self.deepest, first_step)

    @compiled
    def _list_pair(self, agent: Any, h: int, pair: int) -> int:
        """Give the next pair that is not listed along with it."""
        self.pairs[natural(self.n_pairs)] = pair
        self.n_pairs += 1
        return pair + 1

    @compiled
    def _back_up_listed(self, agent: Any, h: int) -> None:
        self._score_pairs(agent, h)
        self._conclude(agent, h)

    @compiled
    def _score_pairs(self, agent: Any, h: int) -> None:
        for i in range(self.n_pairs):
            agent.score_pair(natural(h), as_int(self.pairs[i]))

    @compiled
    def _conclude(self, agent: Any, h: int) -> None:
        q, n = flat(agent.q[h]), agent.n_actions
        for i in range(self.n_states):
            s = as_int(self.states[i])
            agent._conclude(h, s, agent.best_value(h, s) if agent._masked() else highest(q, s * n, n))


class BlockSweep(SparingSweep):
    """Ranks four rows at a time where the agent `holds_block`. They may belong to different states."""

    firsts: Indices1
    """The first pair of each block to rank."""
    block_steps: Indices1
    """The least of the first steps of each block's states."""
    n_blocks: int

    def __init__(self, agent: Any) -> None:
        super().__init__(agent)
        self.firsts, self.block_steps = (agent.table(len(self.pairs) // LANES, dtype=np.uint32) for _ in range(2))

    @compiled
    def is_ready(self, agent: Any) -> bool:
        return self.fixed or agent.catch_up()

    @compiled
    def _clear(self) -> None:
        self.n_states = self.n_pairs = self.n_blocks = 0

    @subroutine
    def _drop_deeper(self, h: int) -> None:
        super()._drop_deeper(h)
        self.n_blocks = _keep_until(h, self.firsts, self.block_steps, self.n_blocks)

    @compiled
    def _list_state(self, agent: Any, s: int, listed: int, first_step: int) -> None:
        super()._list_state(agent, s, listed, first_step)
        if listed > s * agent.n_actions:  # it begins in the last block
            last = natural(self.n_blocks - 1)
            self.block_steps[last] = min(as_int(self.block_steps[last]), first_step)

    @compiled
    def _list_pair(self, agent: Any, h: int, pair: int) -> int:
        row = natural(h * agent.row_stride + pair)
        first = pair - row % LANES
        if not (0 <= first <= len(self.pairs) - LANES and agent.holds_block(row // LANES)):
            return super()._list_pair(agent, h, pair)
        self.firsts[natural(self.n_blocks)] = first
        self.block_steps[natural(self.n_blocks)] = self.first_steps[natural(self.n_states - 1)]
        self.n_blocks += 1
        return first + LANES

    @compiled
    def _back_up_listed(self, agent: Any, h: int) -> None:
        blocks_are_states = agent.n_actions == LANES and self.n_pairs == 0 and not agent._masked()
        for i in range(self.n_blocks):
            values = agent.score_pair(h, block(self.firsts[i]))
            if blocks_are_states:
                agent._conclude(h, natural(self.firsts[i]) // LANES, largest(values))
        if self.n_pairs:
            self._score_pairs(agent, h)
        if not blocks_are_states:
            self._conclude(agent, h)
