"""Regret on whole runs, against an independent prototype of the same formulas and against rlberry 0.6.0."""

import gymnasium as gym
import numpy as np
import pytest

from tabular_envs import MDP, mdp_of
from tabular_envs.suite import TASKS
from tests.agents.support import (
    OLD_DEFAULTS,
    STATIONARY,
    UNSEEN,
    allowed_share,
    gap_regrets,
    grouped,
    mean_regret,
    uniform_regret,
)
from tests.envs.support import make

PAPER, TUTORIAL, APART = {"preset": "paper"}, {"preset": "tutorial"}, {"step_dependent": True}


def plain(bonus, **more):
    return {"bonus": bonus, "bonus_scale": 1.0, "lower_order_scale": 1.0, "regrowth": False, **more}


# The prototype's mean regret after 10,000 episodes of RiverSwim.
RIVER = [
    ("ucrl2", PAPER, 4390),
    ("ucrl2", PAPER | {"bonus": "jaksch"}, 7800),
    ("ucrl2", TUTORIAL, 1340),
    ("ucrl2", PAPER | {"bonus_scale": 0.1}, 190),
    ("ucrl2", TUTORIAL | APART, 18_600),
    ("ucrl2b", PAPER, 1150),
    ("ucrl2b", TUTORIAL, 161),
    ("ucrl2b", PAPER | {"bonus_scale": 0.1}, 130),
    ("ucrl2b", TUTORIAL | APART, 4480),
    ("kl-ucrl", PAPER, 918),
    ("kl-ucrl", PAPER | {"bonus": "simplified"}, 323),
    ("ucbvi-ch", plain("tutorial-root"), 4000),
    ("ucbvi-ch", plain("hoeffding"), 176),
    ("ucbvi-ch", plain("simplified"), 96),
    ("ucbvi-ch", plain("simplified", **APART), 1690),
    ("ucbvi-bf", PAPER, 20_200),
    ("ucbvi-bf", TUTORIAL, 1290),
    ("ucbvi-bf", plain("bernstein"), 56),
    ("ucbvi-bf", PAPER | {"bonus_scale": 0.1}, 1730),
    ("ucbvi-bf", plain("bernstein", **APART), 1030),
    ("ubev", PAPER, 4430),
    ("ubev", PAPER | {"bonus": "span"}, 1450),
    ("ubev", PAPER | APART | {"bonus": "span"}, 17_600),
    ("euler", PAPER, 9700),
    ("euler", PAPER | {"bonus_scale": 0.1}, 683),
    ("rtdp", {}, 91),
    ("ucrl2-gp", PAPER, 9810),
    ("ucrl2-gp", TUTORIAL, 2020),
    ("ucrl2-gp", TUTORIAL | {"bernstein": True}, 224),
    ("ucrl2-gp", PAPER | {"bonus_scale": 0.1}, 281),
    ("ucbvi-gp", TUTORIAL, 1360),
    ("ucbvi-gp", plain("simplified"), 181),
    ("ucbvi-gp", plain("simplified", **APART), 1690),
    ("euler-gp", PAPER, 9960),
    ("euler-gp", PAPER | {"bonus_scale": 0.1}, 761),
    ("mvp", plain("bernstein"), 86),
    ("mvp", PAPER | {"bonus_scale": 0.001}, 924),
    ("mvp", plain("bernstein", **APART), 1380),
    ("orlc", plain("bernstein"), 61),
    ("orlc", PAPER | {"bonus_scale": 0.001}, 4920),
    ("psrl", PAPER, 59),
    ("psrl", {}, 50),
    ("psrl", {"reward_model": "normal"}, 172),
    ("psrl", APART, 1020),
    ("rlsvi", plain("tutorial-2"), 3950),
    ("rlsvi", plain("tutorial-3"), 130),
    ("rlsvi", plain("simplified"), 255),
    ("rlsvi", plain("simplified", **APART), 4260),
    ("rlsvi", plain("tutorial-3", **APART), 13_400),
    ("opsrl", {"n_samples": 8, "inflation": 1.0, "prior_count": 1.0}, 204),
    ("opsrl", {"n_samples": 8, "inflation": 1.0, "prior_count": 1.0} | APART, 4570),
]
DIRICHLET = [
    ("ucrl2", PAPER, 6870),
    ("ucrl2", TUTORIAL, 2560),
    ("ucrl2b", PAPER, 7060),
    ("ucrl2b", TUTORIAL, 1480),
    ("ucbvi-bf", TUTORIAL, 23_400),
    ("ucbvi-bf", plain("bernstein"), 970),
    ("psrl", {}, 310),
    ("psrl", PAPER, 520),
    ("rlsvi", plain("simplified"), 3470),
]
SANITY = [(*case, "RiverSwim-v0") for case in RIVER] + [(*case, "DirichletMDP-v0") for case in DIRICHLET]


