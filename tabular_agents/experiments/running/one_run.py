"""What a worker does: advance one run, in the compiled loop where that is safe and through `step` otherwise."""

import contextlib
import copy
import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tabular_agents.core import saving
from tabular_agents.core.agent import Agent
from tabular_agents.core.exact_regret import ExactRecorder
from tabular_agents.core.loop import BATCH_SECONDS, Loop
from tabular_agents.core.recorders import Onlooker, Recorder, Switches, Visits
from tabular_agents.core.stepping import own_global_generators, play_episode
from tabular_agents.experiments.plans.agents import Recipe
from tabular_agents.experiments.plans.digests import Digest
from tabular_agents.experiments.plans.environments import Instance
from tabular_agents.experiments.plans.rehearsal import environment_for, generator_for
from tabular_agents.experiments.plans.settings import Key, Settings, start_sequence
from tabular_agents.experiments.running.progress import Progress
from tabular_agents.experiments.running.record import Run, kept_episodes
from tabular_agents.native.compiler import is_foreign
from tabular_envs import RegretWrapper, evaluate, regret_lower_bound
from tabular_envs.drift import Drift

_STRETCH = 2**16
"""The most episodes for which start states or a wrapper's records are held at once."""

Report = Callable[[NDArray[np.float64], int], bool]
"""Takes the regrets of consecutive episodes and the number of their steps, and says whether to stop."""


@dataclass
class Job:
    """A run to start or, given a `checkpoint`, to go on with. It carries all that a worker needs.

    `episodes` is where it ends, which for a replay may be early. `origin` is None if the run will not be stored.
    """

    key: Key
    instance: Instance
    recipe: Recipe
    settings: Settings
    compiled: bool
    episodes: int
    origin: dict[str, str] | None = None
    checkpoint: Run | None = None


def advance(job: Job, until: float, progress: Progress) -> Run:
    """Play to the end or, in the compiled loop, until that `time.monotonic()`."""
    mdp, settings, seed = job.instance.mdp, job.settings, job.key.seed
    kept = kept_episodes(settings.episodes)
    sizes = (mdp.n_states, mdp.n_actions, mdp.horizon)
    checkpoint = job.checkpoint if job.compiled else None  # nothing else can go on from one
    run = copy.copy(checkpoint) or Run(job.key, job.instance.fingerprint(), *sizes, mdp.optimal.value)
    with contextlib.nullcontext() if job.compiled else own_global_generators(seed):
        env = environment_for(job.instance, job.recipe, settings)
        agent = job.recipe.build(env, seed, settings.episodes)
        if job.origin is not None and checkpoint is None:
            run.origin = _origin(job, agent, env)
        recorders = _recorders(job, agent)
        clock, began = (
            time.thread_time if job.compiled else time.process_time,
            None,
        )  # others may have their own threads

        def report(regrets: NDArray[np.float64], steps: int) -> bool:
            nonlocal began
            now = clock()
            if began is not None:
                run.timed_seconds, run.timed_steps = run.timed_seconds + now - began, run.timed_steps + steps
            began = now
            run.add(regrets, steps, kept)
            progress.reach(job.key, run.episodes)
            return progress.stopped or (job.compiled and time.monotonic() > until)

        if job.compiled:
            _play_compiled(agent, job, run, recorders, report)
        else:
            _play_stepped(agent, env, job, list(recorders.values()), report)
    run.switches = recorders["switches"].count if "switches" in recorders else None
    run.visits = recorders["visits"].counts if "visits" in recorders else None
    run.nbytes = int(nbytes) if (nbytes := getattr(agent, "nbytes", None)) is not None else None
    run.lower_bound = regret_lower_bound(mdp, kept) if settings.starts is None else None
    return run


def _origin(job: Job, agent: Any, env: gym.Env[Any, Any]) -> dict[str, str]:
    """A built agent holds what its factory's code does not show, such as a file that it has read."""
    origin = dict(job.origin or {})
    if origin.keys() - {"run"}:
        built = [agent if job.recipe.foreign else job.recipe.libraries, env, job.settings.starts]
        origin["run"] = Digest(built, skipping=() if job.instance.foreign else (env, env.unwrapped)).text
    return origin


