"""Q-learning with epsilon-greedy exploration."""

import math

from tabular_agents.model_free.q_learning import QLearner, constant, learning_rate, mix
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.struct import Floats1, Formula
from tabular_envs import checks

_DECAY_FRACTION = 0.1


@formula
def constant_epsilon(epsilon: float, progress: float, visits: float) -> float:
    return epsilon


@formula
def linear_epsilon(epsilon: float, progress: float, visits: float) -> float:
    return mix(1.0, epsilon, min(1.0, progress))


@formula
def count_epsilon(epsilon: float, progress: float, visits: float) -> float:
    return min(1.0, epsilon / math.sqrt(1 + visits))


@formula
def horizon_step(size: float, H: int, n: float) -> float:
    return learning_rate(H, n)


@formula
def harmonic_step(size: float, H: int, n: float) -> float:
    return 1 / n


@formula
def root_step(size: float, H: int, n: float) -> float:
    return 1 / math.sqrt(n)


@formula
def constant_step(size: float, H: int, n: float) -> float:
    return size


SCHEDULES = {"constant": (constant_epsilon, 0.1), "linear": (linear_epsilon, 0.05), "count": (count_epsilon, 1.0)}
"""Each with its usual epsilon."""
STEP_SIZES = {"horizon": horizon_step, "1/n": harmonic_step, "1/sqrt(n)": root_step}


class EpsGreedy(QLearner):
    """Q-learning (Watkins 1989) from the lowest possible Q, which plays a uniform action with some probability.

    It has a table for each step and no discount. No paper fixes its constants, so the two presets are the same.

    Args:
        schedule: How that probability changes. "constant" keeps it at `epsilon`. "linear" lowers it from 1 to `epsilon`
            over the first tenth of the planned `episodes`' steps, as in Stable-Baselines3's DQN, but only between
            episodes. "count" is min(1, epsilon / sqrt(1 + the visits to (h, s))).
        epsilon: "auto" is 0.1 for "constant", Stable-Baselines3's 0.05 for "linear", and 1 for "count".
        step_size: "horizon" for (H + 1) / (H + n), "1/n", "1/sqrt(n)", or a constant in (0, 1].
    """

    presets = {name: {"schedule": "constant", "epsilon": "auto", "step_size": "horizon"} for name in QLearner.presets}

    schedule: Formula
    epsilon: float
    alpha: Formula
    step_size: float
    saved = []

    def setup(self, schedule: str, epsilon: float | str, step_size: float | str) -> None:
        self.schedule, usual = SCHEDULES[checks.choice("schedule", schedule, SCHEDULES)]
        if schedule == "linear" and not self.planned_episodes:
            raise ValueError("schedule='linear' needs the planned number of episodes: pass episodes=")
        self.epsilon = constant("epsilon", epsilon, {"auto": usual}, math.inf if schedule == "count" else 1)
        if isinstance(step_size, str):
            self.alpha = STEP_SIZES[checks.choice("step_size rule", step_size, STEP_SIZES)]
        else:
            self.alpha, self.step_size = constant_step, checks.number("step_size", step_size, 0, 1)
            if step_size == 0:
                raise ValueError("step_size must be above 0, or nothing is learnt")
        self.create_values()
        self.changes_locally = schedule != "linear"

    @compiled
    def exploration(self, h: int, s: int) -> float:
        progress = self.steps_done / (_DECAY_FRACTION * max(self.planned_episodes, 1) * self.horizon)
        return self.schedule(self.epsilon, progress, self.state_visits(h, s))

    @compiled
    def choose(self, h: int, s: int) -> int:
        return self.rng.below(self.n_actions) if self.rng.random() < self.exploration(h, s) else self.greedy(h, s)

    @compiled
    def weigh(self, h: int, s: int, probabilities: Floats1) -> None:
        self.weigh_greedy(h, s, probabilities)
        epsilon = self.exploration(h, s)
        for a in range(self.n_actions):
            probabilities[a] = mix(probabilities[a], 1 / self.n_actions, epsilon)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        alpha = self.alpha(self.step_size, self.horizon, self.visit(h, s, a))
        self.q[h, s, a] = mix(self.q[h, s, a], reward + self.v[h + 1, s_next], alpha)
        self.v[h, s] = self.best_value(h, s)
