"""Randomised Q-learning in stages."""

import math

from tabular_agents.core.multipliers import multiplier
from tabular_agents.model_free.ensemble import EnsembleQLearner
from tabular_agents.model_free.q_learning import mix
from tabular_agents.native.compiler import compiled
from tabular_agents.native.struct import Floats3
from tabular_envs import checks

_NOMINAL_BUDGET = 10**6


class StagedRandQL(EnsembleQLearner):
    """The form of RandQL that has a regret bound: the ensemble starts afresh in each stage, and sets Q at its end.

    Tiapkin et al. (2023), "Model-free posterior sampling via learning rate randomization", arXiv:2310.18186. Stage k
    has floor(H (1 + 1/H)^k) visits. After m of them, the step size is w ~ Beta(1 / kappa, (m + n0) / kappa).

    The step size, the stages and the theorem's constants are from recall and were not checked against the paper. The
    authors' code differs: its step size has 1 + kappa n0 for n0, its Q never rises, and every visit ends a stage.

    Args:
        ensemble_size: J. "theorem" is ceil(12.1 log(2SAHK / delta)).
        inflation: kappa. "theorem" is 2 (log(8SAH / delta) + 3 log(e pi (2K + 1))).
        prior_count: n0. "theorem" is ceil(kappa (15331 + log(K) / log(17/16))).
        prior_reward: r0. The prior value is r0 (H - h).
        delta: The probability of failure in the theorem's constants. Without `episodes`, they take K = 1,000,000.

    By default kappa and n0 are tuned, which voids the guarantee. J is 10 and r0 is 1, as in the authors' code.

    Differs from the paper, as we recall it: the prior is that of the authors' code, where the paper starts from the
    known reward. Unbounded noise raises the prior by two of its deviations. Ties are broken at random.
    """

    presets = {
        "practical": {
            "ensemble_size": 10,
            "inflation": "auto",
            "prior_count": "auto",
            "prior_reward": 1.0,
            "delta": 0.05,
        },
        "paper": {
            "ensemble_size": "theorem",
            "inflation": "theorem",
            "prior_count": "theorem",
            "prior_reward": 2.0,
            "delta": 0.05,
        },
    }

    stage_length: Floats3
    """H (1 + 1/H)^k, not yet rounded down."""
    stage_visits: Floats3

    def setup(
        self,
        ensemble_size: int | str,
        inflation: float | str,
        prior_count: float | str,
        prior_reward: float,
        delta: float,
    ) -> None:
        k, H = self.planned_episodes or _NOMINAL_BUDGET, self.horizon
        log = math.log(self.n_states * self.most_actions * self.horizon)
        log -= math.log(checks.number("delta", delta, 0, 1, strict=True))
        kappa = 2 * (log + math.log(8) + 3 * math.log(math.e * math.pi * (2 * k + 1)))
        self.inflation = multiplier("inflation", kappa if inflation == "theorem" else inflation, H, strict=True)
        n0 = math.ceil(self.inflation * (15331 + math.log(k, 17 / 16)))
        self.prior_count = multiplier("prior_count", n0 if prior_count == "theorem" else prior_count, H, strict=True)
        if "theorem" not in (ensemble_size, inflation):
            self.refuse_unused("delta", reason="it enters only the theorem's ensemble_size and inflation")
        if ensemble_size == "theorem":
            ensemble_size = math.ceil(12.1 * (log + math.log(2 * k)))
        size = checks.integer("ensemble_size", ensemble_size)

        self.stage_length, self.stage_visits = self.cell_table(), self.cell_table()
        self.create_ensemble(size, prior_reward)
        self.stage_length[...] = self.horizon

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        self.visit(h, s, a)
        m, target, members = self.stage_visits[h, s, a], reward + self.v[h + 1, s_next], self.ensemble[h, s, a]
        for j in range(len(members)):
            w = self.beta(1 / self.inflation, (m + self.prior_count) / self.inflation)
            members[j] = mix(members[j], target, w)
        self.stage_visits[h, s, a] = m + 1
        if m + 1 == math.floor(self.stage_length[h, s, a]):
            self.q[h, s, a] = self.best_member(h, s, a)
            self.v[h, s] = self.best_value(h, s)
            for j in range(len(members)):
                members[j] = self.prior[h]
            self.stage_visits[h, s, a] = 0
            self.stage_length[h, s, a] += self.stage_length[h, s, a] / self.horizon
