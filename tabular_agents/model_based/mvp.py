"""Monotonic Value Propagation."""

from math import inf, log
from typing import Any

from tabular_agents.core.values import ValueAgent
from tabular_agents.maths.counts import BYTES_PER_ROW, Counts
from tabular_agents.maths.formulas import SIMPLIFIED, Bonus, Row, Sizes, Term, Variant, practical_bernstein
from tabular_agents.maths.index import ScaledIndex, presets_of
from tabular_agents.maths.planner import Planner
from tabular_agents.native.compiler import compiled, formula, subroutine
from tabular_agents.native.instructions import as_int
from tabular_agents.native.lanes import maximum, sqrt
from tabular_agents.native.struct import Floats2


@formula
def mvp(x: Row, reward_variance: float) -> Bonus:
    L_n = x.L * x.inverse
    leading = 460 / 9 * sqrt(x.variance * L_n) + 2 * sqrt(2 * reward_variance * L_n)
    return Bonus(Term(1.0, leading), Term(544 / 9 * x.H, L_n), inf)


@formula
def log_2024(x: Sizes, n: float) -> float:
    return log(200.0 * x.S * x.A * x.T**2) - log(x.delta)


@formula
def mvp_2024(x: Row) -> Bonus:
    """Zhang, Chen, Lee and Du (2024)."""
    return mvp(x, x.reward_variance)


@formula
def log_2021(x: Sizes, n: float) -> float:
    return log(2) - log(x.delta)


@formula
def mvp_2021(x: Row) -> Bonus:
    """Zhang, Ji and Du (2021)."""
    return mvp(x, maximum(x.noise_variance, x.H * x.reward))


BONUSES = {
    "2024": Variant(mvp_2024, log_2024),
    "2021": Variant(mvp_2021, log_2021),
    "bernstein": Variant(practical_bernstein, unused=("delta",)),
    "simplified": SIMPLIFIED,
}


class FrozenIndex(ScaledIndex):
    """Reads a snapshot of each row, which takes in the `batch` of newer samples when the row's count doubles."""

    batch: Counts
    snapshot: Counts
    up_to_date: bool

    def setup(self, agent: ValueAgent) -> None:
        agent.reserve("its snapshots", 2 * BYTES_PER_ROW * len(self.g))
        shape = len(self.g), agent.n_states, self.model.width
        self.batch, self.snapshot = Counts(*shape), Counts(*shape)

    @compiled
    def note(self, agent: ValueAgent, h: int, row: int, reward: float, s_next: int) -> None:
        super().note(agent, h, row, reward, s_next)
        self.batch.add(row, reward, s_next)
        n = as_int(self.model.visits[row])
        if n & (n - 1) == 0:
            self.renew(row)

    @subroutine
    def renew(self, row: int) -> None:
        self.snapshot.absorb(row, self.batch)
        self.batch.forget(row)
        self.up_to_date = False

    @compiled
    def value(self, h: int, row: int, v: Floats2) -> float:
        frozen = self.snapshot
        mean = frozen.expect(row, v[h + 1])
        x = self.describe(frozen, h, row, frozen.variance(row, v[h + 1], mean))
        return x.reward + mean + self.bonus_scale * self.width(row, self.formula(x))

    @compiled
    def catch_up(self) -> bool:
        return self.snapshot.blocks.catch_up(self.snapshot)

    @compiled
    def holds(self, b: int) -> bool:
        return self.snapshot.blocks.holds(b)

    @compiled
    def crowded(self, steps: int) -> bool:
        longest = self.model.longest
        return super().crowded(steps) or self.batch.full(steps, longest) or self.snapshot.full(steps, longest)

    def make_room(self, steps: int) -> None:
        for counts in (self.model, self.batch, self.snapshot):
            counts.enlarge(steps, self.model.longest)


class LatestBatchIndex(FrozenIndex):
    """The 2024 paper's snapshot holds only the samples since the last one."""

    @subroutine
    def renew(self, row: int) -> None:
        self.snapshot.forget(row)
        super().renew(row)


class LatestRewardsIndex(FrozenIndex):
    """The 2021 paper's snapshot has the transitions of all samples, and the mean reward of those since the last one."""

    @subroutine
    def renew(self, row: int) -> None:
        reward = self.batch.reward[row]
        super().renew(row)
        self.snapshot.reward[row] = reward


class MVP(Planner):
    """A Bernstein bonus on counts frozen until they double (Zhang, Ji and Du 2021; Zhang, Chen, Lee and Du 2024).

    Q = r + p.V' + one of the `BONUSES`. A row's snapshot is renewed at its 1st, 2nd, 4th, 8th, ... visit, and only a
    renewal causes a new plan.

    Differs from the papers: on a stationary model "2024" pools the steps. The 2021 paper bounds an episode's total
    reward by 1, so the factors H are our rescaling.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    ranks_blocks = True
    presets = presets_of({"bonus": "2024"})

    def setup(self, bonus: str, **options: Any) -> None:
        if self.options.get("replan") != "doubling":
            self.refuse_unused("replan", reason="it plans when a count doubles, as its estimates change only then")
        self.create_model()
        self._keeps_plans = False  # the snapshots say when
        index = {"2024": LatestBatchIndex, "2021": LatestRewardsIndex}.get(str(bonus), FrozenIndex)
        self.index_rule = index(self, self.model, BONUSES, bonus, **options)

    @compiled
    def plan(self) -> None:
        rule: Any = self.index_rule
        if not rule.up_to_date:
            super().plan()
            rule.up_to_date = True
