"""Slide 46 of the tutorial: Q-learning in one long swim, under the five schedules that it prints."""

import gymnasium as gym
import numpy as np

from tabular_agents import QLearning, compiled
from tabular_envs import mdp_of

STEPS, SEEDS = 50_000, 20
SCHEDULES = {
    "ε = 1": {"power": 0.0},
    "ε = 0.5": {"power": 0.0, "epsilon": 0.5},
    "ε = 1 / (N − 1000)^(2/3)": {"power": 2 / 3, "delay": 1000.0},
    "ε = 1 until t = 6,000, then 1 / √N": {"power": 0.5, "warm_up": 6000},
    "ε = 1 until t = 7,000, then 1 / √N": {"power": 0.5, "warm_up": 7000},
}


class Scheduled(QLearning):
    """After the warm-up, epsilon / (N - delay)^power, where N counts the visits to the state."""

    power: float
    delay: float

    def setup(self, power=0.0, delay=0.0, **options):
        super().setup(**options)
        self.power, self.delay = power, delay

    @compiled
    def exploration(self, h, s):
        excess = self.visits[s].sum() - self.delay
        return 1.0 if h < self.warm_up else self.epsilon / max(1.0, excess) ** self.power


def regrets(options):
    """The gap of each step, `[seed, step]`."""
    env = gym.make("RiverSwim-v0", horizon=STEPS)
    gaps, found = mdp_of(env).optimal.gaps, np.zeros((SEEDS, STEPS))
    for seed in range(SEEDS):
        settings = {"schedule": "constant", "epsilon": 1.0, "step_size": "1/sqrt(n)"} | options
        agent, s = Scheduled(env, seed=seed, **settings), env.reset(seed=seed)[0]
        for t in range(STEPS):
            a = agent.act(s)
            s_next, reward, *flags, _ = env.step(a)
            agent.observe(s, a, reward, s_next, *flags)
            found[seed, t], s = gaps[t, s, a], s_next
    return found
