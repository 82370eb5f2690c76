"""The compiled loop: environment, agent and regret together, without the GIL."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from tabular_agents.core.audit import Audit, NoAudit
from tabular_agents.native.compiler import as_int, compiled
from tabular_agents.native.stream import Stream
from tabular_agents.native.struct import Bools1, Floats1, Floats2, Floats3, Indices1, Ints1, Ints2, Size, Struct
from tabular_envs import MDP
from tabular_envs.sampling import Sampler

if TYPE_CHECKING:
    from tabular_agents.core.agent import Agent

BATCH_SECONDS = 0.05
"""Compiled code cannot be interrupted, so it returns to Python about this often."""
_LARGEST_BATCH = 2**16
_UNLIMITED = 2**62


class World(Struct):
    """A model's `Sampler`, compiled."""

    n_actions: Size
    row_stride: Size
    reward_stride: Size
    noise_stride: Size
    cells: Size
    has_outcome_rewards: bool
    gaussian: bool
    bernoulli: bool
    guide: Indices1
    cumulative: Floats1
    next_states: Indices1
    terminal: Bools1
    rewards: Floats1
    outcome_rewards: Floats1
    noise: Floats1
    starts: Indices1
    start_cumulative: Floats1

    def __init__(self, sampler: Sampler) -> None:
        for name, value in vars(sampler).items():
            setattr(self, name, np.asarray(value) if isinstance(value, memoryview) else value)

    start = compiled(cast(Any, Sampler.start))
    step = compiled(cast(Any, Sampler.step))


class Batch(NamedTuple):
    """The regrets of consecutive episodes."""

    gap: Floats1
    realized: Floats1
    exact: Floats1 | None
    steps: int


class Loop(Struct):
    """Plays whole episodes of an agent on a model, drawing from `generator` just as a `TabularEnv` would.

    `exact` and `switches` turn on the `audit`, and `visits` the table of that name. To go on from a checkpoint, restore
    the agent, the generator, `visits` and `audit.progress()`.
    """

    world: World
    rng: Stream
    gaps: Floats3
    optimal_values: Floats2
    played: int
    steps: int
    tally: bool
    visits: Ints2
    """Steps played in each `[h, s]`."""

    def __init__(
        self,
        agent: "Agent",
        mdp: MDP,
        generator: np.random.Generator,
        *,
        exact: bool = False,
        switches: bool = False,
        visits: bool = False,
    ) -> None:
        if obstacle := obstacle_to_compiling(agent, mdp, generator):
            raise ValueError(obstacle)
        self.agent, self.source = agent, generator.bit_generator
        self.world, self.rng = World(mdp.sampler), Stream(self.source)
        self.gaps, self.optimal_values = mdp.optimal.gaps, np.ascontiguousarray(mdp.optimal.v)
        self.audit = Audit(mdp, exact, switches) if exact or switches else NoAudit()
        self.exact, self.tally = exact, visits
        self.visits = np.zeros((mdp.horizon, mdp.n_states) if visits else (0, 0), np.int64)

    def play(
        self, episodes: int = _UNLIMITED, *, steps: int = _UNLIMITED, starts: ArrayLike | None = None
    ) -> Iterator[Batch]:
        """Play `episodes` episodes, or as many as are sure to fit in `steps`. Between batches, all state is current.

        The first `len(starts)` episodes begin in those states, and take no random number for it.
        """
        chosen = np.asarray([] if starts is None else starts, np.int64)
        if len(chosen) and not 0 <= chosen.min() <= chosen.max() < self.agent.n_states:
            raise ValueError(f"start states must be in 0..{self.agent.n_states - 1}")
        if self.agent.length:
            raise ValueError("the agent is in mid-episode: call agent.reset() first")
        size, horizon = 1, self.agent.horizon
        self.rng.continue_from(self.source)
        while episodes > 0 and steps >= horizon:
            regrets = np.empty((3, min(size, episodes)))
            began, self.played, self.steps = time.perf_counter(), 0, 0
            try:
                self._play(self.agent, self.audit, regrets, chosen, steps)
            finally:  # Ctrl-C is raised as that call returns, and what the agent has played must still be reported
                spent, played = time.perf_counter() - began, self.played
                self.rng.hand_back(self.source)
                gap, realized, exact = regrets[:, :played]
                yield Batch(gap, realized, exact if self.exact else None, self.steps)
            size = max(1, min(8 * played, int(played * BATCH_SECONDS / max(spent, 1e-9)), _LARGEST_BATCH))
            episodes, steps, chosen = episodes - played, steps - self.steps, chosen[played:]
            if played < regrets.shape[1] and steps >= horizon:
                self.agent.make_room()

    @compiled
    def _play(self, agent: "Agent", audit: NoAudit, regrets: Floats2, starts: Ints1, most: int) -> None:
        while self.played < regrets.shape[1] and self.steps + agent.horizon <= most and agent.prepare():
            episode = self.played
            s = start = starts[episode] if episode < len(starts) else as_int(self.world.start(self.rng))
            regrets[2, episode] = audit.examine(agent, start)
            gap = earned = 0.0
            for h in range(agent.horizon):
                a = agent.choose(h, s)
                if not 0 <= a < agent.n_actions:
                    agent.length = 0
                    raise ValueError("the agent chose an action that is out of range")
                s_next, reward, ended = self.world.step(h, s, a, self.rng)
                agent.remember(h, s, a, reward, s_next, ended)
                gap += self.gaps[h, s, a]
                earned += reward
                if self.tally:
                    self.visits[h, s] += 1
                if ended:
                    break
                s = as_int(s_next)
            regrets[0, episode], regrets[1, episode] = gap, self.optimal_values[0, start] - earned
            self.played, self.steps = episode + 1, self.steps + agent.length
            audit.note(agent)
            agent.finish()


def obstacle_to_compiling(agent: "Agent", mdp: MDP, generator: np.random.Generator) -> str | None:
    """Why the compiled loop cannot stand in for `reset` and `step`, whose every call is checked; None if it can."""
    problem = agent.problem
    if (problem.n_states, problem.n_actions, problem.horizon) != (mdp.n_states, mdp.n_actions, mdp.horizon):
        return "the agent was built for other spaces or another horizon"
    (low, high), (true_low, true_high) = problem.reward_range, mdp.reward_range
    if not problem.noise_scale and (mdp.noise_scale or true_low < low or true_high > high):
        return "the model's rewards may leave the agent's reward_range"
    if mdp.ends_early and not problem.ends_early:
        return "the agent was built for episodes that never end early"
    if problem.last_ending == "hidden" and mdp.outcomes.terminal.any():
        return "a TimeLimit hides terminal transitions on the last step"
    if type(generator.bit_generator) is not np.random.PCG64:
        return "the environment's generator is not PCG64"
    from tabular_agents.core.agent import Agent

    if any(
        getattr(type(agent), name) is not getattr(Agent, name) or name in vars(agent) for name in ("act", "observe")
    ):
        return "the agent overrides act or observe"
    return None
