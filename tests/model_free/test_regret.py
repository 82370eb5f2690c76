"""Regret: at named constants against an independent prototype, and at the defaults against the uniform policy."""

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import make_agent
from tabular_envs import MDP, TabularEnv, mdp_of
from tabular_envs.suite import TASKS
from tests.agents.support import (
    OLD_DEFAULTS,
    STATIONARY,
    UNSEEN,
    allowed_share,
    gap_regrets,
    mean_regret,
    played,
    uniform_regret,
)

EARLY = "q-early-settled-advantage"
LEARNERS = [
    "ucb-q-hoeffding",
    "ucb-q-bernstein",
    "ucb2-q",
    "ucb-q-advantage",
    "ucbmq",
    EARLY,
    "randql",
    "staged-randql",
]


@pytest.mark.parametrize(
    ("name", "options", "river", "dirichlet"),
    [
        ("eps-greedy", {}, 330_000, 88_500),
        ("eps-greedy", {"schedule": "linear"}, 83_200, 77_300),
        ("eps-greedy", {"schedule": "linear", "step_size": 0.1}, 325_000, 96_100),
        ("ucb-q-hoeffding", {"bonus_scale": 0.003}, 1980, 12_500),
        ("ucb-q-bernstein", {"bonus_scale": 0.01}, 3430, 12_300),
        ("ucb-q-bernstein", {"bonus_scale": 0.03, "lower_order_scale": 0}, 2310, 11_700),
        ("ucb2-q", {"bonus_scale": 0.003}, 1970, 12_500),
        ("ucb2-q", {"bonus": "bernstein", "bonus_scale": 0.03, "lower_order_scale": 0}, 2310, 12_200),
        ("ucb-q-advantage", {"bonus_scale": 0.01, "reference_visits": 1000}, 13_800, 25_700),
        ("ucbmq", {"bonus_scale": 1e-7}, 2960, 16_200),
        ("ucbmq", {"bonus": "simple"}, 3360, 21_600),
        (EARLY, {"bonus_scale": 0.003}, 4630, 17_900),
        (EARLY, {"bonus_scale": 0.01, "lower_order_scale": 0.01}, 9210, 12_400),
    ],
)
def test_regret_after_100_000_episodes(name, options, river, dirichlet):
    assert 100_000 * uniform_regret(mdp_of(gym.make("DirichletMDP-v0"))) > 1.45 * dirichlet, "chance would pass"
    for env, expected, factor in [("RiverSwim-v0", river, 1.2), ("DirichletMDP-v0", dirichlet, 1.45)]:
        assert 1 / factor < mean_regret(name, env, 100_000, seeds=3, preset="paper", **options) / expected < factor


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("randql", {"preset": "paper"}, 1180),
        ("randql", {"preset": "paper", "monotone": True}, 3140),
        ("staged-randql", {"inflation": 1, "prior_count": 1 / 6}, 10_000),
    ],
)
def test_randql_on_river_swim(name, options, expected):
    assert mean_regret(name, "RiverSwim-v0", 10_000, seeds=2, **options) == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("ucb-q-hoeffding", 8970), ("ucb-q-bernstein", 2730), ("ucb-q-advantage", 11_800), (EARLY, 10_300)],
)
def test_the_papers_constants_learn_a_tiny_model(name, expected):
    env = gym.make("DirichletMDP-v0", n_states=3, n_actions=2, horizon=3)
    assert mean_regret(name, env, 100_000, preset="paper") == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize(("task", "rlberry"), [("river-6", 3136), ("river-12", 14_585), ("dirichlet-10", 11_863)])
def test_hoeffding_with_the_margin_loses_less_than_rlberrys_optql(task, rlberry):
    assert mean_regret("ucb-q-hoeffding", TASKS[task].build(), 10_000, **OLD_DEFAULTS["ucb-q-hoeffding"]) < rlberry


