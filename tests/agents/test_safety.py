"""Nothing that is done to an agent from Python may crash its compiled code, or reach another object's memory."""

import copy

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import UCBVICH, Agent, Floats1, Ints1, UCBQHoeffding, compiled
from tabular_agents.core.loop import Loop
from tabular_envs import RegretWrapper, mdp_of

pytestmark = pytest.mark.xdist_group("ucbvi-ch")


def river(**options):
    return RegretWrapper(gym.make("RiverSwim-v0", **options))


@pytest.mark.parametrize(
    "change",
    [
        "agent.q = other.q",
        "agent.v = np.zeros((1, 1))",
        "agent.horizon = 2000",
        "agent.n_states += 1",
        "agent.problem = other.problem",
        "agent.model = other.model",
        "agent.model.used = -10**9",
        "agent.model.weights = np.zeros(0)",
        "agent.model.columns[:] = 10**9",
        "agent.model.starts = agent.model.starts + 10**9",
        "agent.trajectory.length = 10**6",
        "agent.index_rule.bonus_scale = 5.0",
        "agent.q.resize((1, 1, 1), refcheck=False)",
        "agent.restore(other.arrays())",
        "agent.__init__(other.env)",
        "agent.best_value(10**9, 0)",
        "agent.update(0, 10**9, 0, 0.0, 0)",
        "agent.weigh(0, 0, np.zeros(1))",
        "agent.rng.gamma(-1.0)",
    ],
)
def test_a_harmful_change_is_refused_and_the_agent_goes_on(change):
    agent, twin = (UCBVICH(river(), seed=0).learn(200) for _ in range(2))
    with pytest.raises((AttributeError, IndexError, ValueError)):
        exec(change, {"agent": agent, "other": UCBVICH(river(n_states=50, horizon=70)), "np": np})
    np.testing.assert_array_equal(agent.learn(2000).env.regrets(), twin.learn(2000).env.regrets())


def test_an_index_that_a_direct_call_left_behind_is_caught_later():
    agent = UCBVICH(river(n_states=100), seed=0, replan="doubling").learn(200)  # whose update looks up no depth
    agent.update(0, 0, 0, 0.0, 10**9)
    with pytest.raises(IndexError):
        agent.learn(200)


def test_a_table_is_assigned_by_copying_its_values():
    env = river()
    agent, optimal = UCBQHoeffding(env, seed=0), env.mdp.optimal.q.copy()
    agent.q = env.mdp.optimal.q
    np.testing.assert_array_equal(agent.q, optimal)
    assert (agent.learn(2000).q != optimal).any()
    np.testing.assert_array_equal(env.mdp.optimal.q, optimal)


def test_a_shallow_copy_has_counts_of_its_own():
    agent = UCBVICH(river(), seed=0).learn(200)
    assert copy.copy(agent).learn(200).counts.sum() == 400
    assert agent.counts.sum() == 200


class Own(Agent):
    values: Floats1
    actions: Ints1
    position: int

    def setup(self):
        self.values, self.actions = mdp_of(self.env).optimal.v[0], self.table(1, dtype=int)

    @compiled
    def choose(self, h: int, s: int) -> int:
        self.values[s] = -1
        self.position += self.episodes_done == 3
        return self.actions[self.position]


def test_a_users_own_fields_stay_open_and_never_write_to_a_read_only_array():
    agent = Own(river()).learn(20)
    assert agent.env.mdp.optimal.v[0].min() > 0 > agent.values[0]
    agent.actions, agent.position = np.ones(100, int), 5
    assert agent.learn(20).env.regrets()[1] < 1


def test_an_agents_error_survives_a_report_that_stops_the_loop():
    agent = Own(river())
    with pytest.raises(IndexError):
        Loop(agent, agent.env.mdp, np.random.default_rng(0)).play(lambda batch, steps: agent.episodes_done > 1, 100)
    assert agent.episodes_done == 3
