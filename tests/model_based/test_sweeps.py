"""A pass that takes rows in blocks, and leaves states out, against one that scores each row by itself."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabular_agents import UCBVICH, Agent, compare, compiled, make_agent
from tabular_agents.maths.counts import Counts
from tabular_agents.native.compiler import interpreted
from tabular_agents.native.lanes import block
from tabular_agents.registry import agent_class
from tabular_envs import MDP, RegretWrapper, TabularEnv
from tests.agents.support import grouped, play
from tests.agents.trajectories import NAMES

IN_BLOCKS = [name for name in NAMES if getattr(agent_class(name), "ranks_blocks", False)]


def model(n_states, n_actions, branching, by_step=False, masked=False):
    """Some rows have one successor, some states are never reached, and some transitions end the episode."""
    rng, shape = np.random.default_rng(n_states), (*[5] * by_step, n_states, n_actions)
    transitions = np.zeros((*shape, n_states))
    for row in np.ndindex(shape):
        successors = rng.choice(n_states - 1, 1 if row[-2] % 3 == 0 else branching, replace=False)
        transitions[row][successors] = rng.dirichlet(np.ones(len(successors)))
    available = (rng.random(shape[-2:]) < 0.6) | (np.arange(n_actions) == 1) if masked else None
    start, terminal = np.r_[np.full(5, 0.2), np.zeros(n_states - 5)], rng.random(transitions.shape) < 0.05
    return MDP(transitions, rng.uniform(-1, 1, shape).round(1), 5, start, terminal=terminal, available=available)


MODELS = {
    "four actions": model(30, 4, 3),
    "three, and dense rows": model(9, 3, 6),
    "nine, and long rows": model(21, 9, 12),
    "steps apart": model(23, 3, 2, by_step=True),
}


def by_rows(agent, steps):
    """Q, V and W as the interpreter finds them, from the agent's own V' and draws."""
    twin = copy.copy(agent)
    with twin._unlocked(), interpreted():
        for h in steps:
            if len(steps) > 1:
                twin.index_rule.begin_step(h, twin.v)
            for s in range(twin.n_states):
                twin._conclude(h, s, twin.score(h, s))
    return twin.q, twin.v, getattr(twin.index_rule, "w", 0)


def check(name, mdp):
    options = (
        {"without": ["risk", "lazy-planning"]} if name == "scout" else {"known_after": 2} if name == "r-max" else {}
    )
    agent = make_agent(name, TabularEnv(mdp), seed=0, episodes=10**5, **options)
    drawn_by_step = name == "scout" or (name == "psrl" and mdp.step_dependent)
    for more in (60, 300, 3000, 30_000):
        policy = agent.learn(more).policy()
        q, v, w = by_rows(agent, [0] if drawn_by_step else range(4, -1, -1))
        np.testing.assert_allclose(agent.v, v, atol=1e-9)
        np.testing.assert_allclose(getattr(agent.index_rule, "w", 0), w, atol=1e-9)
        q = np.where(agent.available_actions, q, -np.inf)
        assert (q >= q.max(axis=2, keepdims=True) - 1e-9)[policy > 0].all()
        assert (policy > 0)[q == np.inf].all()
        np.testing.assert_allclose(agent.q_values, agent.in_reward_units(q), atol=1e-8)
        np.testing.assert_array_equal(agent.policy(), policy)


@pytest.mark.parametrize(("name", "kind"), grouped((name, kind) for name in IN_BLOCKS for kind in MODELS))
def test_blocks_give_the_values_of_rows(name, kind):
    check(name, MODELS[kind])


@pytest.mark.parametrize("name", grouped(IN_BLOCKS))
def test_blocks_give_the_values_of_rows_under_masks(name):
    check(name, model(26, 4, 3, masked=True))


@pytest.mark.parametrize("name", grouped(IN_BLOCKS))
def test_no_bit_depends_on_where_the_blocks_lie_or_on_what_was_left_out(name, tmp_path):
    for mdp in (MODELS["four actions"], MODELS["nine, and long rows"]):
        agent = make_agent(name, RegretWrapper(TabularEnv(mdp)), seed=0)
        for more in (203, 9000):
            agent.learn(more).save(tmp_path / "agent")
            loaded = Agent.load(tmp_path / "agent", copy.deepcopy(agent.env))
            np.testing.assert_allclose(loaded.q_values, agent.q_values)
            np.testing.assert_array_equal(loaded.learn(500).values, agent.learn(500).values)
            np.testing.assert_array_equal(loaded.env.regrets(), agent.env.regrets())
            assert loaded.nbytes == agent.nbytes


@pytest.mark.xdist_group("ucbvi-ch")
def test_a_state_with_an_untried_action_costs_nothing_unless_a_user_ranks_it():
    class Counting(UCBVICH):
        asked: int

        @compiled
        def rank(self, h, row):
            self.asked += 1
            return super().rank(h, row)

    env = gym.make("Garnet-v0", n_states=2000, horizon=5)
    ours, theirs = UCBVICH(env, seed=0).learn(100), Counting(env, seed=0).learn(100)
    assert 0 < ours._sweep.n_states < 30
    assert theirs.asked == 20 * theirs.q.size


@pytest.mark.xdist_group("maths")
@given(st.sampled_from([3, 14, 70, 300]), st.integers(1, 40), st.integers(0, 99))
def test_blocks_follow_their_rows(n_states, spread, seed):
    rng, width = np.random.default_rng(seed), (n_states + 4) // 4 * 4
    counts, dense, (x, y) = Counts(9, n_states, width), np.zeros((9, width)), rng.random((2, width))
    for _ in range(6):
        counts.enlarge(20, counts.longest)
        for row in rng.integers(9, size=20):
            s_next = (row * seed + rng.integers(spread)) % (n_states + 1)
            counts.add(row, 0.1, s_next)
            dense[row, s_next] += 1
        counts.forget(row)
        dense[row] = 0
        while not counts.blocks.catch_up(counts):
            counts.blocks.make_room()
        assert spread > 3 or (counts.blocks.holds(0) and counts.blocks.holds(1))
        assert not counts.blocks.holds(2)
        for first in (4 * b for b in range(2) if counts.blocks.holds(b)):
            rows, own = block(first), dense[first : first + 4]
            with interpreted():
                sums = counts.dot(rows, x), counts.scatter(rows, x, 0.3), counts.distance(rows, x, y)
                moments = counts.moments(rows, x, 0.3)
            np.testing.assert_allclose(sums, [own @ x, own @ (x - 0.3) ** 2, own @ (x - y) ** 2], atol=1e-12)
            np.testing.assert_allclose(moments, [own @ (x - 0.3), own @ (x - 0.3) ** 2], atol=1e-12)


def corridor(n_actions, masked):
    """Most moves go a state or two along it, but a rare one leaps from the start, and some end the episode."""
    rng, transitions = np.random.default_rng(n_actions), np.zeros((45, n_actions, 45))
    for s, a in np.ndindex(45, n_actions):
        targets = np.clip([s + rng.integers(3), s - rng.integers(2), s if s > 3 else 6 + 2 * s + a], 0, 44)
        np.add.at(transitions[s, a], targets, [0.7, 0.298, 0.002])
    available = (rng.random((45, n_actions)) < 0.7) | (np.arange(n_actions) == 1) if masked else None
    rewards = rng.random((45, n_actions)) * np.linspace(0.3, 1, 45)[:, None]
    return MDP(transitions, rewards, 24, terminal=rng.random(transitions.shape) < 0.01, available=available)


@pytest.mark.parametrize("name", grouped(["ucbvi-ch", "ucbvi-bf", "euler", "orlc", "mbie-eb", "greedy"]))
@pytest.mark.parametrize(("n_actions", "masked"), [(4, False), (3, False), (5, True)])
def test_leaving_out_what_cannot_be_reached_changes_nothing(name, n_actions, masked, tmp_path):
    mdp = corridor(n_actions, masked)
    pruning, whole = (make_agent(name, RegretWrapper(TabularEnv(mdp)), seed=0) for _ in range(2))
    whole._plan_whole(always=True)
    for agent in (pruning, whole):
        play(agent, agent.env, agent.env.reset(seed=0)[0], 3000)
        agent.learn(20_000)
    assert pruning.replans > whole.replans, "no episode left the plan"
    for read in (lambda x: x.values, lambda x: x.q_values, lambda x: x.policy(), lambda x: x.arrays()["v"]):
        for agent in (pruning, whole):
            agent.learn(1000)._get_ready()
        assert pruning._pruned
        assert (pruning.v != whole.v).any()
        np.testing.assert_array_equal(read(pruning), read(whole))
    np.testing.assert_array_equal(pruning.env.regrets(), whole.env.regrets())

    pruning.learn(1003).save(tmp_path / "agent")
    loaded = Agent.load(tmp_path / "agent", copy.deepcopy(pruning.env))
    np.testing.assert_array_equal(loaded.learn(2000).values, whole.learn(3003).values)


@pytest.mark.xdist_group("ucbvi-ch")
def test_exact_regret_reads_the_policy_where_the_agent_has_never_been():
    mdp = corridor(4, False)
    tracked = RegretWrapper(TabularEnv(mdp))
    tracked.track(agent := UCBVICH(tracked, seed=0, episodes=300))
    obs = tracked.reset(seed=0)[0]
    while agent.episodes_done < 300:
        obs = play(agent, tracked, obs, 1)
    compiled_loop = compare(mdp, ["ucbvi-ch"], episodes=300, seeds=1, regret="exact").curves("ucbvi-ch")[0]
    np.testing.assert_allclose(compiled_loop, tracked.regrets("exact").cumsum())
