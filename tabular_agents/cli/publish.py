"""`tabular-regret report` and `export`, which read a results folder."""

from pathlib import Path
from typing import Annotated

import typer

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]


def report(
    folder: Folder, out: Annotated[Path | None, typer.Option(help="By default, DIR/report.html.")] = None
) -> None:
    """Write one self-contained HTML page of tables and plots."""
    from tabular_agents.experiments.analysis.report import write_report
    from tabular_agents.experiments.analysis.results import load_results

    out = out or folder / "report.html"
    write_report(load_results(folder), out, title=folder.resolve().name)
    print(f"Report: {out}")


def export(
    folder: Folder,
    table: Annotated[str, typer.Option(help="curves, runs, summary, pairwise or growth.")] = "curves",
    out: Annotated[Path | None, typer.Option(help="By default, DIR/TABLE.csv.")] = None,
) -> None:
    """Write a table of the results as CSV."""
    from tabular_agents.experiments.analysis.results import load_results

    out = out or folder / f"{table}.csv"
    results = load_results(folder)
    results.to_csv(out, table)
    print(f"Table: {out}" + (f" (without {len(results.missing):,} unfinished runs)" if results.missing else ""))
