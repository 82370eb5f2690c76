"""Episodic Upper Lower Exploration in Reinforcement learning."""

from typing import Any

from tabular_agents.maths.bracket import BracketIndex, BracketPlanner
from tabular_agents.maths.formulas import Bonus, Row, Sizes, Variant, terms, union_log
from tabular_agents.maths.index import presets_of
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.lanes import maximum, sqrt
from tabular_agents.native.struct import Floats1, Floats2


@formula
def euler_log(x: Sizes, n: float) -> float:
    """L = ln(28SAT / delta)."""
    return union_log(28, x)


@formula
def euler(x: Row) -> Bonus:
    """Zanette and Brunskill (2019). The doubt is n p.(V' - W')^2."""
    root, third = sqrt(2 * x.L), x.L * (1 / 3)
    leading = root * (sqrt(x.reward_variance * x.inverse) + sqrt(x.variance * x.inverse))
    bernstein = (7 + x.H) * third * (1 / maximum(1.0, x.n - 1))
    return terms(leading, bernstein + x.H * (4 * third + root) * x.inverse + root * sqrt(x.doubt) * x.inverse)


class EulerIndex(BracketIndex):
    @compiled
    def shifted(self, h: int, row: int, values: Floats1, doubt: float, sign: float) -> float:
        """r + p.values, plus or minus the bonus."""
        mean = self.model.expect(row, values)
        x = self.describe(self.model, h, row, self.model.variance(row, values, mean), doubt)
        return x.reward + mean + sign * self.bonus_scale * self.width(row, self.formula(x))

    @compiled
    def bracket(self, h: int, row: int, v: Floats2) -> tuple[float, float]:
        doubt = self.model.distance(row, v[h + 1], self.w[h + 1])
        return self.shifted(h, row, v[h + 1], doubt, 1.0), self.shifted(h, row, self.w[h + 1], doubt, -1.0)


class EULER(BracketPlanner):
    """A Bernstein bonus, corrected by the distance between upper and lower values (Zanette and Brunskill 2019).

        Q = r + p.V' + b,    W = r + p.W' - b at the greedy action,    where b has the variance of V' or of W'

    Differs from the paper: W averages over tied actions. The constants were checked against two implementations, not
    the text.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    presets = presets_of({})

    def setup(self, **options: Any) -> None:
        self.create_model()
        self.index_rule = EulerIndex(self, self.model, {"paper": Variant(euler, euler_log)}, **options)
