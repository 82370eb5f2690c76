"""UCBVI with the Chernoff-Hoeffding bonus."""

from typing import Any

from tabular_agents.maths.elimination import EliminatingPlanner
from tabular_agents.maths.formulas import (
    ONE_TERM,
    SIMPLIFIED,
    Bonus,
    Row,
    Sizes,
    Variant,
    product,
    tutorial_log,
    union_log,
)
from tabular_agents.maths.index import CountBonus, presets_of
from tabular_agents.native.compiler import formula
from tabular_agents.native.lanes import sqrt


@formula
def azar_log(x: Sizes, n: float) -> float:
    """L = ln(5SAT / delta)."""
    return union_log(5, x)


@formula
def span(steps: float, x: Row) -> float:
    """The range of the return of that many steps: just `steps`, unless rewards have unbounded noise."""
    return steps + x.spread - 1


@formula
def chernoff_hoeffding(x: Row) -> Bonus:
    """Azar, Osband and Munos (2017), Algorithm 3: 7HL / sqrt(n)."""
    return product(7 * span(x.H, x) * x.L, sqrt(x.inverse))


@formula
def tutorial(x: Row) -> Bonus:
    return product(span(x.H - x.h, x), sqrt(x.L * x.L * x.inverse))


@formula
def tutorial_root(x: Row) -> Bonus:
    return product(span(x.H - x.h, x), sqrt(x.L * x.inverse))


@formula
def hoeffding(x: Row) -> Bonus:
    """From Tiapkin et al.'s (2022) experiments. It has no guarantee."""
    return product(span(x.H - x.h, x) / 2, sqrt(x.inverse))


BONUSES = {
    "paper": Variant(chernoff_hoeffding, azar_log, ONE_TERM),
    "tutorial": Variant(tutorial, tutorial_log, ONE_TERM),
    "tutorial-root": Variant(tutorial_root, tutorial_log, ONE_TERM),
    "hoeffding": Variant(hoeffding, unused=(*ONE_TERM, "delta")),
    "simplified": SIMPLIFIED,
}


class UCBVICH(EliminatingPlanner):
    """Value iteration with a Hoeffding bonus (Azar, Osband and Munos 2017).

        Q = r + p.V' + b,    b one of the `BONUSES`

    Differs from the paper: rewards are estimated, and Q is capped by its previous value only with `monotone`.
    V is clipped at H - h, where the paper has H. The bonus was checked against a restatement, not the paper.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    presets = presets_of({"bonus": "paper", "monotone": False}, tutorial="tutorial")

    def setup(self, monotone: bool, **options: Any) -> None:
        self.create_model(monotone=monotone)
        self.index_rule = CountBonus(self, self.model, BONUSES, **options)
