"""The record of what a run did."""

import functools
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabular_agents.experiments.plans.settings import Key

MOST_POINTS = 1000


@dataclass
class Run:
    """One agent on one model under one seed, after `episodes` episodes.

    Attributes:
        model: The fingerprint of the model.
        regret: The cumulative regret so far.
        curve: Its value at each of the `kept_episodes` so far.
        timed_seconds, timed_steps: CPU time and steps, leaving out first episodes, which may compile.
        visits: Steps played in each `[h, s]`.
        lower_bound: At the kept episodes, if one is known for the model's family.
        origin: Digests of the user's code and settings. That of the `run` covers all of them, as they were built.
        state: All that an unfinished run needs to go on.
    """

    key: Key
    model: str
    n_states: int
    n_actions: int
    horizon: int
    optimal_value: float
    episodes: int = 0
    steps: int = 0
    regret: float = 0.0
    timed_seconds: float = 0.0
    timed_steps: int = 0
    nbytes: int | None = None
    switches: int | None = None
    curve: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    visits: NDArray[np.int64] | None = None
    lower_bound: NDArray[np.float64] | None = None
    origin: dict[str, str] = field(default_factory=dict)
    state: dict[str, NDArray[Any]] = field(default_factory=dict)

    def add(self, regrets: NDArray[np.float64], steps: int, kept: NDArray[np.int64]) -> None:
        """Append episodes. They are summed one by one, so the result does not depend on how they were batched."""
        totals = np.concatenate([[self.regret], regrets]).cumsum()
        reached = kept[len(self.curve) : kept.searchsorted(self.episodes + len(regrets), "right")]
        self.curve = np.concatenate([self.curve, totals[reached - self.episodes]])
        self.episodes, self.steps, self.regret = self.episodes + len(regrets), self.steps + steps, float(totals[-1])


class Failure(NamedTuple):
    key: Key
    cause: str
    traceback: str = ""

    def __str__(self) -> str:
        return f"{self.key}: {self.cause}"


Outcomes = Generator[Run | Failure, None, None]


@functools.lru_cache(maxsize=8)
def kept_episodes(episodes: int) -> NDArray[np.int64]:
    """The episodes, counted from 1, at which a curve is kept: dense enough for linear and for logarithmic axes."""
    if episodes <= MOST_POINTS:
        return np.arange(1, episodes + 1)
    evenly = [episodes * i // 500 for i in range(1, 501)]
    # Integer arithmetic gives every machine the same points: the first 100, then steps of 5%.
    growing = [1]
    while growing[-1] < episodes and len(growing) < MOST_POINTS - 500:
        growing.append(growing[-1] + (1 if growing[-1] < 100 else growing[-1] // 20))
    return np.union1d(evenly, growing[:-1])
