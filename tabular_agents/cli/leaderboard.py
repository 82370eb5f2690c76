"""`tabular-regret leaderboard`."""

import functools
import importlib.util
import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from tabular_agents.cli import options


def command(
    agents: Annotated[str | None, typer.Option("--agents", "-a", help="Names, with commas. By default, all.")] = None,
    enter: Annotated[list[str] | None, typer.Option(metavar="MODULE:NAME", help="Add your own agent.")] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Nine small reporting tasks, 1,000 episodes, 3 seeds.")
    ] = False,
    full: Annotated[bool, typer.Option("--full", help="All the parts of the published board.")] = False,
    half: Annotated[str | None, typer.Option(help="tuning, reporting or all (the default).")] = None,
    episodes: Annotated[int | None, typer.Option(help="The length of each run: 10,000 by default.")] = None,
    seeds: Annotated[int | None, typer.Option(help="20 by default.")] = None,
    out: options.Out = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    trust_stored: options.TrustStored = False,
) -> None:
    """Rank every agent over the benchmark suite."""
    from tabular_agents.cli import session
    from tabular_agents.experiments.compare import execute
    from tabular_agents.experiments.leaderboard import QUICK, Part, entrants_named

    names = None if agents is None else [name.strip() for name in agents.split(",") if name.strip()]
    asked = {"half": half, "episodes": episodes, "seeds": seeds, "entrants": entrants_named(names)}
    given: dict[str, Any] = {key: value for key, value in asked.items() if value is not None}
    if full and (quick or half is not None or episodes is not None):
        raise ValueError("--full sets the tasks and the budgets: leave out --quick, --half and --episodes")
    own = {path: _imported(path) for path in enter or []}
    for name, part in _published(given).items() if full else [("", (QUICK if quick else Part())._replace(**given))]:
        plan = part.plan(own)
        work = functools.partial(execute, plan, trust_stored=trust_stored)
        folder = (out or Path("runs", "full-leaderboard")) / name if full else out
        _show(*session.play(work, folder, session.default_folders("leaderboard", plan), jobs, scheduler))


def _published(given: dict[str, Any]) -> dict[str, Any]:
    """Named agents run in the parts that are open to all. A part with its own rows keeps its own seeds."""
    from tabular_agents.experiments.leaderboard import FULL

    parts = {name: part._replace(**given) for name, part in FULL.items() if part.entrants is None}
    if "entrants" in given:
        return parts
    if importlib.util.find_spec("stable_baselines3"):
        return FULL | parts
    print("note: DQN and PPO are left out, since the sb3 extra is not installed", file=sys.stderr)
    return {name: part for name, part in (FULL | parts).items() if name != "sb3"}


def _show(results: Any, out: Path) -> None:
    """Print the runs that were asked for, and write the files for all that the folder holds."""
    from matplotlib import pyplot

    from tabular_agents.cli import session
    from tabular_agents.experiments.analysis.ranking import KINDS, YARDSTICK, Leaderboard
    from tabular_agents.experiments.analysis.results import write_csv
    from tabular_agents.experiments.storage import files
    from tabular_envs.suite import HALVES

    pyplot.switch_backend("agg")
    asked, whole = Leaderboard(results), Leaderboard(session.everything(out))
    for half in filter(asked.tasks, HALVES):
        for kind in (kind for kind in KINDS if asked.tasks(half, kind)):
            table, tasks = asked.table(half, kind), f"{len(asked.tasks(half, kind))} {kind} tasks"
            print(f"\nThe {half} half, {tasks}: regret over {YARDSTICK}'s after {results.episodes[-1]:,} episodes")
            session.print_table(_rows(table[~table["sees_model"]]))
            if table["sees_model"].any():
                print("Given the true model:")
                session.print_table(_rows(table[table["sees_model"]]))
            write_csv(
                table if len(results) == len(whole.results) else whole.table(half, kind), out / f"{half}-{kind}.csv"
            )
        write_csv(whole.table(half), out / f"{half}.csv")
        write_csv(whole.ratios(half).reset_index(), out / f"{half}-by-task.csv")
        for name, draw in [(f"{half}.png", whole.plot), (f"{half}-by-task.png", whole.plot_tasks)]:
            with files.replacing(out / name) as file:
                draw(half)
                pyplot.savefig(file, format="png", dpi=110)
            pyplot.close()
    print(f"Results: {out}")


def _imported(path: str) -> Any:
    sys.path.insert(0, str(Path.cwd()))
    try:
        return pkgutil.resolve_name(path.replace(".py:", ":"))
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import the agent {path!r}: {error}") from None


def _rows(table: Any) -> list[dict[str, str]]:
    from tabular_agents.experiments.analysis.plots import number
    from tabular_agents.experiments.analysis.presentation import interval, size

    return [
        {
            "agent": row["agent"],
            "ratio": number(row["ratio"]),
            "95% interval": interval(row),
            "stuck": f"{row['stuck']:.0%}",
            "worst task": f"{row['worst_task']} {number(row['worst_task_ratio'])}",
            "worst run": f"{row['worst_run']} #{row['worst_seed']} {number(row['worst_run_ratio'])}",
            "µs/step": number(row["us_per_step"]),
            "state": size(row["bytes"]),
        }
        for row in table.to_dict("records")
    ]
