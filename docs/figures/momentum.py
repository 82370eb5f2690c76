"""The experiment of Ménard et al. (2021), in which reaching the goal cuts an episode short, as in their code."""

import gymnasium as gym
import numpy as np

from tabular_agents import make_agent
from tabular_envs import mdp_of

EPISODES, SEEDS = 30_000, 3
AGENTS = {
    "UCBVI": ("ucbvi-ch", {"bonus": "simplified", "step_dependent": True}),
    "Greedy-UCBVI": ("ucbvi-gp", {"bonus": "simplified", "step_dependent": True}),
    "UCBMQ": ("ucbmq", {"bonus": "simple"}),
    "OptQL": ("ucb-q-hoeffding", {"bonus": "simplified"}),
}


def regrets(name, options):
    """V* less the return, `[seed, episode]`. The agent is told of a cut, so it still counts the next state's value."""
    env = gym.make("NoisyGrid-v0")
    found = np.full((SEEDS, EPISODES), mdp_of(gym.make("NoisyGrid-v0", end_at_goal=True)).optimal.value)
    for seed in range(SEEDS):
        agent = make_agent(name, env, seed=seed, **options)
        env.reset(seed=seed)
        for episode in range(EPISODES):
            s, reward, over = env.reset()[0], 0.0, False
            while not (reward or over):
                a = agent.act(s)
                s_next, reward, _, over, _ = env.step(a)
                agent.observe(s, a, reward, s_next, False, over or reward > 0)
                s = s_next
            found[seed, episode] -= reward
    return found
