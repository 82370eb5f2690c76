"""Optimistic Reinforcement Learning with Certificates."""

from math import inf, log
from typing import Any

from tabular_agents.maths.bracket import BracketIndex, BracketPlanner
from tabular_agents.maths.formulas import (
    SIMPLIFIED,
    Bonus,
    Row,
    Sizes,
    Term,
    Variant,
    iterated_log,
    practical_bernstein,
)
from tabular_agents.maths.index import presets_of
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.lanes import minimum, sqrt
from tabular_agents.native.struct import Floats2
from tabular_envs import checks


@formula
def orlc_log(x: Sizes, n: float) -> float:
    return 1.4 * iterated_log(n) + (log(26 * x.M * (x.H + 1 + x.S)) - log(x.delta))


@formula
def orlc(x: Row) -> Bonus:
    """The first two terms of psi, in Dann, Li, Wei and Brunskill (2019)."""
    phi = minimum(1.0, sqrt(0.52 * x.L * x.inverse))
    return Bonus(Term(x.spread + sqrt(12 * x.variance), phi), Term(45 * x.S, (x.H * phi) ** 2), inf)


BONUSES = {
    "paper": Variant(orlc, orlc_log),
    "bernstein": Variant(practical_bernstein, unused=("delta",)),
    "simplified": SIMPLIFIED,
}


class CertificateIndex(BracketIndex):
    @compiled
    def bracket(self, h: int, row: int, v: Floats2) -> tuple[float, float]:
        model = self.model
        upper, lower = model.expect(row, v[h + 1]), model.expect(row, self.w[h + 1])
        x = self.describe(model, h, row, model.variance(row, v[h + 1], upper))
        psi = self.bonus_scale * (self.width(row, self.formula(x)) + (upper - lower) / x.H)
        return x.reward + upper + psi, x.reward + lower - psi


class ORLC(BracketPlanner):
    """Announces an interval that holds V* and the value of each episode's policy (Dann, Li, Wei and Brunskill 2019).

        psi = one of the `BONUSES` + p.(V' - W') / H
        Q = r + p.V' + psi,    W = r + p.W' - psi at the greedy action

    With another bonus than the paper's, or a smaller one, [W, V] is no certificate.

    Differs from the paper: W averages over tied actions, and the appendix's tighter widths are not used. The structure
    was checked against the text; phi and psi could not be.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    presets = presets_of({"bonus": "paper"})

    def setup(self, **options: Any) -> None:
        self.create_model()
        self.index_rule = rule = CertificateIndex(self, self.model, BONUSES, **options)
        self._certifies = rule.formula is orlc and min(rule.bonus_scale, rule.lower_order_scale) >= 1

    def certificate(self, start: int) -> tuple[float, float]:
        """(lower, upper), such that lower <= the value of the current policy <= V* <= upper, from state `start`.

        This holds in all episodes at once with probability 1 - delta.
        """
        if not self._certifies:
            raise ValueError(
                "ORLC's interval is a certificate only with preset='paper' and scales of at least 1; "
                "tabular_agents.certificate(agent, agent.policy()) is valid with any setting"
            )
        s = checks.index("start", start, self.n_states)
        return float(self.lower_values[0, s]), float(self.values[0, s])
