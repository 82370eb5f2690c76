"""Experiment files, and tuning from them."""

import functools

import gymnasium as gym
import numpy as np
import pytest

from tabular_agents import EpsGreedy, compare, load_results, run_experiment, tune
from tabular_agents.experiments.running import workers
from tabular_envs import save_mdp
from tabular_envs.models.chains import river_swim
from tests.experiments.support import contents

FILE = """
episodes = 30
seeds = [3, 4]

[[environments]]
name = "DirichletMDP-v0"
fresh_instances = true
options = { horizon = 5 }
grid = { n_states = [3, 4] }

[[environments]]
name = "river.csv"

[[agents]]
name = "eps-greedy"
grid = { epsilon = [0.1, 0.5] }
"""


def write(folder, text):
    save_mdp(river_swim(), folder / "river.csv")
    (folder / "experiment.toml").write_bytes(text.encode())
    return folder / "experiment.toml"


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.replace("\n", "\r\n")])
def test_a_file_is_its_grids(text, tmp_path):
    results = run_experiment(write(tmp_path, text))
    assert results.envs == [*(f"DirichletMDP-v0 (horizon=5, n_states={n})" for n in (3, 4)), "river.csv"]
    assert results.agents == ["eps-greedy (epsilon=0.1)", "eps-greedy (epsilon=0.5)"]
    env = gym.make("DirichletMDP-v0", horizon=5, n_states=4, instance_seed=4)
    direct = compare(env, {"x": functools.partial(EpsGreedy, epsilon=0.5)}, episodes=30, seeds=[4])
    assert results.curves(results.agents[1], results.envs[1])[1].tolist() == direct.curves("x")[0].tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes", "episode", "experiment.toml: unknown key 'episode': did you mean 'episodes'"),
        ("episodes = 30", "", "episodes is missing"),
        ("episodes = 30", 'episodes = "30"', "episodes: input should be a valid integer, not '30'"),
        ("fresh_instances", "fresh", "environments #1: unknown key 'fresh'"),
        ('"eps-greedy"', '"epsgreedy"', "did you mean 'eps-greedy'"),
        ("epsilon", "epsilom", "did you mean 'epsilon'"),
        ("0.5]", "1.5]", r"epsilon=1\.5.*must be a finite number"),
        ("0.5]", "0.1]", "listed 2 times"),
        ("[0.1, 0.5]", "[]", "grid of epsilon is empty"),
        ("[0.1, 0.5]", "0.1", "agents #1 grid epsilon: input should be a valid list"),
        ("n_states", "states", "did you mean 'n_states'"),
        ("horizon = 5", "n_states = 5", "both options and grid"),
        ("horizon = 5", "instance_seed = 5", "not both"),
        ("DirichletMDP", "RiverSwim", "no random instances"),
        ("grid = { epsilon", "search = { epsilon", "only tune reads"),
        ("grid = { epsilon", "search = { epsilon = [0.2] }\ngrid = { epsilon", "epsilon is in search"),
        ("[3, 4]\n\n", "[3, 4\n\n", "experiment.toml: .*line"),
        ("[0.1, 0.5]", f"[0.1], a = {[0] * 1000}, b = {[0] * 1000}", "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_a_fault_is_named_before_any_work(old, new, message, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "play_all", None)
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        run_experiment(write(tmp_path, FILE.replace(old, new)))
    assert "\n" not in str(caught.value)


def searching(**search):
    agents = [{"name": "ucbvi-ch", "search": search}, {"name": "eps-greedy", "search": {"epsilon": [0.1, 0.9]}}]
    return {"environments": ["RiverSwim-v0"], "agents": [*agents, "random"], "episodes": 300, "seeds": [0, 10**6]}


def test_tuning_keeps_its_seeds_apart_and_resumes(tmp_path):
    pytest.importorskip("optuna")
    experiment = searching(bonus_scale={"low": 0.001, "high": 10.0, "log": True})
    results, best, trials = tune(experiment, trials=6, tuning_seeds=2, out=tmp_path)
    assert trials["agent"].value_counts().to_dict() == {"ucbvi-ch": 6, "eps-greedy": 6}
    tried = [load_results(folder) for folder in (tmp_path / "trials").iterdir()]
    assert {seed for trial in tried for seed in trial.runs()["seed"]} == {10**6 + 1, 10**6 + 2}
    winner = min((x for x in tried if x.agents[0].startswith("ucbvi")), key=lambda x: x.runs()["regret"].mean())
    assert winner.agents == [f"ucbvi-ch (bonus_scale={best['ucbvi-ch']['bonus_scale']})"]
    assert trials["score"][:6].min() == pytest.approx(np.log1p(winner.runs()["regret"].mean()))
    fixed = run_experiment(experiment | {"agents": [{"name": "ucbvi-ch", "label": "x", "options": best["ucbvi-ch"]}]})
    assert results.curves("ucbvi-ch").tolist() == fixed.curves("x").tolist()
    before = contents(tmp_path)
    assert tune(experiment, trials=6, tuning_seeds=2, out=tmp_path).best == best
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"bonus_scal": [1]}, "did you mean 'bonus_scale'"),
        ({"lower_order_scale": {"low": 0.1, "high": 0.5}}, "lower_order_scale has no effect"),
        ({"bonus_scale": {"low": 0.1, "high": 2e12}}, "bonus_scale must be"),
        ({"delta": {"low": 0.0, "high": 0.5, "log": True}}, "positive if log"),
        ({"delta": {"low": 0.1, "hihg": 0.5}}, "did you mean 'high'"),
    ],
)
def test_a_bad_search_is_named_before_any_trial(search, message, monkeypatch):
    pytest.importorskip("optuna")
    monkeypatch.setattr(workers, "play_all", None)
    with pytest.raises(ValueError, match=message):
        tune(searching(**search))
