"""The terms in which the model-based algorithms' formulas are written, and the formulas that several of them share.

Rounding decides between actions that tie on paper, so regrouping a product changes an agent's recorded behaviour.
"""

import math
from collections.abc import Callable
from math import log
from typing import Any, NamedTuple

from tabular_agents.native.compiler import formula
from tabular_agents.native.lanes import sqrt
from tabular_agents.native.struct import Size, Struct


class Sizes(Struct):
    """The problem and the time, by the papers' letters."""

    S: Size
    A: Size
    """The most actions that are available in one state."""
    H: Size
    M: Size
    """The number of available rows: with no masks SA, or SAH if steps are kept apart."""
    outcomes: int
    """S, plus one if an episode may end."""
    K: float
    """The planned number of episodes or, failing that, the current one's."""
    T: float
    """KH."""
    k: int
    """The current episode, counted from 1."""
    t: int
    """The steps so far, and at least 1."""
    delta: float
    noise_variance: float
    """That of twice the declared noise: with no margin, one unlucky Gaussian draw can bury a good action for ever."""
    spread: float
    """How much wider than for rewards in [0, 1] a reward's radius is, given that noise. Without it, 1."""


class Row(NamedTuple):
    """What a bonus may depend on: the data of one (s, a) at step h, and some of the `Sizes`."""

    n: float
    """The visits."""
    inverse: float
    """1 / n."""
    L: float
    """The value of the variant's logarithm."""
    h: float
    reward: float
    reward_variance: float
    """The sample variance, but no less than `noise_variance`."""
    variance: float
    """Of the next step's values V', under the estimated transitions p."""
    doubt: float
    """The algorithm's own measure of how wrong V' may be at the row's successors, if it has one."""
    H: float
    S: float
    noise_variance: float
    spread: float


class Term(NamedTuple):
    """A product of two factors. The second falls with n, and does not depend on the step except through V'."""

    size: float
    decay: float


class Bonus(NamedTuple):
    """Stands for min(cap, leading + lower_order). The terms are kept apart, since each has a multiplier of its own."""

    leading: Term
    lower_order: Term
    cap: float


class Radii(NamedTuple):
    """Of the confidence sets for a row's mean reward and for its transitions, as multiples of sqrt(L / n)."""

    reward: float
    transitions: float


@formula
def product(size: float, decay: float) -> Bonus:
    """A bonus of one term."""
    return Bonus(Term(size, decay), Term(0.0, 0.0), math.inf)


@formula
def terms(leading: float, lower_order: float) -> Bonus:
    """A bonus whose terms do not factor."""
    return Bonus(Term(1.0, leading), Term(1.0, lower_order), math.inf)


@formula
def no_log(x: Sizes, n: float) -> float:
    return 1.0


@formula
def tutorial_log(x: Sizes, n: float) -> float:
    """The logarithm in all the constants of Ghavamzadeh, Lazaric and Pirotta's tutorial (AAAI 2020)."""
    return log(x.S * x.A * n) - log(x.delta)


@formula
def union_log(events: float, x: Sizes) -> float:
    """ln(events M T / delta), as a difference so that no tiny delta can overflow."""
    return log(events * x.M * x.T) - log(x.delta)


@formula
def iterated_log(n: float) -> float:
    """ln ln max(e, n), the price of a bound that holds for all n at once."""
    return log(log(n)) if n > math.e else 0.0


@formula
def practical_bernstein(x: Row) -> Bonus:
    """The bonus in Tiapkin et al.'s (2022) experiments. It has no guarantee."""
    leading = Term(1.0, sqrt((x.variance + x.reward_variance) * x.inverse))
    return Bonus(leading, Term(x.H - x.h, x.inverse), cap=(x.H - x.h) * x.spread)


@formula
def simplified(x: Row) -> Bonus:
    """The bonus that all agents share in Ménard et al.'s (2021) experiments. It has no guarantee."""
    return Bonus(Term(x.spread, sqrt(x.inverse)), Term(x.H - x.h, x.inverse), cap=(x.H - x.h) * x.spread)


class Variant(NamedTuple):
    """One value of the option `bonus`: a formula, the logarithm that it calls L, and the options that do not enter."""

    formula: Callable[..., Any]
    log: Callable[[Sizes, float], float] = no_log
    unused: tuple[str, ...] = ()


SIMPLIFIED = Variant(simplified, unused=("delta",))

ONE_TERM = ("lower_order_scale",)
"""The options that a bonus with no lower-order term leaves unused."""
