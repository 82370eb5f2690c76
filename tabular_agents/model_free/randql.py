"""Randomised Q-learning."""

from tabular_agents.core.multipliers import multiplier
from tabular_agents.core.values import latest, smaller
from tabular_agents.model_free.ensemble import EnsembleQLearner
from tabular_agents.model_free.q_learning import mix
from tabular_agents.native.compiler import compiled
from tabular_agents.native.struct import Formula
from tabular_envs import checks


class RandQL(EnsembleQLearner):
    """Q-learning without a bonus: Q is the largest of J estimates, each learnt with its own random step sizes.

    Tiapkin et al. (2023), "Model-free posterior sampling via learning rate randomization", arXiv:2310.18186. With
    m = n + kappa n0, each estimate takes a step of size w ~ Beta((H + 1) / kappa, m / kappa) toward a mixture of the
    target and the prior, in which the target has the weight z ~ Beta(m, n0). It has no regret bound.

    The draws and the "paper" preset, which holds the constants of the authors' experiments, were checked against
    their code. Nothing was checked against the paper itself.

    Args:
        ensemble_size: J.
        inflation: kappa, which widens the ensemble. The default is tuned. "H+1" is another choice.
        prior_count: n0. The default is tuned. "1/S" is one over the number of states.
        prior_reward: r0. The prior value is r0 (H - h).
        monotone: Whether Q keeps its running minimum, as it does in the authors' code.

    Differs from the paper, as we recall it: the draws are the code's, where the paper writes Beta(H, n) and
    Beta(n, n0), and so is the prior, where the paper starts from the known reward. Differs from the code: by default Q
    may rise, as we recall that it may in the paper. Unbounded noise raises the prior by two of its deviations.
    """

    presets = {
        "practical": {
            "ensemble_size": 10,
            "inflation": "auto",
            "prior_count": "auto",
            "prior_reward": 1.0,
            "monotone": False,
        },
        "paper": {"ensemble_size": 10, "inflation": 1.0, "prior_count": "1/S", "prior_reward": 1.0, "monotone": False},
    }

    keep: Formula
    """Q, from the best estimate and the Q before."""

    def setup(
        self, ensemble_size: int, inflation: float | str, prior_count: float | str, prior_reward: float, monotone: bool
    ) -> None:
        H = self.horizon
        self.inflation = multiplier("inflation", H + 1 if inflation == "H+1" else inflation, H, strict=True)
        prior_count = 1 / self.n_states if prior_count == "1/S" else prior_count
        self.prior_count = multiplier("prior_count", prior_count, H, strict=True)
        self.keep = smaller if checks.flag("monotone", monotone) else latest
        self.create_ensemble(checks.integer("ensemble_size", ensemble_size), prior_reward)

    @compiled
    def update(self, h: int, s: int, a: int, reward: float, s_next: int) -> None:
        m = self.visit(h, s, a) + self.inflation * self.prior_count
        target, members = reward + self.v[h + 1, s_next], self.ensemble[h, s, a]
        for j in range(len(members)):
            z = self.beta(m, self.prior_count)
            w = self.beta((self.horizon + 1) / self.inflation, m / self.inflation)
            members[j] = mix(members[j], mix(self.prior[h], target, z), w)
        self.q[h, s, a] = self.keep(self.best_member(h, s, a), self.q[h, s, a])
        self.v[h, s] = self.best_value(h, s)
