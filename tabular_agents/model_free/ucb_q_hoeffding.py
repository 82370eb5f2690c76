"""UCB-Q with a Hoeffding bonus."""

from tabular_agents.model_free.optimism import OptimisticQLearner, presets_of
from tabular_agents.model_free.q_learning import hoeffding_bonus, increment, learning_rate, mix, simplified_bonus
from tabular_agents.native.compiler import compiled
from tabular_agents.native.struct import Formula
from tabular_envs import checks


class UCBQHoeffding(OptimisticQLearner):
    """Q-learning with a Hoeffding bonus, also known as UCB-H and OptQL.

    Jin, Allen-Zhu, Bubeck and Jordan (2018), "Is Q-learning provably efficient?", arXiv:1807.03765, Algorithm 1.
    The update was checked against the paper.

    Args:
        bonus: "hoeffding" adds c sqrt(H^3 L / n) to each target, with L = log(SAT / delta). With "simplified", as in
            Ménard et al. (2021), Q is the average of the bare targets plus min(c / sqrt(n) + (H - h) / n, H - h).
        delta: The probability of failure in L.
        bonus_scale: c. The paper leaves it open, and "paper" takes 1. The default is tuned, and has no guarantee.
        margin_scale, optimistic_visits: Ours, and off: see `OptimisticQLearner`. "auto" is 1 and min(H, 10).

    Differs from the paper: values start at H - h and V is clipped there, where the paper has H. Ties are broken at
    random. Rewards may be random, and unbounded noise multiplies c by sqrt(1 + 4 noise^2), or adds 4 c noise / sqrt(n)
    to the simplified bonus.
    """

    presets = presets_of(bonus="hoeffding")

    step_bonus: Formula
    """What is added to the n-th target."""

    def setup(
        self,
        bonus: str,
        delta: float,
        bonus_scale: float | str,
        margin_scale: float | str,
        optimistic_visits: int | str,
    ) -> None:
        self.step_bonus = UCBQHoeffding._hoeffding
        if checks.choice("bonus", bonus, ["hoeffding", "simplified"]) == "simplified":
            self.refuse_unused("delta", reason="bonus='simplified' has no such term")
            self.step_bonus = UCBQHoeffding._simplified
        self.set_confidence(delta, bonus_scale)
        self.set_margin(margin_scale, optimistic_visits, auto=1.0, auto_visits=10)
        self.create_values()
        self.fill_ceiling(self.q, self.v)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        n = self.visit(h, s, a)
        target = reward + self.v[h + 1, s_next]
        bonus = self.step_bonus(self, h, n) + self.margin(h, s, a, reward, s_next, n, target)
        self.q[h, s, a] = mix(self.q[h, s, a], target + bonus, learning_rate(self.horizon, n))
        self.v[h, s] = min(self.horizon - h, self.best_value(h, s))

    @compiled
    def _hoeffding(self, h: int, n: float) -> float:
        return hoeffding_bonus(self.bonus_scale * self.spread, self.horizon, self.log, n)

    @compiled
    def _simplified(self, h: int, n: float) -> float:
        c, H, alpha = self.bonus_scale, self.horizon, learning_rate(self.horizon, n)
        before = simplified_bonus(c, H, h, max(n - 1, 1.0), self.noise)
        return increment(simplified_bonus(c, H, h, n, self.noise), before, alpha) / alpha
