"""The suite's make-up, and its models against what is known of them."""

import functools
import itertools

import numpy as np
import pytest
from gymnasium.envs.toy_text import BlackjackEnv

from tabular_envs import evaluate
from tabular_envs.suite import HALVES, TASKS, games, puzzles, seasons, suite
from tests.agents.support import UNSEEN, uniform_regret

MODELS = suite()


def test_the_halves_share_no_family_and_no_generator():
    def generator(build):
        return build.func if isinstance(build, functools.partial) else build

    def source(task):
        """The module of a generator of ours, or what Gymnasium is asked to make."""
        build = task.build
        return build.args[0] if generator(build).__module__.endswith("tasks") else generator(build).__module__

    for key in (lambda task: task.family, source):
        tuning, reporting = ({key(task) for task in TASKS.values() if task.half == half} for half in HALVES)
        assert not tuning & reporting


def test_it_has_every_kind_of_task():
    assert 3 * sum(mdp.n_states >= 50 for mdp in MODELS.values()) >= len(MODELS)
    reporting = {name: mdp for name, mdp in MODELS.items() if TASKS[name].half == "reporting"}
    assert {name for name, mdp in reporting.items() if 10 <= mdp.n_states <= 20} <= UNSEEN.keys()
    kinds = [
        lambda mdp: mdp.n_states == mdp.horizon == 1,
        lambda mdp: mdp.n_actions >= 20,
        lambda mdp: mdp.masked,
        lambda mdp: mdp.reward_range[1] <= 0,
        lambda mdp: mdp.step_dependent,
        lambda mdp: mdp.horizon > 1 and mdp.reward_range[0] == 0 and mdp.optimal.v.max() <= 1,
    ]
    assert all(any(map(kind, reporting.values())) for kind in kinds)
    courier = reporting["courier-14"].optimal.v[:, 0]
    assert courier[0] == courier[len(courier) // 2], "half of its horizon goes unused"


@pytest.mark.parametrize("name", TASKS)
def test_chance_loses_and_a_name_always_gives_the_same_model(name):
    assert uniform_regret(MODELS[name]) >= 0.05 - 1e-9
    np.testing.assert_array_equal(TASKS[name].build().optimal.q, MODELS[name].optimal.q)


def test_blackjack_is_gymnasiums():
    mdp, env = games.blackjack(), BlackjackEnv(natural=False, sab=False)
    hands = [(total, 0) for total in range(4, 22)] + [(total, 1) for total in range(12, 22)]
    states = {(total, shown, ace): s for s, ((total, ace), shown) in enumerate(itertools.product(hands, range(1, 11)))}
    for policy in (mdp.optimal.q[0].argmax(axis=1), np.array([total < 20 for total, *_ in states], int)):
        env.reset(seed=0)
        errors, values = [], evaluate(mdp, policy).v[0]
        for _ in range(8000):
            s = start = states[env.reset()[0]]
            while not (step := env.step(int(policy[s])))[2]:
                s = states[step[0]]
            errors.append(step[1] - values[start])
        assert abs(np.mean(errors)) < 3 * np.std(errors) / np.sqrt(len(errors))
    assert mdp.optimal.value == pytest.approx(-0.0466, abs=1e-4)


def test_the_secretary_problem_has_its_closed_form():
    n = 12
    best = max((r - 1) / n * sum(1 / (i - 1) for i in range(r, n + 1)) for r in range(2, n + 1))
    assert seasons.secretary(n).optimal.value == pytest.approx(best)


@pytest.mark.parametrize("discs", [2, 3, 4])
def test_hanoi_takes_two_to_the_n_less_one_moves(discs):
    assert [puzzles.hanoi(discs, 2**discs - short, fumble=0).optimal.value for short in (1, 2)] == [1, 0]
