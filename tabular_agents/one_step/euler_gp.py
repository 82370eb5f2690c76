"""EULER with greedy policies."""

from typing import Any

from tabular_agents.maths.formulas import Sizes, Variant, union_log
from tabular_agents.maths.index import presets_of
from tabular_agents.model_based.euler import EulerIndex, euler
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.one_step.lookahead import Lookahead


@formula
def greedy_log(x: Sizes, n: float) -> float:
    """L = ln(36SAT / delta)."""
    return union_log(36, x)


class EULERGP(Lookahead):
    """EULER's index, at the visited state alone (Efroni, Merlis, Ghavamzadeh and Mannor 2019).

    W_h(s) rises to the lower index of the action played.

    Differs from the authors' code, which doubles some of EULER's lower-order constants.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    presets = presets_of({})

    def setup(self, **options: Any) -> None:
        self.create_model()
        self.look_ahead_with(EulerIndex(self, self.model, {"paper": Variant(euler, greedy_log)}, **options))

    @compiled
    def tighten(self, h: int, s: int, a: int) -> None:
        rule: Any = self.index_rule
        super().tighten(h, s, a)
        rule.w[h, s] = max(rule.w[h, s], rule.lower_value(h, self.row(h, s, a), self.v))
