"""The base of the agents that explore by random step sizes."""

import math

from tabular_agents.model_free.q_learning import QLearner
from tabular_agents.native.compiler import compiled
from tabular_agents.native.struct import Floats1, Floats4
from tabular_envs import checks


class EnsembleQLearner(QLearner):
    """Each (h, s, a) keeps J estimates, which start at an optimistic prior. Q is the largest."""

    inflation: float
    prior_count: float
    prior: Floats1
    """For each step, r0 (H - h), plus two deviations of any unbounded noise."""
    ensemble: Floats4
    saved = ["ensemble"]
    draws_to_learn = True

    def create_ensemble(self, size: int, prior_reward: float) -> None:
        """Create `q`, `v` and the ensemble, at the prior."""
        prior_reward = checks.number("prior_reward", prior_reward, 0, strict=True)
        self.create_values()
        self.ensemble, self.prior = self.table(*self.q.shape, size), self.table(self.horizon)
        self.prior[:] = [prior_reward * (self.horizon - h) + 2 * self.noise for h in range(self.horizon)]
        for table in (self.q, self.v, self.ensemble):
            table[: self.horizon, : self.n_states].T[...] = self.prior

    @compiled
    def beta(self, a: float, b: float) -> float:
        """A Beta draw. With a shape of 1, inverting the CDF beats two gamma draws."""
        if a == 1:
            return 1 - math.exp(math.log(self.rng.random()) / b)
        if b == 1:
            return math.exp(math.log(self.rng.random()) / a)
        return self.rng.beta(a, b)

    @compiled
    def best_member(self, h: int, s: int, a: int) -> float:
        members = self.ensemble[h, s, a]
        best = members[0]
        for j in range(1, len(members)):
            best = max(best, members[j])
        return best