@pytest.mark.parametrize(("name", "options", "expected", "env"), grouped(SANITY))
def test_regret_matches_the_prototype(name, options, expected, env):
    assert 10_000 * uniform_regret(mdp_of(gym.make(env))) > 1.5 * expected, "the uniform policy would pass"
    assert 1 / 1.5 < mean_regret(name, env, 10_000, 1 if expected > 900 else 4, **options) / expected < 1.5


# rlberry's mean and standard error over 5 seeds, at its defaults.
RLBERRY = [
    ("psrl", [(55, 4), (170, 8), (334, 20)]),
    ("ucbvi-ch", [(191, 2), (636, 6), (1325, 21)]),
    ("ucbvi-bf", [(191, 2), (636, 6), (1325, 21)]),
    ("ucbvi-gp", [(251, 4), (939, 10), (1341, 9)]),
    ("rlsvi", [(129, 6), (438, 18), (3122, 32)]),
]


@pytest.mark.parametrize(("name", "figures"), grouped(RLBERRY))
def test_with_bonuses_like_rlberrys_ours_lose_no_more(name, figures):
    for task, (mean, error) in zip(["river-6", "river-12", "dirichlet-10"], figures, strict=True):
        assert mean_regret(name, TASKS[task].build(), 10_000, seeds=8, **OLD_DEFAULTS.get(name, {})) < mean + 3 * error


LEARNERS = sorted({name for name, *_ in RIVER} | {"r-max", "mbie-eb", "gaussian-psrl", "scout"})


@pytest.mark.parametrize("name", grouped(LEARNERS))
def test_defaults_lose_under_a_third_of_what_chance_does_on_unseen_models(name):
    for task in STATIONARY:
        mdp = UNSEEN[task]()
        assert gap_regrets(name, mdp, 10_000).mean() < allowed_share(name, task) * uniform_regret(mdp)


@pytest.mark.parametrize("name", grouped(["psrl", "ucbvi-bf"]))
@pytest.mark.parametrize(
    ("env", "options", "limit"),
    [
        ("FrozenLake-v1", {}, 0.1),
        ("CliffWalking-v1", {"max_episode_steps": 30}, 4),
        ("StochasticChain-v0", {}, 0.02),
    ],
)
def test_defaults_learn_negative_and_noisy_rewards(name, env, options, limit):
    assert gap_regrets(name, mdp_of(make(env, **options)), 50_000)[-2000:].mean() < limit


@pytest.mark.parametrize("name", grouped(["ucbvi-ch", "ucbvi-bf", "ubev"]))
def test_regrowth_brings_back_an_action_that_was_unlucky_at_first(name):
    """One step wins or loses the other nine. Action 0 wins more often."""
    transitions = np.array([[[0, 0.65, 0.35], [0, 0.4, 0.6]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2])
    mdp = MDP(transitions, np.array([[0, 0], [1, 1], [0, 0]]), 10)
    stuck = [
        sum(
            gap_regrets(name, mdp, 5000, seed, **OLD_DEFAULTS[name] | {"regrowth": regrowth})[-500:].mean() > 1
            for seed in range(40)
        )
        for regrowth in (True, False)
    ]
    assert stuck[0] <= 1 < 5 < stuck[1]
