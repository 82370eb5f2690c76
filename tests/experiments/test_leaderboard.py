import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

from tabular_agents import RandomAgent, leaderboard
from tabular_agents.cli import main
from tabular_envs.suite import HALVES, TASKS, suite
from tests.agents.support import mean_regret

pytestmark = pytest.mark.xdist_group("psrl")

OWN_AGENT = """
class Lazy:
    def __init__(self, env, seed=None): pass
    def act(self, obs): return 0
    def observe(self, *step): pass
"""


def test_no_family_is_in_both_halves():
    tuning, reporting = ({task.family for task in TASKS.values() if task.half == half} for half in HALVES)
    assert not tuning & reporting
    assert len(suite()) == len(suite("tuning")) + len(suite("reporting")) >= 20


def test_the_ranking_is_the_geometric_mean_of_ratios_to_psrl():
    board = leaderboard(["oracle"], own={"mine": RandomAgent}, half="reporting", episodes=60, seeds=3)
    table, tasks = board.table().set_index("agent"), suite("reporting")
    ratios = {task: mean_regret("random", m, 60, 3) / mean_regret("psrl", m, 60, 3) for task, m in tasks.items()}
    assert list(table.index) == ["psrl", "mine", "oracle"]
    assert table["ratio"].tolist() == pytest.approx([1, gmean([*ratios.values()]), 0])
    mine = table.loc["mine"]
    assert mine["ci_low"] < mine["ratio"] < mine["ci_high"]
    assert mine["worst_task"] == max(ratios, key=ratios.get)
    assert mine["worst_run_ratio"] >= mine["worst_task_ratio"] == pytest.approx(max(ratios.values()))
    with pytest.raises(ValueError, match="tuning half was not run"):
        board.table("tuning")
    with pytest.raises(ValueError, match="label 'psrl'"):
        leaderboard(own={"psrl": RandomAgent})


def test_the_command_takes_a_users_agent(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "entrant.py").write_text(OWN_AGENT)
    arguments = "leaderboard --quick --episodes 5 --jobs 1 --agents oracle --enter".split()  # noqa: SIM905
    with pytest.raises(SystemExit) as stop:
        main([*arguments, "entrant:Lazy"])
    assert stop.value.code == 0
    assert "Given the true model" in capsys.readouterr().out
    table = pd.read_csv("runs/leaderboard/reporting.csv", index_col="agent")
    assert np.isfinite(table.loc["entrant:Lazy", "ratio"])
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*arguments[:-2], "random", "--seeds=4", "--out=runs/leaderboard"])
    more = pd.read_csv("runs/leaderboard/reporting.csv", index_col="agent")
    assert set(more.index) == {*table.index, "random"}
    assert more.loc["entrant:Lazy", "ratio"] == table.loc["entrant:Lazy", "ratio"]  # on the seeds that it has
    with pytest.raises(SystemExit, match="cannot import the agent"):
        main([*arguments, "entrant:Busy"])
