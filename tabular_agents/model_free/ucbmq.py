"""Upper-confidence-bound momentum Q-learning."""

from math import e, log, sqrt

from tabular_agents.core.multipliers import multiplier
from tabular_agents.model_free.optimism import OptimisticQLearner, presets_of
from tabular_agents.model_free.q_learning import learning_rate, mix, simplified_bonus, variance
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.struct import Floats3, Floats4, Formula
from tabular_envs import checks


@formula
def theorem_bonus(
    H: int, zeta: float, log_K: float, n: float, W: float, D: float, spread: float, c_low: float
) -> float:
    """W is the variance of the targets, and D the sum of the momentum terms."""
    return 2 * sqrt(W * zeta / n) + c_low * (53 * spread * H**3 * zeta * log_K + D / (H * log_K)) / n


class UCBMQ(OptimisticQLearner):
    """Averages all its targets alike, and cancels the bias of the stale ones with a momentum term.

    Ménard, Domingues, Shang and Valko (2021), "UCB momentum Q-learning: correcting the bias without forgetting",
    arXiv:2103.01312. Each (h, s, a) keeps a vector over next states, so memory is S^2 AH and a step costs S + A.

    The update and both bonuses were checked against the paper.

    Args:
        bonus: "bernstein" is the theorem's, c (2 sqrt(W zeta / n) + c_low (53 H^3 zeta log K + D / (H log K)) / n).
            There, W is the targets' variance, D sums the momentum terms, and zeta = log(32 e HSA (2K + 1) / delta).
            "simple" is min(c / sqrt(n) + (H - h) / n, H - h), which the authors' experiments use with c = 1.
        delta: The probability of failure in zeta.
        bonus_scale, lower_order_scale: c and c_low, which are 1 in the paper. The defaults are tuned, and have no
            guarantee.
        margin_scale, optimistic_visits: Ours, and off: see `OptimisticQLearner`. The margin is that of the estimate.
            "auto" is 2.5 / sqrt(H), as this agent averages all n targets, and min(H, 20).

    Differs from the paper: values start at H - h, where the paper has H. The reward is sampled, and is part of W.
    log K is at least 1. Ties are broken at random. Unbounded noise adds 4 c noise / sqrt(n) to the simple bonus, and
    multiplies the theorem's H^3 term by sqrt(1 + 4 noise^2).
    """

    presets = presets_of("lower_order_scale", bonus="bernstein")

    estimate: Floats3
    """The paper's Q. Our `q` is its upper bound, Q plus the bonus."""
    past_values: Floats4
    """`[h, s, a, s_next]`: a weighted mean of V[h + 1] over past visits. The first visit erases what it starts as."""
    bonus: Formula
    # For the theorem's bonus.
    lower_order_scale: float
    zeta: float
    log_budget: float
    target_sum: Floats3
    target_squares: Floats3
    momentum_sum: Floats3
    saved = ["estimate", "past_values", "target_sum", "target_squares", "momentum_sum"]

    def setup(
        self,
        bonus: str,
        delta: float,
        bonus_scale: float | str,
        lower_order_scale: float | str,
        margin_scale: float | str,
        optimistic_visits: int | str,
    ) -> None:
        bernstein = checks.choice("bonus", bonus, ["simple", "bernstein"]) == "bernstein"
        self.bonus = UCBMQ.bernstein if bernstein else UCBMQ.simple
        self.set_confidence(delta, bonus_scale)
        self.lower_order_scale = multiplier("lower_order_scale", lower_order_scale, self.horizon)
        self.set_margin(margin_scale, optimistic_visits, auto=2.5 / sqrt(self.horizon))
        if not bernstein:
            self.refuse_unused("delta", "lower_order_scale", reason="bonus='simple' has no such term")
        self.create_values()
        self.estimate = self.cell_table()
        self.past_values = self.table(*self.q.shape, self.v.shape[1])
        shape = self.q.shape if bernstein else (0, 0, 0)
        self.target_sum, self.target_squares, self.momentum_sum = (self.table(*shape) for _ in range(3))
        self.fill_ceiling(self.q, self.v)

    @compiled
    def plan(self) -> None:
        if self.budget() != self.logged_budget:
            super().plan()
            self.zeta = self.log + log(32 * e * (2 + 1 / self.budget()))
            self.log_budget = max(1.0, log(self.budget()))

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        n = self.visit(h, s, a)
        alpha, share = learning_rate(self.horizon, n), 1 / n
        past, latest = self.past_values[h, s, a], self.v[h + 1]
        target = reward + latest[s_next]
        momentum = (alpha - share) * (past[s_next] - latest[s_next])  # alpha - 1/n is the paper's gamma
        self.estimate[h, s, a] = mix(self.estimate[h, s, a], target, share) - momentum
        for x in range(len(past)):
            past[x] = mix(past[x], latest[x], alpha)

        bonus = self.bonus(self, h, s, a, n, target, momentum)
        bonus += self.margin(h, s, a, reward, s_next, n, self.estimate[h, s, a])
        self.q[h, s, a] = self.estimate[h, s, a] + bonus
        self.v[h, s] = max(0.0, min(self.v[h, s], self.best_value(h, s)))

    @compiled
    def simple(self, h: int, s: int, a: int, n: float, target: float, momentum: float) -> float:
        return simplified_bonus(self.bonus_scale, self.horizon, h, n, self.noise)

    @compiled
    def bernstein(self, h: int, s: int, a: int, n: float, target: float, momentum: float) -> float:
        self.target_sum[h, s, a] += target
        self.target_squares[h, s, a] += target * target
        self.momentum_sum[h, s, a] += n * momentum
        w = variance(self.target_sum[h, s, a] / n, self.target_squares[h, s, a] / n)
        D, c, c_low = self.momentum_sum[h, s, a], self.bonus_scale, self.lower_order_scale
        return c * theorem_bonus(self.horizon, self.zeta, self.log_budget, n, w, D, self.spread, c_low)
