"""The compiled loop: environment, agent and recorders together, without the GIL."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tabular_agents.core import faults
from tabular_agents.core.learner import Learner
from tabular_agents.core.recorders import Recorder, Regret, combined
from tabular_agents.core.world import World
from tabular_agents.native.compiler import Unit, compiled, entry, unit
from tabular_agents.native.instructions import as_int
from tabular_agents.native.stream import Stream
from tabular_agents.native.struct import Floats1, Ints1, Layout, Struct
from tabular_envs import MDP

BATCH_SECONDS = 0.05
"""Compiled code cannot be interrupted, so it returns to Python about this often."""
_UNLIMITED = 2**62

Report = Callable[[dict[str, Floats1], int], Any]
"""Takes the recorders' columns for consecutive episodes, and their number of steps. A true result stops the loop."""


class Loop(Struct):
    """Plays whole episodes of an agent on a model, drawing from `generator` just as a `TabularEnv` would.

    Gap and realised regret are always recorded. To go on from a checkpoint, restore the agent, the generator and the
    other `recorders`.
    """

    world: World
    rng: Stream
    recorder: Recorder
    played: int
    steps: int

    def __init__(
        self, agent: Learner, mdp: MDP, generator: np.random.Generator, recorders: Sequence[Recorder] = ()
    ) -> None:
        if obstacle := obstacle_to_compiling(agent, mdp, generator):
            raise ValueError(obstacle)
        self.agent, self.source = agent, generator.bit_generator
        self.world, self.rng = World(mdp.sampler), Stream(self.source)
        self.recorders = [Regret(mdp), *recorders]
        self.recorder = combined(self.recorders)

    def play(
        self,
        report: Report,
        episodes: int = _UNLIMITED,
        *,
        steps: int = _UNLIMITED,
        starts: ArrayLike | None = None,
        one_by_one: bool = False,
    ) -> bool:
        """Play `episodes` episodes, or as many as are sure to fit in `steps`. At each report, all state is current.

        The first `len(starts)` episodes begin in those states, and take no random number for it. The result says
        whether `report` stopped the loop. With `one_by_one`, each episode has a report of its own.
        """
        agent, chosen = self.agent, np.array([] if starts is None else starts, np.int64)
        if len(chosen) and not 0 <= chosen.min() <= chosen.max() < agent.n_states:
            raise ValueError(f"start states must be in 0..{agent.n_states - 1}")
        if agent.trajectory.length:
            raise ValueError("the agent is in mid-episode: call agent.reset() first")
        play, size, stopped = entry(self, "_play", agent, chosen, 1, 1), 1, False
        fewest, most = zip(*(recorder.batch_sizes for recorder in self.recorders), strict=True)
        while episodes > 0 and steps >= agent.horizon and not stopped:
            size = 1 if one_by_one else min(max(size, *fewest), episodes, *most)
            self.rng.continue_from(self.source)
            for recorder in self.recorders:
                recorder.out = np.empty((len(recorder.columns), size))
            began, self.played, self.steps = time.perf_counter(), 0, 0
            try:
                self._play_or_explain(play, chosen, size, min(steps, _UNLIMITED))
            finally:  # Ctrl-C is raised as compiled code returns, and what the agent has played must still be reported
                spent, played = time.perf_counter() - began, self.played
                self.rng.hand_back(self.source)
                stopped = played > 0 and self._report(report)
            episodes, steps, chosen = episodes - played, steps - self.steps, chosen[played:]
            agent._inspect(last=episodes == 0 or steps < agent.horizon)
            if played < size and steps >= agent.horizon:
                agent._grow()
            size = min(8 * played, int(played * BATCH_SECONDS / max(spent, 1e-9)))
        return stopped

    def _play_or_explain(self, play: Any, *args: Any) -> None:
        try:
            play(self, self.agent, *args)
        except faults.RAISED as error:
            faults.explain(self.agent, error)
        finally:
            if self.agent.trajectory.length:  # the episode that failed is void
                with self.agent._unlocked():
                    self.agent.trajectory.length = self.agent.trajectory.learnt = 0
            self._settle()

    def _settle(self) -> None:
        for recorder in self.recorders:
            recorder.settle(self.played)

    def _report(self, report: Report) -> bool:
        self._settle()  # in case Ctrl-C came just before it
        batch = {name: x.out[i, : self.played] for x in self.recorders for i, name in enumerate(x.columns)}
        return bool(report(batch, self.steps))

    @compiled
    def _play(self, agent: Learner, starts: Ints1, episodes: int, steps: int) -> None:
        while self.played < episodes and self.steps + agent.horizon <= steps and agent._prepare():
            s = as_int(np.uint32(starts[self.played]) if self.played < len(starts) else self.world.start(self.rng))
            agent.trajectory.states[0] = s
            self.recorder.begin(agent, s)
            for h in range(agent.horizon):
                if agent._strays(h, s):
                    agent._prepare()
                a = as_int(agent.choose(h, s))
                if not 0 <= a < agent.n_actions:
                    raise ValueError("choose gave an action that is out of range: it must be in 0..n_actions - 1")
                s_next, reward, ended = self.world.step(h, s, a, self.rng)
                agent._remember(h, s, a, reward, s_next, ended)
                agent._learn_ahead(h)
                self.recorder.step(agent, h, s, a, reward)
                if ended:
                    break
                s = as_int(s_next)
            length = agent.trajectory.length
            agent._finish()
            self.recorder.end(self.played)
            self.played, self.steps = self.played + 1, self.steps + length


def loop_unit(agent: Layout, recorders: Sequence[Any]) -> Unit | None:
    """What `Loop.play` will compile, given the classes of its recorders. Blank structs serve to describe it."""
    loop = Loop.__new__(Loop)
    loop.world, loop.rng = World.__new__(World), Stream.__new__(Stream)
    loop.recorder = combined([Recorder.__new__(kind) for kind in (Regret, *recorders)])
    return unit(Loop._play, loop._layout, agent, np.zeros(0, np.int64), 1, 1)


def obstacle_to_compiling(agent: Learner, mdp: MDP, generator: np.random.Generator) -> str | None:
    """Why the compiled loop cannot stand in for `reset` and `step`, whose every call is checked; None if it can."""
    problem = agent.problem
    if (problem.n_states, problem.n_actions, problem.horizon) != (mdp.n_states, mdp.n_actions, mdp.horizon):
        return "the agent was built for other spaces or another horizon"
    (low, high), (true_low, true_high) = problem.reward_range, mdp.reward_range
    if not problem.noise_scale and (mdp.noise_scale or true_low < low or true_high > high):
        return "the model's rewards may leave the agent's reward_range"
    if mdp.ends_early and not problem.ends_early:
        return "the agent was built for episodes that never end early"
    if problem.last_ending == "hidden" and mdp.outcomes.terminal.any():
        return "a TimeLimit hides terminal transitions on the last step"
    if type(generator.bit_generator) is not np.random.PCG64:
        return "the environment's generator is not PCG64"
    return "the agent overrides act or observe" if agent._replaces("act") or agent._replaces("observe") else None
