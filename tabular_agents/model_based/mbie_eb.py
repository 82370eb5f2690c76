"""Model-Based Interval Estimation with an Exploration Bonus."""

from typing import Any

from tabular_agents.maths.elimination import EliminatingPlanner
from tabular_agents.maths.formulas import Bonus, Row, Sizes, Variant, product, union_log
from tabular_agents.maths.index import CountBonus
from tabular_agents.model_based.ucbvi_ch import span
from tabular_agents.native.compiler import formula
from tabular_agents.native.lanes import sqrt


@formula
def strehl_log(x: Sizes, n: float) -> float:
    """L = ln(2SAT / delta)."""
    return union_log(2, x)


@formula
def exploration_bonus(x: Row) -> Bonus:
    """Strehl and Littman (2008): beta / sqrt(n), with beta = H sqrt(L / 2)."""
    return product(span(x.H, x) * sqrt(x.L / 2), sqrt(x.inverse))


class MBIEEB(EliminatingPlanner):
    """Value iteration with a bonus that depends on the count alone (Strehl and Littman 2008).

        Q = r + p.V' + c beta / sqrt(n)

    c is `bonus_scale`. The theorem's beta was checked against a lecture's account of it, not the paper.

    Differs from the paper, which is about discounted reward: H stands for 1 / (1 - gamma), V is at most H - h, an
    untried row ranks first, and it plans between episodes. It never stops counting a row, so T stands for the paper's
    limit m.

    By default c is tuned, which voids the guarantee.
    """

    presets = {"practical": {"delta": 0.05, "bonus_scale": "auto"}, "paper": {"delta": 0.05, "bonus_scale": 1.0}}

    def setup(self, **options: Any) -> None:
        self.create_model()
        self.index_rule = CountBonus(self, self.model, {"paper": Variant(exploration_bonus, strehl_log)}, **options)
