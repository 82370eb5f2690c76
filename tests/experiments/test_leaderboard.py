import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

from tabular_agents import RandomAgent, leaderboard, make_agent, registry
from tabular_agents.cli import main
from tabular_agents.experiments import leaderboard as board_parts
from tabular_agents.experiments.analysis import ranking
from tabular_envs import MDP, TabularEnv
from tabular_envs.suite import suite
from tests.agents.support import mean_regret

pytestmark = pytest.mark.xdist_group("psrl")

OWN_AGENT = """
class Lazy:
    def __init__(self, env, seed=None): pass
    def act(self, obs): return 0
    def observe(self, *step): pass
"""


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
    for kind, apart in [("stationary", False), ("step-dependent", True)]:
        expected = gmean([ratio for task, ratio in ratios.items() if tasks[task].step_dependent == apart])
        assert board.table(kind=kind).set_index("agent").loc["mine", "ratio"] == pytest.approx(expected)
    assert table.loc["oracle", "stuck"] == 0 < 0.6 < mine["stuck"]
    assert [text.get_text() for text in board.plot().get_yticklabels()] == ["psrl", "mine"]
    assert board.plot_tasks().images[0].get_array().shape == (2, len(tasks))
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


def test_the_full_board_has_its_parts_and_resumes(tmp_path, monkeypatch, capsys):
    """Each part is cut down to two tasks and a few episodes."""
    two = [ranking.model_of(task) for task in ("doses", "secretary")]
    few = {"episodes": 4, "seeds": 2, "takes": lambda mdp: any(mdp is x for x in two)}
    parts = {name: part._replace(**few) for name, part in board_parts.FULL.items() if name != "sb3"}
    parts["common-bonus"] = parts["common-bonus"]._replace(entrants=board_parts.COMMON_BONUS[:1])
    monkeypatch.setattr(board_parts, "FULL", parts)
    monkeypatch.setattr(registry, "AGENTS", {name: registry.AGENTS[name] for name in ("psrl", "ucb2-q", "ucbvi-ch")})
    stamps = []
    for _ in range(2):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["leaderboard", "--full", "--jobs=1", f"--out={tmp_path}"])
        stamps.append({path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")})
    assert stamps[0] == stamps[1]
    rows = {name: set(pd.read_csv(tmp_path / name / "reporting-step-dependent.csv")["agent"]) for name in parts}
    assert rows["1000"] == rows["100000"] == {*registry.AGENTS, "ucb2-q (bonus=bernstein)", "psrl (bonus_scale=auto)"}
    assert rows["common-bonus"] == {"psrl", "ucbvi-ch (bonus=simplified)"}
    assert (tmp_path / "10000" / "reporting-by-task.png").stat().st_size
    with pytest.raises(SystemExit, match="--full sets the tasks"):
        main(["leaderboard", "--full", "--episodes=10"])


def test_the_common_bonus_is_the_same_for_all():
    """The last step's Q is the reward plus min(1 / sqrt(n) + 1 / n, 1)."""
    for name, options in board_parts.COMMON_BONUS:
        env = TabularEnv(MDP(np.ones((1, 1, 1)), [[0.25]], 2, reward_range=(0, 1)))
        agent = make_agent(name, env, seed=0, **options | ({} if "q" in name else {"step_dependent": True}))
        assert agent.learn(2).q_values[1, 0, 0] == pytest.approx(0.25 + 1)
        assert agent.learn(30).q_values[1, 0, 0] == pytest.approx(0.25 + 1 / 4 + 1 / 16)
