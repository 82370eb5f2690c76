"""The interface of every agent, and the bookkeeping that no algorithm should have to repeat."""

import functools
import math
import numbers
import os
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tabular_agents.core import learning, saving
from tabular_agents.core.problem import problem_of
from tabular_agents.native.compiler import bind, compiled, formula
from tabular_agents.native.stream import Stream
from tabular_agents.native.struct import Floats1, Floats3, Ints1, Size, Struct
from tabular_agents.native.tables import aligned_zeros
from tabular_envs import checks

_ACTING, _PREDICTING, _ENVIRONMENT = 1, 2, 3  # spawn keys of the streams that one seed gives
_CROWDED = -1


@formula
def rescaled(reward: Any, low: float, width: float) -> Any:
    """A reward on the scale from 0 to 1, to ten decimals, as the last bits depend on the units and would break ties."""
    return np.rint((reward - low) / width * 1e10) / 1e10


class Agent(Struct):
    """A learner for one finite-horizon problem.

    Args:
        env: Any Gymnasium environment with discrete states and actions.
        seed: Seeds the agent's own random numbers, which differ from an environment's under the same seed.
        preset: A named set of options: "practical", "paper", and for some agents "tutorial".
        episodes: The planned number of episodes K. Without it, logarithms use the number played so far.
        horizon: Needed if the environment has no time limit.
        reward_range: (low, high). Needed if the environment has no model.
        noise_scale: The standard deviation of unbounded reward noise. If positive, rewards may leave the range.
        step_dependent: Whether to estimate each step's model apart. By default, only if the true model needs it.
        ends_early: Whether an episode can end before the horizon. With no model, it can if `reward_range` holds 0.
        **options: The algorithm's own options, which override the preset's.

    An algorithm is a subclass that declares its tables, fills them in `setup`, and defines the compiled methods
    `choose`, `weigh`, `update` and, if it plans, `plan`. Those see rewards rescaled to [0, 1], and see a terminal
    transition as a move to the extra state `n_states`, in which each remaining step pays `rest_reward`.
    """

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"practical": {}, "paper": {}}
    """For each preset, the arguments of `setup`."""

    n_states: Size
    n_actions: Size
    horizon: Size
    rng: Stream
    reward_low: float
    reward_width: float
    rest_reward: float
    """What a raw reward of 0 becomes."""
    noise: float
    """The standard deviation of unbounded noise in the rescaled rewards."""
    planned_episodes: int
    """K, or 0 if it is unknown."""
    episodes_done: int
    steps_done: int
    """Steps of finished episodes."""
    usual_start: int
    """The state in which every finished episode began, or -1 if they differ."""
    changes_locally: bool
    """Set it if an episode can change the policy only at the (h, s) that it visited: exact regret then costs less."""
    replans: int
    """An agent whose policy often stays the same for whole episodes may count its new ones here, to the same end."""

    # The episode so far.
    ready: bool
    length: int
    states: Ints1
    actions: Ints1
    rewards: Floats1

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
        **options: Any,
    ) -> None:
        self.env = env
        self.problem = problem = problem_of(env, horizon, reward_range, noise_scale, step_dependent, ends_early)
        self.preset = checks.choice(f"{type(self).__name__} preset", preset, self.presets)
        for name in options:
            checks.choice(f"{type(self).__name__} option", name, [*self.presets[preset], *saving.COMMON_OPTIONS])
        self.options = {**self.presets[preset], **options}
        self.seed: Any = np.random.SeedSequence().entropy if seed is None else checks.integer("seed", seed, 0)
        self.planned_episodes = 0 if episodes is None else checks.integer("episodes", episodes)
        self.rng = Stream(np.random.PCG64(self._seeds(_ACTING)))

        self.n_states, self.n_actions, self.horizon = problem.n_states, problem.n_actions, problem.horizon
        low, high = problem.reward_range
        if problem.ends_early:  # the steps after an ending pay 0
            low, high = min(low, 0.0), max(high, 0.0)
        self.reward_low, self.reward_width = low, high - low
        self.rest_reward = rescaled(0.0, low, self.reward_width) if problem.ends_early else 0.0
        self.noise = rescaled(problem.noise_scale, 0.0, self.reward_width)

        self._reserved = 0
        self._awaited: Any = None  # in mid-episode, the state and step that must be observed next
        self.states = self.table(self.horizon + 1, dtype=np.int64)
        self.actions = self.table(self.horizon, dtype=np.int64)
        self.rewards = self.table(self.horizon)
        self.setup(**self.options)
        self.arrays()  # refuses a field that was left unset, which compiled code would read as a null pointer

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
        """Learn from the episode just played: `length` steps of `states`, `actions` and `rewards`."""
        for h in range(self.length):
            self.update(h, self.states[h], self.actions[h], self.rewards[h], self.states[h + 1])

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
        return aligned_zeros(shape, dtype)

    def reserve(self, what: str, n_bytes: int) -> None:
        """Count memory against the limit, before it is allocated."""
        checks.fits(f"with {what}, {type(self).__name__}", self._reserved + n_bytes)
        self._reserved += n_bytes

    @compiled
    def budget(self) -> float:
        """K, as it enters logarithms: the planned number of episodes or, failing that or past it, the current one's."""
        return float(max(self.planned_episodes, self.episodes_done + 1))

    # The steps that both loops take

    @compiled
    def prepare(self) -> bool:
        """Plan, if that is still to do. False means that `make_room` must come first."""
        if not self.ready:
            if self.crowded():
                return False
            self.plan()
            self.ready = True
        return True

    @compiled
    def remember(self, h: int, s: int, a: int, raw_reward: float, s_next: int, ended: bool) -> None:
        self.states[h], self.actions[h] = s, a
        self.rewards[h] = rescaled(raw_reward, self.reward_low, self.reward_width)
        self.states[h + 1] = self.n_states if ended else s_next
        self.length = h + 1

    @compiled
    def finish(self) -> None:
        self.update_all()
        self.usual_start = self.states[0] if self.episodes_done == 0 or self.usual_start == self.states[0] else -1
        self.episodes_done += 1
        self.steps_done += self.length
        self.length, self.ready = 0, False

    @compiled
    def _act(self, s: int) -> int:
        return self.choose(self.length, s) if self.prepare() else _CROWDED

    @compiled
    def _observe(self, s: int, a: int, raw_reward: float, s_next: int, ended: bool, over: bool) -> None:
        self.remember(self.length, s, a, raw_reward, s_next, ended)
        if over:
            self.finish()

    @compiled
    def _weigh_all(self, policy: Floats3) -> None:
        for h in range(self.horizon):
            for s in range(self.n_states):
                self.weigh(h, s, policy[h, s])

    # What users call

    def act(self, obs: Any) -> int:
        """The action to play."""
        s, _ = self._locate(obs)
        while (action := self._bound_act(s)) == _CROWDED and self.crowded():
            self.make_room()
        return checks.index("the agent's action", action, self.problem.n_actions)

    def observe(self, obs: Any, action: Any, reward: float, next_obs: Any, terminated: bool, truncated: bool) -> None:
        """Report a step. The agent learns from an episode's steps when it ends."""
        problem = self.problem
        s, h = self._locate(obs)
        a = checks.index("action", action, problem.n_actions)
        s_next = self._state(next_obs)
        if type(reward) is not float or not problem.reward_range[0] <= reward <= problem.reward_range[1]:
            reward = self._checked_reward(reward)
        last = h + 1 == problem.horizon
        ended = bool(terminated)
        if ended and last:
            ended = problem.last_ending == "terminated" or (problem.last_ending == "both" and bool(truncated))
        if ended and not last and not problem.ends_early:
            raise ValueError(
                f"the episode ended after {h + 1} of {problem.horizon} steps, but the agent was built for episodes "
                "that never end early: pass ends_early=True"
            )
        over = bool(terminated or truncated or last)
        if h == 0:
            self._get_ready()
        self._bound_observe(s, a, reward, s_next, ended, over)
        self._awaited = None if over else (s_next, h + 1)

    def reset(self) -> None:
        """Say that the current episode was abandoned. Its steps are learnt from."""
        if self._awaited is not None:
            self.finish()
            self._awaited = None

    def policy(self) -> NDArray[np.float64]:
        """The probabilities `[h, s, a]` of what is played in the current episode or, between episodes, the next."""
        shape = (self.horizon, self.n_states, self.n_actions)
        checks.fits("the policy", 8 * math.prod(shape))
        self._get_ready()
        policy = np.zeros(shape)
        self._weigh_all(policy)
        return policy

    def learn(self, total_timesteps: float) -> Self:
        """Play that many steps on the agent's own environment, in the compiled loop where that is safe."""
        if isinstance(total_timesteps, float) and total_timesteps.is_integer():  # as in learn(1e6)
            total_timesteps = int(total_timesteps)
        learning.learn(self, checks.integer("total_timesteps", total_timesteps, 0))
        return self

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[NDArray[np.int64], tuple[NDArray[np.int64]]]:
        """Actions of the current policy for one observation or a batch, as in Stable-Baselines3. Nothing is learnt.

        Pass the returned state back in: it counts the steps. `deterministic` picks the most probable action.
        """
        observations = np.asarray(observation)
        shape = observations.shape[:-1] if self.problem.observe_step else observations.shape
        batch = observations.reshape(math.prod(shape), *observations.shape[len(shape) :])
        states = [self._state(obs) for obs in batch]
        if self.problem.observe_step:
            steps = batch[:, 1]
        else:
            steps = np.zeros(len(batch), np.int64) if state is None else np.reshape(state, len(batch))
            steps = steps if episode_start is None else np.where(np.reshape(episode_start, len(batch)), 0, steps)
        self._get_ready()
        actions, probabilities = [], np.zeros(self.n_actions)
        for s, h in zip(states, steps, strict=True):
            self.weigh(checks.index("step", h, self.horizon), s, probabilities)
            best = probabilities.argmax()
            actions.append(best if deterministic else self._predict_rng.choice(self.n_actions, p=probabilities))
        return np.array(actions, np.int64).reshape(shape), ((steps + 1) % self.horizon,)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to one file of plain arrays and JSON."""
        saving.save(self, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], env: gym.Env[Any, Any]) -> Self:
        """Read a saved agent, to go on where it stopped. `Agent.load` reads any of the library's agents."""
        return saving.load(cls, path, env)

    @property
    def nbytes(self) -> int:
        """The size of the agent's state."""
        return sum(array.nbytes for array in self.arrays().values())

    @property
    def environment_seed(self) -> int:
        """The seed that `learn` gives to an environment that was never reset."""
        return int(self._seeds(_ENVIRONMENT).generate_state(1, np.uint64)[0])

    def restore(self, arrays: dict[str, NDArray[Any]], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._awaited = (int(self.states[self.length]), self.length) if self.length else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if not name.startswith("_bound_")}

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f"{type(self).__name__}(preset={self.preset!r}{options})"

    def _seeds(self, purpose: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.seed, spawn_key=(purpose, 0))

    @functools.cached_property
    def _predict_rng(self) -> np.random.Generator:
        return np.random.default_rng(self._seeds(_PREDICTING))

    @functools.cached_property
    def _bound_act(self) -> Callable[[int], int]:
        return bind(self._act)

    @functools.cached_property
    def _bound_observe(self) -> Callable[..., None]:
        return bind(self._observe)

    def _get_ready(self) -> None:
        while not self.ready and not self.prepare():
            self.make_room()

    def _state(self, obs: Any) -> int:
        if self.problem.observe_step:
            if np.shape(obs) != (2,):
                raise ValueError(f"an observation must be a pair (state, step), not {obs!r}")
            obs = obs[0]
        return checks.index("state", obs, self.problem.n_states)

    def _locate(self, obs: Any) -> tuple[int, int]:
        """The state and step of an observation, which must follow on from the last one."""
        s = self._state(obs)
        awaited, h = self._awaited or (s, 0)
        if s != awaited or (self.problem.observe_step and obs[1] != h):
            expected = f"state {awaited} at step {h}" if h else "the first step of an episode"
            raise ValueError(
                f"observation {obs} does not follow on: the agent expects {expected}. "
                "Call agent.observe after every step, and agent.reset() if you abandon an episode"
            )
        return s, h

    def _checked_reward(self, reward: Any) -> float:
        reward = reward.item() if isinstance(reward, np.ndarray) and reward.ndim == 0 else reward
        if not isinstance(reward, numbers.Real):
            raise TypeError(f"reward must be a number, not {reward!r}")
        low, high = self.problem.reward_range
        value = float(reward)
        if not math.isfinite(value):
            raise ValueError(f"reward must be finite, not {reward}")
        slack = 1e-6 * (high - low)  # float32 rewards round past an end such as 0.1
        if not self.problem.noise_scale and not low - slack <= value <= high + slack:
            raise ValueError(f"reward {reward} is outside the declared reward_range ({low:g}, {high:g})")
        return value
