"""UCB-Q with a Bernstein bonus."""

from math import sqrt

from tabular_agents.core.multipliers import multiplier
from tabular_agents.model_free.optimism import OptimisticQLearner, presets_of
from tabular_agents.model_free.q_learning import hoeffding_bonus, increment, learning_rate, mix, variance
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.struct import Floats3


@formula
def bernstein_width(c1: float, c2: float, S: int, A: int, H: int, L: float, n: float, W: float) -> float:
    """c1 sqrt(H W L / n) + c2 sqrt(H^7 SA) L / n, where the caller has added the paper's H to the variance W."""
    return c1 * sqrt(H * L) * sqrt(W * (1 / n)) + c2 * sqrt(float(H) ** 7 * S * A) * L * (1 / n)


class UCBQBernstein(OptimisticQLearner):
    """Q-learning with a bonus that follows the variance W of its targets, also known as UCB-B.

    Jin, Allen-Zhu, Bubeck and Jordan (2018), "Is Q-learning provably efficient?", arXiv:1807.03765, Algorithm 2.
    The update was checked against the paper. With L = log(SAT / delta), Q carries a bonus of beta / 2, where

        beta = c min(sqrt(H (W + c_floor H) L / n) + c_low sqrt(H^7 SA) L / n, sqrt(H^3 L / n)).

    Args:
        delta: The probability of failure in L.
        bonus_scale: c. The paper leaves it open, and "paper" takes 1. The default is tuned, and has no guarantee.
        lower_order_scale: c_low, tuned too. At the paper's 1, the variance goes unused for the first H^4 SAL visits.
        variance_floor: c_floor, which is 1 as in the paper. It then drowns a variance that is well below H.
        margin_scale, optimistic_visits: Ours, and off: see `OptimisticQLearner`. "auto" is 0.7 and min(H, 20). The
            margin goes into each target, outside W.

    Differs from the paper: one constant serves both sides of the minimum. W is the variance of r + V', which
    covers random rewards, and its two sums are each divided by n first, which the paper's listing omits. Values start
    at H - h and V is clipped there, where the paper has H. Ties are broken at random. Unbounded noise multiplies the
    terms that stand for the range of the rewards by sqrt(1 + 4 noise^2).
    """

    presets = presets_of("lower_order_scale", variance_floor=1.0)

    lower_order_scale: float
    variance_floor: float
    least_variance: float
    target_sum: Floats3
    target_squares: Floats3
    beta: Floats3
    variance_decisions: int
    saved = ["target_sum", "target_squares", "beta", "variance_decisions"]

    def setup(
        self,
        delta: float,
        bonus_scale: float | str,
        lower_order_scale: float | str,
        variance_floor: float | str,
        margin_scale: float | str,
        optimistic_visits: int | str,
    ) -> None:
        self.set_confidence(delta, bonus_scale)
        self.set_margin(margin_scale, optimistic_visits, auto=0.7)
        self.lower_order_scale = multiplier("lower_order_scale", lower_order_scale, self.horizon)
        self.variance_floor = multiplier("variance_floor", variance_floor, self.horizon)
        self.least_variance = self.variance_floor * self.horizon * self.spread**2
        self.create_values()
        self.target_sum, self.target_squares, self.beta = (self.cell_table() for _ in range(3))
        self.fill_ceiling(self.q, self.v)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        n = self.visit(h, s, a)
        alpha, share = learning_rate(self.horizon, n), 1 / n
        target = reward + self.v[h + 1, s_next]
        self.target_sum[h, s, a] += target
        self.target_squares[h, s, a] += target * target
        w = variance(self.target_sum[h, s, a] * share, self.target_squares[h, s, a] * share)

        c, c_low, S, A, H = self.bonus_scale, self.lower_order_scale, self.n_states, self.most_actions, self.horizon
        bernstein = bernstein_width(c, c * c_low * self.spread, S, A, H, self.log, n, w + self.least_variance)
        hoeffding = hoeffding_bonus(c * self.spread, H, self.log, n)
        beta = min(bernstein, hoeffding)
        self.variance_decisions += bernstein < hoeffding

        target += self.margin(h, s, a, reward, s_next, n, target)
        self.q[h, s, a] = mix(self.q[h, s, a], target, alpha) + increment(beta, self.beta[h, s, a], alpha) / 2
        self.beta[h, s, a] = beta
        self.v[h, s] = min(H - h, self.best_value(h, s))

    @property
    def branch_counts(self) -> dict[str, int]:
        """How many updates each side of the minimum has decided."""
        return {"variance": self.variance_decisions, "hoeffding": self.steps_done - self.variance_decisions}
