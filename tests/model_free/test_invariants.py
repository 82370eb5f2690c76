"""What the proofs rely on, watched during play."""

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import make_agent
from tabular_agents.core.recorders import Switches
from tabular_envs import MDP, TabularEnv, checks, mdp_of
from tests.agents.support import awkward_mdp, played, switches_and_policies

SMALL = mdp_of(gym.make("DirichletMDP-v0", n_states=3, n_actions=2, horizon=3))
RIVER = mdp_of(gym.make("RiverSwim-v0"))


def history(name, mdp, fields, looks, stride=1, seed=0, **options):
    """The agent, and each field as `[look, ...]`, with `stride` episodes between looks."""
    agent = make_agent(name, TabularEnv(mdp), seed=seed, episodes=looks * stride, **options)
    generator, rows = np.random.default_rng(seed), []
    for _ in range(looks):
        rows.append([np.array(getattr(agent, field)) for field in fields])
        played(agent, mdp, stride, generator)
    return agent, *map(np.array, zip(*rows, strict=True))


def changes(table):
    return np.diff(table, axis=0) != 0


@pytest.mark.parametrize(
    "name", ["ucb-q-hoeffding", "ucb-q-bernstein", "ucb2-q", "ucb-q-advantage", "ucbmq", "q-early-settled-advantage"]
)
def test_the_papers_constants_are_optimistic(name):
    for seed in range(3):
        _, q = history(name, SMALL, ["q"], 200, 500, seed, preset="paper")
        assert (q >= SMALL.optimal.q - 1e-9).all()
        assert name == "ucbmq" or q[-1, 0, 0].max() < 3, "Q must leave its ceiling for this to mean anything"


def test_early_settling_brackets_the_optimum_at_the_papers_constants():
    fields = ["q_lower", "reference", "settled"]
    agent, lower, reference, settled = history("q-early-settled-advantage", SMALL, fields, 200, 500, preset="paper")
    assert (lower <= SMALL.optimal.q + 1e-9).all()
    assert (reference[:, :3, :3] <= SMALL.optimal.v + 1)[settled].all()
    assert settled[-1, :2].any()
    assert agent.branch_counts["advantage"] > 0


def test_early_settling_is_monotone_and_happens_once():
    fields = ["q", "v", "v_lower", "reference", "settled"]
    _, q, *values, settled = history("q-early-settled-advantage", awkward_mdp(), fields, 1500, 4)
    v, lower, reference = (table[:, :6, :5] for table in values)
    assert np.diff(q, axis=0).max() == np.diff(v, axis=0).max() == np.diff(lower, axis=0).min() == 0
    assert changes(settled).sum(axis=0).max() == 1
    assert settled[-1, :4].any()
    assert (reference == v)[~settled].all()
    assert not changes(reference)[settled[:-1]].any()
    assert (reference >= v).all()
    assert (reference - v)[settled & (lower <= v)].max() <= 1


def test_advantage_moves_only_when_a_stage_ends_and_sets_each_reference_once():
    fields = ["q", "v", "reference", "stage_end", "committed"]
    _, q, v, reference, stage_end, committed = history("ucb-q-advantage", awkward_mdp(), fields, 3000)
    assert np.diff(q, axis=0).max() == np.diff(v, axis=0).max() == 0
    assert (changes(q) <= changes(stage_end)).all()
    assert (changes(committed) <= changes(stage_end).any(axis=-1)).all()
    assert changes(reference).sum(axis=0).max() == 1
    assert (reference >= v).all()


def test_ucb2_switches_only_at_a_trigger_and_then_to_a_greedy_action():
    mdp = MDP(np.ones((1, 2, 1)), np.full((1, 2), 0.5), 2, reward_noise="bernoulli")  # the actions keep changing rank
    _, q, visits, committed = history("ucb2-q", mdp, ["q", "visits", "committed"], 3000)
    triggers = [*range(1, 45), *np.ceil((13 / 12) ** np.arange(47, 120))]
    triggered = (changes(visits) & np.isin(visits[1:], triggers)).any(axis=-1)
    greedy = np.take_along_axis(q, committed[..., None], axis=-1)[1:, ..., 0] == q[1:].max(axis=-1)
    assert (changes(committed) <= triggered).all()
    assert greedy[triggered].all()
    assert not greedy.all()


