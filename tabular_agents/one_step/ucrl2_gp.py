"""UCRL2 with greedy policies."""

from math import sqrt
from typing import Any

from tabular_agents.maths.formulas import Radii, Sizes, Variant, union_log
from tabular_agents.maths.index import presets_of
from tabular_agents.model_based import ucrl2, ucrl2b
from tabular_agents.native.compiler import formula
from tabular_agents.one_step.lookahead import Lookahead
from tabular_envs import checks


@formula
def greedy_radii(x: Sizes) -> Radii:
    """Efroni, Merlis, Ghavamzadeh and Mannor (2019), over sqrt(n)."""
    return Radii(sqrt(2 * union_log(8, x)), sqrt(4 * x.outcomes * union_log(12, x)))


BALLS = ucrl2.BONUSES | {"paper": Variant(greedy_radii)}
BOXES = ucrl2b.BONUSES | {"plain": ucrl2b.BONUSES["tutorial"]}


class UCRL2GP(Lookahead):
    """UCRL2's index, at the visited state alone (Efroni, Merlis, Ghavamzadeh and Mannor 2019).

    With `bernstein=True` the index and the meaning of `bonus` are UCRL2B's, and "plain" means "tutorial". A step costs
    a pass over V' besides the A indices, and a sort of it for boxes or for rows with many successors.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    presets = presets_of({"bonus": "paper", "bernstein": False}, tutorial="tutorial")

    def setup(self, bernstein: bool, **options: Any) -> None:
        self.create_model()
        if checks.flag("bernstein", bernstein):
            self.look_ahead_with(ucrl2b.Boxes(self, self.model, BOXES, **options))
        else:
            self.refuse_unused("lower_order_scale", reason="only bernstein=True has such a term")
            self.look_ahead_with(ucrl2.L1Balls(self, self.model, BALLS, **options))
