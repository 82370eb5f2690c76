"""UCB-Q that rarely switches its policy."""

import math
from typing import Any

from tabular_agents.model_free.stored_policy import StoredPolicy
from tabular_agents.model_free.ucb_q_bernstein import UCBQBernstein
from tabular_agents.model_free.ucb_q_hoeffding import UCBQHoeffding
from tabular_agents.native.compiler import compiled
from tabular_agents.native.struct import Floats3, Formula
from tabular_envs import checks


class UCB2Q(StoredPolicy, UCBQBernstein):
    """Learns as UCB-Q does, but changes its action in (h, s) only when the played action's count hits a trigger.

    Bai, Xie, Jiang and Wang (2019), "Provably efficient Q-learning with low switching cost", arXiv:1905.12849.
    With eta = 1 / (2H(H + 1)) and tau(j) = ceil((1 + eta)^j), the triggers are every count up to tau(j0), and then
    each tau(j). j0 is the first j at which (1 + eta)^j reaches 10 H^2. There are O(H^3 SA log K) switches.

    The update and the triggers were checked against the authors' poster, and eta against the account of Zhang, Zhou and
    Ji (2020). j0 is from recall.

    Args:
        bonus: "hoeffding", "bernstein" or "simplified".
        delta, bonus_scale, margin_scale, optimistic_visits: As in `UCBQHoeffding` or `UCBQBernstein`.
        lower_order_scale, variance_floor: As in `UCBQBernstein`. The other bonuses have no such terms.

    Differs from the paper as those two agents do. It stores the greedy action, and not a delayed copy of Q.
    """

    presets = {name: {"bonus": "hoeffding", **options} for name, options in UCBQBernstein.presets.items()}

    update_q: Formula
    """The `update` of one of the two UCB-Q agents."""
    step_bonus: Formula
    growth: float
    first_sparse_trigger: float
    next_trigger: Floats3
    """(1 + eta)^j, for the first j >= j0 whose trigger is still to come."""
    saved = ["next_trigger"]

    def setup(  # type: ignore[override]
        self, bonus: str, lower_order_scale: float | str, variance_floor: float | str, **options: Any
    ) -> None:
        self.next_trigger = self.cell_table()
        if checks.choice("bonus", bonus, ["hoeffding", "bernstein", "simplified"]) == "bernstein":
            super().setup(lower_order_scale=lower_order_scale, variance_floor=variance_floor, **options)
            self.update_q, self.step_bonus = UCBQBernstein.update, UCBQHoeffding._hoeffding  # the second is not used
        else:
            self.refuse_unused("lower_order_scale", "variance_floor", reason="only bonus='bernstein' has such a term")
            UCBQHoeffding.setup(self, bonus, **options)  # type: ignore[arg-type]
            self.update_q = UCBQHoeffding.update
            self.target_sum = self.target_squares = self.beta = self.table(0, 0, 0)
        self.growth = 1 + 1 / (2 * self.horizon * (self.horizon + 1))
        self.first_sparse_trigger = self.growth ** math.ceil(math.log(10 * self.horizon**2, self.growth))
        self.next_trigger[...] = self.first_sparse_trigger
        self.commit_at_random()

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        self.update_q(self, h, s, a, reward, s_next)
        if self.is_trigger(h, s, a):
            self.commit(h, s)

    @compiled
    def is_trigger(self, h: int, s: int, a: int) -> bool:
        """Whether the count has just hit a trigger, which is then used up."""
        n = self.visits[h, s, a]
        if n < self.next_trigger[h, s, a]:
            return n < self.first_sparse_trigger
        self.next_trigger[h, s, a] *= self.growth
        return True
