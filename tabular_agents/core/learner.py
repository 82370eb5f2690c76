"""The algorithm's side of an agent: what it is told, what it defines, and the steps that both loops take."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tabular_agents.core.problem import ANY_REWARD, Problem
from tabular_agents.native.compiler import apart, compiled, formula
from tabular_agents.native.instructions import as_int, natural
from tabular_agents.native.stream import Stream
from tabular_agents.native.struct import Bools3, Floats1, Floats3, Formula, Indices1, Size, Struct, aligned_zeros
from tabular_envs import checks

CROWDED = -(2**63)
"""In place of an action: a table must grow first."""


class UnusedOptionError(ValueError):
    def __init__(self, option: str, message: str) -> None:
        super().__init__(message)
        self.option = option

    def __reduce__(self) -> tuple[Any, ...]:
        return UnusedOptionError, (self.option, str(self))


@formula
def rescaled(reward: Any, low: float, width: float, rounded: bool) -> Any:
    """A reward on the scale from 0 to 1. Its last bits depend on the units, and would break ties, unless `rounded`."""
    share = (reward - low) / width
    return np.rint(share * 1e10) / 1e10 if rounded else share


@formula
def yes() -> bool:
    return True


@formula
def no() -> bool:
    return False


class Trajectory(Struct):
    """The `length` steps that are still to be learnt from. `states[length]` is where they led."""

    length: int
    learnt: int
    """How many of them the compiled loop has had learnt ahead."""
    states: Indices1
    actions: Indices1
    rewards: Floats1
    saved = ["length", "states", "actions", "rewards"]

    def __init__(self, learner: "Learner") -> None:
        self.states = learner.table(learner.horizon + 1, dtype=np.uint32)
        self.actions = learner.table(learner.horizon, dtype=np.uint32)
        self.rewards = learner.table(learner.horizon)


class Learner(Struct):
    """An algorithm declares its tables, fills them in `setup`, and defines `choose`, `weigh`, `update` and `plan`.

    Those see rewards rescaled to [0, 1], and see a terminal transition as a move to the extra state `n_states`, in
    which each remaining step pays `rest_reward`.
    """

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"practical": {}, "paper": {}}
    """For each preset, the arguments of `setup`."""

    n_states: Size
    n_actions: Size
    most_actions: Size
    """A, as it enters formulas: the most actions that are available in one state."""
    horizon: Size
    _masked: Formula
    """A constant of the compiled code, so that a model without masks pays nothing for them."""
    _mask_stride: Size
    _available: Bools3
    """`[h, s, a]`, with one step for all if `_mask_stride` is 0. Masks that come in `info` are entered as they do."""
    rng: Stream
    reward_low: float
    reward_width: float
    round_rewards: bool
    rest_reward: float
    """What a raw reward of 0 becomes, if episodes can end early."""
    noise: float
    """The standard deviation of unbounded noise in the rescaled rewards."""
    planned_episodes: int
    """K, or 0 if it is unknown."""
    episodes_done: int
    steps_done: int
    """Steps of finished episodes."""
    usual_start: int
    """The state in which every finished episode began, or -1 if they differ."""
    replans: int
    """An agent that often keeps its policy for whole episodes counts the new ones here, to spare the recorders."""
    trajectory: Trajectory
    _ready: bool
    saved = ["rng", "episodes_done", "steps_done", "usual_start", "replans", "trajectory", "_ready", "_available"]

    changes_locally = False
    """Whether an episode can change the policy only at the (h, s) that it visited, to the same end."""
    learns_at_every_step = False
    needs_reward_range = True
    """If not, and the environment has no model, rewards are left in its units."""

    def __init__(self, problem: Problem, rng: Stream, episodes: int, preset: str, given: dict[str, Any]) -> None:
        self._problem, self.rng, self.planned_episodes = problem, rng, episodes
        self.preset, self._given = preset, given
        self.n_states, self.n_actions, self.horizon = problem.n_states, problem.n_actions, problem.horizon
        self._available, self._masked = np.array(problem.available, order="C", ndmin=3), yes if problem.masked else no
        self._mask_stride, self.most_actions = len(self._available) > 1, self._available.sum(axis=2).max()
        low, high = (0.0, 1.0) if problem.reward_range == ANY_REWARD else problem.reward_range
        if problem.ends_early:  # the steps after an ending pay 0
            low, high = min(low, 0.0), max(high, 0.0)
        self.reward_low, self.reward_width, self.round_rewards = low, high - low, problem.round_rewards
        self.rest_reward = rescaled(0.0, low, high - low, problem.round_rewards) if problem.ends_early else 0.0
        self.noise = rescaled(problem.noise_scale, 0.0, high - low, problem.round_rewards)
        self._reserved = 0
        self._made: list[NDArray[Any]] | None = []  # the results of `table`, until the agent is built
        self.trajectory = Trajectory(self)

    @property
    def problem(self) -> Problem:
        return self._problem

    # What an algorithm defines

    def setup(self, *args: Any, **options: Any) -> None:
        """Check the options and create the tables."""

    @compiled
    def plan(self) -> None:
        """Prepare the coming episode."""

    @compiled
    def choose(self, h: int, s: int) -> int:
        """Draw the action for state `s` at step `h`."""
        raise NotImplementedError("an agent must define a compiled choose(h, s)")

    @compiled
    def weigh(self, h: int, s: int, probabilities: Floats1) -> None:
        """Write the probability that `choose(h, s)` gives to each action. Draw no random number."""
        raise NotImplementedError("policy() and exact regret need a compiled weigh(h, s, probabilities)")

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        """Learn from one transition. Called for each in turn after the episode, so no policy changes within one."""

    @compiled
    def update_all(self) -> None:
        """Learn from the `trajectory` of the episode just played."""
        for h in range(self.trajectory.learnt, self.trajectory.length):
            self._learn_step(h)

    @compiled
    def crowded(self) -> bool:
        """Whether a growing table might overflow in the coming episode. If so, Python calls `make_room`."""
        return False

    def make_room(self) -> None:
        """Enlarge the growing tables."""

    # What an algorithm may use

    def table(self, *shape: int, dtype: Any = np.float64) -> NDArray[Any]:
        """Zeros, counted against the memory limit. They take no memory until written, so create all before filling."""
        self.reserve(f"a table of shape {shape}", math.prod(shape) * np.dtype(dtype).itemsize)
        table = aligned_zeros(shape, dtype)
        if self._made is not None:
            self._made.append(table)
        return table

    def reserve(self, what: str, n_bytes: int) -> None:
        """Count memory against the limit, before it is allocated."""
        checks.fits(f"with {what}, {type(self).__name__}", self._reserved + n_bytes)
        self._reserved += n_bytes

    def refuse_unused(self, *options: str, reason: str) -> None:
        """Refuse these options, which have no effect, unless they merely repeat this preset or the paper's."""
        for name in options:
            usual = [self.presets.get(preset, {}).get(name, True) for preset in (self.preset, "paper")]
            if self._given.get(name) is not None and self._given[name] not in usual:
                raise UnusedOptionError(name, f"{name} has no effect on {type(self).__name__}: {reason}")

    @compiled
    def budget(self) -> float:
        """K, as it enters logarithms: the planned number of episodes or, failing that or past it, the current one's."""
        return float(max(self.planned_episodes, self.episodes_done + 1))

    @property
    def available_actions(self) -> NDArray[np.bool_]:
        """Flags `[h, s, a]`."""
        return np.broadcast_to(self._available, (self.horizon, self.n_states, self.n_actions))

    @compiled
    def can_play(self, h: int, s: int, a: int) -> bool:
        return not self._masked() or self._available[natural(h * self._mask_stride), s, a]

    @compiled
    def n_available(self, h: int, s: int) -> int:
        count = self.n_actions
        for a in range(self.n_actions if self._masked() else 0):
            count -= not self.can_play(h, s, a)
        return count

    @compiled
    def random_action(self, h: int, s: int) -> int:
        """Uniform on the available actions."""
        chosen = self.rng.below(self.n_available(h, s))
        for a in range(self.n_actions if self._masked() else 0):
            chosen += a <= chosen and not self.can_play(h, s, a)
        return chosen

    @compiled
    def mix_in_random(self, h: int, s: int, probabilities: Floats1, share: float) -> None:
        """Move that share of the probabilities to `random_action`'s."""
        uniform = 1 / self.n_available(h, s)
        for a in range(self.n_actions):
            probabilities[a] = (1 - share) * probabilities[a] + (share * uniform if self.can_play(h, s, a) else 0.0)

    # The steps that both loops take

    @apart
    def _prepare(self) -> bool:
        """Plan, if that is still to do. False means that `make_room` must come first."""
        if not self._ready:
            if self.crowded():
                return False
            self.plan()
            self._ready = True
        return True

    @compiled
    def _strays(self, h: int, s: int) -> bool:
        """Whether the plan has left this (h, s) out. `_prepare` then makes the same plan again, but whole."""
        return False

    def _plan_whole(self, always: bool = False) -> None:
        """See that the current episode's plan, once prepared, leaves out no (h, s)."""

    @compiled
    def _remember(self, h: int, s: int, a: int, raw_reward: float, s_next: int, ended: bool) -> None:
        steps = self.trajectory
        steps.states[h], steps.actions[h] = s, a
        steps.rewards[h] = rescaled(raw_reward, self.reward_low, self.reward_width, self.round_rewards)
        steps.states[h + 1] = self.n_states if ended else s_next
        steps.length = h + 1

    @compiled
    def _learn_step(self, h: int) -> None:
        steps = self.trajectory
        self.update(h, as_int(steps.states[h]), as_int(steps.actions[h]), steps.rewards[h], as_int(steps.states[h + 1]))

    @compiled
    def _learn_ahead(self, h: int) -> None:
        """Called by the compiled loop alone, after `_remember`."""

    @compiled
    def _end_episode(self) -> None:
        self.update_all()

    @apart
    def _finish(self) -> None:
        self._end_episode()
        start = as_int(self.trajectory.states[0])
        self.usual_start = start if self.episodes_done == 0 or self.usual_start == start else -1
        self.episodes_done += 1
        self.steps_done += self.trajectory.length
        self.trajectory.length, self.trajectory.learnt, self._ready = 0, 0, False

    # The same steps, for a loop in Python

    @compiled
    def _act(self, s: int) -> int:
        h = self.trajectory.length
        self.trajectory.states[h] = s
        ready = self._prepare() and (not self._strays(h, s) or self._prepare())
        return as_int(self.choose(h, s)) if ready else CROWDED

    @compiled
    def _observe(self, s: int, a: int, raw_reward: float, s_next: int, ended: bool, over: bool) -> None:
        self._remember(self.trajectory.length, s, a, raw_reward, s_next, ended)
        if over:
            self._finish()

    @compiled
    def _weigh_all(self, policy: Floats3) -> None:
        for h in range(self.horizon):
            for s in range(self.n_states):
                self.weigh(h, s, policy[h, s])

    @classmethod
    def _is_heavy(cls) -> bool:
        """Two calls an episode would slow a Q-learner by up to 15%, and it compiles quickly."""
        return not (cls.changes_locally or cls.learns_at_every_step)

    def _replaces(self, method: str) -> bool:
        """Whether this method of `Agent` is overridden."""
        return False

    def _inspect(self, last: bool = False) -> None:
        """Called between episodes, to refuse tables that have gone wrong."""

    def _restrict(self, s: int, mask: NDArray[np.bool_]) -> None:
        """Take note of a state's mask, when it is first seen."""
        self._available[0, s] = mask

    def _grow(self) -> None:
        with self._unlocked():
            self.make_room()
