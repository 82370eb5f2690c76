import gymnasium as gym
import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import gmean

from tabular_agents import Scout
from tabular_agents.scout.kin import KINDS, LEVELS, RELATIVE, SAME_PAIR, SAME_STATE
from tabular_agents.scout.transition_prior import _STRENGTHS, KEPT, log_rising
from tabular_envs import MDP, TabularEnv, mdp_of
from tabular_envs.suite import suite
from tests.agents.support import gap_regrets, mean_regret

pytestmark = pytest.mark.xdist_group("scout")


def after_samples(mdp, n=30, skipped=()):
    """A Scout that has seen n samples of every row but the skipped ones."""
    agent, rng = Scout(TabularEnv(mdp), seed=0), np.random.default_rng(0)
    for cell in np.ndindex(mdp.rewards.shape):
        h, s, a = cell if mdp.step_dependent else (0, *cell)
        for _ in range(0 if cell in skipped else n):
            s_next, reward, _ = mdp.sampler.step(h, s, a, rng)
            agent._grow()
            agent.update(h, s, a, reward, s_next)
    for _ in range(15):
        agent.begin_episode()
    return agent


def shares(prior):
    return prior.kin.shares.reshape(KINDS, LEVELS).sum(axis=1)


def test_log_rising_is_a_ratio_of_gamma_functions():
    for x in (1e-7, 0.3, 64.0):
        for n in (1.0, 2.0, 3.0, 4.0, 50.0, 1e7):
            assert log_rising(x, n) == pytest.approx(gammaln(x + n) - gammaln(x), abs=1e-3)


def test_pseudo_counts_give_the_mixtures_posterior_mean():
    agent = after_samples(mdp_of(gym.make("RiverSwim-v0")), n=7)
    moves, counts = agent.moves, agent.model.to_sparse().toarray()[:, :6]
    for row, seen in enumerate(counts):
        means, evidence = [], []
        for states, template in zip(moves.template_states[row], moves.template[row], strict=True):
            base = np.bincount(states, template[:KEPT], 6) + template[KEPT] / 6
            for strength in _STRENGTHS:
                means.append((seen + strength * base) / (7 + strength))
                rising = gammaln(seen + strength * base) - gammaln(strength * base)
                evidence.append(np.exp(rising.sum() - gammaln(7 + strength) + gammaln(strength)))
        weights = moves.kin.shares * evidence / (moves.kin.shares @ evidence)
        entries = slice(row * KEPT, (row + 1) * KEPT)
        pseudo = np.bincount(moves.named.columns[entries], moves.named.weights[entries], 6) + moves.diffuse[row] / 6
        np.testing.assert_allclose((seen + pseudo) / (7 + moves.strength[row]), weights @ means, atol=2e-3)


def test_it_finds_that_a_chain_moves_alike_everywhere_and_predicts_an_untried_row():
    agent = after_samples(mdp_of(gym.make("RiverSwim-v0", n_states=20)), skipped=[(10, 1)])
    assert shares(agent.moves)[RELATIVE] > 0.8
    entries = slice(21 * KEPT, 22 * KEPT)
    guess = np.bincount(agent.moves.named.columns[entries], agent.moves.named.weights[entries], 20)
    np.testing.assert_allclose(guess[9:12] / agent.moves.strength[21], [0.05, 0.6, 0.35], atol=0.12)


def test_it_borrows_little_where_rows_are_unrelated():
    agent = after_samples(mdp_of(gym.make("Garnet-v0")))
    assert np.median(agent.moves.strength) < 2
    np.testing.assert_allclose(agent.mean_reward, agent.model.reward, atol=0.12)


def test_it_finds_which_rewards_are_alike():
    rng, stay = np.random.default_rng(0), np.eye(12)[:, None].repeat(4, axis=1)
    by_state, by_pair = rng.uniform(0.3, 0.7, (12, 1)), rng.random((12, 4))
    additive = after_samples(MDP(stay, by_state + np.array([-0.25, 0, 0.1, 0.25]), 3, reward_noise="bernoulli"), 200)
    assert shares(additive.pays).argmax() == RELATIVE
    repeated = after_samples(MDP(stay, np.stack([by_pair] * 3), 3))
    assert shares(repeated.pays).argmax() == SAME_PAIR
    assert shares(repeated.moves)[[SAME_STATE, RELATIVE, SAME_PAIR]].sum() > 0.9
    assert repeated.pays.dispersion < 0.01 < 0.9 < additive.pays.dispersion


def test_it_loses_far_less_than_psrl_on_the_tuning_half():
    ratios = [mean_regret("scout", m, 3000) / mean_regret("psrl", m, 3000) for m in suite("tuning").values()]
    assert gmean(ratios) < 0.5


@pytest.mark.parametrize("env", ["RiverSwim-v0", "DeepSea-v0", "StochasticChain-v0", "CombinationLock-v0"])
def test_no_seed_sticks(env):
    mdp = mdp_of(gym.make(env))
    assert max(gap_regrets("scout", mdp, 10_000, seed)[5000:].mean() for seed in range(40)) < mdp.optimal.value / 100


def test_it_replans_rarely():
    assert Scout(gym.make("RiverSwim-v0"), seed=0).learn(2_000_000).replans < 600


def test_an_unknown_ingredient_is_named():
    with pytest.raises(ValueError, match="did you mean 'tails'"):
        Scout(gym.make("RiverSwim-v0"), without=["tail"])
