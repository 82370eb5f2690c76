"""Gaussian PSRL's mean and noise against a literal transcription, on dense arrays."""

import numpy as np
import pytest

from tabular_agents import GaussianPSRL
from tabular_envs import TabularEnv
from tests.agents.support import awkward_mdp

pytestmark = pytest.mark.xdist_group("gaussian-psrl")
H, S, A = 4, 5, 3


@pytest.mark.parametrize("step_dependent", [False, True])
@pytest.mark.parametrize("bonus_scale", [0.0, 0.5])
def test_each_backup_is_the_posterior_mean_plus_noise_of_the_stated_size(step_dependent, bonus_scale):
    env, rng = TabularEnv(awkward_mdp(n_states=S, horizon=H)), np.random.default_rng(0)
    agent = GaussianPSRL(env, seed=0, bonus_scale=bonus_scale, step_dependent=step_dependent, reward_range=(-1, 3))
    counts, rewards = np.zeros((H, S, A, S + 1)), np.zeros((H, S, A))
    for _ in range(40):
        s = 0
        for h in range(H):
            a, s_next, reward = rng.choice(A, p=[0.85, 0.15, 0]), rng.integers(S + 1), rng.uniform(-1, 3)
            agent.observe(s, a, reward, s_next % S, s_next == S, False)
            steps = h if step_dependent else slice(None)
            counts[steps, s, a, s_next] += 1
            rewards[steps, s, a] += (reward + 1) / 4
            if (s := s_next) == S:
                break
    n = counts.sum(axis=3)
    assert {0, 1} < set(n.flat)
    assert n.max() > 20
    r, p = rewards / (n + 1), (counts + 1 / (S + 1)) / (n + 1)[..., None]
    ended = np.arange(H - 1, -1, -1) / 4

    def noise():
        agent.plan()
        v_next = np.column_stack([np.vstack([agent.q.max(axis=2)[1:], np.zeros(S)]), ended])
        return agent.q - r - np.einsum("hsan,hn->hsa", p, v_next)

    if bonus_scale == 0:
        np.testing.assert_allclose(noise(), 0, atol=1e-9)
    else:
        deviation = bonus_scale * np.sqrt((H + 1) ** 2 / np.maximum(n - 2, 1))
        scores = np.array([(noise() / deviation).ravel() for _ in range(8000)])
        np.testing.assert_allclose(scores.mean(axis=0), 0, atol=0.05)
        np.testing.assert_allclose(np.cov(scores.T), np.eye(n.size), atol=0.07)
