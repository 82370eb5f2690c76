"""What users of a release rely on."""

import sys
from pathlib import Path

import numpy as np
import pytest

import tabular_agents
from tabular_agents import Agent
from tabular_agents.registry import AGENTS, DEEP
from tabular_envs import TabularEnv
from tests.agents.support import awkward_mdp, grouped

SAVED = Path(__file__).parents[1] / "fixtures" / "agents_v1"


@pytest.mark.parametrize("name", grouped(sorted(path.stem for path in SAVED.glob("*.npz"))))
def test_an_agent_saved_in_format_1_loads_whole_and_goes_on(name):
    """Each file holds `make_agent(name, env, seed=0).learn(300)`, and `policies.npy` their policies, in this order."""
    agent = Agent.load(SAVED / f"{name}.npz", TabularEnv(awkward_mdp(n_states=3, horizon=3)))
    position = sorted(path.stem for path in SAVED.glob("*.npz")).index(name)
    np.testing.assert_allclose(agent.policy(), np.load(SAVED / "policies.npy")[position])
    assert agent.steps_done + agent.length == 300
    assert agent.learn(300).steps_done >= 598


def test_every_agent_is_public_and_a_star_import_needs_no_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "stable_baselines3", None)
    names = {}
    exec("from tabular_agents import *", names)
    for entry in AGENTS.values():
        assert entry.path.partition(":")[2] in dir(tabular_agents)
        assert (entry.path.partition(":")[2] in names) == (entry.family != DEEP)
