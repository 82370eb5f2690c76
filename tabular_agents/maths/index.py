"""An index says what a row is worth, given its data and the next step's values. Planners decide when to ask.

Scaling, regrowth and caching by row happen here, for every algorithm's formulas. In `value` and all that it calls,
`row` may be a block of four rows, and a float then has a lane for each.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tabular_agents.core.multipliers import multiplier
from tabular_agents.core.values import ValueAgent
from tabular_agents.maths.counts import Counts
from tabular_agents.maths.formulas import Bonus, Row, Sizes, Variant
from tabular_agents.maths.maximisers import Maximiser
from tabular_agents.native.compiler import compiled
from tabular_agents.native.lanes import maximum, minimum
from tabular_agents.native.struct import Floats1, Floats2, Formula, Ints1, Struct
from tabular_envs import checks


def presets_of(
    options: Mapping[str, Any], *, lower_order: bool = True, tutorial: str | None = None
) -> dict[str, dict[str, Any]]:
    """Those of an agent with a `ScaledIndex` and these further options. `tutorial` names that preset's bonus."""
    scales = ["bonus_scale", "lower_order_scale"][: 1 + lower_order]
    paper = {"delta": 0.05, **dict.fromkeys(scales, 1.0), "regrowth": False, **options}
    presets = {"practical": paper | dict.fromkeys(scales, "auto"), "paper": paper}
    return presets | ({"tutorial": paper | {"bonus": tutorial}} if tutorial else {})


class Index(Struct):
    """The estimate r + p.V' alone. Below, `v` is the planner's table of values, so V' is `v[h + 1]`."""

    model: Counts
    saved = []
    is_local = True
    """Whether a row's value depends on V' only at the successors that it has been seen to have."""

    def __init__(self, model: Counts) -> None:
        self.model = model

    @compiled
    def note(self, agent: ValueAgent, h: int, row: int, reward: float, s_next: int) -> None:
        """A transition has been added to the model."""

    @compiled
    def begin_episode(self, agent: ValueAgent) -> None:
        """Recompute what depends on the time alone."""

    @compiled
    def refresh(self, row: int) -> None:
        """Bring what is cached of this row up to date."""

    @compiled
    def begin_step(self, h: int, v: Floats2) -> None:
        """Recompute what depends on V' alone."""

    @compiled
    def value(self, h: int, row: int, v: Floats2) -> float:
        """Q for a visited row."""
        return self.model.reward[row] + self.model.expect(row, v[h + 1])

    @compiled
    def untried(self, h: int, row: int) -> float:
        """Q for a row with no visits."""
        return math.inf

    @compiled
    def catch_up(self) -> bool:
        """Bring up to date the `Blocks` that `value` reads."""
        return self.model.blocks.catch_up(self.model)

    @compiled
    def holds(self, b: int) -> bool:
        """Whether `value` can now take the rows from 4b on as a block."""
        return self.model.blocks.holds(b)

    @compiled
    def crowded(self, steps: int) -> bool:
        return self.model.full(steps, self.model.longest)

    def make_room(self, steps: int) -> None:
        self.model.enlarge(steps, self.model.longest)


