"""What is natural to write in a compiled agent works, and means what it would in Python."""

import sys

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import Agent, Floats1, Floats2, Formula, Planner, ValueAgent, compiled
from tabular_envs import RegretWrapper

ACTION = 0


def river():
    return RegretWrapper(gym.make("RiverSwim-v0"))


class AnyVector(Planner):
    w: Floats2
    out: Floats1

    def setup(self):
        self.create_model()
        self.w, self.out = np.arange(24.0).reshape(8, 3) ** 2, self.table(7)

    @compiled
    def begin_episode(self) -> None:
        column, q = self.w[:, 1], self.w[2]
        self.out[0], self.out[1] = self.model.expect(1, column), self.model.expect(1, column > 1)
        self.out[2] = self.model.variance(1, column.astype(np.int64), self.out[0])
        self.out[3], self.out[4] = q[q > 40].sum(), np.sort(-q.copy())[0]
        self.out[5], self.out[6] = np.zeros_like(q).sum() + np.clip(q, 0, 40)[2], q[np.array([2, 0])][1]


def test_the_model_takes_any_vector_and_fields_take_numpys_functions():
    agent = AnyVector(river(), seed=0).learn(400)
    agent.policy()
    p, x = agent.estimated_model.transitions.toarray()[1], agent.w[:6, 1]
    assert 0 < p[0] < 1
    np.testing.assert_allclose(agent.out, [p @ x, p @ (x > 1), p @ (x - p @ x) ** 2, 49 + 64, -64, 40, 36])


class FromPrior(Agent):
    n: Floats2

    def setup(self, prior=None):
        self.n = prior

    @compiled
    def choose(self, h: int, s: int) -> int:
        return self.n[s].argmin()

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        self.n[s, a] += 1

    def weights(self):
        """Plain methods may have names that are like those of hooks."""

    def replan(self):
        pass


def test_an_array_that_is_given_to_an_agent_stays_the_callers(tmp_path):
    prior = np.ones((6, 2))
    agent = FromPrior(river(), prior=prior).learn(100)
    agent.save(tmp_path / "agent.npz")
    loaded = FromPrior.load(tmp_path / "agent.npz", river())
    assert (loaded.n.sum(), loaded.options["prior"].sum()) == (112, 12)
    loaded.n = agent.n
    assert (loaded.learn(100).n.sum(), agent.n.sum(), prior.sum()) == (212, 112, 12)


def test_two_fields_cannot_share_a_table():
    class Twins(ValueAgent):
        n: "Floats2"
        log: "OnlyForTheTypeChecker"  # noqa: F821

        def setup(self):
            self.create_values()
            self.n = self.v

    with pytest.raises(ValueError, match="the fields v and n share"):
        Twins(river())


def unmarked():
    return ACTION


def other():
    return 1


class Chosen(Agent):
    action: Formula

    def __init__(self, env, action=unmarked, **options):
        super().__init__(env, **options)
        self.action = action

    @compiled
    def choose(self, h: int, s: int) -> int:
        return self.action()


def test_an_unmarked_formula_follows_its_globals_and_is_never_swapped_on_loading(monkeypatch, tmp_path):
    assert Chosen(river()).act(0) == 0
    monkeypatch.setattr(sys.modules[__name__], "ACTION", 1)
    assert Chosen(river()).act(0) == 1
    Chosen(river(), other).save(tmp_path / "agent.npz")
    with pytest.raises(ValueError, match=r"formulas \['other'\]"):
        Chosen.load(tmp_path / "agent.npz", river())
