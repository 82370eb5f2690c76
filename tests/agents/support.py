"""What the tests of the agents share."""

import json

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import make_agent
from tabular_agents.core.loop import Loop
from tabular_agents.core.multipliers import TABLE
from tabular_agents.core.recorders import Switches
from tabular_envs import MDP, TabularEnv, mdp_of
from tabular_envs.measures import uniform_value
from tabular_envs.suite import TASKS
from tabular_envs.suite.control import service_queue
from tabular_envs.suite.mazes import maze

UNSEEN = {
    "maze": lambda: maze(4, 4, 22, 0.15, instance_seed=77),
    "garnet": lambda: mdp_of(gym.make("Garnet-v0", n_states=15, n_actions=3, horizon=12, instance_seed=77)),
    "queue": lambda: service_queue(13, 18, 0.55, 0.5),
} | {name: TASKS[name].build for name in ("crafting", "courier-14", "epidemic", "fishery", "sailing-12", "seats-10")}
"""Models of 10 to 20 states: new ones of the tuning half's families, and all those of the reporting half."""
_SLOW = ("ucb-q-hoeffding", "ucb-q-bernstein", "ucb2-q", "q-early-settled-advantage", "staged-randql", "ubev")
OVER_A_THIRD = {"epidemic": _SLOW, "fishery": (*_SLOW, "randql"), "courier-14": ("ubev",)}
"""The defaults that miss the aim on a stationary one. Most do on the step-dependent two: see docs/tuning.md."""
STATIONARY = [name for name in UNSEEN if name not in ("sailing-12", "seats-10")]


def allowed_share(name, task):
    """Of the uniform policy's regret."""
    return 0.7 if name in OVER_A_THIRD.get(task, ()) else 1 / 3


_REGROWTH = {"regrowth": True}
_MARGIN = {"margin_scale": "auto", "optimistic_visits": "auto"}


def _scaled(bonus, scale, lower=None):
    return (
        ({"bonus": bonus} if bonus else {})
        | {"bonus_scale": scale}
        | ({} if lower is None else {"lower_order_scale": lower})
    )


OLD_DEFAULTS = {
    "ucrl2": _scaled("plain", 0.38) | _REGROWTH,
    "ucrl2b": _scaled("tutorial", 0.28, 0.12) | _REGROWTH,
    "kl-ucrl": _scaled("simplified", 0.24) | _REGROWTH,
    "ucbvi-ch": _scaled("simplified", 0.38, 0.45) | _REGROWTH,
    "ucbvi-bf": _scaled("bernstein", 1, 0.13) | _REGROWTH,
    "ubev": _scaled("span", 0.055) | _REGROWTH,
    "euler": _scaled(None, 0.2, 0.012) | _REGROWTH,
    "mvp": _scaled("bernstein", 1.2, 0.14) | _REGROWTH,
    "orlc": _scaled("bernstein", 0.85, 0.16) | _REGROWTH,
    "ucrl2-gp": _scaled("plain", 0.42) | _REGROWTH,
    "ucbvi-gp": _scaled("bernstein", 1.4, 0.12) | _REGROWTH,
    "euler-gp": _scaled(None, 0.2, 0.01) | _REGROWTH,
    "rlsvi": _scaled("simplified", 0.18, 0.9) | _REGROWTH,
    "opsrl": {"inflation": 1, "prior_count": 0.1},
    "randql": {"inflation": "H+1", "prior_count": 1},
    "staged-randql": {"inflation": 1, "prior_count": 0.1},
    "ucb-q-hoeffding": _scaled(None, "0.5/H^1.5") | _MARGIN,
    "ucb2-q": _scaled(None, "0.5/H^1.5") | _MARGIN,
    "ucb-q-bernstein": _scaled(None, "0.9/H^0.5", 0) | {"variance_floor": "1/H"} | _MARGIN,
    "ucb-q-advantage": _scaled(None, "0.15/H", 0.05)
    | {"variance_scale": "3*H", "reference_visits": "5*H^2", "margin_scale": "auto"},
    "ucbmq": _scaled("simple", 0.7) | _MARGIN,
    "q-early-settled-advantage": _scaled(None, "0.55/H^1.5", 0) | {"variance_scale": "0.8*H^1.5"} | _MARGIN,
}
"""The options that give the defaults of release 0.1.0."""


