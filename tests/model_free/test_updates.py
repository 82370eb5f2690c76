"""Each update against hand-worked vectors and against its literal transcription."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tabular_agents import make_agent
from tabular_agents.experiments.plans.records import with_options
from tabular_agents.model_free.q_learning import hoeffding_bonus, learning_rate
from tabular_envs import MDP, TabularEnv
from tests.agents.support import OLD_DEFAULTS, awkward_mdp, tuned
from tests.model_free import literal

EPISODES = 500


def one_cell(name, horizon, **options):
    return make_agent(name, TabularEnv(MDP(np.ones((1, 1, 1)), np.full((1, 1), 0.5), horizon)), seed=0, **options)


def assert_same_updates(name, options, transcribe, noise):
    """Feed both the same transitions, with endings and negative rewards among them."""
    env = TabularEnv(awkward_mdp(n_states=2, horizon=4))
    agent = make_agent(name, env, seed=0, episodes=EPISODES, noise_scale=noise, **options)
    update = transcribe(literal.Problem(2, 3, 4, EPISODES, agent.rest_reward, agent.noise))
    agent.plan()
    rng, ours, theirs = np.random.default_rng(0), [], []
    for episode in range(EPISODES):
        s, _ = env.reset(seed=episode)
        for h in range(4):
            a = int(rng.integers(3))
            s_next, raw, ended, _, _ = env.step(a)
            step = h, s, a, (raw + rng.normal(0, noise) - agent.reward_low) / agent.reward_width, 2 if ended else s_next
            agent.update(*step)
            ours.append((agent.q[h, s, a], agent.v[h, s]))
            theirs.append(update(*step))
            if ended:
                break
            s = s_next
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6)  # the root of a rounded variance of 0 is about 1e-8
    assert len(np.unique(ours)) > 50
    return agent


BERNSTEIN = {
    "bonus_scale": 0.1,
    "lower_order_scale": 0.01,
    "variance_floor": 0.5,
    "margin_scale": 0.6,
    "optimistic_visits": 0,
}
CASES = [
    ("eps-greedy", {}, partial(literal.eps_greedy, alpha=lambda n: 5 / (4 + n))),
    ("eps-greedy", {"step_size": "1/n"}, partial(literal.eps_greedy, alpha=lambda n: 1 / n)),
    ("eps-greedy", {"step_size": "1/sqrt(n)"}, partial(literal.eps_greedy, alpha=lambda n: n**-0.5)),
    ("eps-greedy", {"step_size": 0.3}, partial(literal.eps_greedy, alpha=lambda n: 0.3)),
    ("ucb-q-hoeffding", {"preset": "paper"}, partial(literal.hoeffding, c=1)),
    ("ucb-q-hoeffding", OLD_DEFAULTS["ucb-q-hoeffding"], partial(literal.hoeffding, c=0.5 / 8, margin=(1, 4))),
    ("ucb-q-bernstein", {"preset": "paper"}, partial(literal.bernstein, c=1, c_low=1, floor=1)),
    (
        "ucb-q-bernstein",
        OLD_DEFAULTS["ucb-q-bernstein"],
        partial(literal.bernstein, c=0.9 / 2, c_low=0, floor=1 / 4, margin=(0.7, 4)),
    ),
    ("ucb-q-bernstein", BERNSTEIN, partial(literal.bernstein, c=0.1, c_low=0.01, floor=0.5, margin=(0.6, 0))),
    ("ucb2-q", OLD_DEFAULTS["ucb2-q"], partial(literal.hoeffding, c=0.5 / 8, margin=(1, 4))),
    (
        "ucb2-q",
        {"bonus": "bernstein", **BERNSTEIN},
        partial(literal.bernstein, c=0.1, c_low=0.01, floor=0.5, margin=(0.6, 0)),
    ),
    (
        "ucb-q-advantage",
        OLD_DEFAULTS["ucb-q-advantage"],
        partial(literal.advantage, c=0.15 / 4, c_var=12, c_low=0.05, N0=80, margin=(0.8, 0)),
    ),
    (
        "ucb-q-advantage",
        {"preset": "paper", "bonus_scale": 0.03, "lower_order_scale": 0.1, "reference_visits": 20},
        partial(literal.advantage, c=0.03, c_var=1, c_low=0.1, N0=20),
    ),
    ("ucbmq", OLD_DEFAULTS["ucbmq"], partial(literal.ucbmq, c=0.7, simple=True, margin=(1.25, 4))),
    ("ucbmq", {"preset": "paper"}, partial(literal.ucbmq, c=1, simple=False)),
    ("ucb-q-hoeffding", {"bonus": "simplified"}, partial(literal.simplified, c=1)),
    ("ucb2-q", {"bonus": "simplified", "bonus_scale": 0.4}, partial(literal.simplified, c=0.4)),
    (
        "q-early-settled-advantage",
        OLD_DEFAULTS["q-early-settled-advantage"],
        partial(literal.early_settled, c=0.55 / 8, c_var=6.4, c_low=0, margin=(1.3, 4)),
    ),
    (
        "q-early-settled-advantage",
        {"preset": "paper", "bonus_scale": 0.01, "lower_order_scale": 0.1},
        partial(literal.early_settled, c=0.01, c_var=1, c_low=0.1),
    ),
]


@pytest.mark.parametrize("noise", [0.0, 0.6])
@pytest.mark.parametrize(("name", "options", "transcribe"), CASES)
def test_it_agrees_with_its_transcription(name, options, transcribe, noise):
    agent = assert_same_updates(name, options, transcribe, noise)
    if "advantage" in name and not noise:  # noise widens the Hoeffding bonus until it may never win
        assert min(agent.advantage_decisions, agent.hoeffding_decisions, agent.branch_counts["settled"]) > 0


DEFAULTS = [
    ("ucb-q-hoeffding", {}, literal.hoeffding),
    ("ucb-q-bernstein", {}, partial(literal.bernstein, floor=1)),
    ("ucb2-q", {}, literal.hoeffding),
    ("ucb2-q", {"bonus": "bernstein"}, partial(literal.bernstein, floor=1)),
    ("ucb-q-advantage", {}, partial(literal.advantage, c_var=1)),
    ("ucbmq", {}, partial(literal.ucbmq, simple=False)),
    ("q-early-settled-advantage", {}, partial(literal.early_settled, c_var=1)),
    ("randql", {}, partial(literal.randql, J=10, r0=1)),
    ("staged-randql", {}, partial(literal.randql, J=10, r0=1, staged=True)),
]


@pytest.mark.parametrize(("name", "options", "transcribe"), DEFAULTS)
def test_a_default_is_its_papers_update_with_the_tuned_multipliers(name, options, transcribe):
    letters = {"bonus_scale": "c", "lower_order_scale": "c_low", "inflation": "kappa", "prior_count": "n0"}
    values = tuned(with_options(name, options), horizon=4)
    constants = {letters[key]: value for key, value in values.items() if key in letters}
    if "reference_scale" in values:
        constants["N0"] = np.ceil(values["reference_scale"] * 2 * 3 * 4**6 * np.log(2 / 0.05))
    if "randql" in name:
        constants["beta"] = one_cell(name, 4).beta
    assert_same_updates(name, options, partial(transcribe, **constants), noise=0.0)


@pytest.mark.parametrize("noise", [0.0, 0.6])
@pytest.mark.parametrize(
    ("name", "options", "constants"),
    [
        ("randql", OLD_DEFAULTS["randql"], {"J": 10, "kappa": 5, "n0": 1, "r0": 1}),
        ("randql", {"preset": "paper", "monotone": True}, {"J": 10, "kappa": 1, "n0": 0.5, "r0": 1, "monotone": True}),
        ("staged-randql", OLD_DEFAULTS["staged-randql"], {"J": 10, "kappa": 1, "n0": 0.1, "r0": 1, "staged": True}),
        (
            "staged-randql",
            {"ensemble_size": 3, "inflation": 2, "prior_count": 3, "prior_reward": 2},
            {"J": 3, "kappa": 2, "n0": 3, "r0": 2, "staged": True},
        ),
    ],
)
def test_randql_agrees_with_its_transcription_on_the_same_draws(name, options, constants, noise):
    assert_same_updates(name, options, partial(literal.randql, beta=one_cell(name, 4).beta, **constants), noise)


@pytest.mark.parametrize(("a", "b"), [(1, 0.1), (1, 300), (40, 1), (1, 1), (21, 5), (7, 0.2)])
def test_beta_draws_have_the_beta_distribution(a, b):
    agent = one_cell("randql", 2)
    draws = np.array([agent.beta(float(a), float(b)) for _ in range(5000)])
    for x in stats.beta(a, b).ppf([0.02, 0.2, 0.5, 0.8]):
        assert stats.binomtest(int((draws <= x).sum()), len(draws), stats.beta(a, b).cdf(x)).pvalue > 1e-3


@given(st.integers(1, 40), st.integers(1, 300))
def test_the_weights_obey_lemma_4_1_of_jin_et_al(horizon, n):
    w = np.zeros(0)
    for i in range(1, n + 1):
        w = np.append(w * (1 - learning_rate(horizon, i)), learning_rate(horizon, i))
    assert w.sum() == pytest.approx(1)
    assert 1 - 1e-12 <= np.sqrt(n) * (w / np.sqrt(np.arange(1, n + 1))).sum() <= 2
    assert max(w.max(), w @ w) <= 2 * horizon / n
    later = learning_rate(horizon, np.arange(n + 1, 2000 * n if horizon == 1 else 60 * n))
    assert w[-1] * (1 + np.cumprod(1 - later).sum()) == pytest.approx(1 + 1 / horizon, rel=1e-3)


def test_hoeffding_vector():
    agent = one_cell("ucb-q-hoeffding", 4, preset="paper", bonus_scale=0.2)
    with agent._unlocked():
        agent.log = 0.25
    for v_next, expected in [(3, (4.3, 4)), (1.5, (2.854738, 2.854738)), (2, (2.931268, 2.931268))]:
        agent.v[1, 0] = v_next
        agent.update(0, 0, 0, 0.5, 0)
        assert (agent.q[0, 0, 0], agent.v[0, 0]) == pytest.approx(expected, abs=1e-6)


def test_margin_vector():
    """With H = 9, a scale of 0.5 gives back a share of 1.5 / sqrt(n) of the shortfall beyond 1."""
    mdp = MDP(np.full((3, 1, 3), 1 / 3), np.zeros((3, 1)), 9)
    agent = make_agent("ucb-q-hoeffding", TabularEnv(mdp), margin_scale=0.5, optimistic_visits=1)
    agent.v[1, :3] = 8, 2, 6  # state 0 is the best, but counts only once it has been reached
    for n, s_next, expected in [
        (1, 1, 6.5),
        (2, 1, 0),
        (3, 2, 0),
        (4, 1, 2.25),
        (9, 0, 0),
        (25, 1, 1.5),
        (36, 2, 0.25),
    ]:
        assert agent.margin(0, 0, 0, 0.5, s_next, float(n), 0.5 + agent.v[1, s_next]) == pytest.approx(expected)


@given(st.integers(1, 60), st.integers(1, 30) | st.integers(1, 10**9))
def test_the_margin_and_a_small_hoeffding_bonus_are_below_the_papers(horizon, n):
    """At the worst shortfall, and with SAT as small as 3."""
    options = OLD_DEFAULTS["ucb-q-hoeffding"], {"preset": "paper"}
    ours, paper = (one_cell("ucb-q-hoeffding", horizon, episodes=3, **x) for x in options)
    ours.plan()
    paper.plan()
    small, large = (hoeffding_bonus(agent.bonus_scale, horizon, agent.log, n) for agent in (ours, paper))
    assert small + ours.margin(0, 0, 0, 1.0, 0, float(n), 0.0) <= large


def test_early_settled_vector():
    """The old Q, the Hoeffding bound and the reference bound each win once, and the third update settles."""
    agent = one_cell("q-early-settled-advantage", 4, preset="paper", bonus_scale=0.2)
    with agent._unlocked():
        agent.log = 0.25
    expected = {
        "reference_mean": [3.5, 2.875, 3.083333],
        "reference_square": [12.25, 8.65625, 9.854167],
        "advantage_mean": [0, -0.208333, -0.773810],
        "advantage_square": [0, 0.052083, 0.729167],
        "reference_width": [0, 0.057370, 0.075716],
        "q_upper": [4.3, 2.854738, 2.931268],
        "q_lower": [-0.3, 1.145262, 1.783018],
        "q_reference": [4.3, 3.357939, 2.757511],
        "q": [4, 2.854738, 2.757511],
        "v_lower": [0, 1.145262, 1.783018],
        "reference": [4, 2.854738, 2.757511],
        "settled": [0, 0, 1],
        "hoeffding_decisions": [0, 1, 1],
        "advantage_decisions": [0, 0, 1],
    }
    for i, following in enumerate([(3, 3, 0), (1.5, 1.75, 1.5), (2, 3, 2)]):
        agent.v[1, 0], agent.reference[1, 0], agent.v_lower[1, 0] = following
        agent.update(0, 0, 0, 0.5, 0)
        for field, values in expected.items():
            assert float(np.ravel(getattr(agent, field))[0]) == pytest.approx(values[i], abs=1e-6), field


def test_ucbmq_is_a_plain_mean_while_the_next_values_stand_still():
    agent, rewards = one_cell("ucbmq", 4), np.random.default_rng(0).random(30)
    for reward in rewards:
        agent.update(0, 0, 0, reward, 0)
    assert agent.estimate[0, 0, 0] == pytest.approx(rewards.mean() + 3)


@pytest.mark.parametrize(
    ("horizon", "dense", "following", "total"), [(2, 44, [47, 51, 55, 60], 140), (20, 4005, [4009, 4014, 4019], 6709)]
)
def test_ucb2_triggers(horizon, dense, following, total):
    agent, triggers = one_cell("ucb2-q", horizon), []
    for n in range(1, 100_001):
        agent.visits[0, 0, 0] = n
        if agent.is_trigger(0, 0, 0):
            triggers.append(n)
    assert triggers[: dense + len(following)] == [*range(1, dense + 1), *following]
    assert len(triggers) == total


def visits_that_move_q(agent, most):
    moves = []
    for n in range(1, most + 1):
        agent.v[1, 0], before = 0.5 / n, agent.q[0, 0, 0]
        agent.update(0, 0, 0, 0.0, 0)
        if agent.q[0, 0, 0] != before:
            moves.append(n)
    return moves


@pytest.mark.parametrize(
    ("horizon", "ends"), [(3, [3, 7, 12, 18, 26, 36]), (20, [20, 41, 63, 86, 110]), (47, [47, 95, 144])]
)
def test_advantage_stages(horizon, ends):
    """At H = 47, floor((1 + 1/H) H) in floating point is H again."""
    assert visits_that_move_q(one_cell("ucb-q-advantage", horizon, preset="paper", bonus_scale=0), ends[-1]) == ends


@pytest.mark.parametrize("horizon", [1, 3, 20, 47, 55])
def test_randql_stages_are_those_of_integer_arithmetic(horizon):
    ends = np.cumsum([horizon * (horizon + 1) ** k // horizon**k for k in range(max(10, 2 * horizon))]).tolist()
    assert visits_that_move_q(one_cell("staged-randql", horizon, ensemble_size=1), ends[-1]) == ends


def test_a_stage_of_randql_is_a_dirichlet_mixture_of_the_prior_and_the_targets():
    agent = one_cell("staged-randql", 5, ensemble_size=20_000, inflation=2, prior_count=1.5)
    rewards = [0.0, 1.0, 0.25]
    for reward in rewards:
        agent.update(4, 0, 0, reward, 0)
    mixtures = np.random.default_rng(0).dirichlet(np.array([1.5, 1, 1, 1]) / 2, 20_000) @ [1, *rewards]
    assert stats.ks_2samp(agent.ensemble[4, 0, 0], mixtures).pvalue > 0.01
