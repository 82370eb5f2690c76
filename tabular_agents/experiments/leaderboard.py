"""Runs agents over the benchmark suite."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from tabular_agents import registry
from tabular_agents.experiments.analysis.ranking import YARDSTICK, Leaderboard, model_of
from tabular_agents.experiments.compare import execute
from tabular_agents.experiments.plans.agents import Recipe
from tabular_agents.experiments.plans.environments import Source
from tabular_agents.experiments.plans.plan import Plan, labelled, seed_list
from tabular_agents.experiments.plans.records import with_options
from tabular_agents.experiments.plans.settings import Settings
from tabular_envs import MDP, checks
from tabular_envs.suite import HALVES, TASKS

Entrant = tuple[str, dict[str, Any]]
"""A name and options."""

VARIANTS: list[Entrant] = [("ucb2-q", {"bonus": "bernstein"}), ("psrl", {"bonus_scale": "auto"})]
COMMON_BONUS: list[Entrant] = [
    (name, {"bonus": "simple" if name == "ucbmq" else "simplified"})
    for name in ("ucbvi-ch", "ucbvi-gp", "mvp", "orlc", "ucb-q-hoeffding", "ucb2-q", "ucbmq")
]
WITH_DEEP: list[Entrant] = [(name, {}) for name in ("sb3-dqn", "sb3-ppo", "q-learning", "ucb-q-hoeffding", "random")]


def is_small(mdp: MDP) -> bool:
    return mdp.n_states <= 20


def is_quick(mdp: MDP) -> bool:
    """Masks would have every agent compiled a second time."""
    return is_small(mdp) and not mdp.masked


class Part(NamedTuple):
    """One experiment of a board. `entrants` of None stands for all that are tabular, and the `VARIANTS`."""

    half: str = "all"
    episodes: int = 10_000
    seeds: Any = 20
    takes: Callable[[MDP], bool] = lambda mdp: True
    entrants: list[Entrant] | None = None

    def plan(self, own: Mapping[str, Any]) -> Plan:
        """PSRL always runs, as the yardstick."""
        checks.choice("half", self.half, [*HALVES, "all"])
        tabular: list[Entrant] = [(name, {}) for name, x in registry.AGENTS.items() if x.family != registry.DEEP]
        entrants = [*(tabular + VARIANTS if self.entrants is None else self.entrants), (YARDSTICK, {})]
        ours = {with_options(name, options): Recipe.of(name, options) for name, options in entrants}
        if taken := ours.keys() & own.keys():
            raise ValueError(f"the label {taken.pop()!r} is that of one of the library's agents: choose another")
        models = {name: model_of(name) for name, task in TASKS.items() if self.half in (task.half, "all")}
        tasks = {name: Source(mdp, None) for name, mdp in models.items() if self.takes(mdp)}
        theirs = labelled("agent", own, Recipe.of) if own else {}
        return Plan(tasks, ours | theirs, seed_list(self.seeds), Settings(self.episodes))


QUICK = Part("reporting", 1000, 3, is_quick)
FULL = {
    "1000": Part("reporting", 1000),
    "10000": Part("reporting", 10_000, 10),
    "100000": Part("reporting", 100_000, 5, is_small),
    "common-bonus": Part("reporting", 10_000, 20, lambda mdp: mdp.step_dependent, COMMON_BONUS),
    "sb3": Part("reporting", 1000, 3, is_small, WITH_DEEP),
}
"""The published board."""


def entrants_named(agents: Any) -> list[Entrant] | None:
    """From a label or a list of them: each an agent's name, or the label of one of the `VARIANTS`."""
    variants = {with_options(*variant): variant for variant in VARIANTS}
    labels = [agents] if isinstance(agents, str) else agents
    return None if labels is None else [variants.get(label, (label, {})) for label in labels]


def leaderboard(
    agents: Any = None,
    *,
    own: Mapping[str, Any] | None = None,
    half: str = "all",
    episodes: int = 10_000,
    seeds: Any = 20,
    n_jobs: int | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = False,
    trust_stored: bool = False,
) -> Leaderboard:
    """Run agents at their defaults on the suite, or on one `half` of it.

    `agents` is a list of names: by default all but Stable-Baselines3's, which would take days. PSRL always runs, as the
    yardstick. `own` adds factories `f(env, seed=...)` by label. The other arguments are those of `compare`.
    """
    plan = Part(half, episodes, seeds, entrants=entrants_named(agents)).plan(own or {})
    return Leaderboard(execute(plan, out=out, n_jobs=n_jobs, progress=progress, trust_stored=trust_stored))
