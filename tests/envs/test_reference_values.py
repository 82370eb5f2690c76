"""Optimal and uniform-policy values, computed independently with quantecon's DiscreteDP, and closed forms."""

import gymnasium as gym
import numpy as np
import pytest

from tabular_envs import evaluate, mdp_of, regret_lower_bound, solve
from tests.envs.support import make

VALUES = [
    ("RiverSwim-v0", {}, (6, 2, 20), 3.3972639592, 0.0437890231),
    ("RiverSwim-v0", {"pay_on_stay": True}, (6, 2, 20), 2.0386232555, 0.0380931224),
    ("RiverSwim-v0", {"n_states": 12, "horizon": 40}, (12, 2, 40), 3.8787137436, 0.0565326154),
    ("RiverSwim-v0", {"version": 2008}, (6, 2, 20), 6511.4965684810, 65.4905417692),
    ("RiverSwim-v0", {"version": 2008, "normalize": True}, (6, 2, 20), 0.6511496568, 0.0065490542),
    ("SixArms-v0", {}, (7, 6, 20), 10744.1625583385, 411.3500463764),
    ("SixArms-v0", {"normalize": True}, (7, 6, 20), 1.7906937597, 0.0685583411),
    ("DirichletMDP-v0", {}, (10, 5, 20), 18.0995407949, 10.4324504724),
    ("DirichletMDP-v0", {"step_dependent": True}, (10, 5, 20), 17.4494148247, 10.2757432432),
    ("Garnet-v0", {}, (20, 4, 20), 16.5781484723, 10.3189210845),
    ("StochasticChain-v0", {}, (10, 2, 10), 0.3874204890, 0.0003783403),
    ("FiveStateChain-v0", {}, (5, 2, 20), 62.5684480000, 25.0),
    ("FiveStateChain-v0", {"horizon": 1000}, (5, 2, 1000), 3665.8324480001, 1311.25),
    ("CombinationLock-v0", {}, (5, 4, 10), 5.0, 0.0012207031),
    ("DeepSea-v0", {}, (10, 2, 10), 0.99, -0.0040234375),
    ("DeepSea-v0", {"stochastic": True}, (10, 2, 10), 0.3809072734, -0.0046216597),
    ("LowerBoundTree-v0", {}, (10, 2, 12), 2.596875, 2.5030273437),
    ("LowerBoundTree-v0", {"step_dependent": False}, (9, 2, 12), 4.57875, 4.50984375),
    ("LowerBoundJAO-v0", {"n_blocks": 1, "block_actions": 4}, (2, 4, 40), 21.6000241358, 18.6852974904),
    ("LowerBoundJAO-v0", {}, (14, 5, 40), 20.4000429081, 5.6951311881),
    ("NoisyGrid-v0", {}, (50, 4, 100), 84.2424001252, 0.8027285045),
    ("NoisyGrid-v0", {"end_at_goal": True}, (50, 4, 100), 1.0, 0.1846313537),
    ("FrozenLake-v1", {}, (16, 4, 100), 0.7441902878, 0.0139397960),
    ("FrozenLake8x8-v1", {}, (64, 4, 200), 0.9132201502, 0.0019013955),
    ("Taxi-v4", {}, (500, 6, 200), 7.93, -771.0909994497),
    ("Taxi-v4", {"is_rainy": True}, (500, 6, 200), 3.9545745166, -772.5165086142),
    ("CliffWalking-v1", {"max_episode_steps": 50}, (48, 4, 50), -13.0, -579.1588460596),
    ("CliffWalkingSlippery-v1", {"max_episode_steps": 50}, (48, 4, 50), -47.1022302002, -579.1588460596),
]


def model(env_id, **options):
    return mdp_of(make(env_id, **options))