def grouped(cases):
    """Parameters that begin with an agent's name. An agent's tests stay on one worker, which compiles it once."""
    cases = [case if isinstance(case, tuple) else (case,) for case in cases]
    return [pytest.param(*case, marks=pytest.mark.xdist_group(case[0])) for case in cases]


def tuned(label, horizon):
    """The multipliers in the tuning's file, read without the library's parser."""
    chosen = json.loads(TABLE.read_text())[label]["chosen"]
    return {name: eval(str(text).replace("^", "**"), {"H": float(horizon)}) for name, text in chosen.items()}


def as_env(env):
    return gym.make(env) if isinstance(env, str) else TabularEnv(env) if isinstance(env, MDP) else env


def play(agent, env, obs, steps, each_step=None):
    """A user's Gymnasium loop. Returns the last observation."""
    for _ in range(steps):
        action = agent.act(obs)
        if each_step:
            each_step()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        agent.observe(obs, action, reward, next_obs, terminated, truncated)
        obs = env.reset()[0] if terminated or truncated else next_obs
    return obs


def played(agent, mdp, episodes, generator, recorders=()):
    """The recorders' columns, from the compiled loop."""
    batches = []
    Loop(agent, mdp, generator, recorders).play(lambda batch, steps: batches.append(batch), episodes)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def switches_and_policies(agent, mdp, episodes):
    generator, switches, policies = np.random.default_rng(0), Switches(mdp, agent), []
    for _ in range(episodes):
        policies.append(agent.policy())
        played(agent, mdp, 1, generator, [switches])
    return switches.count, policies


def gap_regrets(name, env, episodes, seed=0, **options):
    """The regret of each episode, from the compiled loop."""
    env = as_env(env)
    agent = make_agent(name, env, seed=seed, episodes=episodes, **options)
    return played(agent, mdp_of(env, agent.horizon), episodes, np.random.default_rng(seed))["gap"]


def mean_regret(name, env, episodes, seeds=4, **options):
    env = as_env(env)
    return np.mean([gap_regrets(name, env, episodes, seed, **options).sum() for seed in range(seeds)])


def uniform_regret(mdp):
    return mdp.optimal.value - uniform_value(mdp)


def padded(mdp, places):
    """The same model with unavailable actions, inserted before these of its own. They hold tempting junk."""

    def insert(table, axis, value):
        return np.insert(table, places, value, axis)

    flags = np.zeros(mdp.transitions.shape, bool)
    flags.reshape(-1, mdp.n_states)[mdp.outcomes.rows(), mdp.outcomes.next_states] = mdp.outcomes.terminal
    return MDP(
        insert(mdp.transitions, -2, 0),
        insert(mdp.rewards, -1, 1000),
        mdp.horizon,
        mdp.initial_distribution,
        terminal=insert(flags, -2, False),
        available=insert(np.ones((mdp.n_states, mdp.n_actions), bool), -1, False),
    )


def ragged_mdp(by_step=False):
    """Each state has its own actions, and some have only one. The best of all are often missing."""
    rng, shape = np.random.default_rng(3), (6, 7, 5) if by_step else (7, 5)
    available = rng.random(shape) < 0.4
    np.put_along_axis(available, rng.integers(5, size=(*shape[:-1], 1)), True, axis=-1)
    transitions, rewards = rng.dirichlet([0.4] * 7, size=(7, 5)), rng.uniform(-1, 2, size=(7, 5))
    terminal = rng.random(transitions.shape) < 0.05
    return MDP(transitions, rewards, 6, np.full(7, 1 / 7), terminal=terminal, available=available)


def awkward_mdp(step_dependent=False, n_states=5, horizon=6):
    """Negative rewards, terminal transitions, random starts, and actions that tie."""
    rng = np.random.default_rng(7)
    shape = (horizon, n_states, 3) if step_dependent else (n_states, 3)
    transitions, rewards = rng.dirichlet([0.5] * n_states, size=shape), rng.uniform(-1, 2, size=shape)
    terminal = rng.random(transitions.shape) < 0.1
    for table in (transitions, terminal):
        table[..., 2, :] = table[..., 1, :]
    rewards[..., 2] = rewards[..., 1]
    return MDP(transitions, rewards, horizon, np.full(n_states, 1 / n_states), terminal=terminal)