def _recorders(job: Job, agent: Any) -> dict[str, Any]:
    mdp, settings, recorders = job.instance.mdp, job.settings, dict[str, Recorder]()
    if settings.regret == "exact" and job.compiled:  # otherwise RegretWrapper measures it
        recorders["exact"] = ExactRecorder(mdp, agent)
    if settings.switches and hasattr(agent, "policy"):
        recorders["switches"] = Switches(mdp, agent if job.compiled else None)
    if settings.visits:
        recorders["visits"] = Visits(mdp)
    return recorders


def _play_compiled(agent: Agent, job: Job, run: Run, recorders: dict[str, Recorder], report: Report) -> None:
    """Go on from the run's state, if it has one, and leave one in it if it stops early."""
    mdp, kind, state = job.instance.mdp, job.settings.regret, _in_present_format(run)
    generator, cycle = generator_for(run.key.seed), start_sequence(job.settings, mdp)
    drift = Drift(mdp) if kind == "exact" and is_foreign(agent) else None  # the tests vouch for our own
    if run.state:
        saving.resume(agent, {name[6:]: array for name, array in state.items() if name.startswith("agent.")})
        generator.bit_generator.state = json.loads(state["loop.generator"].item())
        for name, recorder in recorders.items():
            recorder.restore(state, f"{name}.")
        if drift is not None:
            drift.sums = np.array(state.get("loop.drift", drift.sums))

    def check_and_report(batch: dict[str, NDArray[np.float64]], steps: int) -> bool:
        if drift is not None:
            drift.add(batch["gap"], batch["exact"])
        return report(batch[kind], steps)

    loop, stopped = Loop(agent, mdp, generator, list(recorders.values())), False
    while (left := job.episodes - run.episodes) and not stopped:
        starts = None if cycle is None else cycle[(run.episodes + np.arange(min(left, _STRETCH))) % len(cycle)]
        stopped = loop.play(check_and_report, left if starts is None else len(starts), starts=starts)
    run.state = {}
    if run.episodes < job.episodes:
        run.state = {"loop.generator": np.array(json.dumps(generator.bit_generator.state))}
        run.state |= {} if drift is None else {"loop.drift": drift.sums}
        for part, struct in {"agent": agent, **recorders}.items():
            run.state |= {f"{part}.{name}": array for name, array in struct.arrays().items()}


def _in_present_format(run: Run) -> dict[str, NDArray[Any]]:
    """A checkpoint of format 1 has the switches under other names, and the visits only in the run."""
    renamed = {
        name.replace("audit.switches", "audit.count").replace("audit.", "switches."): x for name, x in run.state.items()
    }
    return renamed | ({} if run.visits is None else {"visits.counts": run.visits})


def _play_stepped(agent: Any, inner: gym.Env[Any, Any], job: Job, recorders: list[Recorder], report: Report) -> None:
    mdp, kind = job.instance.mdp, job.settings.regret
    cycle, watch = start_sequence(job.settings, mdp), Onlooker(agent, mdp, recorders) if recorders else None
    regrets, steps, due = [], 0, 0.0
    for episode in range(job.episodes):
        if episode % _STRETCH == 0:
            env = RegretWrapper(inner)
            env.track(agent if kind == "exact" else None)
        start = _chosen_start(job, agent, episode) if cycle is None else int(cycle[episode % len(cycle)])
        options = None if start is None else {"state": (mdp.state_names or range(mdp.n_states))[start]}
        obs, _ = env.reset(seed=None if episode else job.key.seed, options=options)
        if start is not None and np.ravel(obs)[0] != start:
            raise ValueError('the environment ignores reset(options={"state": s}), so its starts cannot be chosen')
        length, info = play_episode(agent, env, obs, watch=watch)
        regrets.append(info[f"{kind}_regret"])
        steps += length
        if time.monotonic() > due or episode + 1 == job.episodes:
            if report(np.array(regrets), steps):
                break
            regrets, steps, due = [], 0, time.monotonic() + BATCH_SECONDS
    inner.close()


def _chosen_start(job: Job, agent: Any, episode: int) -> int | None:
    mdp, rule = job.instance.mdp, job.settings.starts
    if rule == "worst":
        return int((mdp.optimal.v[0] - evaluate(mdp, agent.policy()).v[0]).argmax())
    return mdp.find_state(rule(episode, agent), "start state") if callable(rule) else None
