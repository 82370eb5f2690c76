import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tabular_agents import compare, list_agents, load_results
from tabular_agents.cli import main, options
from tabular_agents.experiments.running import one_run
from tabular_agents.registry import AGENTS
from tabular_envs import list_envs
from tests.envs.support import CLIFF, TAXI, needs_fickle_taxi
from tests.experiments.support import contents, spawn

QUICK = "compare RiverSwim-v0 -a psrl,random --episodes 20 --seeds 2"
MACHINE = """state,action,next_state,probability,reward
new,run,worn,1,1
new,fix,new,1,0
worn,run,worn,1,0
worn,fix,new,1,0
"""
EXPERIMENT = """episodes = 20
seeds = 2
visits = true
agents = [{ name = "eps-greedy" }]
environments = [{ name = "RiverSwim-v0", grid = { n_states = [3, 4, 5] } }]
"""
SEARCH = EXPERIMENT.replace('"eps-greedy"', '"eps-greedy", search = { epsilon = [0.1, 0.2] }')


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder, and returns all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(line))
        code = ending.value.code
        assert (1 if isinstance(code, str) else code) == status, code
        out, err = capsys.readouterr()  # the notice of compiling, if the cache is cold, must not come last
        return err + out + (code if isinstance(code, str) else "")

    return run


@pytest.fixture
def unplotted(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *arguments, **keywords: None)


def test_the_main_job(command):
    printed = command("compare RiverSwim-v0 -a eps-greedy:epsilon=0.3,psrl --episodes 300 --seeds 3,5 -e n_states=4")
    assert printed.index("psrl") < printed.index("eps-greedy (epsilon=0.3)")
    assert Path(printed.split()[-1]).read_bytes().startswith(b"\x89PNG")
    results = load_results("runs/RiverSwim-v0")
    assert results.runs()[["seed", "n_states"]].drop_duplicates().to_numpy().tolist() == [[3, 4], [5, 4]]
    assert f" {results.curves('psrl')[:, -1].mean():.3g} " in printed


def test_the_default_folder_resumes_the_same_and_never_touches_anything_else(command, monkeypatch, unplotted):
    command(QUICK)
    assert "4 of the 4 runs were already" in command(QUICK)
    before = contents("runs/RiverSwim-v0")
    for number, more in enumerate(["--episodes 21", "--seeds 3", "-a psrl", "--preset paper", "--horizon 9"], 2):
        assert f"Results: {Path(f'runs/RiverSwim-v0-{number}')}\n" in command(f"{QUICK} {more}")
    monkeypatch.setitem(AGENTS, "psrl", AGENTS["psrl"]._replace(behaviour=99))
    assert "RiverSwim-v0-7" in command(QUICK)
    assert contents("runs/RiverSwim-v0") == before


def test_files_and_toy_text_ids(command, unplotted):
    Path("machine.csv").write_text(MACHINE)
    command(f"compare machine.csv {CLIFF} -a random --horizon 14 --regret exact --episodes 4 --seeds 1 --out x")
    runs = load_results("x").runs()
    assert runs["optimal_value"].tolist() == [7, -13]
    assert (
        runs["regret"][1]
        == compare(CLIFF, "random", horizon=14, regret="exact", episodes=4, seeds=1).curves("random")[0, -1]
    )


def test_the_list_names_the_toy_text_ids_of_the_installed_gymnasium(command):
    assert f"FrozenLake-v1, {TAXI}, {CLIFF} and" in command("list")


def test_describe(command):
    Path("machine.csv").write_text(MACHINE)
    printed = command("describe machine.csv --horizon 3")
    assert ["V*", "2"] in [line.split() for line in printed.splitlines()]
    assert "worn   run at 0, fix at 1, run at 2  1" in printed
    assert Path(printed.split()[-1]).read_bytes().startswith(b"\x89PNG")


def test_from_a_file_to_a_report(command, unplotted):
    Path("sweep.toml").write_text(EXPERIMENT)
    command("run sweep.toml")
    Path("sweep.toml").write_text(EXPERIMENT.replace("seeds = 2", "seeds = 3"))
    assert "6 of the 9 runs were already" in command("run sweep.toml")
    command("report runs/sweep")
    page = Path("runs/sweep/report.html").read_text("utf-8")
    assert all(text in page for text in ("tabular-regret run sweep.toml", "seeds = 3", "growth with n_states"))
    assert page.count("<img") == 3 + 3 + 1
    command("export runs/sweep")
    table = pd.read_csv("runs/sweep/curves.csv", converters={"cumulative_regret": float, "cumulative_return": float})
    assert table.to_dict("list") == load_results("runs/sweep").to_pandas().to_dict("list")


def test_tune(command, monkeypatch, unplotted):
    pytest.importorskip("optuna")
    Path("sweep.toml").write_text(SEARCH)
    assert "only tune reads" in command("run sweep.toml", status=1)
    printed = command("tune sweep.toml --trials 2 --tuning-seeds 1")
    assert "eps-greedy (epsilon=0." in printed
    assert len(pd.read_csv(trials := Path(printed.split()[-1]))) == 2
    assert "6 of the 6 runs were already" in command("tune sweep.toml --trials 2 --tuning-seeds 1")
    monkeypatch.setitem(AGENTS, "eps-greedy", AGENTS["eps-greedy"]._replace(behaviour=99))
    assert f"Results: {trials.parent}-2" in command("tune sweep.toml --trials 2 --tuning-seeds 1")