class ScaledIndex(Index):
    """An index with one of an algorithm's formulas, and with the options that all of them take.

    `bonus_scale`, written c, multiplies a whole bonus or radius. `lower_order_scale`, c', also multiplies a bonus's
    lower-order term. With `regrowth`, which is ours and is off by default, so does g = 1 + max(0, ln(t / (M n))), whose
    root multiplies a radius or a bonus of one term. It brings back in time a row that bad luck has buried, and costs
    nothing where a row has had its share of the visits.
    """

    formula: Formula
    log: Formula
    sizes: Sizes
    bonus_scale: float
    lower_order_scale: float
    regrowth: bool
    clock: float
    """t in g: the steps so far, brought up to date each time that they have grown by a quarter."""
    saved = ["clock"]

    g: Floats1
    logs: Floats1
    first_log: float
    """L at n = 1. When it changes, so may every row's."""
    logs_differ: bool
    epoch: int
    stamps: Ints1
    """A row's cache is current if its stamp is the epoch."""

    def __init__(
        self,
        agent: Any,
        model: Counts,
        variants: Mapping[str, Variant],
        bonus: str = "paper",
        delta: float = 0.05,
        bonus_scale: float | str = 1.0,
        lower_order_scale: float | str = 1.0,
        regrowth: bool = False,
    ) -> None:
        super().__init__(model)
        self.formula, self.log, unused = variants[checks.choice("bonus", bonus, variants)]
        self.bonus_scale = multiplier("bonus_scale", bonus_scale, agent.horizon)
        self.lower_order_scale = multiplier("lower_order_scale", lower_order_scale, agent.horizon)
        self.regrowth, self.epoch = checks.flag("regrowth", regrowth), 1
        self.sizes = x = Sizes()
        x.S, x.A, x.H, x.M = agent.n_states, agent.most_actions, agent.horizon, agent.n_available_rows
        x.delta, x.noise_variance = checks.number("delta", delta, 0, 1, strict=True), (2 * agent.noise) ** 2
        x.spread = math.sqrt(1 + 4 * x.noise_variance)
        agent.refuse_unused(*unused, reason=f"bonus={bonus!r} has no such term")
        rows = agent.n_rows
        self.g, self.logs, self.stamps = agent.table(rows), agent.table(rows), agent.table(rows, dtype=np.int64)
        self.setup(agent)

    def setup(self, agent: ValueAgent) -> None:
        """Create a subclass's tables."""

    @compiled
    def revise(self, row: int) -> None:
        """Cache what depends on a row's data, its g and its L, but not on V'."""

    @compiled
    def note(self, agent: ValueAgent, h: int, row: int, reward: float, s_next: int) -> None:
        self.stamps[row] = 0
        if h == 0 and self.regrowth and agent.steps_done > 1.25 * self.clock:
            self.clock, self.epoch = agent.steps_done, self.epoch + 1

    @compiled
    def begin_episode(self, agent: ValueAgent) -> None:
        x = self.sizes
        x.K, x.T, x.k, x.t = agent.budget(), agent.budget() * x.H, agent.episodes_done + 1, max(1, agent.steps_done)
        x.outcomes, first = self.model.n_outcomes, self.log(x, 1.0)
        if first != self.first_log:
            self.first_log, self.epoch = first, self.epoch + 1
            self.logs_differ = self.log(x, 100.0) != first

    @compiled
    def refresh(self, row: int) -> None:
        if self.stamps[row] != self.epoch:
            fair_share, n = self.clock / self.sizes.M, max(self.model.visits[row], 1.0)
            self.g[row] = 1 + math.log(fair_share / n) if n < fair_share else 1.0
            self.logs[row] = self.log(self.sizes, n) if self.logs_differ else self.first_log
            self.stamps[row] = self.epoch
            self.revise(row)

    @compiled
    def describe(self, counts: Counts, h: int, row: int, variance: float = 0.0, doubt: float = 0.0) -> Row:
        x, n, inverse = self.sizes, counts.visits[row], counts.inverse[row]
        rewards = counts.reward[row], maximum(x.noise_variance, counts.reward_scatter[row] * inverse)
        sizes = float(x.H), float(x.S), x.noise_variance, x.spread
        return Row(n, inverse, self.logs[row], float(h), *rewards, variance, doubt, *sizes)

    @compiled
    def width(self, row: int, bonus: Bonus) -> float:
        """A bonus, but for the factor c."""
        leading, lower = bonus.leading, bonus.lower_order
        lower_order = self.lower_order_scale * self.g[row] * lower.size * lower.decay
        return minimum(bonus.cap, leading.size * leading.decay + lower_order)

    @compiled
    def root(self, row: int) -> float:
        """c sqrt(g L / n), of which radii are multiples."""
        return self.bonus_scale * math.sqrt(self.g[row] * self.logs[row] * self.model.inverse[row])


class CountBonus(ScaledIndex):
    """r + p.V' plus a bonus that does not depend on V', so that the decay of each term can be cached."""

    leading_decay: Floats1
    lower_decay: Floats1
    saved = []

    def setup(self, agent: ValueAgent) -> None:
        self.leading_decay, self.lower_decay = agent.table(len(self.g)), agent.table(len(self.g))

    @compiled
    def revise(self, row: int) -> None:
        leading, lower, _ = self.formula(self.describe(self.model, 0, row))
        self.leading_decay[row] = leading.decay * (math.sqrt(self.g[row]) if self.regrowth and not lower.size else 1.0)
        self.lower_decay[row] = self.g[row] * lower.decay

    @compiled
    def bonus(self, h: int, row: int) -> float:
        c, (leading, lower, cap) = self.bonus_scale, self.formula(self.describe(self.model, h, row))
        lower_order = c * self.lower_order_scale * lower.size * self.lower_decay[row]
        return minimum(c * cap if cap < math.inf else cap, c * leading.size * self.leading_decay[row] + lower_order)

    @compiled
    def value(self, h: int, row: int, v: Floats2) -> float:
        return super().value(h, row, v) + self.bonus(h, row)


class BallIndex(ScaledIndex):
    """The best reward and transitions within the `Radii` that `formula(sizes)` gives."""

    maximiser: Maximiser
    roots: Floats1
    reward_factor: float
    ball_factor: float
    saved = []
    is_local = False

    def setup(self, agent: ValueAgent) -> None:
        self.maximiser, self.roots = Maximiser(self.model.width), agent.table(len(self.g))

    @compiled
    def revise(self, row: int) -> None:
        self.roots[row] = self.root(row)

    @compiled
    def begin_episode(self, agent: ValueAgent) -> None:
        super().begin_episode(agent)
        reward, self.ball_factor = self.formula(self.sizes)
        self.reward_factor = self.sizes.spread * reward

    @compiled
    def begin_step(self, h: int, v: Floats2) -> None:
        self.maximiser.find_top(self.model, v[h + 1])

    @compiled
    def best_reward(self, row: int) -> float:
        return self.model.reward[row] + self.reward_factor * self.roots[row]
