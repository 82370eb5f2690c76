"""What a worker does: advance one run, in the compiled loop where that is safe and through `step` otherwise."""

import contextlib
import copy
import itertools
import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tabular_agents.core.agent import Agent
from tabular_agents.core.loop import BATCH_SECONDS, Loop
from tabular_agents.experiments.plans.agents import Recipe
from tabular_agents.experiments.plans.digests import Digest
from tabular_agents.experiments.plans.environments import Instance
from tabular_agents.experiments.plans.rehearsal import environment_for, generator_for, own_global_generators
from tabular_agents.experiments.plans.settings import Key, Settings, start_sequence
from tabular_agents.experiments.running.progress import Progress
from tabular_agents.experiments.running.record import Run, kept_episodes
from tabular_envs import RegretWrapper, evaluate, regret_lower_bound

_STRETCH = 2**16
"""The most episodes for which start states or a wrapper's records are held at once."""

Batches = Iterator[tuple[NDArray[np.float64], int]]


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
        player = _Compiled(agent, job, run) if job.compiled else _Stepped(agent, env, job, run)
        began = None
        for regrets, steps in player.batches():
            now = player.clock()
            if began is not None:
                run.timed_seconds, run.timed_steps = run.timed_seconds + now - began, run.timed_steps + steps
            began = now
            run.add(regrets, steps, kept)
            progress.reach(job.key, run.episodes)
            if progress.stopped or (job.compiled and time.monotonic() > until):
                break
        player.wind_up()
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


class _Compiled:
    clock = staticmethod(time.thread_time)

    def __init__(self, agent: Agent, job: Job, run: Run) -> None:
        mdp, settings, self.episodes = job.instance.mdp, job.settings, job.episodes
        self.agent, self.settings, self.run, self.starts = agent, settings, run, start_sequence(settings, mdp)
        self.generator = generator_for(run.key.seed)
        parts: dict[str, dict[str, NDArray[Any]]] = {"agent": {}, "audit": {}, "loop": {}}
        for name, array in run.state.items():
            part, _, rest = name.partition(".")
            parts[part][rest] = array
        if run.state:
            agent.restore(parts["agent"])
            self.generator.bit_generator.state = json.loads(parts["loop"]["generator"].item())
        exact = settings.regret == "exact"
        self.loop = Loop(agent, mdp, self.generator, exact=exact, switches=settings.switches, visits=settings.visits)
        if run.visits is not None:
            self.loop.visits[...] = run.visits
        if parts["audit"]:
            self.audit.resume(parts["audit"])

    @property
    def audit(self) -> Any:
        return self.loop.audit

    def batches(self) -> Batches:
        while left := self.episodes - self.run.episodes:
            starts = None
            if self.starts is not None:
                left = min(left, _STRETCH)
                starts = self.starts[(self.run.episodes + np.arange(left)) % len(self.starts)]
            for batch in self.loop.play(left, starts=starts):
                if batch.steps:  # there are none if a table must grow first
                    yield getattr(batch, self.settings.regret), batch.steps

    def wind_up(self) -> None:
        run, settings = self.run, self.settings
        run.switches = self.audit.switches if settings.switches else None
        run.visits = self.loop.visits if settings.visits else None
        run.state = {}
        if run.episodes < self.episodes:
            parts = {
                "agent": self.agent.arrays(),
                "audit": self.audit.progress() if settings.switches else {},
                "loop": {"generator": np.array(json.dumps(self.generator.bit_generator.state))},
            }
            run.state = {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()}


class _Stepped:
    clock = staticmethod(time.process_time)  # the agent may have threads of its own

    def __init__(self, agent: Any, env: gym.Env[Any, Any], job: Job, run: Run) -> None:
        mdp, settings, self.episodes = job.instance.mdp, job.settings, job.episodes
        self.agent, self.env, self.mdp, self.settings, self.run = agent, env, mdp, settings, run
        self.starts = start_sequence(settings, mdp)
        self.policy: NDArray[Any] | None = None
        run.switches = 0 if settings.switches and hasattr(agent, "policy") else None
        run.visits = np.zeros((mdp.horizon, mdp.n_states), np.int64) if settings.visits else None

    def batches(self) -> Batches:
        regrets, steps, due = [], 0, 0.0
        for episode in range(self.episodes):
            if episode % _STRETCH == 0:
                env = RegretWrapper(self.env)
                env.track(self.agent if self.settings.regret == "exact" else None)
            regret, length = self._play(env, episode)
            regrets.append(regret)
            steps += length
            if time.monotonic() > due or episode + 1 == self.episodes:
                yield np.array(regrets), steps
                regrets, steps, due = [], 0, time.monotonic() + BATCH_SECONDS

    def wind_up(self) -> None:
        self.env.close()

    def _play(self, env: RegretWrapper, episode: int) -> tuple[float, int]:
        agent, run, start = self.agent, self.run, self._start(episode)
        options = None if start is None else {"state": (self.mdp.state_names or range(self.mdp.n_states))[start]}
        obs, _ = env.reset(seed=None if episode else run.key.seed, options=options)
        if start is not None and np.ravel(obs)[0] != start:
            raise ValueError('the environment ignores reset(options={"state": s}), so its starts cannot be chosen')
        for h in itertools.count():
            action = agent.act(obs)
            if h == 0 and run.switches is not None:
                run.switches += self._switches()
            if run.visits is not None:
                run.visits[h, np.ravel(obs)[0]] += 1
            next_obs, reward, terminated, truncated, info = env.step(action)
            agent.observe(obs, action, reward, next_obs, terminated, truncated)
            if terminated or truncated:
                break
            obs = next_obs
        return info[f"{self.settings.regret}_regret"], h + 1

    def _start(self, episode: int) -> int | None:
        rule = self.settings.starts
        if rule == "worst":
            return int((self.mdp.optimal.v[0] - evaluate(self.mdp, self.agent.policy()).v[0]).argmax())
        if callable(rule):
            return self.mdp.find_state(rule(episode, self.agent), "start state")
        return None if self.starts is None else int(self.starts[episode % len(self.starts)])

    def _switches(self) -> int:
        previous, self.policy = self.policy, np.atleast_3d(np.array(self.agent.policy()))
        return 0 if previous is None else int((previous != self.policy).any(axis=2).sum())
