"""The ranking of agents over the benchmark suite, by one number."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tabular_agents import registry
from tabular_agents.experiments.analysis.results import Results
from tabular_agents.experiments.analysis.statistics import estimate
from tabular_envs import checks
from tabular_envs.suite import HALVES, TASKS

if TYPE_CHECKING:
    from pandas import DataFrame

YARDSTICK = "psrl"


class Leaderboard:
    """The runs of some agents on the suite, as `results`, and their ranking."""

    def __init__(self, results: Results) -> None:
        self.results = results

    def ratios(self, half: str = "reporting") -> "DataFrame":
        """Mean regret over PSRL's: a row for each agent and a column for each task."""
        means = self._runs(half).pivot_table("regret", "agent", "env", sort=False)
        return means / means.loc[YARDSTICK]

    def table(self, half: str = "reporting") -> "DataFrame":
        """One row for each agent, the best first, and those that are given the model last.

        `ratio` is the geometric mean of the agent's row of `ratios`, with a 95% interval over the seeds. `worst_task`
        has the largest of them. `worst_run_ratio` is the largest regret of any one run, over PSRL's mean on that task.
        """
        import pandas as pd

        runs, ratios = self._runs(half), self.ratios(half)
        by_seed = {
            agent: own.pivot(index="seed", columns="env", values="regret") for agent, own in runs.groupby("agent")
        }
        rows = []
        for agent, own in runs.groupby("agent", sort=False):
            ratio = estimate(np.hstack([by_seed[agent], by_seed[YARDSTICK]]), of=geometric_ratio)
            shares = own["regret"] / own["env"].map(by_seed[YARDSTICK].mean())
            worst, name = own.loc[shares.idxmax()], self.results.manifest.agents[str(agent)]["name"]
            rows.append(
                {"agent": agent, "ratio": float(ratio.value), "ci_low": max(float(ratio.low), 0.0)}
                | {"ci_high": float(ratio.high)}
                | {"worst_task": ratios.loc[str(agent)].idxmax(), "worst_task_ratio": ratios.loc[str(agent)].max()}
                | {"worst_run": worst["env"], "worst_seed": worst["seed"], "worst_run_ratio": shares.max()}
                | {"us_per_step": 1e6 * own["seconds"].sum() / own["steps"].sum(), "bytes": own["bytes"].max()}
                | {"sees_model": name in registry.AGENTS and registry.AGENTS[name].sees_model}
            )
        return pd.DataFrame(rows).sort_values(["sees_model", "ratio"], ignore_index=True)

    def _runs(self, half: str) -> "DataFrame":
        checks.choice("half", half, [*HALVES, "all"])
        tasks = [task for task in self.results.envs if half in (TASKS[task].half, "all")]
        if not tasks:
            raise ValueError(f"the {half} half was not run")
        return self.results.select(tasks).runs()


def geometric_ratio(means: Any) -> Any:
    """Of the first half of the columns to the second. An agent that loses nothing on some task gets 0."""
    own, yardstick = np.split(means, 2, axis=-1)
    with np.errstate(divide="ignore"):
        return np.exp(np.log(own / yardstick).mean(axis=-1))
