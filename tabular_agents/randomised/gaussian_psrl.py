"""Posterior sampling with Gaussian noise in place of a drawn model."""

import math

from tabular_agents.core.multipliers import multiplier
from tabular_agents.maths.planner import Planner
from tabular_agents.native.compiler import compiled


class GaussianPSRL(Planner):
    """Value iteration on the posterior mean, with fresh noise in every backup (Osband and Van Roy 2017, Algorithm 3).

        Q = r^ + p^.V' + c w,    w ~ N(0, (H + 1)^2 / max(n - 2, 1)),    with no clipping

    c is `bonus_scale`. The posterior means are r^ = n r / (n + 1) and p^ = (n p + uniform) / (n + 1).

    The formula is from recall of arXiv:1607.00215: none of it could be checked against the text. The priors were
    compared with the authors' code, TabulaRL.

    Differs from the paper, as recalled: the priors are fixed. A mean reward, rescaled to [0, 1], has the prior N(0, 1)
    and unit noise, as in that code; transitions have Dirichlet(1/S), as in `PSRL`. Termination is one more outcome of
    the prior once it has been seen, or where it can beat a reward; its value is known, and gets no noise. On a
    stationary model the counts of all steps are pooled, unless step_dependent=True. Declared reward noise does not
    widen w.

    Differs from that code, whose default is Dirichlet(1): it draws twice for each pair, and keeps the draws for the
    whole episode. One has deviation 1 / sqrt(n + 1); the other has (H - 1 - h) / sqrt(n + the prior's total weight).

    By default c is tuned, which voids any guarantee.
    """

    presets = {"practical": {"bonus_scale": "auto"}, "paper": {"bonus_scale": 1.0}}

    bonus_scale: float
    prior_value: float
    """The mean of V' under the prior."""
    saved = []

    def setup(self, bonus_scale: float | str) -> None:
        self.create_model(clipped=False)
        self.bonus_scale = multiplier("bonus_scale", bonus_scale, self.horizon)

    @compiled
    def begin_step(self, h: int) -> None:
        self.prior_value = self.v[h + 1, : self.model.n_outcomes].mean()

    @compiled
    def rank(self, h: int, row: int) -> float:
        n = self.model.visits[row]
        seen = self.model.reward[row] + self.model.expect(row, self.v[h + 1])
        mean = (n * seen + self.prior_value) / (n + 1)
        deviation = (self.horizon + 1) / math.sqrt(max(n - 2, 1))
        return mean + self.bonus_scale * deviation * self.rng.normal()
