"""The ranking of agents over the benchmark suite, by one number."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from tabular_agents import registry
from tabular_agents.experiments.analysis.results import Results
from tabular_agents.experiments.analysis.statistics import estimate
from tabular_envs import MDP, checks
from tabular_envs.arrays import Bools, Floats
from tabular_envs.measures import uniform_value
from tabular_envs.suite import HALVES, TASKS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

YARDSTICK = "psrl"
KINDS = ("stationary", "step-dependent")


class Leaderboard:
    """The runs of some agents on the suite, as `results`, and their ranking.

    `half` is "tuning", "reporting" or "all". `kind` is "stationary", "step-dependent" or "all": only on the first can
    an agent that learns a model pool its steps.
    """

    def __init__(self, results: Results) -> None:
        self.results = results

    def tasks(self, half: str = "reporting", kind: str = "all") -> list[str]:
        """Those that were run."""
        checks.choice("half", half, [*HALVES, "all"])
        checks.choice("kind of task", kind, [*KINDS, "all"])
        tasks = [task for task in self.results.envs if task in TASKS and half in (TASKS[task].half, "all")]
        return [task for task in tasks if kind in (KINDS[model_of(task).step_dependent], "all")]

    def ratios(self, half: str = "reporting", kind: str = "all") -> "DataFrame":
        """Mean regret over PSRL's: a row for each agent and a column for each task."""
        return _ratios(_paired(self.results.select(self._required(half, kind)).runs()))

    def table(self, half: str = "reporting", kind: str = "all") -> "DataFrame":
        """One row for each agent, the best first, and those that are given the model last.

        `ratio` is the geometric mean of the agent's row of `ratios`, with a 95% interval over the seeds. `worst_task`
        has the largest of them. `worst_run_ratio` is the largest regret of any one run, over PSRL's mean on that task.
        `stuck` is the share of runs that have stopped improving while they still lose (see `is_stuck`).
        """
        import pandas as pd

        runs, rows = _runs_with_stuck(self.results.select(self._required(half, kind))), []
        ratios = _ratios(pairs := _paired(runs))
        for agent, (regrets, yardstick) in pairs.items():
            own = runs[(runs["agent"] == agent) & runs["seed"].isin(regrets.index)]
            ratio = estimate(np.hstack([regrets, yardstick]), of=geometric_ratio)
            shares = own["regret"] / own["env"].map(yardstick.mean())
            worst, name = own.loc[shares.idxmax()], self.results.manifest.agents[agent]["name"]
            rows.append(
                {"agent": agent, "ratio": float(ratio.value), "ci_low": max(float(ratio.low), 0.0)}
                | {"ci_high": float(ratio.high), "stuck": own["stuck"].mean()}
                | {"worst_task": ratios.loc[agent].idxmax(), "worst_task_ratio": ratios.loc[agent].max()}
                | {"worst_run": worst["env"], "worst_seed": worst["seed"], "worst_run_ratio": shares.max()}
                | {"us_per_step": 1e6 * own["seconds"].sum() / own["steps"].sum(), "bytes": own["bytes"].max()}
                | {"sees_model": name in registry.AGENTS and registry.AGENTS[name].sees_model}
                | {"departures": worst["departures"]}
            )
        return pd.DataFrame(rows).sort_values(["sees_model", "ratio"], ignore_index=True)

    def plot(self, half: str = "reporting", ax: "Axes | None" = None) -> "Axes":
        """Draw the ranking of the agents that learn, with its intervals, for each kind of task."""
        from tabular_agents.experiments.analysis import ranking_plots

        self._required(half, "all")
        tables = {kind: self._learners(half, kind) for kind in KINDS if self.tasks(half, kind)}
        return ranking_plots.plot_ranking(tables, int(self.results.episodes[-1]), ax)

    def plot_tasks(self, half: str = "reporting", ax: "Axes | None" = None) -> "Axes":
        """Draw `ratios` as a map of agents by tasks."""
        from tabular_agents.experiments.analysis import ranking_plots

        groups = {kind: tasks for kind in KINDS if (tasks := self.tasks(half, kind))}
        ratios = self.ratios(half).loc[self._learners(half, "all")["agent"]]
        return ranking_plots.plot_map(ratios, groups, int(self.results.episodes[-1]), ax)

    def _learners(self, half: str, kind: str) -> "DataFrame":
        return self.table(half, kind).query("not sees_model")

    def _required(self, half: str, kind: str) -> list[str]:
        if not (tasks := self.tasks(half, kind)):
            raise ValueError(f"the {half} half was not run" + (f" on {kind} tasks" if kind != "all" else ""))
        return tasks


def _runs_with_stuck(results: Results) -> "DataFrame":
    runs = results.runs()
    groups = dict.fromkeys(zip(runs["env"], runs["agent"], strict=True))
    stuck = [is_stuck(results.episodes, results.curves(agent, env), _chance(env)) for env, agent in groups]
    return runs.assign(stuck=np.concatenate(stuck))


@functools.cache
def model_of(task: str) -> MDP:
    return TASKS[task].build()


@functools.cache
def _chance(task: str) -> float:
    return model_of(task).optimal.value - uniform_value(model_of(task))


def is_stuck(episodes: Any, curves: Floats, chance: float) -> Bools:
    """For each of the cumulative regrets `[seed, point]`, whether it is still growing linearly at the end.

    That is, an episode of the second half loses at least nine tenths as much as one of the quarter before, and at
    least a twentieth of `chance`, which is what the uniform policy loses.
    """
    marks = np.append(0, episodes), episodes[-1] * np.array([0.25, 0.5, 1])
    totals = np.array([np.interp(marks[1], marks[0], np.append(0, curve)) for curve in curves])
    earlier, late = (np.diff(totals) / np.diff(marks[1])).T
    return (late >= 0.9 * earlier) & (late >= chance / 20)


def geometric_ratio(means: Any) -> Any:
    """Of the first half of the columns to the second. An agent that loses nothing on some task gets 0."""
    own, yardstick = np.split(means, 2, axis=-1)
    with np.errstate(divide="ignore"):
        return np.exp(np.log(own / yardstick).mean(axis=-1))


def _paired(runs: "DataFrame") -> dict[str, tuple["DataFrame", "DataFrame"]]:
    """Each agent's regrets `[seed, task]` and PSRL's, on the seeds that both have finished on every task."""
    tables = {
        str(agent): own.pivot(index="seed", columns="env", values="regret").reindex(columns=runs["env"].unique())
        for agent, own in runs.groupby("agent", sort=False)
    }
    pairs = {agent: table.dropna().align(tables[YARDSTICK].dropna(), "inner") for agent, table in tables.items()}
    return {agent: pair for agent, pair in pairs.items() if len(pair[0])}


def _ratios(pairs: dict[str, tuple["DataFrame", "DataFrame"]]) -> "DataFrame":
    import pandas as pd

    ratios = {agent: own.mean() / yardstick.mean() for agent, (own, yardstick) in pairs.items()}
    return pd.DataFrame(ratios).T.rename_axis("agent")