@pytest.mark.parametrize("task", STATIONARY)
@pytest.mark.parametrize("name", LEARNERS)
def test_the_defaults_learn_models_that_they_were_not_tuned_on(name, task):
    mdp = UNSEEN[task]()
    regrets = gap_regrets(name, mdp, 200_000)
    assert regrets.mean() < allowed_share(name, task) * uniform_regret(mdp)
    assert regrets[100_000:].sum() < 0.9 * regrets[:100_000].sum()


def gamble():
    """Action 0 leads to a reward of 1 at every later step with chance 0.4, else to none; action 1 to a sure 0.2.

    Most episodes start past the choice, so that its outcomes have lost their optimism while it has few visits.
    """
    transitions = np.repeat(np.eye(4)[:, None], 2, axis=1)
    transitions[0] = [0, 0.4, 0.6, 0], [0, 0, 0, 1]
    return MDP(transitions, np.repeat([[0], [1], [0], [0.2]], 2, axis=1), 20, [0.04, 0.32, 0.32, 0.32])


@pytest.mark.parametrize("name", [name for name in LEARNERS if "randql" not in name])
def test_with_the_margin_early_bad_luck_does_not_bury_the_best_action(name):
    mdp = gamble()

    def buried(**options):
        late = [gap_regrets(name, mdp, 8000, seed, **OLD_DEFAULTS[name] | options)[-2000:].mean() for seed in range(25)]
        return np.sum(np.array(late) > uniform_regret(mdp))

    assert buried() == 0
    assert buried(margin_scale=0, optimistic_visits=0) > 0, "the model must be hard for this to mean anything"


@pytest.mark.parametrize("task", ["river-6", "dirichlet-flat", "inventory", "replacement"])
def test_the_special_branches_decide_under_the_defaults(task):
    mdp = TASKS[task].build()

    def trained(name, **options):
        agent = make_agent(name, TabularEnv(mdp), seed=0, episodes=100_000, **options)
        played(agent, mdp, 100_000, np.random.default_rng(0))
        return agent

    assert trained("ucb-q-bernstein").branch_counts["hoeffding"] == 0
    bernstein = trained("ucb-q-bernstein", variance_floor="1/H")  # the paper's floor of H hides the variance
    often = bernstein.visits > 100
    widths = bernstein.beta[often] * np.sqrt(bernstein.visits[often])  # all equal, were it not for the variance
    assert widths.max() > 1.15 * widths.min()

    for name in ("ucb-q-advantage", EARLY):
        counts = trained(name).branch_counts
        assert counts["advantage"] > 0.05 * (counts["advantage"] + counts["hoeffding"])
        assert counts["settled"] > 0.1 * mdp.horizon * mdp.n_states
        assert trained(name, **OLD_DEFAULTS[name]).branch_counts["settled"] > 0.3 * mdp.horizon * mdp.n_states
    assert trained("ucb-q-bernstein", preset="paper").branch_counts["variance"] == 0


def test_an_epsilon_of_one_is_the_uniform_policy():
    mdp = mdp_of(gym.make("DirichletMDP-v0"))
    assert gap_regrets("eps-greedy", mdp, 20_000, epsilon=1).mean() == pytest.approx(uniform_regret(mdp), rel=0.01)


@pytest.mark.parametrize("half", [2, 3, 4, 5])
def test_eps_greedy_needs_exponentially_many_episodes_to_open_the_lock(half):
    """It must guess H / 2 of A = 4 actions in a row, and then a paying one in any of the other H / 2 steps."""
    env, expected = gym.make("CombinationLock-v0", horizon=2 * half), 4**half / (1 - 0.75**half)
    waits = [
        np.flatnonzero(gap_regrets("eps-greedy", env, int(12 * expected), seed) < half)[0] + 1 for seed in range(100)
    ]
    assert np.mean(waits) == pytest.approx(expected, rel=0.3)


def test_optimism_opens_a_lock_that_guessing_would_take_a_million_episodes_for():
    assert gap_regrets("ucb-q-hoeffding", gym.make("CombinationLock-v0", horizon=20), 50_000)[-5000:].mean() < 0.1
