"""Two measures of burn-in, on the models of burn-in.toml."""

import gymnasium as gym
import numpy as np

from tabular_agents import Results, make_agent
from tabular_envs import mdp_of
from tabular_envs.measures import uniform_value

SHARE = 0.1


def models(results: Results, env: str) -> list[gym.Env]:
    options = results.manifest.environments[env]["options"]
    return [gym.make("DirichletMDP-v0", instance_seed=seed, **options) for seed in results.runs()["seed"].unique()]


def until_regret_is_low(results: Results, agent: str, env: str) -> np.ndarray:
    """For each seed, the last episode at which the regret so far is above `SHARE` of the uniform policy's."""
    chance = np.array([mdp.optimal.value - uniform_value(mdp) for mdp in map(mdp_of, models(results, env))])
    behind = results.curves(agent, env) > SHARE * chance[:, None] * results.episodes
    if behind[:, -1].any():
        raise ValueError(f"{agent} is still in its burn-in on {env}: run more episodes")
    return (behind * results.episodes).max(axis=1)


def until_references_are_set(results: Results, name: str, env: str) -> list[int]:
    """For each seed, the episodes until half of the reachable (h, s) have their reference, to within 5%."""
    found = []
    for seed, made in enumerate(models(results, env)):
        agent = make_agent(name, made, seed=seed, episodes=int(results.episodes[-1]))
        while 2 * agent.branch_counts["settled"] < 1 + (agent.horizon - 1) * agent.n_states:
            agent.learn(agent.horizon * (1 + agent.episodes_done // 20))
        found.append(agent.episodes_done)
    return found
