"""The agents of an experiment: how to build each one, and what tells it from any other."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from tabular_agents import registry
from tabular_agents.core.loop import Loop
from tabular_agents.experiments.plans import identity
from tabular_agents.native import sources


@dataclass
class Recipe:
    """Builds `factory(env, seed=seed, **options)`."""

    factory: Callable[..., Any]
    options: dict[str, Any]

    def __post_init__(self) -> None:
        if "seed" in self.options:
            raise ValueError("an agent's seed is the run's: set seeds instead")
        self.name = registry.name_of(self.factory) if isinstance(self.factory, type) else None
        self.source = self.name and _source(self.factory)
        parameters = inspect.signature(self.factory).parameters.values()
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
        return self.name or identity.name_of(self.factory)

    def expression(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in identity.plain(self.options).items())
        if options:
            return f"partial({identity.name_of(self.factory)}{options})"
        return repr(self.name) if self.name else self.label

    def build(self, env: gym.Env[Any, Any], seed: int, episodes: int) -> Any:
        if self.name and self.source != _source(self.factory):
            raise ValueError(f"this worker has other code for {self.name}: install the client's version of the package")
        budget = {"episodes": episodes} if self.takes_episodes else {}
        return self.factory(env, seed=seed, **budget | self.options)

    def describe(self, agent: Any) -> dict[str, Any]:
        """The record of an agent that this recipe built."""
        options = getattr(agent, "options", {}) if hasattr(agent, "presets") else {}
        options = {name: value for name, value in (options | self.options).items() if name != "preset"}
        return identity.plain({"name": self.label, "preset": getattr(agent, "preset", None), "options": options})

    def fingerprint(self, agent: Any) -> str:
        """Changes with the code and the options."""
        if self.name:
            return identity.digest([self.source, agent.preset, agent.options | self.options | {"preset": None}])
        return identity.digest([self.factory, self.options, type(agent)])


@functools.cache
def _source(cls: Any) -> str:
    return sources.fingerprint([cls, Loop]) + getattr(cls, "library_version", "")