def uniform_value(mdp):
    return evaluate(mdp, np.full((mdp.horizon, mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)).value


def close(value):
    return pytest.approx(value, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(("env_id", "options", "sizes", "optimal", "uniform"), VALUES)
def test_values(env_id, options, sizes, optimal, uniform):
    mdp = model(env_id, **options)
    assert (mdp.n_states, mdp.n_actions, mdp.horizon) == sizes
    assert solve(mdp).value == close(optimal)
    assert uniform_value(mdp) == close(uniform)


@pytest.mark.parametrize(
    ("env_id", "options", "optimal"),
    [
        ("RiverSwim-v0", {"n_states": 12}, 0.1062742611),
        ("RiverSwim-v0", {"n_states": 20}, 0.1),
        ("DirichletMDP-v0", {"n_states": 50, "alpha": 1}, 16.2927125754),
        ("NoisyGrid-v0", {"rows": 20, "columns": 20, "horizon": 50}, 4.1393016975),
        ("NoisyGrid-v0", {"rows": 1, "columns": 4, "horizon": 9, "slip": 0}, 6),
        ("NoisyGrid-v0", {"rows": 1, "columns": 2, "horizon": 9}, 8),
        ("StochasticChain-v0", {"n_states": 7, "noise": 0}, (6 / 7) ** 6),
        ("CombinationLock-v0", {"horizon": 14, "n_states": 2, "instance_seed": 3}, 7),
        ("DeepSea-v0", {"size": 5, "stochastic": True}, 0.8**4 - 0.002 * sum(0.8**h for h in range(5))),
        ("LowerBoundTree-v0", {"n_actions": 3, "depth": 2, "horizon": 9, "window": 2, "gap": 0.1}, 5 * 0.6),
        ("LowerBoundTree-v0", {"depth": 1, "step_dependent": False, "gap": 0.2}, 11 * 0.7),
        ("LowerBoundJAO-v0", {"n_blocks": 1, "delta": 0.2, "gap": 0.1}, 0.6 * (40 - (1 - 0.5**40) / 0.5)),
    ],
)
def test_other_sizes(env_id, options, optimal):
    assert model(env_id, **options).optimal.value == close(optimal)


def test_the_locks_code():
    assert model("CombinationLock-v0").optimal.policy[:, 0].tolist() == [0, 3, 1, 0, 3, 3, 3, 3, 1, 3]


def test_every_placement_of_the_tree_differs_and_has_the_same_value():
    trees = [model("LowerBoundTree-v0", placement=i) for i in range(32)]
    assert len({tree.fingerprint() for tree in trees}) == 32
    assert [tree.optimal.value for tree in trees] == close([2.596875] * 32)


@pytest.mark.parametrize(("step_dependent", "bound", "uniform"), [(True, 469.24, 938.48), (False, 344.53, 689.06)])
def test_the_trees_bound(step_dependent, bound, uniform):
    env = gym.make("LowerBoundTree-v0", step_dependent=step_dependent)
    assert regret_lower_bound(env, 10_000) == pytest.approx(bound, abs=0.005)
    assert 10_000 * (mdp_of(env).optimal.value - uniform_value(mdp_of(env))) == pytest.approx(uniform, abs=0.005)
    curve = regret_lower_bound(mdp_of(env), np.arange(0, 100_000, 100))
    assert curve[0] == 0
    assert (np.diff(curve) >= 0).all()
    assert curve[-1] == pytest.approx(bound * 32 / 27, abs=0.01)  # the peak, at 16/9 of the budget


def test_no_bound_is_claimed_where_none_holds():
    tree = model("LowerBoundTree-v0")
    others = [model("LowerBoundTree-v0", gap=0.3), model("LowerBoundJAO-v0"), tree.with_start(7), tree.with_horizon(9)]
    assert all(regret_lower_bound(other, [10]) is None for other in [*others, gym.make("CartPole-v1")])


def test_a_budget_tunes_the_gap():
    assert model("LowerBoundTree-v0", budget=40_000).gap == close(0.019375 / 2)
    assert model("LowerBoundTree-v0", budget=1).gap == 0.25
    rises = model("LowerBoundJAO-v0", budget=1000).transitions[12, :2, 13]
    assert np.ptp(rises) == close(np.sqrt(0.1 * 7 * 2 / 40_000) / 5)
