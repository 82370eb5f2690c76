"""Optimistic posterior sampling."""

import math
from statistics import NormalDist
from typing import Any

from tabular_agents.core.multipliers import multiplier
from tabular_agents.maths.reward_posterior import PosteriorPlanner
from tabular_agents.maths.rows import grown, highest
from tabular_agents.native.compiler import compiled, subroutine
from tabular_agents.native.instructions import natural
from tabular_agents.native.lanes import LANES, block, by_kind, largest, load, maximum, pack, where
from tabular_agents.native.struct import Floats1, Size
from tabular_envs import checks

_LONGEST_RUN = 10**9
_C_J = 1 / math.log(2 / (1 + NormalDist().cdf(1)))
_C_0 = (4 / math.log(17 / 16) ** 0.5 + 8 + 49 * 4 * 6**0.5 / 9) ** 2 * 8 / math.pi + math.log(20 / 32, 17 / 16) + 1
_COMMON: dict[str, Any] = {"delta": 0.05, "bonus_scale": 1.0, "reward_model": "auto", "reward_prior": None}


class OPSRL(PosteriorPlanner):
    """Backs up the best of J posterior draws, with the prior on a pseudo-state of high value (Tiapkin et al. 2022).

        q_j ~ Dirichlet(counts / kappa on the seen successors, n0 / kappa on the pseudo-state)
        Q = max_j (r_j + q_j.V'),    with V' = r0 (H - h - 1) at the pseudo-state

    The options `n_samples`, `inflation`, `prior_count` and `prior_reward` are J, kappa, n0 and r0. Where one is None it
    takes Theorem 3.1's value, for K = 10^9 if `episodes` is not given: J = ceil(c_J ln(2SAHK/delta)),
    kappa = 2 (ln(12SAH/delta) + 3 ln(e pi (2K + 1))) and n0 = ceil(kappa (c0 + ln K / ln(17/16))), where c_J is about
    12.1 and c0 15,324. `bonus_scale` multiplies the distance of each draw from the estimate r + p.V'.

    By default kappa and n0 are tuned, which voids the guarantee. r0 is 1, as in the paper's experiments, and J is 4,
    where those have 8.

    Differs from the paper, as the authors' code does: each r_j is drawn from a posterior as in PSRL, and on a
    stationary model the counts are pooled and one set of draws serves all steps.
    """

    ranks_blocks = True
    presets = {
        "practical": _COMMON | {"n_samples": 4, "inflation": "auto", "prior_count": "auto", "prior_reward": 1.0},
        "paper": _COMMON | {"n_samples": None, "inflation": None, "prior_count": None, "prior_reward": 2.0},
    }

    n_samples: int
    copies: Size
    """J, rounded up to whole lanes. The spare draws have a reward of minus infinity."""
    inflation: float
    prior_count: float
    prior_reward: float
    drawn: Floats1
    """For each entry of the counts, its probability in each copy."""
    drawn_reward: Floats1
    drawn_pseudo: Floats1
    """For each row, its value in each copy."""
    rewards: Floats1
    """One draw, for the rows of one step."""
    best_reward: Floats1
    saved = []

    def setup(
        self,
        delta: float,
        bonus_scale: float | str,
        n_samples: int | None,
        inflation: float | str | None,
        prior_count: float | str | None,
        prior_reward: float,
        reward_model: str,
        reward_prior: Any,
    ) -> None:
        self.create_posterior(bonus_scale, reward_model, reward_prior)
        log = math.log(self.horizon * self.n_states * self.most_actions) - math.log(
            checks.number("delta", delta, 0, 1, strict=True)
        )
        episodes = self.planned_episodes or _LONGEST_RUN
        if n_samples is not None and inflation is not None:
            self.refuse_unused("delta", reason="it enters only the theorem's n_samples and inflation")
        if n_samples is None:
            n_samples = math.ceil(_C_J * (math.log(2 * episodes) + log))
        if inflation is None:
            inflation = 2 * (math.log(12) + log + 3 * math.log(math.e * math.pi * (2 * episodes + 1)))
        self.inflation = checks.number("inflation", multiplier("inflation", inflation, self.horizon), 1e-12)
        if prior_count is None:
            prior_count = math.ceil(self.inflation * (_C_0 + math.log(episodes, 17 / 16)))
        self.prior_count = multiplier("prior_count", prior_count, self.horizon, 1e18, strict=True)
        self.prior_reward = checks.number("prior_reward", prior_reward, 0, 1e12, strict=True)
        self.copies = copies = -(-checks.integer("n_samples", n_samples) // LANES) * LANES
        self.drawn_reward, self.drawn_pseudo = (self.table(self.n_rows * copies) for _ in range(2))
        self.n_samples, self.drawn, self.rewards = n_samples, self.table(0), self.table(self.n_states * self.n_actions)
        self.drawn_reward[:], self.best_reward = -math.inf, self.table(self.n_rows)

    def make_room(self) -> None:
        super().make_room()
        self.drawn = grown(self.drawn, self.copies * len(self.model.weights))

    @compiled
    def crowded(self) -> bool:
        return super().crowded() or len(self.drawn) < self.copies * len(self.model.weights)

    @subroutine
    def begin_episode(self) -> None:
        self.draw_transitions()
        for first in range(0, self.n_rows, len(self.rewards)):
            for j in range(self.n_samples):
                self.posterior.draw(self.model, first, self.rewards, self.rng)
                for pair in range(len(self.rewards)):
                    self.drawn_reward[natural((first + pair) * self.copies + j)] = self.rewards[pair]
        for row in range(self.n_rows):
            self.best_reward[row] = highest(self.drawn_reward, row * self.copies, self.copies)

    @compiled
    def draw_transitions(self) -> None:
        model, drawn, copies = self.model, self.drawn, self.copies
        for i in range(0, model.used * copies, LANES):
            drawn[block(i)] = 0.0
        for row in range(self.n_rows):
            for j in range(0, copies, LANES):
                self.drawn_pseudo[block(row * copies + j)] = self.prior_count / self.inflation * (model.visits[row] > 0)
                for entry in model.entries(row):
                    drawn[block(entry * copies + j)] = model.weights[entry] / self.inflation
        self.rng.fill_gamma(drawn[: model.used * copies])
        self.rng.fill_gamma(self.drawn_pseudo)
        for row in range(self.n_rows):
            for j in range(0, copies, LANES):
                seen = pack(0.0, 0.0, 0.0, 0.0)
                for entry in model.entries(row):
                    seen += drawn[block(entry * copies + j)]
                pseudo = where(seen > 1e-290, self.drawn_pseudo[block(row * copies + j)], 1.0)
                scale = 1.0 / (seen + pseudo)
                self.drawn_pseudo[block(row * copies + j)] = pseudo * scale
                for entry in model.entries(row):
                    drawn[block(entry * copies + j)] *= scale

    @compiled
    def draws(self, h: int, row: int, j: int) -> Any:
        """r + q.V' in four copies, from the j-th on."""
        model, v_next, these = self.model, self.v[h + 1], block(row * self.copies + j)
        values = self.drawn_reward[these] + self.drawn_pseudo[these] * (self.prior_reward * (self.horizon - h - 1))
        for entry in model.entries(row):
            values += self.drawn[block(entry * self.copies + j)] * v_next[model.columns[entry]]
        return values

    @compiled
    def catch_up(self) -> bool:
        return True

    @compiled
    def holds_block(self, b: int) -> bool:
        """A tried row has its draws in the lanes, so only untried rows go four at a time."""
        return largest(load(self.model.visits, LANES * b)) == 0

    @compiled
    def rank(self, h: int, row: int) -> float:
        return by_kind(row, self._best_draw, self._untried)(h, row)

    @compiled
    def _untried(self, h: int, rows: Any) -> Any:
        return self.best_reward[rows] + self.prior_reward * (self.horizon - h - 1)

    @compiled
    def _best_draw(self, h: int, row: int) -> float:
        best = self.draws(h, row, 0)
        for j in range(LANES, self.copies, LANES):
            best = maximum(best, self.draws(h, row, j))
        return self.scaled(h, row, largest(best))
