"""Agents and helpers that tests share with their worker processes."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

from tabular_agents.experiments.storage import files

ROOT = Path(__file__).parents[2]


class Dice:
    """A plain Python agent that uses the global generators, as quickly written ones do."""

    def __init__(self, env, seed=None):
        self.n_actions = env.action_space.n

    def act(self, obs):
        return (np.random.randint(self.n_actions) + random.randrange(2)) % self.n_actions  # noqa: NPY002

    def observe(self, *step):
        pass


class Forwarding:
    """Hides one of our agents from the compiled loop."""

    def __init__(self, agent):
        self.act, self.observe, self.policy = agent.act, agent.observe, agent.policy


class Faulty(Dice):
    """Under seed 1, raises or takes its whole process down."""

    def __init__(self, env, seed, crash=False):
        super().__init__(env)
        self.doomed, self.crash = seed == 1, crash

    def observe(self, *step):
        if self.doomed and self.crash:
            os._exit(3)
        if self.doomed:
            raise ZeroDivisionError("a bug")


def numbers(results):
    """All that a run computes, timings aside."""
    table = results.runs().drop(columns=["seconds", "us_per_step"]).astype(str).to_dict("records")
    pairs = [(env, agent) for env in results.envs for agent in results.agents]
    visits = [results.visits(agent, env).tolist() for env, agent in pairs if results.manifest.settings["visits"]]
    return table, results.to_pandas().to_dict("list"), visits


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def checkpointed(folder):
    """The episodes that the folder holds in checkpoints. One may vanish while it is read."""
    total = 0
    for path in Path(folder).glob("checkpoints/*.npz"):
        try:
            total += files.read_run(path)[0].episodes
        except FileNotFoundError:
            continue
    return total


def spawn(*arguments, **keywords):
    """A Python process that can import the project and these tests."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True, **keywords
    )
