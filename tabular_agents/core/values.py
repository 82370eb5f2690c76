"""Agents that keep action values for each step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabular_agents.core.greedy import GreedyAgent
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.lanes import LANES, minimum
from tabular_agents.native.struct import Floats2, Floats3


@formula
def latest(new: float, old: float) -> float:
    return new


@formula
def smaller(new: float, old: float) -> float:
    return minimum(old, new)


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A snapshot that users cannot mistake for the agent's own table."""
    snapshot = np.array(array)
    snapshot.flags.writeable = False
    return snapshot


class ValueAgent(GreedyAgent):
    """Plays an available action of largest `q[h, s]`, with ties broken uniformly."""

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
    def _q(self, h: int, s: int, a: int) -> float:
        return self.q[h, s, a]

    @property
    def q_values(self) -> NDArray[np.float64]:
        """The index `[h, s, a]` that ranks actions in the current episode, in the environment's reward units."""
        self._complete_q()
        return self.in_reward_units(np.where(self.available_actions, self.q, -np.inf))

    def _complete_q(self) -> None:
        self._get_whole_plan()

    @property
    def values(self) -> NDArray[np.float64]:
        """The values `[h, s]` that the agent believes in, bonuses included, in the environment's reward units."""
        self._get_whole_plan()
        return self.in_reward_units(self.v[: self.horizon, : self.n_states])

    def in_reward_units(self, table: NDArray[np.float64]) -> NDArray[np.float64]:
        """Undo the rescaling of values indexed `[h, ...]`."""
        return read_only((table.T * self.reward_width + self.reward_low * np.arange(self.horizon, 0, -1)).T)
