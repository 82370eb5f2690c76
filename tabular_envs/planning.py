"""The values of a user's model and policy, both checked first."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tabular_envs import arrays, induction
from tabular_envs.arrays import frozen
from tabular_envs.induction import Solution
from tabular_envs.mdp import MDP


def solve(mdp: MDP) -> Solution:
    """The optimal values and an optimal policy."""
    expect_mdp(mdp)
    return induction.solve(mdp)


def evaluate(mdp: MDP, policy: ArrayLike) -> Solution:
    """The values of a policy given as actions `[h, s]` or as probabilities `[h, s, a]`."""
    expect_mdp(mdp)
    return induction.evaluate(mdp, checked_policy(policy, (mdp.horizon, mdp.n_states, mdp.n_actions)))


def checked_policy(policy: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    """A read-only table of actions `[h, s]` or of probabilities `[h, s, a]`, for a model of that (H, S, A)."""
    table = arrays.numeric("policy", policy)
    if table.shape == shape:
        return frozen(arrays.distributions("policy", table, shape))
    if table.shape != shape[:2]:
        raise ValueError(
            f"policy must be actions of shape {shape[:2]} or probabilities of shape {shape}, not {table.shape}"
        )
    valid = (table >= 0) & (table < shape[2]) & (table == np.floor(table))
    arrays.require("policy", table, valid, f"an action in 0..{shape[2] - 1}")
    return frozen(table.astype(np.intp))


def expect_mdp(mdp: MDP) -> None:
    if not isinstance(mdp, MDP):
        raise TypeError(f"expected an MDP, not {type(mdp).__name__}: mdp_of(env) gives the model of an environment")
