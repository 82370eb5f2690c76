"""The defaults: their multipliers, their safety, and the way back to those of the first release."""

import json
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import UCBVICH, Agent, compare, load_results, make_agent, run_experiment
from tabular_agents.core import multipliers
from tabular_agents.core.multipliers import TABLE, multiplier
from tabular_agents.experiments.analysis import presentation
from tabular_agents.experiments.analysis.ranking import is_stuck
from tabular_agents.registry import AGENTS, BASELINE, DEEP, TEXTBOOK
from tabular_envs.suite.bandits import bandit
from tests.agents.support import OLD_DEFAULTS, gap_regrets, grouped, tuned

ROOT = Path(__file__).parents[2]
ENTRIES = json.loads(TABLE.read_text())


@pytest.mark.parametrize(
    ("text", "value"),
    [(0.25, 0.25), ("0.5/H^1.5", 0.0625), ("3*H", 12), (" 2 / H ", 0.5), ("4e-05/H^2", 2.5e-6), (".5*H^-0.5", 0.25)],
)
def test_a_multiplier_may_hold_a_power_of_the_horizon(text, value):
    assert multiplier("c", text, 4) == pytest.approx(value)


@pytest.mark.parametrize(
    "text", ["H", "1/S", "-1*H", "1*H^99", "1e99*H", "1/H^", "nan*H", "__import__('os')", None, -1]
)
def test_any_other_is_refused_by_name(text):
    with pytest.raises((ValueError, TypeError), match="bonus_scale"):
        UCBVICH(gym.make("RiverSwim-v0"), bonus_scale=text)


def test_the_tuning_covers_every_agent_that_has_a_constant_to_choose():
    untuned = {name for name, entry in AGENTS.items() if entry.family in (BASELINE, DEEP, TEXTBOOK)}
    assert {entry["agent"] for entry in ENTRIES.values()} == AGENTS.keys() - untuned - {"scout", "greedy", "rtdp"}


@pytest.mark.parametrize("label", ENTRIES)
def test_a_default_is_the_papers_preset_but_for_its_multipliers(label):
    name, fixed, env = ENTRIES[label]["agent"], ENTRIES[label]["with"], gym.make("RiverSwim-v0", horizon=4)
    agent = make_agent(name, env, **{"bonus_scale": "auto"} if name == "psrl" else fixed if label != name else {})
    assert {key: agent.options[key] for key in ENTRIES[label]["chosen"]} == ENTRIES[label]["chosen"]
    for key, value in tuned(label, 4).items():
        holder = agent.index_rule if hasattr(getattr(agent, "index_rule", None), key) else agent
        assert key == "reference_scale" or getattr(holder, key) == pytest.approx(value, abs=key == "known_after")
    others = {key for key, value in (agent.presets["paper"] | fixed).items() if agent.options[key] != value}
    free = {"reward_model", "reward_prior", "n_samples", "prior_reward", "ensemble_size", "reference_visits"}
    assert others - free <= ENTRIES[label]["chosen"].keys()


def test_another_authors_bonus_comes_as_they_have_it():
    rule = UCBVICH(gym.make("RiverSwim-v0"), bonus="simplified").index_rule
    assert (rule.bonus_scale, rule.lower_order_scale, rule.regrowth) == (1, 1, False)


def test_a_saved_agent_keeps_its_multipliers_through_a_new_tuning(tmp_path, monkeypatch):
    agent = UCBVICH(env := gym.make("RiverSwim-v0"), bonus_scale="auto")
    agent.save(tmp_path / "agent")
    monkeypatch.setattr(multipliers, "_ENTRIES", [{"agent": "ucbvi-ch", "with": {}, "chosen": {"bonus_scale": 7}}])
    assert UCBVICH(env).index_rule.bonus_scale == 7
    assert Agent.load(tmp_path / "agent", env).index_rule.bonus_scale == agent.index_rule.bonus_scale


BANDITS = [bandit([0.6, 0.5]), bandit([0.3, 0.5, 0.2, 0.4, 0.1], 3)]
"""Neither is among those of the tuning, and nor are the seeds. `benchmarks/bandits.py` tries more."""


