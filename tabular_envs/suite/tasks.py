"""The list of tasks."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.toy_text import CliffWalkingEnv, TaxiEnv

from tabular_envs import checks
from tabular_envs.mdp import MDP
from tabular_envs.stack import mdp_of
from tabular_envs.suite.bandits import bandit, lottery
from tabular_envs.suite.choices import dosing, posted_price
from tabular_envs.suite.control import inventory, pricing_queue, replacement, service_queue
from tabular_envs.suite.games import blackjack, ladders, pig
from tabular_envs.suite.mazes import maze
from tabular_envs.suite.puzzles import crafting, hanoi
from tabular_envs.suite.resources import epidemic, fishery, reservoir
from tabular_envs.suite.risks import climb, gambler, noisy_ring, toll_roads
from tabular_envs.suite.routes import courier
from tabular_envs.suite.seasons import battery, house_sale, sailing, seats, secretary

HALVES = ("tuning", "reporting")


class Task(NamedTuple):
    half: str
    family: str
    build: Callable[[], MDP]


def _made(env_id: str, **options: Any) -> MDP:
    return mdp_of(gym.make(env_id, **options))


def _toy_text(cls: Any, horizon: int) -> MDP:
    """Its id differs between releases of Gymnasium."""
    return mdp_of(cls(), horizon)


_dirichlet, _garnet = partial(_made, "DirichletMDP-v0"), partial(_made, "Garnet-v0")

_TUNING: dict[str, dict[str, Callable[[], MDP]]] = {
    "plain bandits and lotteries": {
        "bandit-2": partial(bandit, [0.5, 0.6]),
        "bandit-20": partial(bandit, [0.1 + 0.03 * arm for arm in range(20)]),
        "bandit-5": partial(bandit, [0.3, 0.45, 0.2, 0.35, 0.4], horizon=5),
        "lottery": partial(lottery, [0.35, 0.6, 0.45]),
    },
    "chains": {
        "river-6": partial(_made, "RiverSwim-v0"),
        "river-12": partial(_made, "RiverSwim-v0", n_states=12, horizon=40),
        "six-arms": partial(_made, "SixArms-v0"),
        "deep-sea": partial(_made, "DeepSea-v0"),
    },
    "dense random": {
        "dirichlet-10": _dirichlet,
        "dirichlet-flat": partial(_dirichlet, n_states=16, n_actions=3, horizon=10, alpha=1.0, instance_seed=1),
        "dirichlet-steps": partial(_dirichlet, n_states=6, n_actions=3, horizon=8, step_dependent=True),
        "dirichlet-steps-50": partial(_dirichlet, n_states=50, n_actions=2, horizon=4, step_dependent=True),
    },
    "sparse random": {
        "garnet-12": partial(_garnet, n_states=12, n_actions=3, branching=2, horizon=15, instance_seed=1),
        "garnet-20": _garnet,
        "garnet-200": partial(_garnet, n_states=200, n_actions=2, horizon=8, instance_seed=2),
        "garnet-wide": partial(_garnet, n_states=50, n_actions=16, branching=2, horizon=3, instance_seed=3),
    },
    "locks and trees": {
        "lock": partial(_made, "CombinationLock-v0"),
        "lock-50": partial(_made, "CombinationLock-v0", n_states=50, n_actions=3, horizon=6),
        "tree": partial(_made, "LowerBoundTree-v0", gap=0.2),
        "tree-65": partial(_made, "LowerBoundTree-v0", gap=0.25, depth=6, step_dependent=False),
    },
    "mazes and grids": {
        "maze-12": partial(maze, 3, 4, horizon=15, slip=0.2),
        "maze-16": partial(maze, 4, 4, horizon=20, instance_seed=1),
        "maze-20": partial(maze, 4, 5, horizon=25, slip=0.05, instance_seed=2),
        "maze-56": partial(maze, 7, 8, horizon=28, instance_seed=3),
        "grid-50": partial(_made, "NoisyGrid-v0", horizon=22),
        "frozen-lake": partial(_made, "FrozenLake-v1", max_episode_steps=30),
        "cliff-walking": partial(_toy_text, CliffWalkingEnv, 20),
    },
    "queues": {"service-queue": service_queue, "pricing-queue": pricing_queue},
    "stock and upkeep": {
        "inventory": inventory,
        "inventory-50": partial(inventory, 49, horizon=6, demand=9.0, batch=5),
        "replacement": replacement,
        "replacement-50": partial(replacement, 50, horizon=15, wear=0.9),
    },
    "noisy and negative rewards": {
        "stochastic-chain": partial(_made, "StochasticChain-v0"),
        "noisy-ring": noisy_ring,
        "toll-roads": toll_roads,
        "toll-roads-50": partial(toll_roads, 50, horizon=50, instance_seed=1),
    },
    "early termination": {"gambler": gambler, "climb": climb},
}

_REPORTING: dict[str, dict[str, Callable[[], MDP]]] = {
    "prices and doses": {"posted-price": posted_price, "doses": dosing, "doses-50": partial(dosing, 50, 4, 1)},
    "cards and dice": {"blackjack": blackjack, "pig": pig, "ladders": ladders},
    "puzzles": {"crafting": crafting, "hanoi-3": hanoi, "hanoi-4": partial(hanoi, 4, horizon=22)},
    "natural resources": {
        "fishery": fishery,
        "reservoir": reservoir,
        "epidemic": epidemic,
        "epidemic-60": partial(epidemic, 59),
    },
    "deliveries": {
        "courier-14": courier,
        "courier-60": partial(courier, 60, horizon=30, instance_seed=1),
        "taxi": partial(_toy_text, TaxiEnv, 30),
    },
    "optimal stopping": {"secretary": secretary, "house-sale": house_sale},
    "markets in time": {"seats-10": seats, "seats-50": partial(seats, 49, horizon=14, party=9), "battery": battery},
    "sailing": {"sailing-12": sailing, "sailing-50": partial(sailing, 50, horizon=12, stride=3, instance_seed=1)},
}

TASKS = {
    name: Task(half, family, build)
    for half, families in zip(HALVES, (_TUNING, _REPORTING), strict=True)
    for family, tasks in families.items()
    for name, build in tasks.items()
}


def suite(half: str = "all") -> dict[str, MDP]:
    """The models of one half, "tuning" or "reporting", or of "all", by name: ready to pass to `compare`."""
    checks.choice("half", half, [*HALVES, "all"])
    return {name: task.build() for name, task in TASKS.items() if half in (task.half, "all")}
