"""The recorded behaviour of every agent. `python -m tests.agents.trajectories` records what is missing."""

import json
from pathlib import Path

import gymnasium as gym

from tabular_agents import make_agent
from tabular_agents.registry import AGENTS, DEEP, agent_class
from tabular_envs import RegretWrapper, TabularEnv
from tests.agents.support import OLD_DEFAULTS, awkward_mdp

RECORD = Path(__file__).parents[1] / "fixtures" / "trajectories.json"
NAMES = [name for name, entry in AGENTS.items() if entry.family != DEEP]

ENVS = {
    "river": lambda: gym.make("RiverSwim-v0", horizon=10),
    "dense": lambda: gym.make("DirichletMDP-v0", n_states=14, n_actions=2, horizon=4, alpha=1.0),
    "sparse": lambda: gym.make("Garnet-v0", n_states=70, n_actions=2, horizon=3),
    "endings": lambda: TabularEnv(awkward_mdp()),
    "steps": lambda: TabularEnv(awkward_mdp(step_dependent=True)),
    "noise": lambda: gym.make("StochasticChain-v0", n_states=4),
}
OTHER_VARIANTS = {
    "ucrl2": [{"bonus": "jaksch"}],
    "ucbvi-ch": [{"bonus": "tutorial-root"}, {"bonus": "hoeffding", "regrowth": True}, {"monotone": True}],
    "ucbvi-bf": [{"monotone": True}],
    "mvp": [{"bonus": "2021", "bonus_scale": 0.001}],
    "ucrl2-gp": [{"bernstein": True}, {"bernstein": True, "preset": "paper"}],
    "ucbvi-gp": [{"bonus": "simplified"}],
    "psrl": [{"reward_model": "normal", "transition_prior": 1.0, "bonus_scale": 0.5}],
    "rlsvi": [{"bonus": "tutorial-2"}, {"bonus": "tutorial-3"}],
    "randql": [{"monotone": True}],
    "ucb2-q": [{"bonus": "bernstein"}, {"bonus": "simplified"}],
    "ucb-q-hoeffding": [{"bonus": "simplified"}],
    "eps-greedy": [{"schedule": "linear", "step_size": 0.1}, {"schedule": "count", "step_size": "1/n"}],
    "q-learning": [{"temperature": 0.3, "warm_up": 20, "initial_value": 2.0}, {"schedule": "exponential"}],
    "sarsa": [{"schedule": "count", "step_size": "1/sqrt(n)"}],
}


def variants(name):
    """Each preset, each formula that no preset has, and the first release's default.

    The papers' bonuses are scaled down until they decide.
    """
    found = [{}]
    for preset, options in agent_class(name).presets.items():
        if options != agent_class(name).presets["practical"]:
            found.append({"preset": preset} | ({"bonus_scale": 0.02} if "bonus_scale" in options else {}))
    return found + OTHER_VARIANTS.get(name, []) + ([OLD_DEFAULTS[name]] if name in OLD_DEFAULTS else [])


def regret(name, env, episodes, **options):
    """Two runs that differ in one action almost surely differ in this sum."""
    env = RegretWrapper(ENVS[env]())
    make_agent(name, env, seed=1, episodes=episodes, **options).learn(episodes * env.horizon)
    return round(float(env.regrets("gap").sum() + env.regrets("realized").sum()), 6)


def behaviour(name, episodes):
    return {
        json.dumps(options).replace('"', "'"): [regret(name, env, episodes, **options) for env in ENVS]
        for options in variants(name)
    }


def sample(name):
    """Short enough for the interpreter: the default on every model, and the other variants on one."""
    default = [regret(name, env, 6 if env == "sparse" else 25) for env in ENVS]
    return default + [regret(name, "endings", 15, **options) for options in variants(name)[1:]]


def key(name):
    return f"{name} {AGENTS[name].behaviour}"


def recorded():
    return json.loads(RECORD.read_text())


if __name__ == "__main__":
    old = recorded()
    new = {key(name): old.get(key(name)) or behaviour(name, 1500) for name in NAMES}
    RECORD.write_text("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in new.items()) + "\n}\n")
