"""The leaderboard's two pictures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes

_LOOKS: list[dict[str, Any]] = [{"color": "#0072B2", "marker": "o"}, {"color": "#D55E00", "marker": "s"}]
_REACH = 30
"""The ratio at which the map's colours are full."""
_ROW = 0.23
"""Inches."""


def plot_ranking(tables: Mapping[str, Any], episodes: int, ax: Axes | None) -> Axes:
    """A row for each agent, in the order of the first table."""
    agents = list(dict.fromkeys(agent for table in tables.values() for agent in table["agent"]))
    ax = ax or _axes(7.5, len(agents))
    for i, ((kind, table), look) in enumerate(zip(tables.items(), _LOOKS, strict=False)):
        rows = table["agent"].map(agents.index) + 0.3 * (i - (len(tables) - 1) / 2)
        reach = (table["ratio"] - table["ci_low"], table["ci_high"] - table["ratio"])
        ax.errorbar(table["ratio"], rows, xerr=reach, linestyle="", markersize=3.5, label=f"{kind} tasks", **look)
    ax.axvline(1, color="0.4", linewidth=0.8, zorder=0)
    ax.set(xscale="log", ylim=(len(agents) - 0.3, -0.7))
    ax.set_xlabel(f"regret over PSRL's after {episodes:,} episodes: geometric mean, with 95% interval")
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    ax.set_yticks(range(len(agents)), agents, fontsize=9, parse_math=False)
    ax.grid(color="0.92")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper right")
    return ax


def plot_map(ratios: Any, groups: Mapping[str, list[str]], episodes: int, ax: Axes | None) -> Axes:
    """The tasks of each group stand together."""
    ratios = ratios[[task for tasks in groups.values() for task in tasks]]
    ax = ax or _axes(3.2 + 0.36 * ratios.shape[1], len(ratios) + 3)
    scale = colors.LogNorm(1 / _REACH, _REACH, clip=True)
    ax.imshow(np.maximum(ratios, 1 / _REACH), cmap="RdBu_r", norm=scale, aspect="auto")
    for (row, column), ratio in np.ndenumerate(ratios):
        ink, text = "black" if 1 / 8 < ratio < 8 else "white", f"{ratio:.0f}" if ratio >= 9.95 else f"{ratio:.1f}"
        ax.text(column, row, text, color=ink, fontsize=7, ha="center", va="center")
    for edge in np.cumsum([len(tasks) for tasks in groups.values()])[:-1]:
        ax.axvline(edge - 0.5, color="black", linewidth=1.5)
    ax.set_xticks(range(ratios.shape[1]), ratios.columns, rotation=50, ha="right", rotation_mode="anchor", fontsize=9)
    ax.set_yticks(range(len(ratios)), ratios.index, fontsize=9, parse_math=False)
    ax.set_title(f"Regret over PSRL's after {episodes:,} episodes: {' tasks, then '.join(groups)} tasks", fontsize=10)
    return ax


def _axes(width: float, rows: int) -> Axes:
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, 1 + _ROW * rows), layout="constrained")[1]
