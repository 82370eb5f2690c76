"""The environments of an experiment, from any of the forms in which users give them."""

import copy
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym

from tabular_agents.experiments.plans import records
from tabular_agents.experiments.plans.digests import Digest
from tabular_envs import MDP, TabularEnv, checks, env_options, list_envs, load_mdp
from tabular_envs.formats import SUFFIXES
from tabular_envs.stack import inspect_stack

_FILE_OPTIONS = ("horizon", "start_state", "reward_noise", "reward_range")
_received: dict[Any, MDP] = {}


@dataclass
class Instance:
    """One model, and the means to make any number of environments that play it."""

    mdp: MDP
    observe_step: bool = False
    original: gym.Env[Any, Any] | None = None
    """The user's environment, if it is more than a `TabularEnv`."""
    transparent: bool = True

    def make(self, *, bare: bool) -> gym.Env[Any, Any]:
        """A new environment. With `bare`, a plain `TabularEnv` stands in for one that plays just the same."""
        if self.original is None or (bare and self.transparent):
            return TabularEnv(self.mdp, self.observe_step)
        return copy.deepcopy(self.original)

    @property
    def foreign(self) -> gym.Env[Any, Any] | None:
        """The user's environment, if it may do more than play the model."""
        return None if self.transparent else self.original

    @functools.cached_property
    def digest(self) -> str:
        return Digest(self.foreign).text if self.foreign else ""

    def fingerprint(self) -> str:
        layers = [] if self.transparent else [str(self.original)]
        return " ".join([self.mdp.fingerprint()[:20], *["observe_step"] * self.observe_step, *layers])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker keeps the model that it last received, with its solution, for the tasks that follow."""
        key = state["mdp"].fingerprint(), state["mdp"].state_names, state["mdp"].action_names
        mdp = _received.get(key, state["mdp"])
        _received.clear()
        _received[key] = mdp
        vars(self).update(state, mdp=mdp)


@dataclass
class Source:
    """Gives the model of each seed.

    Attributes:
        given: An id, a model's file, an MDP, an environment, or a function of the seed that returns one of those.
        options: Of the id or the file.
        fresh_instances: Whether each seed is also the id's `instance_seed`.
    """

    given: Any
    horizon: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    fresh_instances: bool = False
    _latest: tuple[int, Instance] | None = None
    _fingerprints: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.fresh_instances and "instance_seed" in self.options:
            raise ValueError("give instance_seed or fresh_instances, not both")
        if self.fresh_instances and (is_file(self.given) or "instance_seed" not in env_options(self.given)):
            raise ValueError(f"{self.given} has no random instances to draw afresh")

    @property
    def per_seed(self) -> bool:
        return self.fresh_instances or callable(self.given)

    @property
    def label(self) -> str:
        if isinstance(self.given, gym.Env):
            return self.given.spec.id if self.given.spec else type(self.given.unwrapped).__name__
        if is_file(self.given):
            return Path(self.given).name
        return self.given if isinstance(self.given, str) else records.name_of(self.given)

    def expression(self) -> str:
        if isinstance(self.given, str | os.PathLike):
            return repr(os.fspath(self.given))
        return self.label if callable(self.given) else str(self.given)

    def describe(self) -> dict[str, Any]:
        options = ({} if self.horizon is None else {"horizon": self.horizon}) | self.options
        return records.plain({"name": self.label, "options": options, "per_seed": self.per_seed})

    def at(self, seed: int) -> Instance:
        """Only the latest model is kept, so memory does not grow with the seeds."""
        if self._latest is None or (self.per_seed and self._latest[0] != seed):
            options = self.options | ({"instance_seed": seed} if self.fresh_instances else {})
            instance = _build(self.given(seed) if callable(self.given) else self.given, self.horizon, options)
            if self._fingerprints.setdefault(seed, instance.fingerprint()) != instance.fingerprint():
                raise ValueError(f"{self.label} gave two models for seed {seed}: it must depend on the seed alone")
            self._latest = seed, instance
        return self._latest[1]


def is_file(given: Any) -> bool:
    return isinstance(given, os.PathLike) or (isinstance(given, str) and given.lower().endswith(SUFFIXES))


def _build(given: Any, horizon: int | None, options: dict[str, Any]) -> Instance:
    if is_file(given):
        for name in options:
            checks.choice("option of a model's file", name, _FILE_OPTIONS)
        options = {"horizon": horizon} | options
        return Instance(load_mdp(given, **options))
    if isinstance(given, MDP):
        return Instance(given if horizon is None else given.with_horizon(horizon))
    if isinstance(given, str):
        horizon = options.get("horizon", horizon)
        given = _make(given, horizon, {name: value for name, value in options.items() if name != "horizon"})
    if not isinstance(given, gym.Env):
        raise TypeError(f"an environment must be an id, a file, an MDP or a gymnasium.Env, not {type(given).__name__}")
    stack = inspect_stack(given, horizon)
    mdp = stack.require_mdp()
    if inspect_stack(given).horizon != mdp.horizon:
        given = gym.wrappers.TimeLimit(given, mdp.horizon)
        stack = inspect_stack(given)
    ours = stack.transparent and type(stack.base) is TabularEnv
    observe_step = isinstance(given.observation_space, gym.spaces.MultiDiscrete)
    return Instance(mdp, observe_step, None if ours else given, stack.transparent)


def _make(env_id: str, horizon: int | None, options: dict[str, Any]) -> gym.Env[Any, Any]:
    """An id is built for the horizon if it can be, rather than cut short."""
    env_id = env_id.removeprefix("tabular_envs:")
    if horizon is not None and env_id not in list_envs():
        options = options | {"max_episode_steps": checks.integer("horizon", horizon)}
    elif horizon is not None and "horizon" in env_options(env_id):
        options = options | {"horizon": horizon}
    if os.path.isfile(env_id) and env_id not in gym.registry:
        raise ValueError(f"{env_id}: a model's file must end in {', '.join(SUFFIXES)}")
    if ":" not in env_id:
        checks.choice("environment", env_id, gym.registry)
    try:
        return gym.make(env_id, **options)
    except TypeError as error:  # Gymnasium appends all the arguments, over several lines
        raise TypeError(str(error).partition(" was raised from")[0]) from None
    except (gym.error.Error, ModuleNotFoundError, KeyError) as error:
        raise ValueError(f"cannot make {env_id}: {type(error).__name__}: {error}") from None
