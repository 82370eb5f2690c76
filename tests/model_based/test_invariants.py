"""What the theory says of the optimistic agents."""

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import make_agent
from tabular_envs import TabularEnv, evaluate, mdp_of
from tests.agents.support import awkward_mdp, gap_regrets, grouped

PLANNERS = ["ucrl2", "ucrl2b", "kl-ucrl", "ucbvi-ch", "ucbvi-bf", "ubev", "euler", "mvp", "orlc"]
GREEDY = ["ucrl2-gp", "ucbvi-gp", "euler-gp"]


def with_exact_counts(name, mdp, n, **options):
    """An agent that has seen n times the true kernel. The model must be small enough for dense rows."""
    agent = make_agent(name, TabularEnv(mdp), episodes=10_000, **options)
    with agent._unlocked():
        for counts in (agent.model, getattr(agent.index_rule, "snapshot", agent.model)):
            for row, p in enumerate(mdp.transitions.reshape(-1, mdp.n_states)):
                counts.enlarge(1, counts.longest)
                for s in np.flatnonzero(p):
                    entry = counts.entry(row, s)
                    counts.weights[entry] = n * p[s]
            counts.visits[:], counts.inverse[:], counts.reward[:] = n, 1 / n, mdp.rewards.ravel()
    return agent


@pytest.mark.parametrize("name", grouped(PLANNERS))
def test_with_exact_counts_the_values_close_in_from_above(name):
    mdp = mdp_of(gym.make("RiverSwim-v0"))
    excess = with_exact_counts(name, mdp, 1e12, preset="paper").values - mdp.optimal.v
    assert 0 < excess.max() < 0.1
    assert excess.min() >= -1e-9
    np.testing.assert_allclose(with_exact_counts(name, mdp, 1e6, bonus_scale=0).values, mdp.optimal.v, atol=1e-9)


@pytest.mark.parametrize("name", grouped([*PLANNERS, *GREEDY, "rtdp"]))
def test_paper_constants_are_optimistic(name):
    for env in (TabularEnv(awkward_mdp(n_states=3, horizon=3)), gym.make("StochasticChain-v0", n_states=3)):
        agent, optimal = make_agent(name, env, seed=0, preset="paper", episodes=40_000), mdp_of(env).optimal.v
        ceiling = env.unwrapped.mdp.reward_range[1] * np.arange(3, 0, -1)[:, None]
        for steps in [3] * 30 + [4000] * 30:
            before = agent.values, getattr(agent, "lower_values", optimal)
            upper, lower = agent.learn(steps).values, getattr(agent, "lower_values", optimal)
            assert (lower <= optimal + 1e-9).all()
            assert (optimal <= upper + 1e-9).all()
            assert (upper <= ceiling + 1e-9).all()
            if name not in PLANNERS:
                assert (upper <= before[0]).all()
                assert (lower >= before[1]).all()


@pytest.mark.parametrize("name", grouped([*GREEDY, "rtdp"]))
def test_a_one_step_planner_touches_only_the_states_that_it_visits(name):
    agent = make_agent(name, gym.make("Garnet-v0", n_states=50, horizon=5), seed=0).learn(10_000)
    for _ in range(20):
        before = agent.q.copy(), agent.v.copy()
        agent.learn(5)
        visited = np.zeros(agent.v.shape, bool)
        visited[np.arange(5), agent.trajectory.states[:5]] = True
        assert (agent.v == before[1])[~visited].all()
        assert (agent.q == before[0])[~visited[:5, :50]].all()


@pytest.mark.xdist_group("rtdp")
def test_rtdp_loses_no_more_than_its_initial_optimism():
    for mdp in (mdp_of(gym.make("RiverSwim-v0")), awkward_mdp(step_dependent=True), mdp_of(gym.make("NoisyGrid-v0"))):
        regrets = gap_regrets("rtdp", mdp, 20_000)
        assert regrets.sum() < (mdp.reward_range[1] * np.arange(mdp.horizon, 0, -1)[:, None] - mdp.optimal.v).sum()
        assert regrets[-1000:].mean() < 1e-3 * mdp.horizon


def test_rtdp_needs_a_model():
    env = gym.wrappers.TransformReward(gym.make("RiverSwim-v0"), lambda reward: reward / 2)
    with pytest.raises(ValueError, match="known model"):
        make_agent("rtdp", env, reward_range=(0, 1))


@pytest.mark.parametrize("name", grouped(PLANNERS))
def test_pooling_changes_nothing_when_there_is_one_step(name):
    env = gym.make("DirichletMDP-v0", horizon=1)
    pooled, apart = (gap_regrets(name, env, 300, step_dependent=flag) for flag in (False, True))
    np.testing.assert_array_equal(pooled, apart)


@pytest.mark.xdist_group("mvp")
def test_mvp_replans_only_when_a_count_doubles():
    agent = make_agent("mvp", gym.make("RiverSwim-v0"), seed=0).learn(200_000)
    doublings = sum(int(n).bit_length() for n in agent.counts.flat)
    assert 20 < agent.replans <= 1 + doublings <= 1 + 12 * (1 + np.log2(200_000))


@pytest.mark.xdist_group("orlc")
def test_orlc_certifies_each_policy():
    env = gym.make("RiverSwim-v0", n_states=3, horizon=4)
    agent, mdp = make_agent("orlc", env, seed=0, preset="paper"), mdp_of(env)
    for _ in range(150):
        lower, upper = agent.learn(8000).certificate(0)
        assert lower <= evaluate(mdp, agent.policy()).value <= mdp.optimal.value + 1e-12 <= upper
    assert (lower, upper) == pytest.approx((0.11, 1.06), abs=0.05)
    for options in ({}, {"preset": "paper", "bonus_scale": 0.5}, {"preset": "paper", "lower_order_scale": 0.5}):
        with pytest.raises(ValueError, match="only with preset='paper'"):
            make_agent("orlc", env, **options).certificate(0)


@pytest.mark.xdist_group("ucbvi-bf")
def test_beliefs_are_read_only_and_in_the_environments_units():
    mdp = awkward_mdp()
    agent = make_agent("ucbvi-bf", TabularEnv(mdp), seed=0, bonus_scale=30).learn(60_000)
    model = agent.estimated_model
    assert agent.counts.sum() == agent.steps_done
    np.testing.assert_allclose(model.rewards, mdp.rewards)
    np.testing.assert_allclose(model.transitions.toarray(), mdp.continuation.toarray(), atol=0.07)
    np.testing.assert_allclose(model.transitions.sum(axis=1) + model.terminations.ravel(), 1)
    for table in (
        agent.counts,
        agent.q_values,
        agent.values,
        model.rewards,
        model.terminations,
        model.transitions.data,
    ):
        assert not table.flags.writeable
