"""R-MAX, MBIE-EB and certainty equivalence against value iteration on their samples."""

import math
from collections import defaultdict
from functools import partial

import numpy as np
import pytest

from tabular_agents import make_agent
from tabular_envs import MDP, TabularEnv
from tests.agents.support import grouped, tuned

S, A, H, K = 4, 3, 5, 60


def estimate(samples, V):
    return np.mean([reward + V[s_next] for reward, s_next in samples])


def r_max(samples, V, h, known_after):
    m = math.ceil(known_after)
    return H - h if len(samples) < m else estimate(samples[:m], V)


def mbie_eb(samples, V, h, bonus_scale):
    beta = H * math.sqrt(math.log(2 * S * A * K * H / 0.05) / 2)
    return estimate(samples, V) + bonus_scale * beta / math.sqrt(len(samples)) if samples else math.inf


def greedy(samples, V, h):
    return estimate(samples, V) if samples else math.inf


@pytest.mark.parametrize(
    ("name", "index", "options"),
    grouped(
        [
            ("r-max", r_max, {"known_after": 7}),
            ("mbie-eb", mbie_eb, {"bonus_scale": 0.02}),
            ("mbie-eb", mbie_eb, None),
            ("greedy", greedy, {}),
        ]
    ),
)
def test_q_is_the_papers_in_every_episode(name, index, options):
    rng = np.random.default_rng(0)
    env = TabularEnv(MDP(rng.dirichlet([0.5] * S, (S, A)), rng.random((S, A)), H, reward_noise="bernoulli"))
    agent, samples = make_agent(name, env, seed=0, episodes=K, **options or {}), defaultdict(list)
    index = partial(index, **tuned(name, H) if options is None else options)
    for episode in range(K):
        Q, V = np.zeros((H, S, A)), np.zeros(S)
        for h in reversed(range(H)):
            Q[h] = [[index(samples[s, a], V, h) for a in range(A)] for s in range(S)]
            V = np.minimum(H - h, Q[h].max(axis=1))
        np.testing.assert_allclose(agent.q_values, Q)
        s = env.reset(seed=episode)[0]
        for _ in range(H):
            a = agent.act(s)
            s_next, reward, *flags, _ = env.step(a)
            agent.observe(s, a, reward, s_next, *flags)
            samples[s, a].append((reward, s_next))
            s = s_next
    assert max(map(len, samples.values())) > 20
