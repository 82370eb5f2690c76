"""Tasks in which one choice among coins is all there is to learn, so that early bad luck can bury the best."""

from collections.abc import Sequence

import numpy as np

from tabular_envs.mdp import MDP


def bandit(means: Sequence[float], horizon: int = 1) -> MDP:
    """One state, in which each action is a Bernoulli arm."""
    return MDP(np.ones((1, len(means), 1)), np.array([means]), horizon, reward_noise="bernoulli")


def lottery(chances: Sequence[float], horizon: int = 20) -> MDP:
    """The first step buys a ticket, which wins or loses the rest of the episode at one stroke."""
    transitions, rewards = np.repeat(np.eye(3)[:, None], len(chances), axis=1), np.zeros((3, len(chances)))
    transitions[0], rewards[1] = [(0, chance, 1 - chance) for chance in chances], 0.9
    return MDP(transitions, rewards, horizon, reward_noise="bernoulli")
