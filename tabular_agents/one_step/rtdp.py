"""Real-time dynamic programming."""

import numpy as np
from scipy import sparse

from tabular_agents.core.agent import rescaled
from tabular_agents.maths.rows import Rows
from tabular_agents.native.compiler import compiled
from tabular_agents.native.struct import Floats2
from tabular_agents.one_step.lookahead import Lookahead
from tabular_envs.stack import inspect_stack


class RTDP(Lookahead):
    """One-step lookahead on the true model (Barto, Bradtke and Singh 1995; finite-horizon form of Efroni et al. 2019).

        Q = r + P.V',    V_h(s) = max Q at the visited state

    It is a planner, not a learner: its regret is the cost of not making a backward pass.
    """

    kernel: Rows
    row_stride: int
    mean_rewards: Floats2

    def setup(self) -> None:
        stack = inspect_stack(self.env, self.horizon)
        if stack.mdp is None:
            raise ValueError(f"rtdp plans on a known model, and this environment has none: {stack.refusal}")
        self.create_values()
        self.create_lookahead()
        going_on, pairs = stack.mdp.continuation, self.n_states * self.n_actions
        ending = 1 - going_on.sum(axis=1)
        outcomes = sparse.hstack([going_on, sparse.csr_array(np.where(ending > 1e-12, ending, 0)[:, None])], "csr")
        self.kernel = Rows.from_sparse(outcomes, self.v.shape[1])
        self.row_stride = pairs if going_on.shape[0] > pairs else 0
        self.mean_rewards = rescaled(stack.mdp.rewards.reshape(-1, pairs), self.reward_low, self.reward_width)

    @compiled
    def begin_episode(self) -> None:
        pass

    @compiled
    def begin_step(self, h: int) -> None:
        pass

    @compiled
    def score(self, h: int, s: int) -> None:
        rewards = self.mean_rewards[min(h, len(self.mean_rewards) - 1)]
        for a in range(self.n_actions):
            pair = s * self.n_actions + a
            self.q[h, s, a] = rewards[pair] + self.kernel.dot(h * self.row_stride + pair, self.v[h + 1])
