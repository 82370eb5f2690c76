"""Posteriors over a row's mean reward, for the agents that sample a model."""

import math
from typing import Any, ClassVar

import numpy as np

from tabular_agents.maths.counts import Counts
from tabular_agents.maths.planner import Planner
from tabular_agents.native.compiler import compiled
from tabular_agents.native.stream import Stream
from tabular_agents.native.struct import Floats1, Struct
from tabular_envs import checks


class Posterior(Struct):
    parameters: ClassVar[list[str]]
    prior: Floats1
    saved = []

    @compiled
    def note(self, row: int, reward: float, rng: Stream) -> None:
        """Keep what the counts do not."""

    @compiled
    def draw(self, model: Counts, row: int, rng: Stream) -> float:
        raise NotImplementedError


class Normal(Posterior):
    """Gaussian rewards of known standard deviation."""

    parameters = ["mean", "count", "sd"]

    @compiled
    def variance(self, model: Counts, row: int, rng: Stream) -> float:
        return self.prior[2] * self.prior[2]

    @compiled
    def draw(self, model: Counts, row: int, rng: Stream) -> float:
        mean, count, n = self.prior[0], self.prior[1], model.visits[row]
        deviation = math.sqrt(min(self.variance(model, row, rng) / (count + n), 1e200))
        return (count * mean + n * model.reward[row]) / (count + n) + deviation * rng.normal()


class NormalGamma(Normal):
    """Gaussian rewards of unknown mean and variance."""

    parameters = ["mean", "count", "shape", "rate"]

    @compiled
    def variance(self, model: Counts, row: int, rng: Stream) -> float:
        mean, count, shape, rate, n = self.prior[0], self.prior[1], self.prior[2], self.prior[3], model.visits[row]
        rate += (model.reward_scatter[row] + count * n * (model.reward[row] - mean) ** 2 / (count + n)) / 2
        return rate / max(rng.gamma(shape + n / 2), 1e-100)


class Beta(Posterior):
    """Beta(a + wins, b + n - wins), where a reward x is a win with probability x."""

    parameters = ["a", "b"]
    wins: Floats1

    @compiled
    def note(self, row: int, reward: float, rng: Stream) -> None:
        self.wins[row] += rng.random() < reward

    @compiled
    def draw(self, model: Counts, row: int, rng: Stream) -> float:
        return rng.beta(self.prior[0] + self.wins[row], self.prior[1] + (model.visits[row] - self.wins[row]))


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

    def create_posterior(self, bonus_scale: float, reward_model: str, reward_prior: Any) -> None:
        """Create the model too. A drawn model is solved as it is, with no clipping."""
        self.bonus_scale = checks.number("bonus_scale", bonus_scale, 0, 1e12)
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
        if reward_model == "beta":
            posterior.wins = self.table(self.n_rows)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        super().update(h, s, a, reward, s_next)
        self.posterior.note(self.row(h, s, a), reward, self.rng)

    @compiled
    def scaled(self, h: int, row: int, drawn: float) -> float:
        """A drawn Q, moved to `bonus_scale` times its distance from a visited row's estimate."""
        if self.bonus_scale == 1.0 or self.model.visits[row] == 0:
            return drawn
        estimate = self.index(h, row)
        return min(max(estimate + self.bonus_scale * (drawn - estimate), -1e100), 1e100)
