"""What is measured during play. A loop tells each recorder of an episode's start, its steps and its end."""

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from tabular_agents.core.learner import Learner
from tabular_agents.native.compiler import call, compiled, is_foreign
from tabular_agents.native.struct import Floats1, Floats2, Floats3, Ints1, Ints2, Size, Struct
from tabular_envs import MDP, checks
from tabular_envs.planning import checked_policy


class Recorder(Struct):
    """Its `saved` fields are what a checkpoint must hold."""

    columns: ClassVar[tuple[str, ...]] = ()
    """What it measures of each episode."""
    out: Floats2
    """`[column, episode]`, for the batch under way."""
    batch_sizes = 1, 2**16
    """The fewest episodes of a batch that it would like, and the most that it can take."""
    saved = []

    @compiled
    def begin(self, agent: Learner, start: int) -> None:
        """The agent has planned, and is about to play from `start`."""

    @compiled
    def step(self, agent: Learner, h: int, s: int, a: int, reward: float) -> None:
        """A step was played. The reward is in the environment's units."""

    @compiled
    def end(self, episode: int) -> None:
        """Write the columns of this episode of the batch."""

    def settle(self, episodes: int) -> None:
        """The batch is over: write what is still missing of its columns. A second call changes nothing."""


class _Both(Recorder):
    first: Recorder
    second: Recorder

    def __init__(self, first: Recorder, second: Recorder) -> None:
        self.first, self.second = first, second

    @compiled
    def begin(self, agent: Learner, start: int) -> None:
        self.first.begin(agent, start)
        self.second.begin(agent, start)

    @compiled
    def step(self, agent: Learner, h: int, s: int, a: int, reward: float) -> None:
        self.first.step(agent, h, s, a, reward)
        self.second.step(agent, h, s, a, reward)

    @compiled
    def end(self, episode: int) -> None:
        self.first.end(episode)
        self.second.end(episode)


def combined(recorders: Sequence[Recorder]) -> Recorder:
    return functools.reduce(_Both, recorders)


class Regret(Recorder):
    """Gap and realised regret, and the return."""

    columns = ("gap", "realized", "return")
    gaps: Floats3
    optimal_values: Floats1
    gap: float
    earned: float
    best: float
    saved = []

    def __init__(self, mdp: MDP) -> None:
        self._share(gaps=mdp.played_gaps, optimal_values=mdp.optimal.played_v[0])

    @compiled
    def begin(self, agent: Learner, start: int) -> None:
        self.gap, self.earned, self.best = 0.0, 0.0, self.optimal_values[start]

    @compiled
    def step(self, agent: Learner, h: int, s: int, a: int, reward: float) -> None:
        self.gap += self.gaps[h, s, a]
        self.earned += reward

    @compiled
    def end(self, episode: int) -> None:
        self.out[0, episode], self.out[1, episode] = self.gap, self.best - self.earned
        self.out[2, episode] = self.earned


class Visits(Recorder):
    counts: Ints2
    """Steps played in each `[h, s]`."""

    def __init__(self, mdp: MDP) -> None:
        self.counts = np.zeros((mdp.horizon, mdp.n_states), np.int64)

    @compiled
    def step(self, agent: Learner, h: int, s: int, a: int, reward: float) -> None:
        self.counts[h, s] += 1


class PolicyRecorder(Recorder):
    """Keeps a copy of the agent's policy, and reads again only the part that may have changed.

    What an agent says of that, in `changes_locally` and `replans`, is believed only of the library's own classes.
    """

    horizon: Size
    n_states: Size
    n_actions: Size
    policy: Floats3
    latest: Floats1
    begun: bool
    trusted: bool
    local: bool
    replans: int
    trail: Ints1
    """The states of the last episode, `trail_length` in all."""
    trail_length: int
    saved = []

    def __init__(self, mdp: MDP, agent: Any) -> None:
        shape = self.horizon, self.n_states, self.n_actions = mdp.horizon, mdp.n_states, mdp.n_actions
        checks.fits("following the policy", mdp.horizon * mdp.n_states * (8 * mdp.n_actions + 12))
        self.policy, self.latest, self.trail = np.zeros(shape), np.zeros(mdp.n_actions), np.zeros(mdp.horizon, np.int64)
        self.trusted = isinstance(agent, Learner) and not is_foreign(agent)
        self.local = self.trusted and agent.changes_locally
        if self.trusted:
            agent._plan_whole(always=True)

    @compiled
    def step(self, agent: Learner, h: int, s: int, a: int, reward: float) -> None:
        self.trail[h], self.trail_length = s, h + 1

    @compiled
    def kept_its_plan(self, agent: Learner) -> bool:
        kept, self.replans = self.trusted and agent.replans == self.replans > 0, agent.replans
        return kept

    @compiled
    def reread(self, agent: Learner, h: int, s: int) -> bool:
        """Bring one cell of the policy up to date, and say whether it has changed."""
        agent.weigh(h, s, self.latest)
        changed = False
        for a in range(self.n_actions):
            changed |= self.policy[h, s, a] != self.latest[a]
            self.policy[h, s, a] = self.latest[a]
        return changed


class Switches(PolicyRecorder):
    count: int
    """The number of (episode, h, s) at which the policy differed from the previous episode's."""
    saved = ["count", "begun", "policy", "trail", "trail_length"]

    @compiled
    def begin(self, agent: Learner, start: int) -> None:
        if self.kept_its_plan(agent):
            return
        on_trail = self.begun and self.local
        for h in range(self.trail_length if on_trail else self.horizon):
            first, last = (self.trail[h], self.trail[h] + 1) if on_trail else (0, self.n_states)
            for s in range(first, last):
                if self.reread(agent, h, s) and self.begun:
                    self.count += 1
        self.begun = True


class Onlooker(Struct):
    """Shows the steps of a loop in Python to recorders that have no columns. It stands in for any kind of agent."""

    declared: Floats3
    replans: int

    def __init__(self, agent: Any, mdp: MDP, recorders: Sequence[Recorder]) -> None:
        self.agent, self.recorder = agent, combined(recorders)
        self.reads_policy = any(isinstance(recorder, PolicyRecorder) for recorder in recorders)
        self.declared = np.zeros((mdp.horizon, mdp.n_states, mdp.n_actions) if self.reads_policy else (0, 0, 0))

    def __call__(self, h: int, obs: Any, action: Any) -> None:
        s = int(np.ravel(obs)[0])
        if h == 0 and self.reads_policy:
            policy = checked_policy(self.agent.policy(), self.declared.shape)
            self.declared[...] = policy if policy.ndim == 3 else policy[..., None] == np.arange(self.declared.shape[2])
            call(self.recorder, "begin", self, s)
        call(self.recorder, "step", self, h, s, 0, 0.0)

    @compiled
    def weigh(self, h: int, s: int, probabilities: Floats1) -> None:
        for a in range(len(probabilities)):
            probabilities[a] = self.declared[h, s, a]
