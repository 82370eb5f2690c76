"""Upper Bounding the Expected Next State Value."""

from math import log
from typing import Any

from tabular_agents.core.values import ValueAgent
from tabular_agents.maths.formulas import Sizes, Variant, iterated_log
from tabular_agents.maths.index import ScaledIndex, presets_of
from tabular_agents.maths.planner import Planner
from tabular_agents.maths.rows import highest
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.lanes import minimum
from tabular_agents.native.struct import Floats1, Floats2


@formula
def paper_log(x: Sizes, n: float) -> float:
    return 2 * iterated_log(n) + (log(18 * x.S * x.A * x.H) - log(x.delta))


@formula
def code_log(x: Sizes, n: float) -> float:
    return 2 * iterated_log(n) + (log(27 * x.S * x.A * x.H) - log(x.delta))


@formula
def steps_after(H: int, h: int, top: float, bottom: float) -> float:
    return float(H - h - 1)


@formula
def span(H: int, h: int, top: float, bottom: float) -> float:
    return top - bottom


BONUSES = {"paper": Variant(steps_after, paper_log), "span": Variant(span, code_log)}


class IteratedLogIndex(ScaledIndex):
    phi: Floats1
    top: float
    reach: float
    saved = []
    is_local = False

    def setup(self, agent: ValueAgent) -> None:
        self.phi = agent.table(len(self.g))

    @compiled
    def revise(self, row: int) -> None:
        self.phi[row] = self.root(row)

    @compiled
    def begin_step(self, h: int, v: Floats2) -> None:
        top, bottom = highest(v[h + 1], 0, self.model.n_outcomes), -highest(v[h + 1], 0, self.model.n_outcomes, -1.0)
        self.top, self.reach = top, self.formula(self.sizes.H, h, top, bottom)

    @compiled
    def best_reward(self, row: int) -> float:
        return minimum(1.0, self.model.reward[row] + self.sizes.spread * self.phi[row])

    @compiled
    def value(self, h: int, row: int, v: Floats2) -> float:
        future = self.model.expect(row, v[h + 1]) + self.reach * self.phi[row]
        return self.best_reward(row) + minimum(self.top, future)

    @compiled
    def untried(self, h: int, row: int) -> float:
        return 1.0 + self.top


class UBEV(Planner):
    """Value iteration with a width that holds for all n at once (Dann, Lattimore and Brunskill 2017).

        phi = sqrt((2 ln ln max(e, n) + ln(18 SAH / delta)) / n)
        Q = min(1, r + phi) + min(max V', p.V' + (H - h - 1) phi),    or 1 + max V' for an unvisited row

    bonus="span" follows the authors' code: 27 for 18, and max V' - min V' for H - h - 1.

    Differs from the paper: on a stationary model the counts of all steps are pooled, unless step_dependent=True.
    The factor H - h - 1 was checked against the paper, and the 18 against another implementation.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    ranks_blocks = True
    presets = presets_of({"bonus": "paper"}, lower_order=False)

    def setup(self, **options: Any) -> None:
        self.create_model()
        self._spares &= not (self.row_stride or self._keeps_plans)
        self.index_rule = IteratedLogIndex(self, self.model, BONUSES, **options)

    @compiled
    def deciding_actions(self, h: int, s: int) -> int:
        """A tried action whose reward is at its cap may tie with an untried one."""
        rule: Any = self.index_rule
        for row in range(self.row(h, s, 0), self.row(h, s, 0) + self.n_actions):
            if self.model.visits[row] > 0 and rule.best_reward(row) > 1 - 1e-9:
                return 0
        return super().deciding_actions(h, s)
