"""The backward pass over an estimated model, to which each model-based algorithm supplies its index."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabular_agents.core.learner import no, yes
from tabular_agents.core.values import ValueAgent, latest, read_only, smaller
from tabular_agents.maths.counts import BYTES_PER_ROW, Counts
from tabular_agents.maths.index import Index
from tabular_agents.maths.reach import Reach
from tabular_agents.maths.sweeps import BlockSweep, SparingSweep, Sweep
from tabular_agents.native import sources
from tabular_agents.native.compiler import compiled, is_users_method
from tabular_agents.native.instructions import as_int, flat, natural
from tabular_agents.native.lanes import perhaps, where
from tabular_agents.native.struct import Floats1, Formula, Size
from tabular_envs import checks

_RANKING = {"index", "rank", "score", "score_pair", "_conclude", "begin_step", "begin_episode"}
"""A user's class that defines one of these is asked about every row, one at a time."""
_WORTH_PRUNING = 32
"""States, from which it pays to leave out those that cannot be reached."""


class EstimatedModel(NamedTuple):
    """Read-only estimates by `[s, a]`, or `[h, s, a]` if steps are kept apart. Unvisited pairs hold zeros."""

    transitions: Any
    """The probability of going on to each state: a SciPy CSR array with one row for each entry of `rewards`."""
    terminations: NDArray[np.float64]
    """The probability of ending the episode instead."""
    rewards: NDArray[np.float64]


def growth_factor(replan: float | str) -> float:
    """By how much a count must grow before the next plan. 1 stands for every episode."""
    if isinstance(replan, str):
        return {"episode": 1.0, "doubling": 2.0}[checks.choice("replan rule", replan, ["episode", "doubling"])]
    return checks.number("replan", replan, 1, strict=True)


