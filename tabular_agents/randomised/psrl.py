"""Posterior sampling."""

from typing import Any

from tabular_agents.maths.dirichlet import DirichletDraws
from tabular_agents.maths.reward_posterior import PosteriorPlanner
from tabular_agents.native.compiler import compiled, subroutine
from tabular_agents.native.instructions import natural
from tabular_agents.native.struct import Bools1, Floats1
from tabular_envs import checks


class PSRL(PosteriorPlanner):
    """Draws one model from the posterior and solves it, in each episode (Strens 2000; Osband, Russo and Van Roy 2013).

        q ~ Dirichlet(alpha + counts),    Q = drawn reward + q.V',    with no clipping

    `transition_prior` is alpha, by default 1/S. Where an ending can beat a reward, termination is one more outcome of
    the prior. `PosteriorPlanner` describes `reward_model` and `reward_prior`. `bonus_scale` multiplies the distance of
    a draw from the estimate r + p.V': only 1, the default, is posterior sampling. "auto" is tuned.

    Differs from the 2013 paper: its normal-gamma prior gives no shape or rate, so those two ones are ours, and the
    practical preset takes a Beta posterior for bounded, non-negative rewards. For a small alpha, the least pieces of a
    draw fall on one state together, which raises the variance of q.V' by at most a 300th (`DirichletDraws`).
    """

    presets = {
        name: {
            "delta": 0.05,
            "bonus_scale": 1.0,
            "transition_prior": None,
            "reward_model": model,
            "reward_prior": prior,
        }
        for name, model, prior in [("practical", "auto", None), ("paper", "normal-gamma", (1.0, 1.0, 1.0, 1.0))]
    }

    ranks_blocks = True

    drawn: DirichletDraws
    drawn_reward: Floats1
    wanted: Bools1
    in_blocks: bool
    """Whether a draw is read at enough steps to repay laying it out in `Blocks`."""
    saved = []

    def setup(
        self,
        delta: float,
        bonus_scale: float | str,
        transition_prior: float | None,
        reward_model: str,
        reward_prior: Any,
    ) -> None:
        checks.number("delta", delta, 0, 1, strict=True)
        self.refuse_unused("delta", reason="posterior sampling has no confidence level")
        self.create_posterior(bonus_scale, reward_model, reward_prior)
        alpha = 1 / self.model.n_outcomes if transition_prior is None else transition_prior
        alpha = checks.number("transition_prior", alpha, 0, 1e12, strict=True)
        self.drawn_reward = self.table(self.n_states * self.n_actions)
        self.in_blocks = not self.row_stride and self.horizon > 4
        self.wanted = self.table(len(self.drawn_reward), dtype=bool)
        self.drawn = DirichletDraws(len(self.drawn_reward), self.model.n_outcomes, self.model.width, alpha)

    @compiled
    def begin_step(self, h: int) -> None:
        if self.row_stride or h == self.horizon - 1:  # a stationary model keeps one draw for all steps
            self.draw_step(h)

    @subroutine
    def draw_step(self, h: int) -> None:
        first = natural(h * self.row_stride)
        for s in range(self.n_states):
            for a in range(self.n_actions):
                self.wanted[natural(s * self.n_actions + a)] = self.can_play(h, s, a)
        self.drawn.draw(self.model, first, self.wanted, self.rng)
        self.posterior.draw(self.model, first, self.drawn_reward, self.rng)
        if self.in_blocks:
            self.drawn.blocks.catch_up(self.drawn)

    @compiled
    def catch_up(self) -> bool:
        return self.bonus_scale == 1.0 or super().catch_up()

    @compiled
    def holds_block(self, b: int) -> bool:
        return self.in_blocks and self.drawn.blocks.holds(b) and (self.bonus_scale == 1 or super().holds_block(b))

    @compiled
    def rank(self, h: int, row: int) -> float:
        pair = natural(row - h * self.row_stride)
        future = self.drawn.dot(pair, self.v[h + 1]) * self.drawn.scale[pair]
        return self.scaled(h, row, self.drawn_reward[pair] + future)

    @compiled
    def crowded(self) -> bool:
        return super().crowded() or self.drawn.crowded(self.model)

    def make_room(self) -> None:
        super().make_room()
        self.drawn.make_room(self.model, self.in_blocks)
