"""Q-EarlySettled-Advantage."""

from math import sqrt

import numpy as np

from tabular_agents.core.multipliers import multiplier
from tabular_agents.model_free.optimism import OptimisticQLearner, presets_of
from tabular_agents.model_free.q_learning import (
    hoeffding_bonus,
    increment,
    learning_rate,
    mix,
    three_quarters,
    variance,
)
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.struct import Bools2, Floats2, Floats3


@formula
def reference_bonus(c: float, H: int, L: float, n: float, W_ref: float, W_adv: float) -> float:
    """c sqrt(L / n) (sqrt(W_ref) + sqrt(H W_adv)), the paper's B^R."""
    return c * sqrt(L) * sqrt(1 / n) * (sqrt(W_ref) + sqrt(H * W_adv))


@formula
def lower_order_bonus(c: float, H: int, L: float, n: float) -> float:
    """c H^2 L / n^(3/4)."""
    return c * H**2 * L * three_quarters(1 / n)


class QEarlySettledAdvantage(OptimisticQLearner):
    """Reference-advantage Q-learning whose reference is frozen as soon as a lower bound shows it within 1 of V*.

    Li, Shi, Chen, Gu and Chi (2021), "Breaking the sample complexity barrier to regret-optimal model-free
    reinforcement learning", arXiv:2110.04645. Three learners share each transition: an upper and a lower bound with
    the bonus c sqrt(H^3 L / n), where L = log(SAT / delta), and a reference-advantage upper bound with the bonus

        c c_var sqrt(L / n) (sqrt(W_ref) + sqrt(H W_adv)), and c c_low H^2 L / n^(3/4) in each target,

    with W for a variance. Q is the lowest upper bound so far.

    The update was checked against the paper.

    Args:
        delta: The probability of failure in L.
        bonus_scale: c. The paper leaves it open, and "paper" takes 1. The default is tuned, and has no guarantee.
        lower_order_scale: c_low, tuned too. At the paper's 1, the advantage goes unused for the first H^2 L^2 visits.
        variance_scale: c_var, which is 1 as in the paper.
        margin_scale, optimistic_visits: Ours, and off: see `OptimisticQLearner`. "auto" is 1.3 and min(H, 20). The
            margin widens the upper and the lower bound, and the reference's only in the optimistic visits.

    Differs from the paper: its listing has one flag for each state to say that the reference has settled. Here each
    (h, s) has one, as its proof needs. Upper bounds start at H - h, where the paper has H. The reward is sampled, and
    is part of the reference's moments. Ties are broken at random. Unbounded noise multiplies the terms without a
    variance by sqrt(1 + 4 noise^2).
    """

    presets = presets_of("lower_order_scale", variance_scale=1.0)

    variance_scale: float
    lower_order_scale: float

    q_upper: Floats3
    q_lower: Floats3
    v_lower: Floats2
    q_reference: Floats3
    reference: Floats2
    settled: Bools2
    reference_mean: Floats3
    reference_square: Floats3
    advantage_mean: Floats3
    advantage_square: Floats3
    reference_width: Floats3
    # Branch counts.
    hoeffding_decisions: int
    advantage_decisions: int
    saved = [
        *("q_upper", "q_lower", "v_lower", "q_reference", "reference", "settled", "reference_width"),
        *("reference_mean", "reference_square", "advantage_mean", "advantage_square"),
        *("hoeffding_decisions", "advantage_decisions"),
    ]

    def setup(
        self,
        delta: float,
        bonus_scale: float | str,
        variance_scale: float | str,
        lower_order_scale: float | str,
        margin_scale: float | str,
        optimistic_visits: int | str,
    ) -> None:
        self.set_confidence(delta, bonus_scale)
        self.variance_scale = multiplier("variance_scale", variance_scale, self.horizon)
        self.lower_order_scale = multiplier("lower_order_scale", lower_order_scale, self.horizon)
        self.set_margin(margin_scale, optimistic_visits, auto=1.3)
        self.create_values()
        self.q_upper, self.q_lower, self.q_reference, self.reference_width = (self.cell_table() for _ in range(4))
        self.reference_mean, self.reference_square = self.cell_table(), self.cell_table()
        self.advantage_mean, self.advantage_square = self.cell_table(), self.cell_table()
        self.v_lower, self.reference = self.state_table(), self.state_table()
        self.settled = self.table(self.horizon, self.n_states, dtype=np.bool_)
        self.fill_ceiling(self.q, self.q_upper, self.q_reference, self.v, self.reference)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        n = self.visit(h, s, a)
        alpha = learning_rate(self.horizon, n)
        margin = self.margin(h, s, a, reward, s_next, n, reward + self.v[h + 1, s_next])
        bonus = hoeffding_bonus(self.bonus_scale * self.spread, self.horizon, self.log, n) + margin
        upper = self.q_upper[h, s, a] = mix(self.q_upper[h, s, a], reward + self.v[h + 1, s_next] + bonus, alpha)
        lower = self.q_lower[h, s, a] = mix(self.q_lower[h, s, a], reward + self.v_lower[h + 1, s_next] - bonus, alpha)
        early_margin = margin if n <= self.optimistic_visits else 0.0  # later, the variances cover the spread
        decomposed = self.update_reference_advantage(h, s, a, reward, s_next, n, early_margin)

        old = self.q[h, s, a]
        self.q[h, s, a] = min(old, upper, decomposed)
        self.hoeffding_decisions += (upper < old) & (upper <= decomposed)
        self.advantage_decisions += decomposed < min(old, upper)

        self.v[h, s] = self.best_value(h, s)
        self.v_lower[h, s] = max(self.v_lower[h, s], lower)  # it already covers the other actions
        if not self.settled[h, s]:
            self.reference[h, s] = self.v[h, s]
            self.settled[h, s] = self.v[h, s] - self.v_lower[h, s] <= 1

    @compiled
    def update_reference_advantage(
        self, h: int, s: int, a: int, reward: float, s_next: int, n: float, margin: float
    ) -> float:
        """The reference's moments weigh all visits alike, with step 1/n; the advantage's forget."""
        alpha, share = learning_rate(self.horizon, n), 1 / n
        reference = reward + self.reference[h + 1, s_next]
        advantage = self.v[h + 1, s_next] - self.reference[h + 1, s_next]
        f1 = self.reference_mean[h, s, a] = mix(self.reference_mean[h, s, a], reference, share)
        f2 = self.reference_square[h, s, a] = mix(self.reference_square[h, s, a], reference * reference, share)
        d1 = self.advantage_mean[h, s, a] = mix(self.advantage_mean[h, s, a], advantage, alpha)
        d2 = self.advantage_square[h, s, a] = mix(self.advantage_square[h, s, a], advantage * advantage, alpha)

        c, H, L = self.bonus_scale, self.horizon, self.log
        width = reference_bonus(c * self.variance_scale, H, L, n, variance(f1, f2), variance(d1, d2))
        target = f1 + advantage + lower_order_bonus(c * self.lower_order_scale * self.spread, H, L, n) + margin
        q = mix(self.q_reference[h, s, a], target, alpha) + increment(width, self.reference_width[h, s, a], alpha)
        self.q_reference[h, s, a], self.reference_width[h, s, a] = q, width
        return q

    @property
    def branch_counts(self) -> dict[str, int]:
        """How many updates each candidate of the minimum has decided, and how many (h, s) have settled."""
        return {
            "advantage": self.advantage_decisions,
            "hoeffding": self.hoeffding_decisions,
            "unchanged": self.steps_done - self.advantage_decisions - self.hoeffding_decisions,
            "settled": int(self.settled.sum()),
        }
