"""UCBVI with the Bernstein-Freedman bonus."""

from typing import Any

from tabular_agents.core.values import ValueAgent
from tabular_agents.maths.formulas import Bonus, Row, Sizes, Variant, practical_bernstein, terms, tutorial_log
from tabular_agents.maths.index import ScaledIndex, presets_of
from tabular_agents.maths.planner import Planner
from tabular_agents.model_based.ucbvi_ch import azar_log
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.lanes import sqrt
from tabular_agents.native.struct import Floats1, Floats2


@formula
def bernstein_freedman(x: Row) -> Bonus:
    """Azar, Osband and Munos (2017), Algorithm 4."""
    L_n = x.L * x.inverse
    leading = sqrt(8 * L_n * (x.variance + x.reward_variance))
    return terms(leading, 14 * x.H * L_n / 3 + sqrt(8 * x.doubt * x.inverse))


@formula
def doubt(x: Sizes, L: float, arrivals: float) -> float:
    """The minimum in that bonus's last term, for a next state that was reached so often at its step."""
    H = float(x.H)
    return min(1e4 * H * (H * x.S * L) ** 2 * x.A / arrivals, H**2) if arrivals else H**2


@formula
def tutorial(x: Row) -> Bonus:
    L_n = x.L * x.inverse
    return terms(sqrt(L_n * (x.variance + x.noise_variance)), (x.H - x.h) * (L_n + sqrt(x.inverse)))


BONUSES = {
    "paper": Variant(bernstein_freedman, azar_log),
    "tutorial": Variant(tutorial, tutorial_log),
    "bernstein": Variant(practical_bernstein, unused=("delta",)),
}


class VarianceBonus(ScaledIndex):
    @compiled
    def mean_doubt(self, row: int) -> float:
        return 0.0

    @compiled
    def value(self, h: int, row: int, v: Floats2) -> float:
        model = self.model
        mean = model.expect(row, v[h + 1])
        x = self.describe(model, h, row, model.variance(row, v[h + 1], mean), self.mean_doubt(row))
        return model.reward[row] + mean + self.bonus_scale * self.width(row, self.formula(x))


class FreedmanBonus(VarianceBonus):
    """Also counts the arrivals in each state at each step, for `doubt`."""

    arrivals: Floats2
    doubts: Floats1
    saved = ["arrivals"]

    def setup(self, agent: ValueAgent) -> None:
        self.arrivals, self.doubts = agent.table(agent.horizon + 1, agent.n_states + 1), agent.table(self.model.width)

    @compiled
    def note(self, agent: ValueAgent, h: int, row: int, reward: float, s_next: int) -> None:
        super().note(agent, h, row, reward, s_next)
        self.arrivals[h + 1, s_next] += 1

    @compiled
    def begin_step(self, h: int, v: Floats2) -> None:
        for s in range(self.sizes.S):
            self.doubts[s] = doubt(self.sizes, self.first_log, self.arrivals[h + 1, s]) if h + 1 < self.sizes.H else 0.0

    @compiled
    def mean_doubt(self, row: int) -> float:
        return self.model.expect(row, self.doubts)


class UCBVIBF(Planner):
    """Value iteration with a Bernstein bonus (Azar, Osband and Munos 2017).

        Q = r + p.V' + b,    b one of the `BONUSES`

    Differs from the paper: rewards are estimated, so their variance joins that of V'; the last term is dropped where V'
    is known (at the last step and on termination); and Q is capped by its previous value only with `monotone`.
    V is clipped at H - h, where the paper has H. The bonus was checked against a restatement, not the paper.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    ranks_blocks = True
    presets = presets_of({"bonus": "paper", "monotone": False}, tutorial="tutorial")

    def setup(self, bonus: str, monotone: bool, **options: Any) -> None:
        self.create_model(monotone=monotone)
        index = FreedmanBonus if bonus == "paper" else VarianceBonus
        self.index_rule = index(self, self.model, BONUSES, bonus, **options)
