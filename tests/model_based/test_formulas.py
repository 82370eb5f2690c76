"""Each index against its literal transcription, on random data."""

import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import make_agent
from tabular_agents.experiments.plans.records import with_options
from tabular_agents.maths.formulas import Variant
from tabular_agents.registry import agent_class
from tests.agents.support import grouped, tuned
from tests.model_based import literal


def feed(agent, history, episodes, rng, each_step=None):
    """Random transitions, with few successors for some rows, many for others, and one row left unvisited."""
    for _ in range(episodes):
        s, steps = rng.integers(agent.n_states), []
        for h in range(agent.horizon):
            a = rng.integers(agent.n_actions) if s else 0
            s_next = (s + rng.integers(2 + 3 * a * s)) % agent.n_states
            steps.append((h, s, a, rng.random() * (0.2 + s % 3 / 5), s_next))
            s = s_next
        for step in steps:
            if each_step:
                each_step(*step)
            agent.observe(*step[1:], False, False)
        for step in steps:
            history.add(*step)


def fed(name, n_states, episodes, /, **options):
    agent = make_agent(name, gym.make("DirichletMDP-v0", n_states=n_states, n_actions=2, horizon=3), seed=0, **options)
    history = literal.History(agent)
    feed(agent, history, episodes, np.random.default_rng(1))
    return agent, history


FORMS = [
    *[("ucrl2", literal.ucrl2, bonus, 0.05) for bonus in ("paper", "jaksch", "tutorial", "plain")],
    *[("ucrl2b", literal.ucrl2b, bonus, 0.2) for bonus in ("paper", "tutorial")],
    *[("kl-ucrl", literal.kl_ucrl, bonus, 0.1) for bonus in ("paper", "simplified")],
    *[
        ("ucbvi-ch", literal.ucbvi_ch, b, 0.002)
        for b in ("paper", "tutorial", "tutorial-root", "hoeffding", "simplified")
    ],
    *[("ucbvi-bf", literal.ucbvi_bf, bonus, 0.02) for bonus in ("paper", "tutorial", "bernstein")],
    *[("ubev", literal.ubev, bonus, 0.2) for bonus in ("paper", "span")],
    ("euler", literal.euler, None, 0.01),
    *[("mvp", literal.mvp, bonus, 0.0005) for bonus in ("2024", "2021", "bernstein")],
    ("orlc", literal.orlc, "paper", 0.00003),
    ("orlc", literal.orlc, "bernstein", 0.3),
    ("orlc", literal.orlc, "simplified", 0.3),
    ("mvp", literal.mvp, "simplified", 0.3),
]


def options_for(name, bonus, scale):
    options = {"bonus": bonus, "bonus_scale": scale, "delta": 0.1, "lower_order_scale": 0.7, "regrowth": True}
    unused = getattr(sys.modules[agent_class(name).__module__], "BONUSES", {bonus: Variant(None)})[bonus].unused
    return {key: value for key, value in options.items() if key in set(agent_class(name).presets["paper"]) - {*unused}}


