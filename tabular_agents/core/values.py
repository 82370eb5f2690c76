"""Agents that keep action values and play the best action."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabular_agents.core.agent import Agent
from tabular_agents.core.faults import NotANumberError
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.instructions import LANES
from tabular_agents.native.struct import Floats1, Floats2, Floats3


@formula
def latest(new: float, old: float) -> float:
    return new


@formula
def smaller(new: float, old: float) -> float:
    return min(new, old)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A snapshot that users cannot mistake for the agent's own table."""
    snapshot = np.array(array)
    snapshot.flags.writeable = False
    return snapshot


class ValueAgent(Agent):
    """Plays an action of largest `q[h, s]`, with ties broken uniformly."""

    q: Floats3
    v: Floats2

    def setup(self, *args: Any, **options: Any) -> None:
        self.create_values()

    def create_values(self) -> None:
        """Create `q` and `v`, at zero."""
        self.q = self.table(self.horizon, self.n_states, self.n_actions)
        self.v = self.state_table()

    def state_table(self) -> Floats2:
        """Values `[h, s]`, at zero, with a row for step H and a column `n_states` for the known value of having ended.

        Rows are padded with zeros to a whole number of vector lanes.
        """
        values = self.table(self.horizon + 1, (self.n_states + LANES) // LANES * LANES)
        values[:, self.n_states] = self.rest_reward * np.arange(self.horizon, -1, -1)
        return values

    def fill_ceiling(self, *tables: NDArray[np.float64]) -> None:
        """Set tables indexed `[h, s, ...]` to H - h, the largest possible return."""
        for table in tables:
            table[: self.horizon, : self.n_states].T[...] = np.arange(self.horizon, 0, -1)

    @compiled
    def best_value(self, h: int, s: int) -> float:
        best = self.q[h, s, 0]
        for a in range(1, self.n_actions):
            best = max(best, self.q[h, s, a])
        return best

    @compiled
    def greedy(self, h: int, s: int) -> int:
        """An action of largest `q[h, s]`. It draws a random number only if there is a tie."""
        best, first, last = self.q[h, s, 0], 0, 0
        unordered = best != best
        for a in range(1, self.n_actions):
            value = self.q[h, s, a]
            unordered |= value != value
            first = a if value > best else first
            last = a if value >= best else last
            best = max(best, value)
        if unordered:
            raise NotANumberError("an action's value is NaN")
        if first == last:
            return first
        ties = 0
        for a in range(first, last + 1):
            ties += self.q[h, s, a] == best
        skipped = self.rng.below(ties)
        for a in range(first, last):
            skipped -= self.q[h, s, a] == best
            if skipped < 0:
                return a
        return last

    @compiled
    def weigh_greedy(self, h: int, s: int, probabilities: Floats1) -> None:
        best, ties = self.best_value(h, s), 0.0
        for a in range(self.n_actions):
            tied = probabilities[a] = 1.0 if self.q[h, s, a] == best else 0.0
            ties += tied
        if ties > 1.0:
            for a in range(self.n_actions):
                probabilities[a] *= 1.0 / ties

    @compiled
    def choose(self, h: int, s: int) -> int:
        return self.greedy(h, s)

    @compiled
    def weigh(self, h: int, s: int, probabilities: Floats1) -> None:
        self.weigh_greedy(h, s, probabilities)

    @property
    def q_values(self) -> NDArray[np.float64]:
        """The index `[h, s, a]` that ranks actions in the current episode, in the environment's reward units."""
        self._get_ready()
        return self.in_reward_units(self.q)

    @property
    def values(self) -> NDArray[np.float64]:
        """The values `[h, s]` that the agent believes in, bonuses included, in the environment's reward units."""
        self._get_ready()
        return self.in_reward_units(self.v[: self.horizon, : self.n_states])

    def in_reward_units(self, table: NDArray[np.float64]) -> NDArray[np.float64]:
        """Undo the rescaling of values indexed `[h, ...]`."""
        return read_only((table.T * self.reward_width + self.reward_low * np.arange(self.horizon, 0, -1)).T)
