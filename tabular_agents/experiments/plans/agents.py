"""The agents of an experiment: how to build each one, and what tells it from any other."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tabular_agents import registry
from tabular_agents.core.multipliers import with_multipliers
from tabular_agents.core.options import COMMON
from tabular_agents.experiments.plans import records

_OF_THE_PROBLEM = set(COMMON) - {"preset", "step_dependent"}
"""Keywords that leave an algorithm what it is."""


@dataclass
class Recipe:
    """Stands for `factory(env, seed=seed, **options)`.

    Attributes:
        name, behaviour: Those of one of our agents, and otherwise None.
        foreign: Whether the agent holds code of the user's, which no record describes.
        libraries: The version of the library that one of our agents wraps, if it does.
    """

    factory: Callable[..., Any]
    options: dict[str, Any]

    def __post_init__(self) -> None:
        if "seed" in self.options:
            raise ValueError("an agent's seed is the run's: set seeds instead")
        self.name = registry.name_of(self.factory) if isinstance(self.factory, type) else None
        self.behaviour, self.libraries = self._version()
        self.foreign = self.name is None or any(map(callable, self.options.values()))
        parameters = inspect.signature(self.factory).parameters.values()
        self._family_options = set(getattr(self.factory, "family_options", ()))
        self.parameters = {item.name for item in parameters} | self._family_options
        self._takes_any = any(item.kind is item.VAR_KEYWORD for item in parameters)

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
    def title(self) -> str:
        return self.name or records.name_of(self.factory)

    @property
    def label(self) -> str:
        """An option can make it another algorithm, which must not pass under the plain name."""
        shown = self.options.keys() - _OF_THE_PROBLEM if self.name else self._family_options
        return records.with_options(self.title, {name: x for name, x in self.options.items() if name in shown})

    def takes(self, keyword: str) -> bool:
        return self._takes_any or keyword in self.parameters

    def expression(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in records.plain(self.options).items())
        if options:
            return f"partial({records.name_of(self.factory)}{options})"
        return repr(self.name) if self.name else self.title

    def check_version(self) -> None:
        if (self.behaviour, self.libraries) != self._version():
            raise ValueError(f"this worker has another version of {self.name}: install the client's packages on it")

    def budget(self, episodes: int) -> dict[str, int]:
        return {"episodes": episodes} if self.takes("episodes") else {}

    def describe(self, agent: Any) -> dict[str, Any]:
        """The record of an agent that this recipe built."""
        options = getattr(agent, "options", {}) if hasattr(agent, "presets") else {}
        resolved = {name for name, x in self.options.items() if isinstance(x, str) and x == "auto"} & options.keys()
        given = {name: x for name, x in self.options.items() if name not in resolved}
        options = {name: value for name, value in (options | given).items() if name != "preset"}
        preset = getattr(agent, "preset", self.options.get("preset"))
        record = {"name": self.title, "behaviour": self.behaviour, "preset": preset, "options": options}
        return records.plain(record | {"departures": _departures(agent)})

    def _version(self) -> tuple[int | None, str]:
        if self.name is None:
            return None, ""
        return registry.AGENTS[self.name].behaviour, getattr(self.factory, "library_version", "")


def _departures(agent: Any) -> dict[str, Any]:
    """How one of our agents, whoever built it, differs from its default. Another preset stands for all that it sets."""
    cls = type(agent)
    if registry.name_of(cls) is None:
        return {}
    preset = cls.presets[agent.preset]
    automatic = {name: value for name, value in preset.items() if value == "auto"}
    tuned = with_multipliers(cls, agent.options | automatic)
    usual = records.plain(
        preset | {name: tuned[name] for name in automatic} | {"preset": "practical", "replan": "episode"}
    )
    actual = records.plain({"preset": agent.preset} | agent.options)
    apart = {"step_dependent": True} if agent._given["step_dependent"] else {}
    return {name: value for name, value in actual.items() if not records.same(value, usual.get(name))} | apart


def with_reward_range(agents: dict[str, Recipe], reward_range: Any) -> dict[str, Recipe]:
    """Give it to each agent that takes one and has none of its own."""
    if reward_range is None:
        return agents
    takers = [label for label, x in agents.items() if x.takes("reward_range") and "reward_range" not in x.options]
    if not takers:
        raise ValueError("reward_range does nothing, since every agent has its own or does not take that keyword")
    return agents | {x: Recipe(agents[x].factory, agents[x].options | {"reward_range": reward_range}) for x in takers}
