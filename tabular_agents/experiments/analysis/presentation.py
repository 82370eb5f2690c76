"""The table and figure that the command and the report both show."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from tabular_agents.experiments.analysis.plots import PANEL, number
from tabular_agents.experiments.analysis.results import Results


def headline(results: Results) -> str:
    settings = results.manifest.settings
    if results.measure == "return":
        return f"total return of {settings['episodes']:,} episodes (higher is better)"
    return f"{settings['regret']} regret after {settings['episodes']:,} episodes"


def ranking(summary: Any) -> list[dict[str, str]]:
    """The rows of one environment's `summary`, as text."""
    measure = "regret" if "regret" in summary else "return"
    return [
        {
            "agent": row["agent"],
            "preset": row["preset"] if isinstance(row["preset"], str) else "–",
            "seeds": f"{row['seeds']:,}",
            measure: number(row[measure]),
            "95% interval": interval(row),
            "worst": number(row["worst"]),
            **({"lately, per episode": number(row["final_rate"])} if measure == "return" else {}),
            "state": size(row["bytes"]),
            "µs/step": number(row["us_per_step"]),
        }
        | ({"switches": number(row["switches"])} if "switches" in row else {})
        | ({"departures": row["departures"] or "–"} if summary["departures"].any() else {})
        for row in summary.to_dict("records")
    ]


def interval(row: Any) -> str:
    return "–" if math.isnan(row["ci_low"]) else f"{number(row['ci_low'])} to {number(row['ci_high'])}"


def figure_of(results: Results, env: str, kinds: Sequence[str] = ("linear", "loglog")) -> Figure:
    """One panel of each kind, side by side, or one of returns if there is no regret. It needs no display."""
    kinds = kinds if results.measure == "regret" else ["return"]
    width = PANEL[0] + 2 * (len(results.agents) > 8)
    figure = Figure(figsize=(width * len(kinds), PANEL[1]), layout="constrained")
    for ax, kind in zip(figure.subplots(1, len(kinds), squeeze=False)[0], kinds, strict=True):
        results.plot(ax, kind=kind, env=env, title=None)
    figure.suptitle(env, parse_math=False)
    return figure


def size(nbytes: float) -> str:
    if math.isnan(nbytes):
        return "–"
    power = min(3, int(math.log10(max(nbytes, 1)) // 3))
    return f"{number(nbytes / 1000**power)} {('B', 'kB', 'MB', 'GB')[power]}"
