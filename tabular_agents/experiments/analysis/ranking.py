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
        import pandas as pd

        ratios = {agent: own.mean() / yardstick.mean() for agent, (own, yardstick) in self._paired(half).items()}
        return pd.DataFrame(ratios).T.rename_axis("agent")

    def table(self, half: str = "reporting") -> "DataFrame":
        """One row for each agent, the best first, and those that are given the model last.

        `ratio` is the geometric mean of the agent's row of `ratios`, with a 95% interval over the seeds. `worst_task`
        has the largest of them. `worst_run_ratio` is the largest regret of any one run, over PSRL's mean on that task.
        """
        import pandas as pd

        runs, ratios, rows = self._runs(half), self.ratios(half), []
        for agent, (regrets, yardstick) in self._paired(half).items():
            own = runs[(runs["agent"] == agent) & runs["seed"].isin(regrets.index)]
            ratio = estimate(np.hstack([regrets, yardstick]), of=geometric_ratio)
            shares = own["regret"] / own["env"].map(yardstick.mean())
            worst, name = own.loc[shares.idxmax()], self.results.manifest.agents[agent]["name"]
            rows.append(
                {"agent": agent, "ratio": float(ratio.value), "ci_low": max(float(ratio.low), 0.0)}
                | {"ci_high": float(ratio.high)}
                | {"worst_task": ratios.loc[agent].idxmax(), "worst_task_ratio": ratios.loc[agent].max()}
                | {"worst_run": worst["env"], "worst_seed": worst["seed"], "worst_run_ratio": shares.max()}
                | {"us_per_step": 1e6 * own["seconds"].sum() / own["steps"].sum(), "bytes": own["bytes"].max()}
                | {"sees_model": name in registry.AGENTS and registry.AGENTS[name].sees_model}
            )
        return pd.DataFrame(rows).sort_values(["sees_model", "ratio"], ignore_index=True)

    def _paired(self, half: str) -> dict[str, tuple["DataFrame", "DataFrame"]]:
        """Each agent's regrets `[seed, task]` and PSRL's, on the seeds that both have finished on every task."""
        runs = self._runs(half)
        tables = {
            str(agent): own.pivot(index="seed", columns="env", values="regret").reindex(columns=runs["env"].unique())
            for agent, own in runs.groupby("agent", sort=False)
        }
        pairs = {agent: table.dropna().align(tables[YARDSTICK].dropna(), "inner") for agent, table in tables.items()}
        return {agent: pair for agent, pair in pairs.items() if len(pair[0])}

    def _runs(self, half: str) -> "DataFrame":
        checks.choice("half", half, [*HALVES, "all"])
        tasks = [task for task in self.results.envs if task in TASKS and half in (TASKS[task].half, "all")]
        if not tasks:
            raise ValueError(f"the {half} half was not run")
        return self.results.select(tasks).runs()


def geometric_ratio(means: Any) -> Any:
    """Of the first half of the columns to the second. An agent that loses nothing on some task gets 0."""
    own, yardstick = np.split(means, 2, axis=-1)
    with np.errstate(divide="ignore"):
        return np.exp(np.log(own / yardstick).mean(axis=-1))
