"""Plays stored runs again, to see whether the present code gives them. Runs are deterministic, so this is evidence.

For each environment and agent:

- With our code alone, the behaviour version vouches for the runs, and the start of one is played.
- With any of the user's, the start of every run is played, and the whole of the run with the most regret, which is the
  likeliest to have met a rare branch. That shows a setting wherever it lives, and however late it acts.
- A setting might act in other seeds alone. So a run whose digest or model has changed is played whole too.
"""

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Callable

import gymnasium as gym
import numpy as np

from tabular_agents.experiments.plans.agents import Recipe
from tabular_agents.experiments.plans.environments import Source
from tabular_agents.experiments.plans.plan import Plan
from tabular_agents.experiments.plans.settings import Key
from tabular_agents.experiments.running.record import Failure, Outcomes, Run, kept_episodes
from tabular_agents.experiments.storage.manifest import Manifest

START_OF_EACH, START_OF_ONE = 100, 1000
"""Episodes."""
ROUNDING = 1e-10
"""Relative. Libraries and processors sum in different orders."""

Play = Callable[[Plan, dict[Key, int]], Outcomes]
"""Plays that many episodes of each run."""


class Mismatch(Exception):
    """Its text completes "the folder holds results"."""


def check(plan: Plan, held: Manifest, runs: dict[Key, Run], play: Play) -> dict[Key, Run | None]:
    """Raises `Mismatch`, or gives the runs to store anew, and None for each checkpoint that must start again."""
    wider = copy.copy(plan)
    wider.environments, wider.agents, wider.compiled = {**plan.environments}, {**plan.agents}, {**plan.compiled}
    starts: dict[Key, int] = {}
    worst: dict[tuple[str, str], Key] = {}
    whole: dict[tuple[str, str], Key] = {}
    for key in sorted(runs, key=lambda key: (key.env, key.seed)):  # so that each model is built once
        run, pair = runs[key], key[:2]
        if not _playable(wider, plan, held, run):
            continue
        instance = wider.environments[key.env].at(key.seed)
        foreign = wider.agents[key.agent].foreign or instance.foreign or callable(plan.settings.starts)
        if foreign or (run.model, run.origin) != (instance.fingerprint(), wider.origin(key)):
            starts[key] = min(run.episodes, START_OF_EACH)
        if not (foreign and run.state):
            chosen = whole if foreign else worst
            chosen[pair] = max(chosen.get(pair, key), key, key=lambda key: runs[key].regret)
    starts |= {key: min(runs[key].episodes, START_OF_ONE) for key in worst.values()}

    again = _replay(wider, {key: starts[key] for key in sorted(starts, key=lambda x: (x.env, x.seed))}, runs, play)
    doubted = {key for key, run in again.items() if _changed(runs[key], run)}
    longer = [key for key in again if key in doubted or whole.get(key[:2]) == key]
    targets = {key: runs[key].episodes for key in longer if not runs[key].state}
    again |= _replay(wider, {key: n for key, n in targets.items() if n > again[key].episodes}, runs, play)

    renewed: dict[Key, Run | None] = {}
    for key, run in again.items():
        if key in doubted:  # a checkpoint holds the old settings, and checking it would take as long as its run did
            renewed[key] = None if runs[key].state else run
        elif run.origin != runs[key].origin:
            renewed[key] = dataclasses.replace(runs[key], origin=run.origin)
    if restarts := [str(key) for key, run in renewed.items() if run is None]:
        warnings.warn(f"code has changed since their checkpoints, so these start again: {restarts}", stacklevel=5)
    return renewed


def _changed(stored: Run, again: Run) -> bool:
    return (stored.model, stored.origin.get("run")) != (again.model, again.origin.get("run"))


def _playable(wider: Plan, plan: Plan, held: Manifest, run: Run) -> bool:
    """Whether the run is to be replayed. One that the plan does not name still is, if it shares code with the plan.

    Its environment or agent is then rebuilt from the manifest, and added to `wider`. Failing that, digests must do.
    """
    env, agent, seed = run.key
    if env in plan.environments and agent in plan.agents:
        return True
    shared = plan.origin(run.key)
    shared.pop("run", None)
    moved = env in plan.environments and plan.environments[env].at(seed).fingerprint() != run.model
    if not (shared or moved):
        return False
    with contextlib.suppress(Exception):  # the record may not be all that it takes
        if env not in wider.environments and (record := held.environments[env])["name"] in gym.registry:
            wider.environments[env] = Source(record["name"], None, record["options"], record["per_seed"])
        if agent not in wider.agents and (record := held.agents[agent])["behaviour"]:
            wider.agents[agent] = Recipe.of(record["name"], record["options"] | {"preset": record["preset"]})
        same_agent = agent in plan.agents or wider.agents[agent].behaviour == held.agents[agent]["behaviour"]
        if same_agent and (env in plan.environments or wider.environments[env].at(seed).fingerprint() == run.model):
            if (env, agent) not in wider.compiled:
                wider.try_out(env, agent, seed)
            return True
    if moved or not shared.items() <= run.origin.items():
        what = f"another model under the label {env!r}" if moved else "code or settings that have changed since"
        raise Mismatch(
            f"of {run.key}, from {what}: add that agent and environment to this call, so that the run can be checked, "
            "or choose another folder"
        )
    return False


def _replay(plan: Plan, targets: dict[Key, int], runs: dict[Key, Run], play: Play) -> dict[Key, Run]:
    again = {}
    with contextlib.closing(play(plan, targets)) as outcomes:
        for run in outcomes:
            if isinstance(run, Failure):
                raise ValueError(f"the stored runs cannot be checked, because playing them now fails ({run})")
            if difference := _difference(runs[run.key], run, plan.settings.episodes):
                break
            again[run.key] = run
        else:
            return again
    (twin,) = play(plan, {run.key: run.episodes})
    if isinstance(twin, Failure) or _difference(run, twin, plan.settings.episodes):
        raise Mismatch(
            f"that cannot be checked, because {run.key} is not reproducible: two plays of it differ. Draw all random "
            "numbers from the run's seed, and keep nothing from one run to the next. Then choose another folder"
        )
    where = f"on another model under the label {run.key.env!r}, " * (run.model != runs[run.key].model)
    raise Mismatch(
        f"{where}that the present code does not give ({run.key}: {difference}). Code or a setting has changed, or "
        "the run is not reproducible from one process to the next: choose another folder"
    )


def _difference(stored: Run, again: Run, episodes: int) -> str | None:
    """The first, in as much as has been played `again`."""
    before = stored.curve[: len(again.curve)]
    slack = ROUNDING * max(abs(before).max(), abs(stored.optimal_value))
    if len(apart := np.flatnonzero(~(abs(before - again.curve) <= slack))):
        episode, old, new = (values[apart[0]] for values in (kept_episodes(episodes), before, again.curve))
        return f"regret after {episode:,} episodes was {old:.10g}, and is now {new:.10g}"
    if abs(stored.optimal_value - again.optimal_value) > slack:
        return "V* differs"
    counts = ("steps", "switches", "visits") if again.episodes == stored.episodes else ()
    for name in ("n_states", "n_actions", "horizon", *counts):
        if not np.array_equal(getattr(stored, name), getattr(again, name)):
            return f"its {name} differ"
    return None
