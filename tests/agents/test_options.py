"""An option either changes what an agent does, or is refused."""

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import make_agent
from tabular_agents.core.learner import UnusedOptionError
from tabular_agents.registry import agent_class
from tabular_envs import TabularEnv
from tests.agents.support import awkward_mdp, grouped
from tests.agents.trajectories import NAMES, variants

OTHER_VALUES = {"delta": 1e-9, "bonus_scale": 0.00123, "lower_order_scale": 0.00123, "reference_scale": 1e-6}


def beliefs(name, **options):
    agent = make_agent(name, TabularEnv(awkward_mdp()), seed=0, episodes=300, **options).learn(1500)
    return np.concatenate([array.ravel() for array in agent.arrays().values()])


@pytest.mark.parametrize("name", grouped(NAMES))
def test_an_option_has_an_effect_or_is_refused(name):
    for options in variants(name):
        preset = agent_class(name).presets[options.get("preset", "practical")]
        changes = OTHER_VALUES | {"regrowth": not options.get("regrowth")}
        for option in changes.keys() & preset.keys():
            try:
                changed = beliefs(name, **options | {option: changes[option]})
            except UnusedOptionError:
                continue
            assert not np.array_equal(changed, beliefs(name, **options)), f"{option} does nothing with {options}"


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("psrl", {"delta": 0.1}, "no confidence level"),
        ("ucbvi-ch", {"bonus": "simplified", "delta": 0.1}, "bonus='simplified' has no such term"),
        ("ucbvi-ch", {"lower_order_scale": 0.5}, "bonus='paper'"),
        ("ucb-q-advantage", {"reference_visits": 100, "reference_scale": 0.1}, "reference_visits replaces"),
        ("ucrl2-gp", {"lower_order_scale": 0.5}, "bernstein=True"),
        ("ucb-q-hoeffding", {"step_dependent": False}, "a table for each step"),
    ],
)
def test_the_refusal_says_why(name, options, cause):
    with pytest.raises(ValueError, match=f"{[*options][-1]} has no effect on .*{cause}"):
        make_agent(name, TabularEnv(awkward_mdp()), **options)


@pytest.mark.parametrize("name", NAMES)
def test_an_agents_own_options_can_be_given_again(name):
    env = TabularEnv(awkward_mdp())
    for options in variants(name):
        agent = make_agent(name, env, episodes=10, **options)
        again = make_agent(name, env, episodes=10, preset=agent.preset, step_dependent=True, **agent.options)
        assert again.options == agent.options


@pytest.mark.parametrize("name", ["ucbvi-ch", "psrl", "ucb-q-hoeffding", "eps-greedy"])
def test_no_option_can_be_changed_to_no_effect(name):
    agent = make_agent(name, gym.make("RiverSwim-v0"), seed=0)
    for option in ("seed", "preset", "options", *agent.options):
        with pytest.raises(AttributeError, match="build another agent"):
            setattr(agent, option, 1)
    with pytest.raises(TypeError, match="build another agent"):
        agent.options["delta"] = 0.5
