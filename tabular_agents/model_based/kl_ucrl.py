"""KL-UCRL, in a finite-horizon form."""

from math import e, log, sqrt
from typing import Any

from tabular_agents.core.values import ValueAgent
from tabular_agents.maths.formulas import Radii, Sizes, Variant, tutorial_log
from tabular_agents.maths.index import BallIndex, presets_of
from tabular_agents.maths.kl_balls import KLMaximiser
from tabular_agents.maths.planner import Planner
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.struct import Floats2


@formula
def filippi(x: Sizes) -> Radii:
    """Filippi, Cappé and Garivier (2010): the radii are C_r / sqrt(n) and C_p / n."""
    log_T = log(max(x.T, 3.0))
    union = log(x.M * log_T) - log(x.delta)
    B = log(2 * e * x.outcomes) + union
    y = B + 1 / log_T
    return Radii(sqrt((log(4) + union) / 1.99), x.outcomes * (B + (1 + 1 / y) * log(y)))


@formula
def simplified(x: Sizes) -> Radii:
    """Ours: the radii are sqrt(L / n) and L / n. It has no guarantee."""
    return Radii(1.0, 1.0)


BONUSES = {"paper": Variant(filippi), "simplified": Variant(simplified, tutorial_log)}


class KLBalls(BallIndex):
    kl: KLMaximiser
    saved = []

    def setup(self, agent: ValueAgent) -> None:
        super().setup(agent)
        self.kl = KLMaximiser(self.model.width)

    @compiled
    def value(self, h: int, row: int, v: Floats2) -> float:
        radius = self.ball_factor * self.roots[row] * self.roots[row]  # a divergence is a squared distance
        return self.best_reward(row) + self.kl.maximise(self.model, row, v[h + 1], self.maximiser.top, radius)

    @compiled
    def catch_up(self) -> bool:
        return True

    @compiled
    def holds(self, b: int) -> bool:
        return True


class KLUCRL(Planner):
    """Extended value iteration over KL balls (Filippi, Cappé and Garivier 2010), with one of `BONUSES` as (b_r, b_p).

        Q = r + b_r + max {q.V' : KL(p || q) <= b_p}

    Differs from the paper, which is about average reward: it replans in every episode, for H steps. The constants,
    with which the sets hold with probability 1 - 2 delta, were checked against Talebi and Maillard's (2018) account of
    them, not the paper.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    ranks_blocks = True
    presets = presets_of({"bonus": "paper"}, lower_order=False)

    def setup(self, **options: Any) -> None:
        self.create_model()
        self._sweep.always_list()  # one row costs as much as a block
        self.index_rule = KLBalls(self, self.model, BONUSES, **options)
