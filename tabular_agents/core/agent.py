"""The user's side of an agent: its arguments, and the checked calls of a Gymnasium loop."""

import contextlib
import copy
import math
import numbers
import os
from collections.abc import Callable
from typing import Any, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tabular_agents.core import faults, learning, mistakes, saving
from tabular_agents.core.clock import FirstActs, clock_of
from tabular_agents.core.learner import CROWDED, Learner
from tabular_agents.core.multipliers import with_multipliers
from tabular_agents.core.observations import Observations
from tabular_agents.core.options import Setting, check_options, fix_settings
from tabular_agents.core.predicting import OMITTED, Predictor
from tabular_agents.core.problem import ANY_REWARD, Problem, problem_of
from tabular_agents.core.stepping import own_global_generators
from tabular_agents.native import sources
from tabular_agents.native.compiler import call, is_foreign, snapshot
from tabular_agents.native.stream import Stream
from tabular_envs import checks
from tabular_envs.readonly import ReadOnlyDict
from tabular_envs.spaces import Numbering

_ACTING, _PREDICTING, _ENVIRONMENT = 1, 2, 3  # spawn keys of the streams that one seed gives
_NOTHING = object()
_REALS = int, float, numbers.Real  # the last is slow to test
_FIXED = "an agent's options cannot be changed once it is built: build another agent"


