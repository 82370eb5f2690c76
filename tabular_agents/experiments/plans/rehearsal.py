"""Sets a run up. A plan does so once for each environment and agent, to find faults early."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding

from tabular_agents.core.agent import Agent
from tabular_agents.core.loop import obstacle_to_compiling
from tabular_agents.core.stepping import own_global_generators
from tabular_agents.experiments.plans.agents import Recipe
from tabular_agents.experiments.plans.environments import Instance
from tabular_agents.experiments.plans.settings import Settings


def rehearse(instance: Instance, recipe: Recipe, seed: int, settings: Settings) -> tuple[Any, bool]:
    """Build an agent as a run would, check it, and say whether the compiled loop can play it."""

    def build() -> Any:
        with own_global_generators(seed):
            return recipe.build(environment_for(instance, recipe, settings), seed, settings.episodes)

    agent = build()
    if not isinstance(recipe.factory, type) and build() is agent:  # each run would go on from the one before
        recipe.repeats = True
    needs = {"act": "an agent", "observe": "an agent"}
    if settings.regret == "exact" or settings.starts == "worst":
        needs["policy"] = "exact regret" if settings.regret == "exact" else "the worst start"
    for method, purpose in needs.items():
        if not callable(getattr(agent, method, None)):
            raise TypeError(f"{purpose} needs the method {method}(), which {type(agent).__name__} lacks")
    if isinstance(agent, Agent) and agent.horizon != instance.mdp.horizon:
        raise ValueError(f"the agent's horizon is {agent.horizon}, but the environment's is {instance.mdp.horizon}")
    compilable = isinstance(agent, Agent) and not obstacle_to_compiling(agent, instance.mdp, generator_for(seed))
    return agent, compilable and instance.transparent and not settings.adaptive


def environment_for(instance: Instance, recipe: Recipe, settings: Settings) -> gym.Env[Any, Any]:
    """A user's factory gets the user's own environment, unless starts are chosen, which toy-text tasks ignore."""
    return instance.make(bare=recipe.name is not None or settings.starts is not None)


def generator_for(seed: int) -> np.random.Generator:
    """The one that `env.reset(seed=seed)` creates."""
    return seeding.np_random(seed)[0]
