"""Scout's index."""

from collections.abc import Sequence

from tabular_agents.maths.planner import Planner, growth_factor
from tabular_agents.maths.rows import highest
from tabular_agents.native.batches import BATCH
from tabular_agents.native.compiler import compiled, subroutine
from tabular_agents.native.elementary import log
from tabular_agents.native.instructions import natural
from tabular_agents.native.lanes import LANES, block, load, maximum, minimum, pack, some, sqrt, total, where
from tabular_agents.native.struct import Bools1, Floats1
from tabular_agents.scout.reward_prior import RewardPrior
from tabular_agents.scout.transition_prior import TransitionPrior
from tabular_envs import checks

INGREDIENTS = ("kin-transitions", "kin-rewards", "neglect", "stakes", "risk", "tails", "staggering", "lazy-planning")
_BYTES_PER_ROW = 1300
_GROWTH = 1.1
"""The factor by which a count, or the time, must grow before anything is recomputed."""


class Scout(Planner):
    """Our own agent, for the least regret with no tuning. It is a heuristic: no theorem covers it.

    It learns from the data how much rows resemble each other. That gives each row a posterior for its reward, of mean r
    and variance u, and pseudo-counts, m in all, to add to its n counts (`RewardPrior`, `TransitionPrior`). Then

        Q = r + p.V' + sqrt(level (0.7 u + 1.5 Var V' / (n + m + 1) + 3.5 risk / (n + 1)^2)) + tails
        level = 0.2 + 0.14 l + 0.03 l^2 + 2 min(1, 2w) max(0, ln(1 + N / n) - 2),    l = ln(1 + neglect / n)

    `neglect` is the mean count of the state's actions plus that of all rows, so a bonus grows while other rows are
    played. N counts the state's visits and w is their share of all steps, so it grows further where much is at stake.
    `risk` is the Var V' that is typical of this step's random rows: it stands in for a variance that a few equal
    samples cannot show. The tails are shares, of order l / n to l^2 / n, of the distances to the largest reward and to
    the best state. An untried row gets both in full.

    In a stationary model a row with few visits gets its bonus at only some of the steps, drawn at random, so that one
    episode tries many rows instead of repeating one. Scout replans only when a count or the time has grown by a tenth,
    or by the factor `replan`. It refits its priors when the time has grown by a tenth, and either by a quarter of the
    number of rows or twofold.

    `without` lists ingredients to leave out. It serves the ablation; nothing here needs setting.
    """

    ranks_blocks = True
    presets = {"practical": {"without": ()}, "paper": {"without": ()}}

    moves: TransitionPrior
    pays: RewardPrior
    seen: Bools1
    replan_at: float
    refit_at: float

    # The ingredients.
    heeds_neglect: bool
    stakes_weight: float
    risk_weight: float
    tail_weight: float
    staggered: bool
    growth: float

    # By row.
    mean_reward: Floats1
    reward_doubt: Floats1
    believed_at: Floats1
    due: Floats1
    inverse_count: Floats1
    """1 / (n + m)."""
    alone: Floats1
    """1 / (n + 1)."""
    together: Floats1
    """1 / (n + m + 1)."""
    state_visits: Floats1
    """N."""
    level: Floats1
    reward_tail: Floats1
    state_tail: Floats1

    # Of V': its maximum, and its mean and variance over the states seen so far.
    top: float
    average: float
    variance: float
    shares: Floats1
    """Each state's weight in that mean."""

    coins: Floats1
    own_variances: Floats1
    """By pair, at the step that is being planned."""
    some_rest: bool

    risks: Floats1
    """By step, from the previous plan: the mean of the rows' Var V', each weighted by itself."""

    saved = [
        *("moves", "pays", "seen", "replan_at", "refit_at", "mean_reward", "reward_doubt", "believed_at", "due"),
        "risks",
    ]

    def setup(self, without: Sequence[str]) -> None:
        names = [without] if isinstance(without, str) else without
        uses = set(INGREDIENTS) - {checks.choice("ingredient", name, INGREDIENTS) for name in names}
        self.heeds_neglect, self.risk_weight = "neglect" in uses, 3.5 * ("risk" in uses)
        self.stakes_weight = 2.0 * ("stakes" in uses)
        self.tail_weight, self.growth = float("tails" in uses), growth_factor(self.options.get("replan", _GROWTH))
        if "lazy-planning" not in uses:
            self.refuse_unused("replan", reason="without lazy planning it plans in every episode")
            self.growth = 1.0
        self.staggered = "staggering" in uses and not self.problem.step_dependent
        self.create_model()
        self._spares = False  # an untried row may rest
        self._keeps_plans = False  # the time counts too
        self.reserve("its priors", _BYTES_PER_ROW * self.n_rows)
        self.moves = TransitionPrior(self.n_states, self.n_actions, self.n_rows, "kin-transitions" in uses)
        self.pays = RewardPrior(self.n_states, self.n_actions, self.n_rows, self.noise, "kin-rewards" in uses)
        self.seen, self.risks = self.table(self.n_states + 1, dtype=bool), self.table(self.horizon)
        self.mean_reward, self.reward_doubt, self.believed_at, self.due = (self.table(self.n_rows) for _ in range(4))
        pairs = self.n_states * self.n_actions
        self.coins, self.own_variances = (self.table(-(-pairs // BATCH) * BATCH) for _ in range(2))
        self.inverse_count, self.alone, self.together = (self.table(self.n_rows) for _ in range(3))
        self.state_visits, self.level, self.reward_tail, self.state_tail = (self.table(self.n_rows) for _ in range(4))
        self.shares = self.table(self.v.shape[1])

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        row = self.row(h, s, a)
        super().update(h, s, a, reward, s_next)
        self.seen[s] = self.seen[s_next] = True
        if self.model.visits[row] >= self.due[row]:
            self.replan_at = 0.0

    @compiled
    def plan(self) -> None:
        if self.steps_done >= self.replan_at:
            super().plan()
            self.replan_at = self.steps_done * self.growth

    @subroutine
    def begin_episode(self) -> None:
        refit = self.steps_done >= self.refit_at
        if refit:
            self.moves.fit(self.model)
            self.pays.fit(self.model)
            self.refit_at = max(self.steps_done * _GROWTH, min(2 * self.steps_done, self.steps_done + self.n_rows / 4))
        self.moves.named.blocks.catch_up(self.moves.named)
        self._weigh_states()
        self._weigh_rows(refit)

    @compiled
    def _weigh_states(self) -> None:
        n_seen = 0
        for s in range(len(self.seen)):
            n_seen += self.seen[s]
        for s in range(len(self.seen)):
            self.shares[s] = self.seen[s] / max(n_seen, 1)

    @compiled
    def _weigh_rows(self, refit: bool) -> None:
        visits, self.some_rest = self.model.visits, False
        for step in range(self.horizon if self.row_stride else 1):
            for s in range(self.n_states):
                first, here = self.row(step, s, 0), 0.0
                for row in range(first, first + self.n_actions):
                    here += visits[row]
                neglect = here / self.n_available(step, s) + self.steps_done / self.n_available_rows
                for a in range(self.n_actions):
                    self.level[first + a], self.state_visits[first + a] = neglect, here
                    if self.can_play(step, s, a):
                        self._believe(first + a, refit)
        whole = self.n_rows // LANES * LANES
        for first in range(0, whole, LANES):
            self._set_optimism(block(first))
        for row in range(whole, self.n_rows):
            self._set_optimism(row)

    @compiled
    def _believe(self, row: int, refit: bool) -> None:
        n = self.model.visits[row]
        if refit or n != self.believed_at[row]:
            self.mean_reward[row], self.reward_doubt[row] = self.pays.belief(self.model, row)
            self.believed_at[row], self.due[row] = n, n * self.growth
        self.some_rest |= self.staggered & (n < 5)

    @compiled
    def _set_optimism(self, row: int) -> None:
        """`level` holds the row's neglect so far."""
        n, borrowed = self.model.visits[row], self.moves.strength[row]
        self.inverse_count[row] = 1 / (n + borrowed)
        if not some(n > 0):
            return
        self.alone[row], self.together[row], n = 1 / (n + 1), 1 / (n + borrowed + 1), maximum(n, 1.0)
        neglect = self.level[row] / n if self.heeds_neglect else 10.0
        x = log(1 + neglect)
        self.level[row] = 0.2 + (0.14 + 0.03 * x) * x + self._stakes(self.state_visits[row], n)
        # Each tail is a number of imaginary samples at its ceiling. There are fewer where the world has proved regular.
        x = log(1 + 1.6 * self.pays.dispersion * neglect)
        rich = self.tail_weight * (0.15 + 0.045 * self.pays.noisiness * x) * x
        far = self.tail_weight * 0.05 * log(1 + 0.1 * minimum(self.moves.diffuse[row], 1.0) * neglect)
        self.reward_tail[row], self.state_tail[row] = rich / (n + rich), far / (n + 2 * borrowed + far)

    @compiled
    def _stakes(self, N: float, n: float) -> float:
        weight = self.stakes_weight * minimum(1.0, N * (2 / max(self.steps_done, 1)))
        return weight * maximum(0.0, log(1 + N / n) - 2)

    @compiled
    def catch_up(self) -> bool:
        return self.steps_done < self.replan_at or super().catch_up()

    @compiled
    def holds_block(self, b: int) -> bool:
        return super().holds_block(b) and self.moves.named.blocks.holds(b)

    @compiled
    def _pass_backward(self) -> None:
        super()._pass_backward()
        self._note_risk(0)

    @compiled
    def _note_risk(self, h: int) -> None:
        first = second = pack(0.0, 0.0, 0.0, 0.0)
        for pair in range(0, len(self.own_variances), LANES):
            variances, self.own_variances[block(pair)] = load(self.own_variances, pair), 0.0
            first, second = first + variances, second + variances * variances
        self.risks[h] = total(second) / (total(first) + 1e-12)

    @compiled
    def begin_step(self, h: int) -> None:
        if h + 1 < self.horizon:
            self._note_risk(h + 1)
        if self.some_rest:
            self.rng.fill_coarse(self.coins)
        v, first = self.v[h + 1], pack(0.0, 0.0, 0.0, 0.0)
        second = first
        for s in range(0, len(v), LANES):
            weighted = load(self.shares, s) * load(v, s)
            first, second = first + weighted, second + weighted * load(v, s)
        self.top, self.average = highest(v, 0, self.model.n_outcomes), total(first)
        self.variance = max(0.0, total(second) - self.average**2)

    @compiled
    def rank(self, h: int, row: int) -> float:
        """Moments are taken about the average of V', which is the mean of the diffuse pseudo-counts."""
        v, r, n = self.v[h + 1], self.mean_reward[row], self.model.visits[row]
        own, named = self.model.moments(row, v, self.average), self.moves.named.moments(row, v, self.average)
        shift = (own[0] + named[0]) * self.inverse_count[row]
        mean, optimistic = self.average + shift, 1.0 + self.top
        if some(n > 0):
            squares = own[1] + named[1] + self.moves.diffuse[row] * self.variance
            doubt = self._doubt(h, row, maximum(0.0, squares * self.inverse_count[row] - shift * shift))
            tails = self.reward_tail[row] * (1 - r) + self.state_tail[row] * (self.top - mean)
            optimistic = where(n > 0, r + mean + sqrt(self.level[row] * doubt) + tails, optimistic)
            scatter = maximum(0.0, own[1] + shift * (n * shift - 2 * own[0]))
            self.own_variances[natural(row - h * self.row_stride)] = where(n >= 5, scatter * self.alone[row], 0.0)
        return where(self._rests(h, row), r + mean, optimistic)

    @compiled
    def _doubt(self, h: int, row: int, variance: float) -> float:
        unseen = self.risk_weight * self.risks[h] * self.alone[row] ** 2
        return 0.7 * self.reward_doubt[row] + unseen + 1.5 * self.together[row] * variance

    @compiled
    def _rests(self, h: int, row: int) -> bool:
        """Whether a row goes without its bonus at this step: half the time at first, and never from five visits on."""
        chance = 0.5 - 0.1 * self.model.visits[row] if self.some_rest else 0.0
        return self.coins[natural(row - h * self.row_stride)] < chance
