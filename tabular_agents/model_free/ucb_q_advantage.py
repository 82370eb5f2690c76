"""UCB-Q with the reference-advantage decomposition."""

from math import ceil, inf, log, sqrt

from tabular_agents.core.multipliers import multiplier, with_multipliers
from tabular_agents.model_free.optimism import OptimisticQLearner, presets_of
from tabular_agents.model_free.q_learning import three_quarters, variance
from tabular_agents.model_free.stored_policy import StoredPolicy
from tabular_agents.native.compiler import compiled, formula, subroutine
from tabular_agents.native.struct import Floats2, Floats3


@formula
def plain_bonus(c: float, H: int, iota: float, m: float) -> float:
    return 2 * (c * H) * sqrt(iota / m)


@formula
def advantage_bonus(c1: float, c3: float, iota: float, n: float, m: float, W_ref: float, W_adv: float) -> float:
    """With the paper's constants, c1 = c2 = 2 and c3 = 5H."""
    leading = sqrt(W_ref * iota / n) + sqrt(W_adv * iota / m)
    lower_order = iota / n + iota / m + three_quarters(iota / n) + three_quarters(iota / m)
    return c1 * leading + c3 * lower_order


class UCBQAdvantage(StoredPolicy, OptimisticQLearner):
    """Splits V' into a reference, averaged over all n visits, and an advantage, averaged over a stage's m visits.

    Zhang, Zhou and Ji (2020), "Almost optimal model-free reinforcement learning via reference-advantage
    decomposition", arXiv:2004.10019, Algorithm 1, where it is called UCB-Advantage. With iota = log(2 / delta), Q falls
    at the end of a stage to the lower of a plain and a reference-advantage estimate, whose bonuses are

        2 c H sqrt(iota / m),
        2 c c_var (sqrt(W_ref iota / n) + sqrt(W_adv iota / m)) + 5 c c_low H (g(n) + g(m)),

    with W for a variance and g(x) = iota / x + (iota / x)^(3/4). The stages, the initial values, the sums, iota, N0,
    the minimum and the constants 2, 2 and 5 were checked against the paper. So were the two variance terms. The
    plain bonus and the lower-order term are from recall.

    Args:
        delta: The probability in iota. The paper's proof fails with a much larger one, about H^2 T^4 delta.
        bonus_scale, lower_order_scale: c and c_low, which are 1 in the paper. The defaults are tuned, and have no
            guarantee.
        reference_scale: c4 in N0 = c4 SAH^6 iota, the visits to (h, s) after which its reference is set. The paper
            leaves it open, and "paper" takes 1. The default is tuned.
        reference_visits: Another N0. "theorem" is that of c4 = 1.
        variance_scale: c_var, which is 1 as in the paper.
        margin_scale, optimistic_visits: Ours, and off: see `OptimisticQLearner`. The "auto" scale is 0.8. The stage's
            mean margin goes into both bonuses.

    Differs from the paper: the reward is sampled, and is part of the reference's moments. Ties are broken at random.
    Unbounded noise multiplies the H in the bonuses by sqrt(1 + 4 noise^2).
    """

    presets = presets_of("lower_order_scale", "reference_scale", variance_scale=1.0, reference_visits="auto")

    iota: float
    variance_scale: float
    lower_order_scale: float
    reference_visits: float
    reference: Floats2
    reference_sum: Floats3
    reference_squares: Floats3
    # The current stage.
    stage_length: Floats3
    stage_end: Floats3
    target_sum: Floats3
    margin_sum: Floats3
    advantage_sum: Floats3
    advantage_squares: Floats3
    # Branch counts.
    stages: int
    hoeffding_decisions: int
    advantage_decisions: int
    references_set: int
    saved = [
        *("reference", "reference_sum", "reference_squares", "stage_length", "stage_end"),
        *("target_sum", "margin_sum", "advantage_sum", "advantage_squares"),
        *("stages", "hoeffding_decisions", "advantage_decisions", "references_set"),
    ]

    def setup(
        self,
        delta: float,
        bonus_scale: float | str,
        variance_scale: float | str,
        lower_order_scale: float | str,
        reference_scale: float | str,
        reference_visits: float | str,
        margin_scale: float | str,
        optimistic_visits: int | str,
    ) -> None:
        horizon = self.horizon
        self.set_confidence(delta, bonus_scale)
        self.set_margin(margin_scale, optimistic_visits, auto=0.8)
        self.iota = log(2) - log(self.delta)
        self.variance_scale = multiplier("variance_scale", variance_scale, horizon)
        self.lower_order_scale = multiplier("lower_order_scale", lower_order_scale, horizon)
        theorem = self.n_states * self.most_actions * horizon**6 * self.iota
        if reference_visits == "auto":
            reference_visits = multiplier("reference_scale", reference_scale, horizon, strict=True) * theorem
        else:
            if reference_scale != with_multipliers(type(self), {"reference_scale": "auto"})["reference_scale"]:
                self.refuse_unused("reference_scale", reason="reference_visits replaces the threshold that it scales")
            reference_visits = theorem if reference_visits == "theorem" else reference_visits
        self.reference_visits = ceil(multiplier("reference_visits", reference_visits, horizon, inf, strict=True))

        self.create_values()
        self.reference = self.state_table()
        self.reference_sum, self.reference_squares = self.cell_table(), self.cell_table()
        self.stage_length, self.stage_end = self.cell_table(), self.cell_table()
        self.target_sum, self.advantage_sum, self.advantage_squares = (self.cell_table() for _ in range(3))
        self.margin_sum = self.cell_table()
        self.fill_ceiling(self.q, self.v)
        self.reference[:horizon, : self.n_states] = horizon
        self.stage_length[...] = self.stage_end[...] = horizon
        self.commit_at_random()

    @compiled
    def plan(self) -> None:
        """iota does not depend on K."""

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        value, reference = self.v[h + 1, s_next], self.reference[h + 1, s_next]
        n, target = self.visit(h, s, a), reward + value
        self.target_sum[h, s, a] += target
        self.margin_sum[h, s, a] += self.margin(h, s, a, reward, s_next, n, target)
        self.advantage_sum[h, s, a] += value - reference
        self.advantage_squares[h, s, a] += (value - reference) ** 2
        self.reference_sum[h, s, a] += reward + reference
        self.reference_squares[h, s, a] += (reward + reference) ** 2
        if n == self.stage_end[h, s, a]:
            self.end_stage(h, s, a)
        if self.state_visits(h, s) == self.reference_visits:
            self.reference[h, s] = self.v[h, s]
            self.references_set += 1

    @subroutine
    def end_stage(self, h: int, s: int, a: int) -> None:
        n, m, iota = self.visits[h, s, a], self.stage_length[h, s, a], self.iota
        c, horizon, margin = self.bonus_scale * self.spread, self.horizon, self.margin_sum[h, s, a] / m
        plain = self.target_sum[h, s, a] / m + plain_bonus(c, horizon, iota, m) + margin

        reference, advantage = self.reference_sum[h, s, a] / n, self.advantage_sum[h, s, a] / m
        w_reference = variance(reference, self.reference_squares[h, s, a] / n)
        w_advantage = variance(advantage, self.advantage_squares[h, s, a] / m)
        c1, c3 = 2 * self.bonus_scale * self.variance_scale, 5 * self.lower_order_scale * (c * horizon)
        bonus = advantage_bonus(c1, c3, iota, n, m, w_reference, w_advantage)
        decomposed = reference + advantage + bonus + margin

        old = self.q[h, s, a]
        self.q[h, s, a] = min(old, plain, decomposed)
        self.v[h, s] = self.best_value(h, s)
        self.commit(h, s)
        self.stages += 1
        self.hoeffding_decisions += plain < old and plain <= decomposed
        self.advantage_decisions += decomposed < min(old, plain)

        self.target_sum[h, s, a] = self.advantage_sum[h, s, a] = self.advantage_squares[h, s, a] = 0.0
        self.margin_sum[h, s, a] = 0.0
        self.stage_length[h, s, a] += int(m) // self.horizon
        self.stage_end[h, s, a] += self.stage_length[h, s, a]

    @property
    def branch_counts(self) -> dict[str, int]:
        """How many stages each candidate of the minimum has decided, and how many (h, s) have their reference."""
        return {
            "advantage": self.advantage_decisions,
            "hoeffding": self.hoeffding_decisions,
            "unchanged": self.stages - self.advantage_decisions - self.hoeffding_decisions,
            "settled": self.references_set,
        }
