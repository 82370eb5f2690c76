"""The list of tasks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.toy_text import CliffWalkingEnv

from tabular_envs import checks
from tabular_envs.mdp import MDP
from tabular_envs.stack import mdp_of
from tabular_envs.suite.control import inventory, pricing_queue, replacement, service_queue
from tabular_envs.suite.mazes import maze
from tabular_envs.suite.risks import climb, gambler, noisy_ring, toll_roads

HALVES = ("tuning", "reporting")


class Task(NamedTuple):
    half: str
    family: str
    build: Callable[[], MDP]


def _made(env_id: str, **options: Any) -> Callable[[], MDP]:
    return lambda: mdp_of(gym.make(env_id, **options))


_FAMILIES: dict[tuple[str, str], dict[str, Callable[[], MDP]]] = {
    ("tuning", "deep exploration"): {
        "river-6": _made("RiverSwim-v0"),
        "river-12": _made("RiverSwim-v0", n_states=12, horizon=40),
        "six-arms": _made("SixArms-v0"),
        "deep-sea": _made("DeepSea-v0"),
    },
    ("tuning", "dense random"): {
        "dirichlet-10": _made("DirichletMDP-v0"),
        "dirichlet-flat": _made("DirichletMDP-v0", n_states=16, n_actions=3, horizon=10, alpha=1.0, instance_seed=1),
    },
    ("tuning", "stock and upkeep"): {"inventory": inventory, "replacement": replacement},
    ("tuning", "noisy and negative rewards"): {
        "stochastic-chain": _made("StochasticChain-v0"),
        "noisy-ring": noisy_ring,
        "toll-roads": toll_roads,
    },
    ("tuning", "early termination"): {"gambler": gambler, "climb": climb},
    ("reporting", "sparse random"): {
        "garnet-20": _made("Garnet-v0"),
        "garnet-12": _made("Garnet-v0", n_states=12, n_actions=3, branching=2, horizon=15, instance_seed=1),
    },
    ("reporting", "mazes with distractors"): {
        "maze-12": partial(maze, 3, 4, horizon=15, slip=0.2),
        "maze-16": partial(maze, 4, 4, horizon=20, instance_seed=1),
        "maze-20": partial(maze, 4, 5, horizon=25, slip=0.05, instance_seed=2),
    },
    ("reporting", "queues"): {"service-queue": service_queue, "pricing-queue": pricing_queue},
    ("reporting", "step-dependent"): {
        "dirichlet-steps": _made("DirichletMDP-v0", n_states=6, n_actions=3, horizon=8, step_dependent=True),
        "lock": _made("CombinationLock-v0"),
        "tree": _made("LowerBoundTree-v0", gap=0.2),
    },
    ("reporting", "toy-text"): {
        "frozen-lake": _made("FrozenLake-v1", max_episode_steps=30),
        "cliff-walking": lambda: mdp_of(CliffWalkingEnv(), 20),  # its id differs between releases of Gymnasium
    },
}

TASKS = {
    name: Task(half, family, build) for (half, family), tasks in _FAMILIES.items() for name, build in tasks.items()
}


def suite(half: str = "all") -> dict[str, MDP]:
    """The models of one half, "tuning" or "reporting", or of "all", by name: ready to pass to `compare`."""
    checks.choice("half", half, [*HALVES, "all"])
    return {name: task.build() for name, task in TASKS.items() if half in (task.half, "all")}