def snapshot(samples, bonus):
    end = 2 ** (len(samples).bit_length() - 1) if samples else 0
    if bonus == "2021":  # Algorithm 1, line 15: 2 theta / N, where theta sums the rewards since the last snapshot
        theta = sum(reward for reward, _ in samples[end // 2 : end])
        return [(2 * theta / end if end >= 2 else theta, s_next) for _, s_next in samples[:end]]
    return samples[end // 2 if bonus == "2024" else 0 : end]


@pytest.mark.parametrize(("name", "formula", "bonus", "scale"), grouped(FORMS))
def test_a_plan_matches_the_transcription(name, formula, bonus, scale):
    selection = {"select": partial(snapshot, bonus=bonus)} if name == "mvp" else {}
    for n_states, more in [
        (4, {"step_dependent": True, "episodes": 999}),
        (40, {"episodes": 999} if selection else {}),
    ]:
        agent, history = fed(name, n_states, 500, **options_for(name, bonus, scale), **more)
        if name == "mvp":
            with agent._unlocked():
                agent.index_rule.up_to_date = False  # its last plan may be older than g
        before = agent.estimated_model.transitions.toarray()
        Q, V, W = history.plan(formula, **selection)
        assert (np.arange(3, 0, -1)[:, None] > V).mean() > 0.5, "values at the clip would hide a wrong constant"
        np.testing.assert_allclose(agent.q_values, Q, atol=1e-7)
        np.testing.assert_allclose(agent.values, V, atol=1e-7)
        if name in ("euler", "orlc"):
            assert W.any()
            np.testing.assert_allclose(agent.lower_values, W, atol=1e-9)
        np.testing.assert_array_equal(agent.estimated_model.transitions.toarray(), before)


DEFAULTS = [
    *[(name, {}, "paper") for name in ("ucrl2", "ucrl2b", "kl-ucrl", "ucbvi-ch", "ucbvi-bf", "ubev", "euler", "orlc")],
    *[("mvp", {}, "2024"), ("mvp", {"bonus": "2021"}, "2021")],
]


def paper_with_multipliers(name, options, bonus):
    """What the transcription is to take the agent's options for."""
    return {"bonus": bonus, "delta": 0.05} | tuned(with_options(name, options), horizon=3)


@pytest.mark.parametrize(("name", "options", "bonus"), grouped(DEFAULTS))
def test_a_default_is_its_papers_formula_with_the_tuned_multipliers(name, options, bonus):
    agent, history = fed(name, 4, 900, episodes=999, **options)
    history.options = paper_with_multipliers(name, options, bonus)
    selection = {"select": partial(snapshot, bonus=bonus)} if name == "mvp" else {}
    Q, V, _ = history.plan(getattr(literal, name.replace("-", "_")), **selection)
    assert (np.arange(3, 0, -1)[:, None] > V).mean() > 0.5, "values at the clip would hide a wrong constant"
    np.testing.assert_allclose(agent.q_values, Q, atol=1e-7)


GREEDY = [
    ("ucrl2-gp", partial(literal.ucrl2, events=(8, 12)), {}),
    ("ucbvi-gp", literal.ucbvi_ch, {}),
    ("euler-gp", partial(literal.euler, events=36), {}),
    ("ucrl2-gp", partial(literal.ucrl2, events=(8, 12)), {"bonus": "paper", "bonus_scale": 0.05}),
    ("ucrl2-gp", literal.ucrl2b, {"preset": "tutorial", "bernstein": True, "bonus_scale": 0.3}),
    ("ucbvi-gp", literal.ucbvi_ch, {"preset": "paper", "bonus_scale": 0.002}),
    ("ucbvi-gp", literal.ucbvi_ch, {"bonus": "simplified"}),
    ("ucbvi-gp", literal.ucbvi_bf, {"preset": "tutorial", "bonus_scale": 0.1}),
    ("ucbvi-gp", literal.ucbvi_bf, {"bonus": "bernstein"}),
    ("euler-gp", partial(literal.euler, events=36), {"bonus_scale": 0.02, "lower_order_scale": 0.2}),
]


@pytest.mark.parametrize(("name", "formula", "options"), grouped(GREEDY))
def test_a_one_step_planner_matches_the_online_rule(name, formula, options):
    agent, history = fed(name, 4, 0, episodes=500, **options)
    history.options = history.options if options else paper_with_multipliers(name, {}, "paper")
    V, W = np.repeat(np.arange(3.0, -1, -1)[:, None], 4, axis=1), np.zeros((4, 4))

    def online(h, s, a, reward, s_next):
        upper, lower = history.indices(formula, h, s, V[h + 1], W[h + 1])
        assert upper[agent.act(s)] == pytest.approx(upper.max())
        V[h, s], W[h, s] = min(V[h, s], upper.max()), max(W[h, s], lower[a])

    rng = np.random.default_rng(2)
    for _ in range(150):
        feed(agent, history, 1, rng, online)
        np.testing.assert_allclose(agent.values, V[:-1], atol=1e-9)
    assert V[0].min() < (2.5 if options else 3)
    if name == "euler-gp":
        assert W.any() or not options
        np.testing.assert_allclose(agent.lower_values, W[:-1], atol=1e-9)


@pytest.mark.xdist_group("rlsvi")
@pytest.mark.parametrize("bonus", [None, "paper", "simplified", "tutorial-1", "tutorial-2", "tutorial-3"])
def test_rlsvi_adds_noise_of_the_stated_size(bonus):
    more = {"lower_order_scale": 0.7} if bonus == "simplified" else {}
    agent, history = fed("rlsvi", 4, 30, **({"bonus": bonus, "bonus_scale": 0.5} | more if bonus else {}))
    if bonus is None:  # the default
        bonus, history.options = "paper", paper_with_multipliers("rlsvi", {}, "paper")
    agent.policy()
    rows = {cell: history.row(*cell) for cell in np.ndindex(3, 4, 2)}
    sigma = np.reshape([literal.rlsvi_sigma(x, bonus, episode=31) for x in rows.values()], (3, 4, 2))
    p, r = np.reshape([x.p for x in rows.values()], (3, 4, 2, 4)), np.reshape([x.r for x in rows.values()], (3, 4, 2))
    scores = []
    for _ in range(4000):
        agent.plan()
        v_next = np.vstack([agent.q.max(axis=2)[1:], np.zeros(4)])
        scores.append((agent.q - r - np.einsum("hsan,hn->hsa", p, v_next)) / sigma)
    np.testing.assert_allclose(np.mean(scores, axis=0), 0, atol=0.07)
    np.testing.assert_allclose(np.cov(np.reshape(scores, (4000, -1)).T), np.eye(24), atol=0.09)
    agent.index_rule.normals[...] = 1
    for cell, x in rows.items():
        assert agent.index_rule.bonus(cell[0], agent.row(*cell)) == pytest.approx(
            literal.rlsvi_sigma(x, bonus, episode=31)
        )


@pytest.mark.parametrize("name", grouped(["ucbvi-ch", "rlsvi"]))
def test_eliminating_actions_changes_no_value_and_no_choice(name):
    env = gym.make("DirichletMDP-v0", n_states=45, alpha=1.0)
    agent, skipped = make_agent(name, env, seed=0), 0
    for _ in range(60):
        stream = agent.learn(500).rng.arrays()
        policy, values, bounds = agent.policy(), agent.values, agent.q.copy()
        with agent._unlocked():
            agent.rng.restore(stream)
            agent.eliminates = False
        agent.plan()
        np.testing.assert_allclose(agent.values, values, rtol=1e-13)
        np.testing.assert_array_equal(agent.policy(), policy)
        assert (bounds >= agent.q - 1e-12).all()
        skipped += (bounds > agent.q + 1e-12).mean()
        with agent._unlocked():
            agent.eliminates = True
    assert skipped > 10


@pytest.mark.parametrize("name", grouped(["ucbvi-ch", "ucbvi-bf"]))
def test_monotone_keeps_the_running_minimum(name):
    agent, history = fed(name, 4, 0, monotone=True, bonus_scale=0.01, lower_order_scale=1.0)
    formula, Q, rng = getattr(literal, name.replace("-", "_")), np.full((3, 4, 2), np.inf), np.random.default_rng(3)
    for _ in range(40):
        feed(agent, history, 1, rng)
        V = np.zeros(4)
        for h in (2, 1, 0):
            Q[h] = np.minimum(Q[h], [history.indices(formula, h, s, V, V)[0] for s in range(4)])
            V = np.minimum(3 - h, Q[h].max(axis=1))
        np.testing.assert_allclose(agent.q_values, Q, atol=1e-9)
