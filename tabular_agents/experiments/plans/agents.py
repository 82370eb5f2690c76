"""The agents of an experiment: how to build each one, and what tells it from any other."""

import copy
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from tabular_agents import registry
from tabular_agents.experiments.plans import records
from tabular_agents.experiments.plans.digests import Digest


@dataclass
class Recipe:
    """Builds `factory(env, seed=seed, **options)`.

    Attributes:
        name, behaviour: Those of one of our agents, and otherwise None.
        foreign: Whether the agent holds code of the user's, which no record describes.
        repeats: Whether the factory was seen to give one object twice. Each run then gets a copy of it.
    """

    factory: Callable[..., Any]
    options: dict[str, Any]

    def __post_init__(self) -> None:
        if "seed" in self.options:
            raise ValueError("an agent's seed is the run's: set seeds instead")
        self.name = registry.name_of(self.factory) if isinstance(self.factory, type) else None
        self.behaviour, self.libraries = self._version()
        self.foreign = self.name is None or any(map(callable, self.options.values()))
        self.repeats = False
        parameters = inspect.signature(self.factory).parameters.values()
        self.parameters = {item.name for item in parameters}
        self.takes_episodes = any(item.name == "episodes" or item.kind is item.VAR_KEYWORD for item in parameters)

    @classmethod
    def of(cls, given: Any, options: dict[str, Any] | None = None) -> "Recipe":
        """From a name, a class or a factory."""
        options = options or {}
        if isinstance(given, str):
            return cls(registry.agent_class(given), options)
        if isinstance(given, functools.partial) and not given.args:
            return cls.of(given.func, given.keywords | options)
        if not callable(given):
            raise TypeError(f"an agent must be a name or a factory f(env, seed=...), not a {type(given).__name__}")
        return cls(given, options)

    @property
    def label(self) -> str:
        return self.name or records.name_of(self.factory)

    @functools.cached_property
    def digest(self) -> str:
        return Digest([self.factory, self.options]).text if self.foreign else self.libraries

    def expression(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in records.plain(self.options).items())
        if options:
            return f"partial({records.name_of(self.factory)}{options})"
        return repr(self.name) if self.name else self.label

    def build(self, env: gym.Env[Any, Any], seed: int, episodes: int) -> Any:
        if (self.behaviour, self.libraries) != self._version():
            raise ValueError(f"this worker has another version of {self.name}: install the client's packages on it")
        budget = {"episodes": episodes} if self.takes_episodes else {}
        agent = self.factory(env, seed=seed, **budget | self.options)
        return copy.deepcopy(agent, {id(env): env}) if self.repeats else agent

    def describe(self, agent: Any) -> dict[str, Any]:
        """The record of an agent that this recipe built."""
        options = getattr(agent, "options", {}) if hasattr(agent, "presets") else {}
        options = {name: value for name, value in (options | self.options).items() if name != "preset"}
        preset = getattr(agent, "preset", self.options.get("preset"))
        return records.plain({"name": self.label, "behaviour": self.behaviour, "preset": preset, "options": options})

    def _version(self) -> tuple[int | None, str]:
        if self.name is None:
            return None, ""
        return registry.AGENTS[self.name].behaviour, getattr(self.factory, "library_version", "")