@pytest.mark.parametrize("name", grouped(label for label in ENTRIES if label in AGENTS))
def test_no_default_sticks_on_a_plain_bandit(name):
    episodes = 40_000 if name == "staged-randql" else 10_000  # its prior takes that long to wear off
    for mdp in BANDITS:
        stuck = 0
        for seed in range(200):
            late = gap_regrets(name, mdp, episodes, seed).reshape(4, -1).mean(axis=1)[1:]
            stuck += late[1:].min() >= max(0.09, 0.9 * late[0])  # as on the second best arm, at one step
        assert stuck <= 4


def test_stuck_means_linear_and_material():
    k = np.arange(1, 1001)
    curves = np.array([0.3 * k, np.minimum(k, 20) + 0.06 * k, 9 * np.sqrt(k), 40 * np.log(k), 0.04 * k, 0 * k])
    assert is_stuck(k, curves, chance=1.0).tolist() == [True, True, False, False, False, False]


def test_the_changelog_gives_the_old_defaults():
    """tests/fixtures/trajectories.json holds what these options play."""
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    for name, options in OLD_DEFAULTS.items():
        written = ", ".join(f"{key}={value!r}" for key, value in options.items()).replace("'", '"')
        assert f"| `{name}` | `{written}` |" in changelog


@pytest.mark.parametrize("name", OLD_DEFAULTS)
def test_an_agent_saved_with_the_old_defaults_has_those_options(name):
    from tests.agents.test_released import FIXTURES, small

    saved, built = (
        Agent.load(FIXTURES / "agents_v1" / f"{name}.npz", small()),
        make_agent(name, small(), **OLD_DEFAULTS[name]),
    )
    differing = {key for key, value in built.options.items() if saved.options[key] != value}
    assert differing <= (
        {"lower_order_scale", "variance_floor"} if name == "ucb2-q" else set()
    )  # which it does not use


def legend(results):
    return sorted(text.get_text().rpartition(": ")[0] for text in results.plot(slopes=None).get_legend().get_texts())


@pytest.mark.xdist_group("ucbvi-ch")
def test_a_departure_from_the_default_shows_in_tables_and_legends():
    few = {"episodes": 5, "seeds": 1}
    listed = compare("RiverSwim-v0", [partial(UCBVICH, reward_range=(0, 1)), partial(UCBVICH, regrowth=True)], **few)
    assert listed.agents == legend(listed) == ["ucbvi-ch", "ucbvi-ch (regrowth=True)"]

    agents = {
        "ucbvi-ch": lambda env, seed: UCBVICH(env, seed=seed, bonus="simplified", step_dependent=True),
        "mine": partial(UCBVICH, preset="paper", delta=0.1),
        "spelt out": partial(UCBVICH, bonus_scale="auto", regrowth=False, replan="episode"),
    }
    results = compare("RiverSwim-v0", agents, **few)
    expected = {"ucbvi-ch": "bonus=simplified, step_dependent=True", "mine": "preset=paper, delta=0.1", "spelt out": ""}
    assert dict(results.summary()[["agent", "departures"]].values) == expected
    assert {row["departures"] for row in presentation.ranking(results.summary())} == {*expected.values(), "–"} - {""}
    assert legend(results) == ["mine", "spelt out", "ucbvi-ch (bonus=simplified, step_dependent=True)"]

    entry = {"name": "ucbvi-ch", "label": "ucbvi-ch", "options": {"preset": "paper"}}
    assert legend(run_experiment({"environments": ["RiverSwim-v0"], "agents": [entry]} | few)) == [
        "ucbvi-ch (preset=paper)"
    ]


def test_stored_runs_of_the_old_defaults_do_not_pass_for_the_new():
    results = load_results(ROOT / "tests/fixtures/results_v1_numpy_2_0")
    assert legend(results) == ["Dice", "random", "ucbvi-ch (defaults=0.1.0)"]
    assert results.manifest.agents["ucbvi-ch"]["options"]["bonus"] == "simplified"
