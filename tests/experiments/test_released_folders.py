"""Folders of format 1, as release 0.1.0 wrote them. Each manifest holds the call that made it."""

import shutil
from functools import partial

import numpy as np
import pytest

from tabular_agents import compare, load_results, run_experiment, tune
from tabular_agents.experiments.running import workers
from tabular_agents.registry import AGENTS, agent_class
from tabular_envs import MDP
from tests.agents.support import OLD_DEFAULTS
from tests.experiments.support import ROOT, Dice, contents, numbers

FIXTURES = ROOT / "tests/fixtures"
COUNTING = {"regret": "exact", "switches": True, "visits": True}


def curves(results):
    return results.to_pandas()["cumulative_regret"].to_numpy()


def test_a_folder_loads_whole():
    results = load_results(FIXTURES / "results_v1")
    summary = results.summary().set_index(["env", "agent"])
    # Exact regret of the uniform policy: 1,200 episodes of V* minus its value.
    assert summary.loc[("RiverSwim-v0", "random"), "regret"] == pytest.approx(1200 * (3.3972639592 - 0.0437890231))
    assert summary["seeds"].tolist() == [2] * 4
    assert results.curves("psrl", "RiverSwim-v0").shape == (2, len(results.episodes))
    assert results.visits("psrl", "RiverSwim-v0").sum() == 1200 * 20
    assert results.lower_bound("LowerBoundTree-v0")[-1] > 0


def test_a_folder_takes_more_seeds_of_the_agents_that_play_as_they_did(tmp_path):
    out = shutil.copytree(FIXTURES / "results_v1", tmp_path / "out")
    environments = ["RiverSwim-v0", {"name": "LowerBoundTree-v0", "fresh_instances": True}]
    experiment = {"environments": environments, "agents": ["random"], "episodes": 1200, "seeds": 3} | COUNTING
    before = load_results(out).curves("psrl", "RiverSwim-v0")
    with pytest.raises(ValueError, match="'psrl' with behaviour version = 1"):
        run_experiment(experiment | {"agents": ["psrl", "random"]}, out=out)
    assert run_experiment(experiment, out=out).reused == 4
    after = load_results(out)
    assert curves(after.select(agents=["random"])) == pytest.approx(curves(run_experiment(experiment)), rel=1e-12)
    np.testing.assert_array_equal(after.curves("psrl", "RiverSwim-v0"), before)


@pytest.mark.parametrize("name", ["ucbvi-ch", "ucb-q-hoeffding"])
def test_a_checkpoint_goes_on(name, tmp_path, monkeypatch):
    monkeypatch.setitem(AGENTS, name, AGENTS[name]._replace(behaviour=1))  # here, rounding decides nothing
    out = shutil.copytree(FIXTURES / "results_v1_checkpoints", tmp_path / "out")
    agents = {name: partial(agent_class(name), **OLD_DEFAULTS[name])}
    with pytest.raises(ValueError, match=f"holds results of '{name}' with"):  # the default is another agent now
        compare("RiverSwim-v0", [name], episodes=2000, seeds=1, out=out, **COUNTING)
    expected = compare("RiverSwim-v0", agents, episodes=2000, seeds=1, **COUNTING)
    jobs, advance = [], workers.advance
    monkeypatch.setattr(workers, "advance", lambda job, *more: jobs.append(job) or advance(job, *more))
    results = compare("RiverSwim-v0", agents, episodes=2000, seeds=1, out=out, **COUNTING)
    assert jobs[-1].checkpoint.episodes == 1500
    assert curves(results) == pytest.approx(curves(expected), rel=1e-12)
    assert results.runs()["switches"].tolist() == expected.runs()["switches"].tolist()
    assert results.visits(name).tolist() == expected.visits(name).tolist()


def test_a_folder_from_numpy_2_0_opens_and_grows_where_its_numbers_still_hold(tmp_path, monkeypatch):
    """Its model's default reward range has changed since, which matters to ucbvi-ch alone."""
    monkeypatch.setitem(AGENTS, "ucbvi-ch", AGENTS["ucbvi-ch"]._replace(behaviour=1))
    out = shutil.copytree(FIXTURES / "results_v1_numpy_2_0", tmp_path / "out")
    assert load_results(out).agents == ["random", "ucbvi-ch", "Dice"]
    small = {"small": MDP(np.full((2, 2, 2), 0.5), [[0.001, 0.002], [0.004, 0.003]], 3)}
    same = {"episodes": 150, "seeds": 2, "starts": lambda episode, agent: episode % 2, "n_jobs": 1}
    with pytest.raises(ValueError, match=r"another model.*ucbvi-ch on small"):
        compare(small, ["random", Dice], out=out, **same)
    next(out.glob("runs/*ucbvi-ch*")).unlink()
    assert compare(small, ["random", Dice], out=out, **same).reused == 2
    assert numbers(load_results(out)) == numbers(compare(small, ["random", Dice], **same))


def test_a_tuning_resumes(tmp_path):
    pytest.importorskip("optuna")
    out = shutil.copytree(FIXTURES / "results_v1_tuned", tmp_path / "out")
    before = {path for path in contents(out) if path.suffix == ".npz"}
    agents = [{"name": "eps-greedy", "search": {"epsilon": [0.25]}}]
    experiment = {"environments": ["RiverSwim-v0"], "agents": agents, "episodes": 30, "seeds": 1}
    assert tune(experiment, trials=1, tuning_seeds=1, out=out).results.reused == 1
    assert set(out.rglob("*.npz")) == before