class Agent(Learner):
    """A learner for one finite-horizon problem. `Learner` says what a subclass defines.

    Args:
        env: Any Gymnasium environment whose states and actions are discrete, or made of discrete parts.
        seed: Seeds the agent's own random numbers, which differ from an environment's under the same seed.
        preset: A named set of options: "practical" is the paper's formula with tuned multipliers, and "paper" has them
            at 1. Some agents also have "tutorial".
        episodes: The planned number of episodes K. Without it, logarithms use the number played so far.
        horizon: Needed if the environment has no time limit.
        reward_range: (low, high). Most agents need it if the environment has no model.
        noise_scale: The standard deviation of unbounded reward noise. If positive, rewards may leave the range.
        step_dependent: Whether to estimate each step's model apart. By default, only if the true model needs it.
        ends_early: Whether an episode can end before the horizon. With no model, it can if `reward_range` holds 0.
        round_rewards: Whether rewards count to ten decimals of their range, so that play is the same in any units.
        observe_step: Whether observations are pairs (state, step). By default, only where a `TabularEnv` makes them so.
        **options: The algorithm's own options, which override the preset's.
    """

    seed: Any = Setting("seed")
    preset: Any = Setting("preset")
    options: Any = Setting("options")

    family_options: tuple[str, ...] = ()
    """Those that a base class reads from `options` if they are given, so that no preset or `setup` need name them."""
    stationary = False
    """Whether the policy is the same at every step, so that `predict` need not know which it is."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if sources.is_ours(cls.__module__):
            fix_settings(cls)

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        seed: int | None = None,
        preset: str = "practical",
        episodes: int | None = None,
        horizon: int | None = None,
        reward_range: tuple[float, float] | None = None,
        noise_scale: float | None = None,
        step_dependent: bool | None = None,
        ends_early: bool | None = None,
        round_rewards: bool = True,
        observe_step: bool | None = None,
        **options: Any,
    ) -> None:
        name, theirs = type(self).__name__, not sources.is_ours(type(self).__module__)
        if self._guard.locked:
            raise AttributeError(f"this {name} is already built: build another")
        if theirs:
            mistakes.check_methods(type(self), self._replaces("act"))
        told = horizon, reward_range, noise_scale, step_dependent, ends_early, round_rewards, observe_step
        problem = problem_of(env, *told, self.needs_reward_range)
        checks.choice(f"{name} preset", preset, self.presets)
        check_options(type(self), preset, options)
        self.env = env
        self.options = ReadOnlyDict(with_multipliers(type(self), {**self.presets[preset], **options}), _FIXED)
        self.seed = np.random.SeedSequence().entropy if seed is None else checks.integer("seed", seed, 0)
        planned = 0 if episodes is None else min(checks.integer("episodes", episodes), 2**62)
        rng = Stream(np.random.PCG64(self._seeds(_ACTING)))
        super().__init__(problem, rng, planned, preset, options | {"step_dependent": step_dependent})
        self._observations, self._actions = Observations(env, observe_step), Numbering(env.action_space, "action")
        # Below these, an int stands for itself. A subclass's `_locate` must see every observation.
        plain = self._observations.states.plain and not problem.observe_step and not self._replaces("_locate")
        self._plain_states = problem.n_states if plain else 0
        self._plain_actions = problem.n_actions if self._actions.plain else 0
        self._accepted_rewards = _accepted_rewards(problem)
        self._masks_heeded: set[int] = set()
        self._awaited: Any = None  # in mid-episode, the state and step that must be observed next
        self._awaited_obs: Any = _NOTHING  # the int that gave that state, which need not be checked again
        self._clock: Any = None  # that of its environment, if this is the one being stepped
        self._first_acts, self._predictor = FirstActs(), Predictor(self._seeds(_PREDICTING))
        with own_global_generators(seed) if theirs and seed is not None else contextlib.nullcontext():
            self.setup(**{name: x for name, x in self.options.items() if name not in self.family_options})

    def _built(self) -> None:
        if "_made" not in vars(self):
            raise TypeError(f"{type(self).__name__}.__init__ must call super().__init__(env, **options): or use setup")
        self._lock(False)  # this refuses a field that was left unset
        self._foreign, self._next_scan, self._next_trial = is_foreign(self), 1, 0
        if self._foreign:
            self._detach(self._made or [])
        self._made = None
        self._lock()
        self._snapshot: Any = None
        if self._foreign:
            self._meant_nan = set(faults.tables_with_nan(self))
            mistakes.check_compiles(self, self._replaces("act"))

    def act(self, obs: Any) -> Any:
        """The action to play."""
        s, h = self._awaited if obs is self._awaited_obs else self._locate(obs)
        if not h:
            self._first_acts.note(self.env, self.episodes_done, s)
            self._notice_changes()
            if self._problem.masks_in_info:
                self._heed_mask(s)
        elif self._clock is not None and getattr(*self._clock) == 0:
            raise ValueError(f"the environment was reset at step {h}: call agent.reset() if you abandon an episode")
        code = self._guard.entries.get("_act")
        try:  # the frames of `_call` cost as much as the compiled call
            action = code(self, s) if code else call(self, "_act", s)
        except faults.RAISED as error:
            faults.explain(self, error)
        if 0 <= action < self._plain_actions:
            return action
        while action == CROWDED:
            self._grow()
            action = self._call("_act", s)
        return self._actions.point(checks.index("the agent's action", action, self.n_actions))

    def observe(self, obs: Any, action: Any, reward: float, next_obs: Any, terminated: bool, truncated: bool) -> None:
        """Report a step. Most agents learn from an episode's steps only when it ends."""
        problem = self._problem
        s, h = self._awaited if obs is self._awaited_obs else self._locate(obs)
        a = action if type(action) is int and 0 <= action < self._plain_actions else self._actions.number(action)
        plain = type(next_obs) is int and 0 <= next_obs < self._plain_states
        s_next = next_obs if plain else self._observations.state(next_obs)
        if problem.masks_in_info:
            self._heed_mask(s_next, required=not terminated)
        low, high = self._accepted_rewards
        if type(reward) is not float or not low <= reward <= high:
            reward = self._checked_reward(reward)
        ended = over = False
        if terminated or truncated or h + 1 == problem.horizon:
            ended, over = self._is_terminal(h, bool(terminated), bool(truncated)), True
        if over or not h:
            self._get_ready()
        code = self._guard.entries.get("_observe")
        try:
            if code:
                code(self, s, a, reward, s_next, ended, over)
            else:
                call(self, "_observe", s, a, reward, s_next, ended, over)
        except faults.RAISED as error:
            faults.explain(self, error)
        if over:
            self._awaited, self._awaited_obs = None, _NOTHING
            self._inspect()
            return
        self._awaited, self._awaited_obs = (s_next, h + 1), next_obs if plain else _NOTHING
        if not h:
            clock = clock_of(self.env)
            self._clock = clock if clock is not None and getattr(*clock) == 1 else None

    def reset(self) -> None:
        """Say that the current episode was abandoned. Its steps are learnt from."""
        self._first_acts.last = None
        if self._awaited is not None:
            self._get_ready()
            self._call("_finish")
            self._awaited, self._awaited_obs = None, _NOTHING

    def policy(self) -> NDArray[np.float64]:
        """The probabilities `[h, s, a]` of what is played in the current episode or, between episodes, the next."""
        shape = (self.horizon, self.n_states, self.n_actions)
        checks.fits("the policy", 8 * math.prod(shape))
        policy = np.zeros(shape)
        self._weigh("_weigh_all", policy)
        return policy

    def learn(
        self, total_timesteps: float, callback: Callable[[Self], Any] | None = None, *, progress_bar: bool = False
    ) -> Self:
        """Play that many steps on the agent's own environment, in the compiled loop where that is safe.

        `callback(agent)` is called after each episode, and stops the run by returning False.
        """
        if isinstance(total_timesteps, float) and total_timesteps.is_integer():  # as in learn(1e6)
            total_timesteps = int(total_timesteps)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of the agent, not a {type(callback).__name__}")
        self._first_acts.last = None
        steps = checks.integer("total_timesteps", total_timesteps, 0)
        learning.learn(self, steps, callback, checks.flag("progress_bar", progress_bar))
        return self

    def predict(
        self,
        observation: Any,
        state: Any = OMITTED,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[NDArray[np.int64]]]:
        """Actions of the current policy for one observation or a batch, as in Stable-Baselines3. Nothing is learnt.

        The policy depends on the step. `state` counts it: pass what was returned, and `episode_start` on a first step.
        Without it, the step is that of the agent's own environment. `deterministic` picks the most probable action.
        `action_masks`, one for each observation, serve where the agent may not know the states' masks yet.
        """
        return self._predictor(self, observation, state, episode_start, deterministic, action_masks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to one file of plain arrays and JSON."""
        saving.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], env: gym.Env[Any, Any]) -> Self:
        """Read a saved agent, to go on where it stopped. `Agent.load` reads any of the library's agents."""
        return saving.load(cls, path, env)

    @property
    def nbytes(self) -> int:
        """The size of the agent's tables."""
        return sum({id(array): array.nbytes for _, array in self._tables()}.values())

    @property
    def environment_seed(self) -> int:
        """The seed that `learn` gives to an environment that was never reset."""
        return int(self._seeds(_ENVIRONMENT).generate_state(1, np.uint64)[0])

    def restore(self, arrays: dict[str, NDArray[Any]], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        h = self.trajectory.length
        self._awaited, self._awaited_obs = (int(self.trajectory.states[h]), h) if h else None, _NOTHING

    def __copy__(self) -> Self:
        """A copy has tables of its own, and shares only the environment."""
        return copy.deepcopy(self, {id(self.env): self.env})

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_snapshot": None, "_clock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"options": ReadOnlyDict(state["options"], _FIXED)})

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"{type(self).__name__}(preset={self.preset!r}{options})"

    def _seeds(self, purpose: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(purpose, 0))

    def _replaces(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Agent, method) or method in vars(self)

    def _call(self, method: str, *args: Any) -> Any:
        code = self._guard.entries.get(method)
        try:
            return code(self, *args) if code else call(self, method, *args)
        except faults.RAISED as error:
            faults.explain(self, error)

    def _notice_changes(self) -> None:
        """Between episodes, drop machine code that holds an old value of one of the user's globals."""
        if self._foreign and (now := snapshot(self)) != self._snapshot:
            self._snapshot = now
            self._guard.entries.clear()

    def _inspect(self, last: bool = False) -> None:
        """Look at a user's tables, each time that the episodes have doubled and after the last one."""
        if self._foreign and (last or self.episodes_done >= self._next_scan):
            self._refuse_faults()
            self._next_scan = 2 * self.episodes_done

    def _refuse_faults(self) -> None:
        faults.refuse_nan(self, self._meant_nan)

    def _get_ready(self) -> None:
        if self._awaited is None:
            self._notice_changes()
        while not self._ready and not self._call("_prepare"):
            self._grow()

    def _get_whole_plan(self) -> None:
        self._plan_whole()
        self._get_ready()

    def _weigh(self, method: str, *args: Any) -> None:
        self._get_whole_plan()
        if self._foreign and self.episodes_done >= self._next_trial:
            faults.check_inherited_weigh(self)
            self._next_trial = 2 * self.episodes_done + 1
        before = self.rng.low
        self._call(method, *args)
        if self.rng.low != before:
            raise ValueError(
                f"{type(self).__name__}.weigh drew a random number, so asking for the policy changed the run"
            )

    def _state(self, obs: Any) -> int:
        return self._observations.state(obs)

    def _heed_mask(self, s: int, required: bool = True) -> None:
        """Where masks come in `info`, take a new state's from the wrapper that has seen it."""
        if s in self._masks_heeded:
            return
        if (mask := self.env.get_wrapper_attr("masks").get(s)) is not None:
            with self._unlocked():
                self._restrict(s, mask)
            self._masks_heeded.add(s)
        elif required:
            raise ValueError(f"the agent's environment has given no mask for state {s}: step that one, not a copy")

    def _locate(self, obs: Any) -> tuple[int, int]:
        """The state and step of an observation, which must follow on from the last one."""
        s = self._observations.state(obs)
        awaited, h = self._awaited or (s, 0)
        if s != awaited or (self._problem.observe_step and obs[1] != h):
            expected = (
                f"state {self._observations.states.point(awaited)} at step {h}" if h else "the first step of an episode"
            )
            raise ValueError(
                f"observation {obs} does not follow on: the agent expects {expected}. "
                "Call agent.observe after every step, and agent.reset() if you abandon an episode"
            )
        return s, h

    def _is_terminal(self, h: int, terminated: bool, truncated: bool) -> bool:
        """Whether an episode's last step was a terminal transition, as against time being up."""
        problem = self._problem
        if terminated and h + 1 == problem.horizon:
            return problem.last_ending == "terminated" or (problem.last_ending == "both" and truncated)
        if terminated and not problem.ends_early:
            raise ValueError(
                f"the episode ended after {h + 1} of {problem.horizon} steps, but the agent was built for episodes "
                "that never end early: pass ends_early=True"
            )
        return terminated

    def _checked_reward(self, reward: Any) -> float:
        reward = reward.item() if isinstance(reward, np.ndarray) and reward.ndim == 0 else reward
        if not isinstance(reward, _REALS):
            raise TypeError(f"reward must be a number, not {reward!r}")
        low, high = self._accepted_rewards
        if low <= (value := float(reward)) <= high:
            return value
        if not math.isfinite(value):
            raise ValueError(f"reward must be finite, not {reward}")
        low, high = self._problem.reward_range
        raise ValueError(f"reward {reward} is outside the declared reward_range ({low:g}, {high:g})")


def _accepted_rewards(problem: Problem) -> tuple[float, float]:
    """The least and the greatest, which are finite."""
    low, high = ANY_REWARD if problem.noise_scale else problem.reward_range
    slack = 1e-6 * max(high - low, abs(low), abs(high))  # float32 rewards round past an end such as 0.1
    return max(low - slack, ANY_REWARD[0]), min(high + slack, ANY_REWARD[1])