def test_the_low_switching_agents_switch_far_less():
    def switches(name):
        agent = make_agent(name, TabularEnv(SMALL), seed=0, episodes=100_000, preset="paper")
        played(agent, SMALL, 100_000, np.random.default_rng(0), [recorder := Switches(SMALL, agent)])
        return recorder.count

    assert max(switches("ucb2-q"), switches("ucb-q-advantage")) < switches("ucb-q-hoeffding") / 5


def test_ucbmq_values_never_rise():
    _, v = history("ucbmq", awkward_mdp(), ["v"], 1000)
    assert np.diff(v, axis=0).max() == 0 < -np.diff(v, axis=0).min()


@pytest.mark.parametrize(
    ("name", "field"), [("randql", "ensemble"), ("staged-randql", "ensemble"), ("eps-greedy", "q")]
)
def test_estimates_stay_between_zero_and_the_ceiling_unclipped(name, field):
    _, table = history(name, awkward_mdp(), [field], 300, 5)
    assert table.min() >= 0
    assert (np.moveaxis(table, 1, -1) <= np.arange(6, 0, -1) + 1e-12).all()


def test_the_theorems_constants_of_staged_randql():
    agent = make_agent("staged-randql", TabularEnv(RIVER), preset="paper", episodes=100_000)
    assert (round(agent.inflation), agent.ensemble.shape[-1], round(agent.prior_count, -5)) == (107, 251, 1.7e6)


def test_epsilon_schedules():
    def exploration(played, **options):
        agent = make_agent("eps-greedy", TabularEnv(RIVER), seed=0, **options).learn(20 * played)
        agent.q[0, 0] = 1, 0
        return 2 * agent.policy()[0, 0, 1]

    assert exploration(50) == pytest.approx(0.1)
    linear = [exploration(k, schedule="linear", episodes=1000) for k in (0, 50, 100, 500)]
    assert linear == pytest.approx([1, 0.525, 0.05, 0.05])
    assert [exploration(k, schedule="count", epsilon=2) for k in (0, 3, 99)] == pytest.approx([1, 1, 0.2])


@pytest.mark.parametrize("schedule", ["linear", "count"])
def test_exact_regret_and_switches_follow_a_changing_epsilon(schedule):
    mdp = awkward_mdp()
    agent = make_agent("eps-greedy", TabularEnv(mdp), seed=0, schedule=schedule, episodes=200)
    switches, policies = switches_and_policies(agent, mdp, 40)
    assert switches == changes(policies).any(axis=-1).sum()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("eps-greedy", {"schedule": "liner"}, "did you mean 'linear'"),
        ("eps-greedy", {"schedule": "linear"}, "pass episodes="),
        ("eps-greedy", {"epsilon": 1.5}, "epsilon"),
        ("eps-greedy", {"step_size": 0}, "step_size"),
        ("eps-greedy", {"step_size": -1}, "step_size"),
        ("eps-greedy", {"step_size": "1/t"}, "step_size.*'1/n'"),
        ("ucb-q-hoeffding", {"bonus_scale": "Auto"}, "must be a number, 'auto', or"),
        ("ucb-q-bernstein", {"lower_order_scale": -1}, "lower_order_scale"),
        ("ucb-q-hoeffding", {"margin_scale": -1}, "margin_scale"),
        ("ucbmq", {"optimistic_visits": -1}, "optimistic_visits"),
        ("ucb2-q", {"bonus": "berstein"}, "did you mean 'bernstein'"),
        ("ucb2-q", {"variance_floor": 0.1}, "bonus='bernstein'"),
        ("ucb-q-advantage", {"reference_visits": 0}, "reference_visits"),
        ("q-early-settled-advantage", {"variance_scale": np.nan}, "variance_scale"),
        ("randql", {"prior_count": 0}, "prior_count"),
        ("randql", {"ensemble_size": 10**9}, "GiB"),
        ("staged-randql", {"ensemble_size": 0}, "ensemble_size"),
        ("staged-randql", {"inflation": 0}, "inflation"),
    ],
)
def test_bad_options_are_named(name, options, message):
    with pytest.raises(ValueError, match=message):
        make_agent(name, TabularEnv(RIVER), **options)


def test_ucbmq_refuses_its_quadratic_table_where_the_others_fit():
    env = gym.make("RiverSwim-v0", n_states=5000)
    with pytest.raises(ValueError, match=r"\(20, 5000, 2, 5004\), UCBMQ would take 7.5 GiB"):
        make_agent("ucbmq", env)
    assert make_agent("q-early-settled-advantage", env).nbytes < checks.MAX_BYTES / 100