def test_adding_to_a_folder_keeps_the_rest_in_its_summary_and_plots(command, monkeypatch):
    drawn = {}

    def note(figure, file, **keywords):
        drawn[Path(file.name).stem] = len(figure.axes[0].get_legend().get_texts())

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", note)
    command(f"{QUICK} --out x")
    assert "cover all the 6 runs" in command(f"{QUICK} --out x -a oracle")
    assert (set(pd.read_csv("x/summary.csv")["agent"]), drawn) == ({"psrl", "random", "oracle"}, {"regret.png": 3})
    command("compare SixArms-v0 -a random --episodes 20 --seeds 2 --out x")
    assert len(pd.read_csv("x/summary.csv")) == 4
    assert [drawn[path.name] for path in sorted(Path("x").glob("*.png"))] == [3, 1]


def test_a_failing_run_is_named_and_sets_the_status(command, monkeypatch, unplotted):
    generator = one_run.generator_for
    with monkeypatch.context() as patch:
        patch.setattr(one_run, "generator_for", lambda seed: generator(seed // (1 - seed)))
        printed = command(f"{QUICK} --out x", status=1)
    assert "failed: psrl on RiverSwim-v0, seed 1: ZeroDivisionError" in printed
    assert "Traceback" in Path("x/failures.txt").read_text()
    command("report x")
    assert "psrl on RiverSwim-v0, seed 1" in Path("x/report.html").read_text("utf-8")
    assert "2 of the 4 runs were already" in command(f"{QUICK} --out x")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare riverswim", "did you mean 'RiverSwim-v0'"),
        ("compare RiverSwim-v0 -a pslr", "did you mean 'psrl'"),
        ("compare RiverSwim-v0 -a psrl:presett=paper", "did you mean 'preset'"),
        ("compare RiverSwim-v0 -e states=3", "did you mean 'n_states'"),
        ("compare RiverSwim-v0 -e n_states", "KEY=VALUE"),
        ("compare RiverSwim-v0 -e n_states=many", "must be an integer"),
        ("compare RiverSwim-v0 -e n_states=10000000000", "limit"),
        ("compare RiverSwim-v0 --seeds few", "a count or a list"),
        ("compare RiverSwim-v0 --episodes 0", "at least 1"),
        ("compare RiverSwim-v0 --horizon 0", "horizon"),
        ("compare RiverSwim-v0 --horizon 5 -e horizon=9", "horizon does nothing"),
        ("compare RiverSwim-v0 -e n_states=3 -e n-states=4", "n_states is given twice"),
        ("compare RiverSwim-v0 -a psrl:preset=paper --preset practical", "--preset does nothing"),
        (f"{QUICK} --jobs 2 --scheduler 127.0.0.1:0", "--jobs does nothing"),
        ("leaderboard --quick --full -a random", "--full sets the tasks"),
        ("compare FrozenLake-v1 -e slippery=false", "slippery"),
        pytest.param(f"compare {TAXI} -e fickle_passenger=true", "fickle", marks=needs_fickle_taxi),
        ("compare MountainCar-v0", "not tabular"),
        ("compare absent.csv --horizon 5", "absent.csv: No such file"),
        (f"describe {CLIFF}", "give a horizon"),
        ("run absent.toml", "absent.toml: No such file"),
        ("report .", "not a results folder"),
    ],
)
def test_bad_input_gives_one_line(command, line, message):
    (printed,) = command(line, status=1).splitlines()
    assert printed.startswith("error: ")
    assert message in printed
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("module", "extra", "line"),
    [
        ("stable_baselines3", "sb3", f"{QUICK} -a sb3-dqn"),
        ("distributed", "dask", f"{QUICK} --scheduler 127.0.0.1:0"),
        ("optuna", "tune", "tune sweep.toml"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(command, monkeypatch, module, extra, line):
    Path("sweep.toml").write_text(SEARCH)
    monkeypatch.setitem(sys.modules, module, None)
    for name in [name for name in sys.modules if name.startswith("tabular_agents.sb3")]:
        monkeypatch.delitem(sys.modules, name)
    assert command(line, status=1) == f"error: {module} is not installed: pip install 'tabular-regret[{extra}]'"


def test_help_and_a_missing_argument(command):
    """Releases of Typer and Click that do not suit each other fail here."""
    assert "--episodes" in command("compare --help")
    assert "Missing argument" in command("run", status=2)


def test_option_values():
    texts = ["a=1", "b = 1e-3", "c=TRUE", "d=4x4", "reward-range=[-1,1]", "f=tutorial-2", "g=none"]
    expected = {"a": 1, "b": 0.001, "c": True, "d": "4x4", "reward_range": [-1, 1], "f": "tutorial-2", "g": None}
    assert options.assignments(texts) == expected


@pytest.mark.parametrize("argument", ["list", "--help"])
def test_help_and_list_import_nothing_heavy(argument):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    printed, imports = spawn("-X", "importtime", "-m", "tabular_agents", argument, **pipes).communicate()
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert "gymnasium" in loaded
    assert not loaded & {"numba", "pandas", "matplotlib", "scipy", "torch", "joblib"}
    assert set([*list_agents(), *list_envs()] if argument == "list" else ["compare", "report"]) <= set(printed.split())
