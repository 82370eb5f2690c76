"""The step size, the bonuses and the bookkeeping that the Q-learning agents share.

Steps are h = 0..H-1 and rewards lie in [0, 1]. n counts the visits to (h, s, a), the current one included.
"""

import math

from tabular_agents.core.learner import no, yes
from tabular_agents.core.values import ValueAgent
from tabular_agents.native import sources
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.struct import Floats3, Formula


@formula
def learning_rate(horizon: int, n: float) -> float:
    """alpha_n = (H + 1) / (H + n), which puts most of the weight on the last n / H visits (Jin et al. 2018)."""
    return (horizon + 1) / (horizon + n)


@formula
def mix(old: float, new: float, weight: float) -> float:
    """Move a running average toward a sample."""
    return (1 - weight) * old + weight * new


@formula
def variance(mean: float, mean_square: float) -> float:
    """The variance, which rounding must not make negative."""
    return max(0.0, mean_square - mean * mean)


@formula
def increment(width: float, old_width: float, alpha: float) -> float:
    """What to add to an average with step size alpha, so that its built-in bonus goes from `old_width` to `width`."""
    return width - (1 - alpha) * old_width


@formula
def three_quarters(x: float) -> float:
    """x^(3/4), by two square roots, which cost far less than a power."""
    root = math.sqrt(x)
    return root * math.sqrt(root)


@formula
def hoeffding_bonus(c: float, H: int, L: float, n: float) -> float:
    """c sqrt(H^3 L / n), from Jin, Allen-Zhu, Bubeck and Jordan (2018), Algorithm 1."""
    return c * H * math.sqrt(H * L) * math.sqrt(1 / n)


@formula
def simplified_bonus(c: float, H: int, h: int, n: float, noise: float) -> float:
    """From the experiments of Ménard, Domingues, Shang and Valko (2021), where c = 1 and there is no noise."""
    width = c * math.sqrt(1 / n)
    return min(width + (H - h) * (1 / n), H - h) + 4 * noise * width


class QLearner(ValueAgent):
    """Counts its visits, and changes only the entries that it visits."""

    visits: Floats3
    _learns_ahead: Formula
    saved = ["visits"]
    changes_locally = True
    draws_to_learn = False
    """Whether `update` takes random numbers."""

    def create_values(self) -> None:
        self.refuse_unused("step_dependent", reason="it always keeps a table for each step")
        super().create_values()
        self.visits = self.cell_table()
        self._learns_ahead = yes if sources.is_ours(type(self).__module__) and not self.draws_to_learn else no

    @compiled
    def _learn_ahead(self, h: int) -> None:
        """No later step of the episode reads what this one writes, so learning can overlap with play."""
        if self._learns_ahead():
            self._learn_step(h)
            self.trajectory.learnt = h + 1

    def cell_table(self) -> Floats3:
        """Zeros `[h, s, a]`."""
        return self.table(self.horizon, self.n_states, self.n_actions)

    @compiled
    def visit(self, h: int, s: int, a: int) -> float:
        """Count a visit, and return n."""
        n = self.visits[h, s, a] = self.visits[h, s, a] + 1
        return n

    @compiled
    def state_visits(self, h: int, s: int) -> float:
        total = 0.0
        for a in range(self.n_actions):
            total += self.visits[h, s, a]
        return total