class Planner(ValueAgent):
    """Before each episode, for h = H-1..0: Q_h(s, a) = index, and V_h(s) = min(H - h, max_a Q_h(s, a)).

    A subclass either defines `index`, or sets `index_rule` to an `Index`, which the one-step planners can use too.
    An unvisited row ranks first. Actions are ranked by the unclipped Q, which is one way to break the ties of a paper
    that clips Q. In the subclasses' docstrings, n, r and p are a row's visits, mean reward and estimated transitions,
    and V' is V_{h+1}.

    With the option `replan`, "doubling" or another factor, it keeps its policy until some row's count has grown by that
    factor since the last plan, or has left 0 (Jaksch, Ortner and Auer 2010). The default is "episode".
    """

    family_options: tuple[str, ...] = ("replan",)
    ranks_blocks = False
    """Whether `rank` can take a block of four rows in place of one (see `native/lanes.py`)."""

    model: Counts
    index_rule: Index
    _sweep: Sweep
    _spares: bool
    """Whether an untried row outranks all others, and V is clipped. A class with a `rank` of its own may deny it."""
    row_stride: Size
    n_rows: Size
    n_available_rows: Size
    clip: Formula
    """V, from the largest Q and from H - h."""
    keep: Formula
    """Q, from the new index and the previous episode's Q."""
    _extended: bool
    """Whether it has compiled methods of a user's, which may read any Q and write any count."""
    _can_prune: Formula
    _prunes: bool
    """Whether a pass may leave out the states that are deeper than its step."""
    _reach: Reach
    _pruned: bool
    """Whether the last one did."""
    _whole_is_wanted: bool
    _keeps_plans: bool
    _growth: float
    _plan_holds: bool
    _due: Floats1
    """By row, the count at which the plan is given up."""
    saved = ["model", "index_rule", "_plan_holds", "_due"]

    def setup(self, *args: Any, **options: Any) -> None:
        self.create_model()

    def create_model(self, *, clipped: bool = True, monotone: bool = False) -> None:
        """Create `q`, `v` and the counts. With `monotone`, Q never rises."""
        self.clip = smaller if checks.flag("clipped", clipped) else latest
        self.keep = smaller if checks.flag("monotone", monotone) else latest
        pairs = self.n_states * self.n_actions
        self.create_values()
        self.row_stride = pairs if self.problem.step_dependent else 0
        self.n_rows = pairs * self.horizon if self.problem.step_dependent else pairs
        self.n_available_rows = self.available_actions[: self.n_rows // pairs].sum()
        self.reserve("its counts", BYTES_PER_ROW * self.n_rows)
        self.model = Counts(self.n_rows, self.n_states, self.v.shape[1], seek_ending=self.rest_reward > 0)
        self.index_rule = Index(self.model)
        self._growth = growth_factor(self.options.get("replan", "episode"))
        self._keeps_plans = self._growth > 1
        self._due = self.table(self.n_rows if self._keeps_plans else 0)
        if monotone:
            self.q[...] = math.inf
        theirs = {name for name in dir(type(self)) if is_users_method(getattr(type(self), name, None))}
        self._extended, self._sweep = bool(theirs), Sweep() if theirs & _RANKING else self._quickest_sweep()
        self._spares = clipped and not (monotone or theirs) and isinstance(self._sweep, SparingSweep)

    def _built(self) -> None:
        """A pruned plan must be one that can be made again in mid-episode, with the same result."""
        cls = type(self)
        plain = sources.is_ours(cls.__module__) and cls.plan is Planner.plan and cls.rank is Planner.rank
        can = plain and self._spares and self.index_rule.is_local and not self._keeps_plans
        self._prunes = can and not self.row_stride and self.n_states >= _WORTH_PRUNING
        self._can_prune, self._reach = yes if can else no, Reach(self.n_states * self._prunes, self.n_actions)
        super()._built()

    def _quickest_sweep(self) -> Sweep:
        return BlockSweep(self) if self.ranks_blocks else SparingSweep(self)

    # What an algorithm may define

    @compiled
    def index(self, h: int, row: int) -> float:
        """Q for a visited row."""
        return self.index_rule.value(h, row, self.v)

    @compiled
    def rank(self, h: int, row: int) -> float:
        """Q for any row."""
        tried, untried = self.model.visits[row] > 0, self.index_rule.untried(h, row)
        return where(tried, self.index(h, row), untried) if perhaps(tried) else untried

    @compiled
    def begin_episode(self) -> None:
        """Called before each backward pass."""
        self.index_rule.begin_episode(self)
        for row in range(self.n_rows):
            self.index_rule.refresh(row)

    @compiled
    def begin_step(self, h: int) -> None:
        """Called when V' is complete, before the rows of step h are ranked."""
        self.index_rule.begin_step(h, self.v)

    # What they share

    @compiled
    def row(self, h: int, s: int, a: int) -> int:
        self.q[h, s, a]  # which costs nothing unless bounds are checked, and then shows swapped arguments
        return natural(h * self.row_stride + s * self.n_actions + a)

    @compiled
    def deciding_actions(self, h: int, s: int) -> int:
        """The number of untried actions, if they alone are played and hold V at its ceiling whatever V' is. Else 0."""
        count, first = 0, self.row(h, s, 0)
        for a in range(self.n_actions if self._spares else 0):
            count += (self.model.visits[first + a] == 0) & self.can_play(h, s, a)
        return count

    @compiled
    def _first_step(self, s: int) -> int:
        """The earliest at which this pass must score the state."""
        return as_int(self._reach.depths[s]) if self._can_prune() and self._pruned else 0

    @compiled
    def _strays(self, h: int, s: int) -> bool:
        strays = self._first_step(s) > h and self.deciding_actions(h, s) == 0
        if strays:
            self._ask_for_whole()
        return strays

    @compiled
    def _ask_for_whole(self) -> None:
        self._whole_is_wanted, self._ready = True, self._ready and not self._pruned

    def _plan_whole(self, always: bool = False) -> None:
        if self._prunes and (self._pruned or not self._ready):
            self._call("_ask_for_whole")
        if self._prunes and always:
            with self._unlocked():
                self._prunes = False

    def arrays(self) -> dict[str, NDArray[Any]]:
        if self._ready and self._pruned:
            self._get_whole_plan()
        return super().arrays()

    @compiled
    def catch_up(self) -> bool:
        """Bring up to date the `Blocks` that `rank` reads. False means that `make_room` must come first."""
        if self._extended:
            self.model.blocks.start_afresh(len(self.model.blocks.columns))
        return self.index_rule.catch_up()

    @compiled
    def holds_block(self, b: int) -> bool:
        """Whether `rank` can now take the rows from 4b on as a block."""
        return self.index_rule.holds(b)

    @compiled
    def score_pair(self, h: int, pair: int) -> float:
        """Set Q_h at s A + a, and return it."""
        q = flat(self.q[h])
        value = q[pair] = self.keep(self.rank(h, natural(pair + h * self.row_stride)), q[pair])
        return value

    @compiled
    def score(self, h: int, s: int) -> float:
        """Set Q_h(s, .) for the available actions, and return its maximum."""
        best = -math.inf
        for a in range(self.n_actions):
            if self.can_play(h, s, a):
                best = max(best, self.score_pair(h, natural(s * self.n_actions + a)))
        return best

    @compiled
    def _conclude(self, h: int, s: int, best: float) -> None:
        """Set V_h(s), from the largest Q."""
        self.v[h, s] = self.clip(best, float(self.horizon - h))

    @compiled
    def plan(self) -> None:
        if not self._plan_holds:
            self._pass_backward()
            self.replans += 1
            for row in range(len(self._due)):
                self._due[row] = self._growth * self.model.visits[row]
            self._plan_holds = self._keeps_plans

    @compiled
    def _pass_backward(self) -> None:
        self._prunes &= self.usual_start >= 0  # each new start would cost a second pass
        self._pruned, self._whole_is_wanted = self._prunes and not self._whole_is_wanted, False
        self.begin_episode()
        for h in range(self.horizon - 1, -1, -1):
            self.begin_step(h)
            self._sweep.back_up(self, h)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        row = self.row(h, s, a)
        self.model.add(row, reward, s_next)
        self.index_rule.note(self, h, row, reward, s_next)
        if self._can_prune() and self._prunes:
            self._reach.note(self.model, h, s, s_next)
        if self._keeps_plans and self.model.visits[row] >= self._due[row]:
            self._plan_holds = False

    @compiled
    def crowded(self) -> bool:
        return self.index_rule.crowded(self.horizon) or not (self._plan_holds or self._sweep.is_ready(self))

    def make_room(self) -> None:
        self.index_rule.make_room(self.horizon)

    def _complete_q(self) -> None:
        super()._complete_q()
        if self._spares_q():
            while self._call("crowded"):  # a loaded agent has yet to make room for its caches
                self._grow()
            self._call("_score_the_rest")

    def _spares_q(self) -> bool:
        return self._spares

    @compiled
    def _score_the_rest(self) -> None:
        """Set the Q that the pass left out. No value and no choice changes."""
        self.begin_episode()
        for h in range(self.horizon):
            self.begin_step(h)
            for s in range(self.n_states):
                if self._lacks_q(h, s):
                    self.score(h, s)

    @compiled
    def _lacks_q(self, h: int, s: int) -> bool:
        return self.deciding_actions(h, s) > 0

    def _refuse_faults(self) -> None:
        super()._refuse_faults()
        if self.steps_done and type(self).rank is Planner.rank and not self.model.used:
            raise ValueError(
                f"{type(self).__name__} has counted none of its steps, so its index is never asked for: "
                "call super().update(h, s, a, reward, s_next) in update"
            )

    @property
    def counts(self) -> NDArray[np.int64]:
        """Visits by `[s, a]`, or `[h, s, a]` if steps are kept apart, in finished episodes."""
        return self._by_pair(self.model.visits.astype(np.int64))

    @property
    def estimated_model(self) -> EstimatedModel:
        model = self.model
        frequencies = model.to_sparse()
        frequencies.data /= np.repeat(model.visits, np.diff(frequencies.indptr))
        transitions = frequencies[:, : self.n_states]
        transitions.data.flags.writeable = False
        rewards = np.where(model.visits > 0, self.reward_low + self.reward_width * model.reward, 0.0)
        endings = frequencies[:, [self.n_states]].toarray()
        return EstimatedModel(transitions, self._by_pair(endings), self._by_pair(rewards))

    @property
    def lower_values(self) -> NDArray[np.float64]:
        """W by `[h, s]`, in the environment's reward units. Only the paper's constants make it a confidence bound."""
        if (lower := getattr(self.index_rule, "w", None)) is None:
            raise AttributeError(f"{type(self).__name__} keeps no lower values")
        self._get_whole_plan()
        return self.in_reward_units(lower[: self.horizon, : self.n_states])

    def _by_pair(self, values: NDArray[Any]) -> NDArray[Any]:
        return read_only(values.reshape(self.q.shape if self.row_stride else self.q.shape[1:]))
