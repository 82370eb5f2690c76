"""UCB-Q with a Hoeffding bonus."""

from tabular_agents.model_free.optimism import MARGIN, NO_MARGIN, OptimisticQLearner
from tabular_agents.model_free.q_learning import hoeffding_bonus, learning_rate, mix
from tabular_agents.native.compiler import compiled


class UCBQHoeffding(OptimisticQLearner):
    """Q-learning with a Hoeffding bonus, also known as UCB-H and OptQL.

    Jin, Allen-Zhu, Bubeck and Jordan (2018), "Is Q-learning provably efficient?", arXiv:1807.03765, Algorithm 1.
    The update was checked against the paper. The bonus is c sqrt(H^3 L / n), with L = log(SAT / delta).

    Args:
        delta: The probability of failure in L.
        bonus_scale: c. The paper leaves it open, and "paper" takes 1. The practical "auto" is 0.5 / H^1.5.
        margin_scale, optimistic_visits: As in `OptimisticQLearner`, and 0 in the paper. "auto" is 1 and min(H, 10).

    Differs from the paper: the practical preset adds that margin to the bonus. For SAT >= 3, their sum is below the
    paper's bonus at c = 1. Values start at H - h and V is clipped there, where the paper has H. Ties are broken at
    random. Rewards may be random, and unbounded noise multiplies c by sqrt(1 + 4 noise^2).
    """

    presets = {
        "practical": {"delta": 0.05, "bonus_scale": "auto", **MARGIN},
        "paper": {"delta": 0.05, "bonus_scale": 1.0, **NO_MARGIN},
    }

    def setup(
        self, delta: float, bonus_scale: float | str, margin_scale: float | str, optimistic_visits: int | str
    ) -> None:
        self.set_confidence(delta, bonus_scale, auto=0.5 / self.horizon**1.5)
        self.set_margin(margin_scale, optimistic_visits, auto=1.0, auto_visits=10)
        self.create_values()
        self.fill_ceiling(self.q, self.v)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        n = self.visit(h, s, a)
        target = reward + self.v[h + 1, s_next]
        bonus = hoeffding_bonus(self.bonus_scale * self.spread, self.horizon, self.log, n)
        bonus += self.margin(h, s, a, reward, s_next, n, target)
        self.q[h, s, a] = mix(self.q[h, s, a], target + bonus, learning_rate(self.horizon, n))
        self.v[h, s] = min(self.horizon - h, self.best_value(h, s))
