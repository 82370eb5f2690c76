"""R-MAX."""

import math

from tabular_agents.core.multipliers import multiplier
from tabular_agents.maths.planner import Planner
from tabular_agents.native.compiler import compiled
from tabular_agents.native.lanes import perhaps, where
from tabular_envs import checks


class RMax(Planner):
    """Takes a row for the best possible until it has m samples, and then for known (Brafman and Tennenholtz 2002).

        Q = H - h if n < m,    and r + p.V' from the first m samples otherwise

    It plans again only when a row becomes known. m is `known_after`. "theorem" is the paper's K1, which is
    max((4SH / epsilon)^3, 6 ln^3(6SA^2 / delta)) + 1, here at epsilon = 0.1 and delta = 0.05. K1 was checked against
    a quotation of it, not the paper.

    Differs from the paper, which is about average reward in games: it plans for the H steps of an episode, between
    episodes, and averages a row's m rewards, where the paper's are deterministic.

    The default m is tuned, and has no guarantee. Later samples are ignored, so an error of order 1 / sqrt(m) stays.
    """

    ranks_blocks = True
    presets = {"practical": {"known_after": "auto"}, "paper": {"known_after": "theorem"}}

    known_after: float
    up_to_date: bool
    saved = ["up_to_date"]

    def setup(self, known_after: int | str) -> None:
        if known_after == "theorem":
            S, A, H = self.n_states, self.most_actions, self.horizon
            known_after = math.ceil(max((40 * S * H) ** 3, 6 * math.log(120 * S * A**2) ** 3)) + 1
        elif isinstance(known_after, str):
            known_after = math.ceil(multiplier("known_after", known_after, self.horizon, strict=True))
        self.known_after = min(checks.integer("known_after", known_after), 2**62)
        self.refuse_unused("replan", reason="its plan can change only when a row becomes known")
        self.create_model()
        self._spares = False

    @compiled
    def rank(self, h: int, row: int) -> float:
        known, best = self.model.visits[row] >= self.known_after, float(self.horizon - h)
        return where(known, self.index(h, row), best) if perhaps(known) else best

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        n = self.model.visits[self.row(h, s, a)] + 1
        if n <= self.known_after:
            super().update(h, s, a, reward, s_next)
            self.up_to_date &= n < self.known_after

    @compiled
    def plan(self) -> None:
        if not self.up_to_date:
            super().plan()
            self.up_to_date = True
