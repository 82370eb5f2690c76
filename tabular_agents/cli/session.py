"""What the subcommands that play runs share: the folder, the workers, and what is printed and written afterwards."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tabular_agents.experiments.analysis import presentation
from tabular_agents.experiments.analysis.results import Results, write_csv
from tabular_agents.experiments.compare import RunsFailedError, execute
from tabular_agents.experiments.plans.plan import Plan
from tabular_agents.experiments.running import cluster
from tabular_agents.experiments.storage import files, folders

_FAILURES_SHOWN = 20


def default_folder(name: str, plan: Plan, *, growing: bool = False) -> Path:
    return folders.free_folder(Path("runs", files.slug(name)), plan, growing=growing)


@contextlib.contextmanager
def workers(scheduler: str | None, out: Path) -> Iterator[None]:
    """Connect to the cluster, if there is one, and turn Ctrl-C and failed runs into a message and an exit status."""
    try:
        with cluster.connected(scheduler) if scheduler else contextlib.nullcontext() as count:
            if count == 0:
                print(f"Waiting for a worker to join {scheduler}", file=sys.stderr)
            yield
    except KeyboardInterrupt:
        print(f"Interrupted. The same command resumes from {out}", file=sys.stderr)
        raise typer.Exit(130) from None
    except RunsFailedError as error:
        for failure in error.failures[:_FAILURES_SHOWN]:
            print(f"failed: {failure}", file=sys.stderr)
        log = out / "failures.txt"
        log.write_text("\n".join(f"{failure}\n{failure.traceback}" for failure in error.failures), "utf-8")
        print(f"error: {len(error.failures)} failed, {len(error.results)} finished. See {log}", file=sys.stderr)
        raise typer.Exit(1) from None


def play_and_show(plan: Plan, out: Path, jobs: int, scheduler: str | None, checkpoint_seconds: float) -> None:
    with workers(scheduler, out):
        try:
            show(execute(plan, out=out, n_jobs=jobs, progress=True, checkpoint_seconds=checkpoint_seconds), out)
        except RunsFailedError as error:
            if len(error.results):
                show(error.results, out)
            raise


def show(results: Results, out: Path) -> None:
    """Print a ranked table for each environment, and write the plots and the summary."""
    summary, plots = results.summary(), []
    for env in results.envs:
        print(f"\n{env}: {presentation.headline(results)}")
        print_table(presentation.ranking(summary[summary["env"] == env]))
    for number, env in enumerate(results.envs, 1):
        figure = presentation.regret_figure(results, env)
        plots.append(out / ("regret.png" if len(results.envs) == 1 else f"regret-{number}-{files.slug(env)}.png"))
        with files.replacing(plots[-1]) as file:
            figure.savefig(file, format="png", dpi=200)
    write_csv(summary, out / "summary.csv")
    (out / "failures.txt").unlink(missing_ok=True)
    if results.reused:
        print(f"{results.reused:,} of the {len(results):,} runs were already in the folder.")
    print(f"Results: {out}\nPlot:    " + "\n         ".join(map(str, plots)))


def print_table(rows: list[dict[str, str]]) -> None:
    """The first column is text and the others are figures. No cell is ever cut short to fit the terminal."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(rows[0]):
        table.add_column(Text(name), justify="right" if index else "left")
    for row in rows:
        table.add_row(*map(Text, row.values()))
    Console(width=1000).print(table)
