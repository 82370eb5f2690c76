"""The finished runs of an experiment, as tables and plots."""

import itertools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tabular_agents.experiments.plans.records import listed
from tabular_agents.experiments.plans.settings import Key
from tabular_agents.experiments.running.record import Run, kept_episodes
from tabular_agents.experiments.storage import files
from tabular_agents.experiments.storage.folders import Folder
from tabular_agents.experiments.storage.manifest import Manifest
from tabular_envs import checks
from tabular_envs.arrays import Floats

if TYPE_CHECKING:  # these take seconds to import, and workers never need them
    from matplotlib.axes import Axes
    from pandas import DataFrame

SIZES = ("n_states", "n_actions", "horizon")


def load_results(path: str | os.PathLike[str]) -> "Results":
    """Read all the finished runs in a results folder."""
    folder = Folder.read(Path(path))
    envs, agents = list(folder.manifest.environments), list(folder.manifest.agents)
    order = sorted(folder.finished, key=lambda key: (envs.index(key.env), key.seed, agents.index(key.agent)))
    return Results(folder.manifest, [folder.finished[key] for key in order])


class Results:
    """Regret and return are in each environment's reward units. Intervals are over the seeds.

    Attributes:
        manifest: The settings, and each environment's and agent's options.
        measure: What the agents are ranked by: "regret" or, where that is not known, "return".
        episodes: Those, counted from 1, at which the curves were kept.
        reused: How many runs the call that returned this found finished in its folder.
    """

    def __init__(self, manifest: Manifest, runs: list[Run]) -> None:
        self.manifest, self.reused = manifest, 0
        self.measure = "regret" if manifest.settings["regret"] else "return"
        self._measures = list(dict.fromkeys([self.measure, "return"]))
        self._sign = 1 if self.measure == "regret" else -1  # by which less is better
        self.episodes = kept_episodes(manifest.settings["episodes"])
        groups: dict[tuple[str, str], list[Run]] = {
            pair: [] for pair in itertools.product(manifest.environments, manifest.agents)
        }
        for run in sorted(runs, key=lambda run: run.key.seed):
            groups[run.key[:2]].append(run)
        self._groups = {pair: group for pair, group in groups.items() if group}
        self._runs = [run for group in self._groups.values() for run in group]

    def __len__(self) -> int:
        return len(self._runs)

    def __repr__(self) -> str:
        runs = f"{len(self):,} runs of {self.episodes[-1]:,} episodes"
        return f"<Results by {self.measure}: {runs}, {self.agents} on {self.envs}>"

    @property
    def envs(self) -> list[str]:
        return list(dict.fromkeys(env for env, _ in self._groups))

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(agent for _, agent in self._groups))

    @property
    def missing(self) -> list[Key]:
        """The runs that were asked for but failed or are unfinished."""
        return sorted(self.manifest.planned() - {run.key for run in self._runs})

    @property
    def missing_models(self) -> str:
        """A sentence for each environment that has no model, with the reason."""
        records = self.manifest.environments.items()
        return " ".join(f"{env} has no model: {x['no_model']}." for env, x in records if "no_model" in x)

    def select(self, envs: Any = None, agents: Any = None) -> "Results":
        """The runs of some environments and agents, each given as a label or a list."""
        chosen = [
            known if given is None else [checks.choice(what, x, known) for x in np.atleast_1d(given).tolist()]
            for what, given, known in [("environment", envs, self.envs), ("agent", agents, self.agents)]
        ]
        old = self.manifest
        sessions = [
            session | {name: [x for x in session[name] if x in kept] for name, kept in zip(names, chosen, strict=True)}
            for names in [("environments", "agents")]
            for session in old.sessions
        ]
        kept_envs, kept_agents = {x: old.environments[x] for x in chosen[0]}, {x: old.agents[x] for x in chosen[1]}
        runs = [run for run in self._runs if run.key.env in kept_envs and run.key.agent in kept_agents]
        return Results(Manifest(old.settings, kept_envs, kept_agents, sessions), runs)

    # Arrays

    def curves(self, agent: str, env: str | None = None, *, measure: str | None = None) -> Floats:
        """Cumulative "regret" or "return" `[seed, point]` at `episodes`; by default, what the agents are ranked by."""
        if checks.choice("measure", measure := measure or self.measure, ("regret", "return")) == "regret":
            self._require_regret("a curve of regret")
        return np.array([self._curve(run, measure) for run in self._group(agent, env)])

    def visits(self, agent: str, env: str | None = None) -> Floats:
        """The steps played in each `[h, s]`, averaged over the seeds."""
        if not self.manifest.settings["visits"]:
            raise ValueError("visits were not counted: run the experiment with visits=True")
        return np.mean([np.asarray(run.visits) for run in self._group(agent, env)], axis=0)

    def lower_bound(self, env: str | None = None) -> Floats | None:
        """The bound of Domingues et al. at `episodes`. It holds only on average, so it needs a fresh tree per seed."""
        runs = [run for run in self._runs if run.key.env == self._env(env)]
        bounds = [run.lower_bound for run in runs if run.lower_bound is not None]
        return np.min(bounds, axis=0) if len(bounds) == len(runs) and len({run.model for run in runs}) > 1 else None

    # Tables

    def to_pandas(self) -> "DataFrame":
        """The curves, tidy: `env`, `agent`, `seed`, `episode`, `cumulative_regret` if known, `cumulative_return`."""
        keys = _table([run.key for run in self._runs], Key._fields)
        table = keys.loc[keys.index.repeat(len(self.episodes))].reset_index(drop=True)
        curves = {f"cumulative_{x}": np.ravel([self._curve(run, x) for run in self._runs]) for x in self._measures}
        return table.assign(episode=np.tile(self.episodes, len(self)), **curves)

    def runs(self) -> "DataFrame":
        """One row for each run, with its total `regret` and `return`, CPU `seconds` after compiling, and `bytes`."""
        rows = []
        for run in self._runs:
            pace = run.timed_seconds / run.timed_steps if run.timed_steps else np.nan
            counts = [np.nan if count is None else count for count in (run.nbytes, run.switches)]
            model = (
                run.n_states,
                run.n_actions,
                run.horizon,
                np.nan if run.optimal_value is None else run.optimal_value,
            )
            totals = [run.totals.get(name, np.nan) for name in self._measures]
            preset = self.manifest.agents[run.key.agent]["preset"]
            rows.append((*run.key, preset, *totals, run.steps, pace * run.steps, 1e6 * pace, *counts, *model))
        columns = [*Key._fields, "preset", *self._measures, "steps", "seconds", "us_per_step", "bytes", "switches"]
        table = _table(rows, [*columns, *SIZES, "optimal_value"])
        table["departures"] = [listed(self.manifest.agents[run.key.agent]["departures"]) for run in self._runs]
        return table if self.manifest.settings["switches"] else table.drop(columns="switches")

    def summary(self, confidence: float = 0.95) -> "DataFrame":
        """One row for each environment and agent, the best first.

        `regret` and `return` are the means of the totals. Of the `measure`, `ci_low` and `ci_high` are the interval,
        `q25` to `worst` the spread of the seeds, and `final_rate` the mean per episode over the last tenth of the run.
        `bytes` is the largest state, `us_per_step` the CPU time of environment, agent and measurement, and `switches`
        the mean if they were counted. `departures` says how one of the library's agents differed from its default.
        """
        from tabular_agents.experiments.analysis.statistics import estimate

        episodes = np.append(0, self.episodes)
        since = episodes.searchsorted(0.9 * episodes[-1], "right") - 1
        rows = []
        for (env, agent), runs in self.runs().groupby(["env", "agent"], sort=False):
            totals = runs[self.measure].to_numpy()
            mean, low, high = (float(x[0]) for x in estimate(totals[:, None], confidence))
            worst = (self._sign * totals).argmax()
            earlier = np.append(0, self.curves(str(agent), str(env)).mean(axis=0))[since]
            rows.append(
                {"env": env, "agent": agent, "preset": runs["preset"].iloc[0], "seeds": len(runs), self.measure: mean}
                | {"ci_low": np.maximum(low, 0) if self.manifest.settings["regret"] in ("gap", "exact") else low}
                | {"ci_high": high}
                | dict(zip(["q25", "median", "q75"], np.quantile(totals, [0.25, 0.5, 0.75]), strict=True))
                | {"worst": totals[worst], "worst_seed": runs["seed"].iloc[worst]}
                | {"final_rate": (mean - earlier) / (episodes[-1] - episodes[since]), "bytes": runs["bytes"].max()}
                | {"us_per_step": 1e6 * runs["seconds"].sum(skipna=False) / runs["steps"].sum()}
                | ({"switches": runs["switches"].mean()} if "switches" in runs else {})
                | {"return": runs["return"].to_numpy().mean(), "departures": runs["departures"].iloc[0]}
            )
        envs = self.envs
        return _table(sorted(rows, key=lambda row: (envs.index(row["env"]), self._sign * row[self.measure])))

    def pairwise(self, confidence: float = 0.95) -> "DataFrame":
        """For each environment and pair of agents, the `measure` of `agent` minus that of `other`, seed by seed.

        `p_value` is the paired t-test's, and `p_holm` is corrected for all the rows. The intervals are not corrected.
        """
        from tabular_agents.experiments.analysis.statistics import estimate, holm, paired_p_value

        rows = []
        for env in self.envs:
            finals = {agent: self._finals(agent, env) for known, agent in self._groups if known == env}
            ranked = sorted(finals, key=lambda agent: self._sign * np.mean([*finals[agent].values()]))
            for agent, other in itertools.combinations(ranked, 2):
                gaps = np.array([x - finals[other][seed] for seed, x in finals[agent].items() if seed in finals[other]])
                if len(gaps):
                    interval = (float(x[0]) for x in estimate(gaps[:, None], confidence))
                    rows.append((env, agent, other, len(gaps), *interval, paired_p_value(gaps)))
        table = _table(rows, ["env", "agent", "other", "seeds", "difference", "ci_low", "ci_high", "p_value"])
        return table.assign(p_holm=holm(table["p_value"]))

    def growth(self, since: int | None = None, confidence: float = 0.95) -> "DataFrame":
        """The exponent b in mean regret = c K^b, fitted from episode `since` on; by default over the last decade."""
        from tabular_agents.experiments.analysis.statistics import exponent

        self._require_regret("growth")
        last = int(self.episodes[-1])
        first = max(1, last // 10) if since is None else checks.index("since", checks.integer("since", since), last)
        points = np.unique(self.episodes[:-1].searchsorted(np.geomspace(first, last, 30)))
        rows = [
            (env, agent, *exponent(self.episodes[points], self.curves(agent, env)[:, points], confidence))
            for env, agent in self._groups
        ]
        return _table(rows, ["env", "agent", "exponent", "ci_low", "ci_high"])

    def scaling(self, parameter: str, confidence: float = 0.95) -> "DataFrame":
        """The exponent b in final regret = c x^b, across environments that differ in one size or option x."""
        from tabular_agents.experiments.analysis.statistics import exponent

        sizes, finals = self._sweep(parameter)
        rows = [(agent, parameter, *exponent(sizes, samples, confidence)) for agent, samples in finals.items()]
        return _table(rows, ["agent", "parameter", "exponent", "ci_low", "ci_high"])

    def to_csv(self, path: str | os.PathLike[str], table: str = "curves") -> None:
        """Write "curves", "runs", "summary", "pairwise" or "growth"."""
        tables: dict[str, Any] = {name: getattr(self, name) for name in ("runs", "summary", "pairwise", "growth")}
        tables["curves"] = self.to_pandas
        write_csv(tables[checks.choice("table", table, tables)](), Path(path))

    # Plots

    def plot(self, ax: "Axes | None" = None, *, kind: str | None = None, env: str | None = None, **style: Any) -> Any:
        """Draw mean regret with 95% bands, as `plot_regret` does, and return the Axes.

        The `kind` "return" draws the return of an episode. It is the default where regret is not known.
        Several environments get a panel each, and then an array of Axes is returned, unless `env` picks one.
        """
        from tabular_agents.experiments.analysis import plots

        if ax is None and env is None and len(self.envs) > 1:
            axes = plots.panels(len(self.envs))
            return np.array([self.plot(x, kind=kind, env=e, **style) for x, e in zip(axes, self.envs, strict=True)])
        env, kind = self._env(env), kind or ("linear" if self.measure == "regret" else "return")
        measure = "return" if checks.choice("kind of plot", kind, [*plots.KINDS, "return"]) == "return" else "regret"
        legend = self.manifest.legend
        curves = {legend(x): self.curves(x, env, measure=measure) for known, x in self._groups if known == env}
        style = {"title": env} | style
        style["order"] = [legend(x) if x in self.agents else x for x in style.get("order") or self.agents]
        if measure == "regret":
            style.setdefault("lower_bound", self.lower_bound(env))
            return plots.plot_curves(self.episodes, curves, ax, kind=kind, **style)
        if old := [agent for agent, curve in curves.items() if np.isnan(curve).any()]:
            raise ValueError(f"runs of {old[0]} were stored in format 1, which kept no returns: play them again")
        return plots.plot_returns(self.episodes, curves, ax, **style)

    def plot_scaling(
        self, parameter: str, ax: "Axes | None" = None, *, slopes: Mapping[str, float] | None = None, log_x: bool = True
    ) -> "Axes":
        """Draw final regret against a size or option of the environments, as `plot_scaling` does."""
        from tabular_agents.experiments.analysis import plots

        sizes, finals = self._sweep(parameter)
        named = {self.manifest.legend(agent): samples for agent, samples in finals.items()}
        return plots.plot_scaling(sizes, named, ax, parameter=parameter, slopes=slopes, log_x=log_x)

    def plot_visits(self, agent: str, ax: "Axes | None" = None, *, env: str | None = None) -> "Axes":
        """Draw a heat map of where an agent spent its steps."""
        from tabular_agents.experiments.analysis import plots

        return plots.plot_visits(
            self.visits(agent, env), ax, title=f"{self.manifest.legend(agent)} on {self._env(env)}"
        )

    def _require_regret(self, what: str) -> None:
        if self.measure != "regret":
            raise ValueError(f"{what} needs regret, and these runs have only returns. {self.missing_models}".strip())

    def _curve(self, run: Run, measure: str) -> Floats:
        return run.curves[measure] if measure in run.curves else np.full(len(self.episodes), np.nan)

    def _env(self, env: str | None) -> str:
        if env is None and len(self.envs) != 1:
            raise ValueError(f"choose one environment with env=, from {self.envs}")
        return self.envs[0] if env is None else checks.choice("environment", env, self.envs)

    def _group(self, agent: str, env: str | None) -> list[Run]:
        env = self._env(env)
        return self._groups[env, checks.choice("agent", agent, [name for known, name in self._groups if known == env])]

    def _finals(self, agent: str, env: str) -> dict[int, float]:
        return {run.key.seed: run.totals[self.measure] for run in self._group(agent, env)}

    def _sweep(self, parameter: str) -> tuple[list[float], dict[str, Floats]]:
        """The parameter's value in each environment, and each agent's final regrets `[seed, environment]`."""
        self._require_regret("scaling")
        values = {}
        for (env, _), runs in self._groups.items():
            known = self.manifest.environments[env]["options"] | {size: getattr(runs[0], size) for size in SIZES}
            values[env] = checks.number(parameter, known[checks.choice(f"parameter of {env}", parameter, known)])
        if len(set(values.values())) < max(2, len(values)):
            raise ValueError(f"a sweep needs environments that all differ in {parameter}: select() those of one sweep")
        envs, finals = sorted(values, key=values.__getitem__), {}
        for agent in self.agents:
            columns = [self._finals(agent, env) for env in envs]
            if not (seeds := sorted(set(columns[0]).intersection(*columns))):
                raise ValueError(f"{agent} has no seed that finished on every environment")
            finals[agent] = np.array([[column[seed] for column in columns] for seed in seeds])
        return [values[env] for env in envs], finals


def write_csv(table: "DataFrame", path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    texts = table.select_dtypes(exclude=["number", "bool"]).replace(r"^(?=\s*[=+\-@])", "'", regex=True)
    with files.replacing(path) as file:
        table.assign(**{str(name): column for name, column in texts.items()}).to_csv(file, index=False)


def _table(rows: Any, columns: Any = None) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)
