"""The units of reward change no agent's play."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import PSRL
from tabular_agents.registry import AGENTS, DEEP
from tabular_envs import MDP, RegretWrapper, TabularEnv, mdp_of
from tests.agents.support import awkward_mdp, gap_regrets, grouped


def converted(mdp, scale, shift):
    outcomes = mdp.outcomes
    if outcomes.rewards is not None:
        outcomes = replace(outcomes, rewards=scale * outcomes.rewards)
    noise = None if mdp.noise is None else scale * mdp.noise
    return MDP(outcomes, scale * mdp.base_rewards + shift, mdp.horizon, mdp.initial_distribution, reward_noise=noise)


@pytest.mark.parametrize("name", grouped(name for name in AGENTS if AGENTS[name].family != DEEP))
def test_regret_is_the_same_under_any_scale_and_shift(name):
    endless = [mdp_of(gym.make(env)) for env in ("RiverSwim-v0", "DeepSea-v0", "StochasticChain-v0", "SixArms-v0")]
    ending = [awkward_mdp(), mdp_of(gym.make("FrozenLake-v1"), 10)]
    for mdp in endless + ending:
        regrets = gap_regrets(name, mdp, 300)
        for scale, shift in [(0.01, 0), (1e-7, 0), (1e9, 0), *[(1, 100), (37.3, -1e4)] * (mdp in endless)]:
            np.testing.assert_allclose(gap_regrets(name, converted(mdp, scale, shift), 300) / scale, regrets, atol=1e-6)


@pytest.mark.xdist_group("psrl")
@pytest.mark.parametrize("shift", [100, -1, -0.5])
def test_a_wrapper_may_shift_the_rewards(shift):
    plain, inner = (RegretWrapper(gym.make("RiverSwim-v0")) for _ in range(2))
    PSRL(plain, seed=0).learn(4000)
    shifted = gym.wrappers.TransformReward(inner, lambda reward: reward + shift)
    PSRL(shifted, seed=0, reward_range=(shift, shift + 1)).learn(4000)
    np.testing.assert_array_equal(inner.regrets(), plain.regrets())


@pytest.mark.xdist_group("psrl")
def test_an_ending_that_the_agent_was_not_told_of_is_refused():
    mdp = MDP(np.ones((1, 2, 1)), [[-2, -1]], 3, terminal=[True])
    hidden = gym.wrappers.TransformAction(TabularEnv(mdp), int, None)
    with pytest.raises(ValueError, match="pass ends_early=True"):
        PSRL(hidden, reward_range=(-2, -1)).learn(30)
    with pytest.raises(ValueError, match="ends_early"):
        PSRL(TabularEnv(mdp), ends_early=False).learn(30)
    told = PSRL(hidden, reward_range=(-2, -1), ends_early=True).learn(30)
    assert (told.episodes_done, told.rest_reward) == (30, 1)
