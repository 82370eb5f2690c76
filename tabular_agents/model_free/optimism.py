"""What the Q-learners with a bonus share: its constants, and our margin."""

import math
from typing import Any

import numpy as np

from tabular_agents.core.learner import no, yes
from tabular_agents.core.multipliers import multiplier
from tabular_agents.core.options import constant
from tabular_agents.model_free.q_learning import QLearner
from tabular_agents.native.compiler import compiled
from tabular_agents.native.struct import Formula, Indices3
from tabular_envs import checks


def presets_of(*tuned: str, **options: Any) -> dict[str, dict[str, Any]]:
    """Those of a Q-learner with these multipliers besides `bonus_scale`, and these further options."""
    scales = ["bonus_scale", *tuned]
    paper = {"delta": 0.05, **dict.fromkeys(scales, 1.0), **options, "margin_scale": 0.0, "optimistic_visits": 0}
    return {"practical": paper | dict.fromkeys(scales, "auto"), "paper": paper}


class OptimisticQLearner(QLearner):
    """Adds a bonus and, as an option, a margin: a share of what bad luck has cost, lest it bury the best action.

    The papers' bonuses allow for targets that range over H. Scaled down to suit the rewards' noise, they no longer
    cover a transition that decides much of the return. The margin, which no paper has, covers it where it is seen. For
    a value x, which is the target r + V' unless an agent says otherwise, the margin is

        H - h - x                                           in the first n0 visits,
        min(1, c_margin sqrt(H / n)) (r + V_best - x - 1)   after them,

    clipped to [0, H - h]. V_best is the current value of the best next state that (h, s, a) has led to: one stored
    state, which a visit replaces if it finds a better one. A shortfall of up to 1, the range of one reward, is left
    to the rest of the bonus. sqrt(H / n) is the order of the error of an average with step size (H + 1) / (H + n).

    c_margin is the option `margin_scale`, and n0 is `optimistic_visits`. Both are 0 by default. "auto" gives a value
    that suits the agent.
    """

    delta: float
    bonus_scale: float
    spread: float
    """sqrt(1 + 4 noise^2): the range of a bounded reward whose tails are as wide as the noisy one's."""
    log: float
    """L = log(SAT / delta), which is taken between episodes, and only when K has changed."""
    logged_budget: float
    _has_margin: Formula
    margin_scale: float
    margin_width: float
    optimistic_visits: float
    best_next: Indices3
    saved = ["best_next"]

    def set_confidence(self, delta: float, bonus_scale: float | str) -> None:
        self.delta = checks.number("delta", delta, 0, 1, strict=True)
        self.bonus_scale = multiplier("bonus_scale", bonus_scale, self.horizon)
        self.spread = math.hypot(1, 2 * self.noise)

    def set_margin(
        self, margin_scale: float | str, optimistic_visits: int | str, auto: float, auto_visits: int = 20
    ) -> None:
        self.margin_scale = constant("margin_scale", margin_scale, {"auto": auto})
        self.margin_width = self.margin_scale * math.sqrt(self.horizon)
        if not isinstance(optimistic_visits, str):
            optimistic_visits = checks.integer("optimistic_visits", optimistic_visits, 0)
        rules = {"auto": min(self.horizon, auto_visits)}
        self.optimistic_visits = constant("optimistic_visits", optimistic_visits, rules)
        self._has_margin = yes if self.margin_scale or self.optimistic_visits else no
        self.best_next = self.table(self.horizon * self._has_margin(), self.n_states, self.n_actions, dtype=np.uint32)

    def restore(self, arrays: dict[str, Any], prefix: str = "") -> None:
        super().restore(arrays, prefix)
        self._ready = False  # its plan is only a cache

    @compiled
    def plan(self) -> None:
        if self.budget() != self.logged_budget:
            self.logged_budget = self.budget()
            self.log = math.log(self.budget() * self.horizon * self.n_states * self.most_actions) - math.log(self.delta)

    @compiled
    def margin(self, h: int, s: int, a: int, reward: float, s_next: int, n: float, value: float) -> float:
        """Note the n-th transition, and return the margin of `value`."""
        if not self._has_margin():
            return 0.0
        best, found = self.v[h + 1, self.best_next[h, s, a]], self.v[h + 1, s_next]
        if found > best or n == 1:
            self.best_next[h, s, a], best = s_next, found
        if n <= self.optimistic_visits:
            margin = self.horizon - h - value
        else:
            margin = min(1.0, self.margin_width * math.sqrt(1 / n)) * (reward + best - value - 1)
        return min(self.horizon - h, max(0.0, margin))
