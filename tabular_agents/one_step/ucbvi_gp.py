"""UCBVI with greedy policies."""

from typing import Any

from tabular_agents.maths.index import CountBonus, presets_of
from tabular_agents.model_based import ucbvi_bf, ucbvi_ch
from tabular_agents.one_step.lookahead import Lookahead

HOEFFDING = {name: ucbvi_ch.BONUSES[name] for name in ("paper", "simplified")}
BERNSTEIN = {name: ucbvi_bf.BONUSES[name] for name in ("tutorial", "bernstein")}


class UCBVIGP(Lookahead):
    """UCBVI's index, at the visited state alone, in the manner of Efroni, Merlis, Ghavamzadeh and Mannor (2019).

    The bonuses "paper" and "simplified" are UCBVI-CH's; "tutorial" and "bernstein" are UCBVI-BF's. The tutorial
    suggests this agent and Ménard et al. (2021) run it with "simplified". We know of no theorem for it.

    The default is UCBVI-CH's own bonus, with a tuned multiplier (see `ScaledIndex`).
    """

    presets = presets_of({"bonus": "paper"}, tutorial="tutorial")

    def setup(self, bonus: str, **options: Any) -> None:
        self.create_model()
        index = ucbvi_bf.VarianceBonus if bonus in BERNSTEIN else CountBonus
        self.look_ahead_with(index(self, self.model, HOEFFDING | BERNSTEIN, bonus, **options))
