"""UCRL2 with empirical Bernstein intervals."""

from math import inf, log, sqrt
from typing import Any

from tabular_agents.core.values import ValueAgent
from tabular_agents.maths.formulas import Bonus, Row, Sizes, Term, Variant, tutorial_log
from tabular_agents.maths.index import ScaledIndex, presets_of
from tabular_agents.maths.maximisers import Maximiser
from tabular_agents.maths.planner import Planner
from tabular_agents.maths.rows import grown
from tabular_agents.native.compiler import compiled, formula, subroutine
from tabular_agents.native.instructions import natural
from tabular_agents.native.lanes import LANES, by_kind, first_of, largest, load, pack
from tabular_agents.native.struct import Floats1, Floats2


@formula
def fruit_log(x: Sizes, n: float) -> float:
    """L = ln(6SAn / delta)."""
    return log(6.0 * x.M * n) - log(x.delta)


@formula
def fruit(x: Row, variance: float) -> Bonus:
    """The half-width of an interval in Fruit, Pirotta and Lazaric (2019)."""
    L_n = x.L * x.inverse
    return Bonus(Term(2.0, sqrt(variance * L_n)), Term(6.0, L_n), inf)


@formula
def tutorial(x: Row, variance: float) -> Bonus:
    L_n = x.L * x.inverse
    return Bonus(Term(1.0, sqrt(variance * L_n)), Term(1.0, L_n), inf)


BONUSES = {"paper": Variant(fruit, fruit_log), "tutorial": Variant(tutorial, tutorial_log)}


class Boxes(ScaledIndex):
    """Keeps each row's intervals in the form that `Maximiser.box` takes."""

    reward_cap: float
    maximiser: Maximiser
    best_reward: Floats1
    room: Floats1
    """The width for a successor that was never seen."""
    free: Floats1
    low: Floats1
    extra: Floats1
    saved = []
    is_local = False

    def setup(self, agent: ValueAgent) -> None:
        self.reward_cap, self.maximiser = 1.0 if self.formula is fruit else inf, Maximiser(self.model.width)
        self.best_reward, self.room, self.free = (agent.table(len(self.g)) for _ in range(3))
        self.low, self.extra = agent.table(0), agent.table(0)

    @compiled
    def half_width(self, row: int, x: Row, variance: float) -> tuple[float, float]:
        """The two terms, scaled."""
        c, (leading, lower, _) = self.bonus_scale, self.formula(x, variance)
        return leading.size * c * leading.decay, lower.size * c * self.lower_order_scale * self.g[row] * lower.decay

    @subroutine
    def revise(self, row: int) -> None:
        model, x = self.model, self.describe(self.model, 0, row)
        leading, lower = self.half_width(row, x, x.reward_variance)
        self.best_reward[row] = min(self.reward_cap, x.reward + leading + lower)
        self.room[row], self.free[row] = min(1.0, lower), 0.0
        for j in model.entries(row):
            p = model.weights[j] / x.n
            width = self.half_width(row, x, p * (1 - p))[0] + lower
            self.low[j] = max(0.0, p - width)
            self.extra[j] = min(1.0, p + width) - self.low[j] - self.room[row]
            self.free[row] += p - self.low[j]

    @compiled
    def begin_step(self, h: int, v: Floats2) -> None:
        self.maximiser.find_top(self.model, v[h + 1])
        self.maximiser.count_top(self.model, v[h + 1])

    @compiled
    def value(self, h: int, row: int, v: Floats2) -> float:
        return self.best_reward[row] + by_kind(row, self._future, self._certain_future)(row, v[h + 1])

    @compiled
    def _future(self, row: int, v: Floats1) -> float:
        return self.maximiser.box(self.model, row, v, self.low, self.extra, self.room[row], self.free[row])

    @compiled
    def _certain_future(self, rows: Any, v: Floats1) -> Any:
        """With one seen successor, all the free mass fits in the best state."""
        starts, columns, row = self.model.starts, self.model.columns, natural(first_of(rows))
        i, j, m, n = starts[row], starts[row + 1], starts[row + 2], starts[row + 3]
        seen, free = pack(v[columns[i]], v[columns[j]], v[columns[m]], v[columns[n]]), self.free[rows]
        return (1 - free) * seen + free * self.maximiser.top

    @compiled
    def catch_up(self) -> bool:
        return True

    @compiled
    def holds(self, b: int) -> bool:
        return largest(load(self.model.sizes, LANES * b)) <= 1

    @compiled
    def crowded(self, steps: int) -> bool:
        return super().crowded(steps) or len(self.low) < len(self.model.weights)

    def make_room(self, steps: int) -> None:
        super().make_room(steps)
        self.low, self.extra = (grown(entries, len(self.model.weights)) for entries in (self.low, self.extra))


class UCRL2B(Planner):
    """Extended value iteration with one Bernstein interval for each successor (Fruit, Pirotta and Lazaric 2019).

        Q = min(1, r + b(var r)) + max {q.V' : |q - p| <= b(p (1 - p)) in each entry},    b one of the `BONUSES`

    With bonus="tutorial" the reward is not capped.

    Differs from the paper, which is about average reward: it replans in every episode, for H steps.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    ranks_blocks = True
    presets = presets_of({"bonus": "paper"}, tutorial="tutorial")

    def setup(self, **options: Any) -> None:
        self.create_model()
        self.index_rule = Boxes(self, self.model, BONUSES, **options)
