"""Posteriors over a row's mean reward, for the agents that sample a model."""

import math
from typing import Any, ClassVar

import numpy as np

from tabular_agents.core.multipliers import multiplier
from tabular_agents.maths.counts import Counts
from tabular_agents.maths.planner import Planner
from tabular_agents.native.batches import BATCH, padded
from tabular_agents.native.compiler import compiled, subroutine
from tabular_agents.native.instructions import natural
from tabular_agents.native.lanes import maximum, minimum, where
from tabular_agents.native.stream import Stream
from tabular_agents.native.struct import Floats1, Struct
from tabular_envs import checks


class Posterior(Struct):
    parameters: ClassVar[list[str]]
    prior: Floats1
    scratch: Floats1
    saved = []

    @compiled
    def note(self, row: int, reward: float, rng: Stream) -> None:
        """Keep what the counts do not."""

    @compiled
    def draw(self, model: Counts, first: int, out: Floats1, rng: Stream) -> None:
        """Draw the mean reward of each row from `first` on."""
        raise NotImplementedError


class Normal(Posterior):
    """Gaussian rewards of known standard deviation."""

    parameters = ["mean", "count", "sd"]

    @compiled
    def draw_variances(self, model: Counts, first: int, out: Floats1, rng: Stream) -> None:
        for i in range(len(out)):
            out[i] = self.prior[2] * self.prior[2]

    @subroutine
    def draw(self, model: Counts, first: int, out: Floats1, rng: Stream) -> None:
        self.draw_variances(model, first, out, rng)
        mean, count, normals = self.prior[0], self.prior[1], self.scratch
        rng.fill_normal(normals[: padded(normals, len(out))])
        for i in range(len(out)):
            n, r = model.visits[first + i], model.reward[first + i]
            out[i] = (count * mean + n * r) / (count + n) + math.sqrt(min(out[i] / (count + n), 1e200)) * normals[i]


class NormalGamma(Normal):
    """Gaussian rewards of unknown mean and variance."""

    parameters = ["mean", "count", "shape", "rate"]

    @compiled
    def draw_variances(self, model: Counts, first: int, out: Floats1, rng: Stream) -> None:
        mean, count, shape, rate = self.prior[0], self.prior[1], self.prior[2], self.prior[3]
        gammas = self.scratch
        for i in range(len(out)):
            gammas[i] = shape + model.visits[first + i] / 2
        rng.fill_gamma(gammas[: padded(gammas, len(out))])
        for i in range(len(out)):
            n, r, scatter = model.visits[first + i], model.reward[first + i], model.reward_scatter[first + i]
            out[i] = (rate + (scatter + count * n * (r - mean) ** 2 / (count + n)) / 2) / max(gammas[i], 1e-100)


class Beta(Posterior):
    """Beta(a + wins, b + n - wins), where a reward x is a win with probability x."""

    parameters = ["a", "b"]
    wins: Floats1

    @compiled
    def note(self, row: int, reward: float, rng: Stream) -> None:
        self.wins[row] += rng.random() < reward

    @compiled
    def shapes(self, model: Counts, row: int) -> tuple[float, float]:
        return self.prior[0] + self.wins[row], self.prior[1] + (model.visits[row] - self.wins[row])

    @subroutine
    def draw(self, model: Counts, first: int, out: Floats1, rng: Stream) -> None:
        count, gammas = len(out), self.scratch
        for i in range(count):
            gammas[i], gammas[count + i] = self.shapes(model, natural(first + i))
        rng.fill_gamma(gammas[: padded(gammas, 2 * count)])
        for i in range(count):
            a, b = self.shapes(model, natural(first + i))
            out[i] = rng.beta_of(gammas[i], gammas[count + i], a, b)


_POSTERIORS: dict[str, Any] = {"beta": Beta, "normal-gamma": NormalGamma, "normal": Normal}


class PosteriorPlanner(Planner):
    """A planner that can draw mean rewards. `reward_model` and `reward_prior`, in rescaled units, are one of:

    - "beta", (a, b). Default (1, 1).
    - "normal-gamma", (mean, count, shape, rate).
    - "normal", (mean, count, sd). Default (0, 1, 1).
    - "auto": "beta" if rewards are bounded and an ending pays the least of them, otherwise "normal-gamma".
    """

    posterior: Posterior
    bonus_scale: float
    saved = ["posterior"]

    def create_posterior(self, bonus_scale: float | str, reward_model: str, reward_prior: Any) -> None:
        """Create the model too. A drawn model is solved as it is, with no clipping."""
        self.bonus_scale = multiplier("bonus_scale", bonus_scale, self.horizon)
        if checks.choice("reward_model", reward_model, ["auto", *_POSTERIORS]) == "auto":
            reward_model = "normal-gamma" if self.noise or self.rest_reward else "beta"
        if reward_model == "beta" and self.noise:
            raise ValueError("reward_model='beta' needs bounded rewards, and these have Gaussian noise")
        self.posterior = posterior = _POSTERIORS[reward_model]()
        names = posterior.parameters
        if reward_prior is None:
            defaults = {"beta": (1, 1), "normal-gamma": (1, 1, 1, 0.01 + self.noise**2), "normal": (0, 1, 1)}
            reward_prior = defaults[reward_model]
        if not isinstance(reward_prior, tuple | list) or len(reward_prior) != len(names):
            raise ValueError(f"reward_prior for {reward_model!r} must be ({', '.join(names)}), not {reward_prior!r}")
        posterior.prior = np.array(
            [
                checks.number(f"reward_prior's {name}", value, -1e12 if name == "mean" else 0, 1e12, strict=True)
                for name, value in zip(names, reward_prior, strict=True)
            ]
        )
        self.create_model(clipped=False)
        posterior.scratch = self.table(2 * self.n_states * self.n_actions + BATCH)
        if reward_model == "beta":
            posterior.wins = self.table(self.n_rows)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        super().update(h, s, a, reward, s_next)
        self.posterior.note(self.row(h, s, a), reward, self.rng)

    @compiled
    def scaled(self, h: int, row: int, drawn: float) -> float:
        """A drawn Q, moved to `bonus_scale` times its distance from a visited row's estimate."""
        if self.bonus_scale == 1.0:
            return drawn
        estimate = self.index(h, row)
        moved = minimum(1e100, maximum(-1e100, estimate + self.bonus_scale * (drawn - estimate)))
        return where(self.model.visits[row] > 0, moved, drawn)
