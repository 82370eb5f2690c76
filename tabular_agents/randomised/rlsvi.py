"""Randomised least-squares value iteration."""

from math import inf, log
from typing import Any

from tabular_agents.maths.elimination import EliminatingPlanner
from tabular_agents.maths.formulas import ONE_TERM, Bonus, Row, Sizes, Term, Variant, product, tutorial_log
from tabular_agents.maths.index import CountBonus, presets_of
from tabular_agents.native.compiler import compiled, formula
from tabular_agents.native.instructions import flat, natural
from tabular_agents.native.lanes import maximum, sqrt
from tabular_agents.native.struct import Floats2, Size


@formula
def russo_log(x: Sizes, n: float) -> float:
    return log(2.0 * x.H * x.S * x.A * x.k)


@formula
def russo(x: Row) -> Bonus:
    """Russo (2019)."""
    return product(x.spread * sqrt(x.S * x.H**3 / 2), sqrt(x.L / (x.n + 1)))


@formula
def simplified(x: Row) -> Bonus:
    """From the code of Tiapkin et al.'s (2022) experiments."""
    return Bonus(Term(x.spread, 1 / sqrt(x.n + 1)), Term(x.H - x.h, 1 / (x.n + 1)), inf)


@formula
def tutorial_1(x: Row) -> Bonus:
    return product(x.spread * sqrt((x.H - x.h) ** 3 * x.S) / 4, sqrt(x.L / maximum(1.0, x.n)))


@formula
def tutorial_2(x: Row) -> Bonus:
    return product(x.spread * (x.H - x.h) / 4, sqrt(x.L / maximum(1.0, x.n)))


@formula
def tutorial_3(x: Row) -> Bonus:
    return product(x.spread / 4, sqrt(x.L / maximum(1.0, x.n)))


NOISES = {
    "paper": Variant(russo, russo_log, (*ONE_TERM, "delta")),
    "simplified": Variant(simplified, unused=("delta",)),
    "tutorial-1": Variant(tutorial_1, tutorial_log, ONE_TERM),
    "tutorial-2": Variant(tutorial_2, tutorial_log, ONE_TERM),
    "tutorial-3": Variant(tutorial_3, tutorial_log, ONE_TERM),
}


class NoiseIndex(CountBonus):
    normals: Floats2
    """This episode's draws, by step and pair."""
    row_stride: Size
    saved = ["normals"]

    def setup(self, agent: Any) -> None:
        super().setup(agent)
        self.normals, self.row_stride = agent.table(agent.horizon, agent.n_states * agent.n_actions), agent.row_stride

    @compiled
    def bonus(self, h: int, row: int) -> float:
        return super().bonus(h, row) * self.normals[h][natural(row - h * self.row_stride)]

    @compiled
    def untried(self, h: int, row: int) -> float:
        return self.bonus(h, row)


class RLSVI(EliminatingPlanner):
    """Value iteration with fresh Gaussian noise in every backup (Osband, Van Roy and Wen 2016; tabular: Russo 2019).

        Q = r + p.V' + sigma N(0, 1), with no clipping, and r = p = 0 for an unvisited row

    The option `bonus` takes sigma from `NOISES`.

    Differs from the paper: on a stationary model the counts of all steps are pooled, unless step_dependent=True. sigma
    was checked against a summary of the paper. The unvisited rows and the lack of clipping are from recall.

    By default the formula has tuned multipliers (see `ScaledIndex`), which void any guarantee.
    """

    presets = presets_of({"bonus": "paper"}, tutorial="tutorial-1")

    undrawn: int
    """The number of steps that still lack this episode's noise."""
    saved = []

    def setup(self, **options: Any) -> None:
        self.create_model(clipped=False)
        self.index_rule = NoiseIndex(self, self.model, NOISES, **options)

    @compiled
    def _pass_backward(self) -> None:
        self.undrawn = self.horizon
        super()._pass_backward()

    @compiled
    def begin_step(self, h: int) -> None:
        """Draw the noise a few steps at a time, so that it is still in the processor's cache when it is read."""
        rule: Any = self.index_rule
        if h < self.undrawn:
            pairs = self.n_states * self.n_actions
            self.undrawn = max(0, h - 2048 // pairs)
            self.rng.fill_normal(flat(rule.normals)[self.undrawn * pairs : (h + 1) * pairs])
