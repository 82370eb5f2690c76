"""UCRL2, in its finite-horizon form."""

from math import log, sqrt
from typing import Any

from tabular_agents.maths.formulas import Radii, Sizes, Variant, tutorial_log, union_log
from tabular_agents.maths.index import BallIndex, presets_of
from tabular_agents.maths.planner import Planner
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.struct import Floats2


@formula
def efroni(x: Sizes) -> Radii:
    """Efroni, Merlis, Ghavamzadeh and Mannor (2019), over sqrt(n)."""
    return Radii(sqrt(2 * union_log(6, x)), sqrt(4 * x.outcomes * union_log(9, x)))


@formula
def jaksch(x: Sizes) -> Radii:
    """Jaksch, Ortner and Auer (2010), over sqrt(n)."""
    L = log(2.0 * x.M * x.t) - log(x.delta)
    return Radii(sqrt(3.5 * L), sqrt(14 * x.outcomes * (L - log(x.S))))


@formula
def tutorial(x: Sizes) -> Radii:
    return Radii(1.0, sqrt(x.outcomes))


@formula
def plain(x: Sizes) -> Radii:
    """Ours: both radii are 1 / sqrt(n). It has no guarantee."""
    return Radii(1.0, 1.0)


BONUSES = {
    "paper": Variant(efroni),
    "jaksch": Variant(jaksch),
    "tutorial": Variant(tutorial, tutorial_log),
    "plain": Variant(plain, unused=("delta",)),
}


class L1Balls(BallIndex):
    @compiled
    def value(self, h: int, row: int, v: Floats2) -> float:
        return self.best_reward(row) + self.maximiser.l1(self.model, row, v[h + 1], self.ball_factor * self.roots[row])


class UCRL2(Planner):
    """Extended value iteration over L1 balls (Jaksch, Ortner and Auer 2010), with one of the `BONUSES` as (b_r, b_p).

        Q = r + b_r + max {q.V' : |q - p|_1 <= b_p}

    Differs from the paper, which is about average reward: it replans in every episode, for H steps, as in Efroni,
    Merlis, Ghavamzadeh and Mannor (2019), whose radii are those of bonus="paper".

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    ranks_blocks = True
    presets = presets_of({"bonus": "paper"}, lower_order=False, tutorial="tutorial")

    def setup(self, **options: Any) -> None:
        self.create_model()
        self.index_rule = L1Balls(self, self.model, BONUSES, **options)
