"""Measures of how hard a model is to learn, as they appear in regret bounds."""

import math
from dataclasses import dataclass

import numpy as np

from tabular_envs.arrays import Floats, at_step
from tabular_envs.mdp import MDP
from tabular_envs.planning import evaluate, expect_mdp

ROUNDING = 1e-12
"""A gap below this share of the largest |Q*| is taken for a tie."""


@dataclass(frozen=True)
class Hardness:
    """Each measure ranges over all steps, states and available actions, reachable or not.

    Attributes:
        branching: Γ, the largest number of different successors.
        environmental_norm: The largest variance of the reward plus variance of the next state's V*, after Maillard,
            Mann and Mannor (2014). It is a variance, not its root. The endings that play a discount count.
        smallest_gap: The smallest positive V* - Q*; None if every action is optimal.
        span: The largest difference between the V* of two states at one step.
    """

    branching: int
    environmental_norm: float
    smallest_gap: float | None
    span: float


def hardness(mdp: MDP) -> Hardness:
    """Measure `mdp`."""
    expect_mdp(mdp)
    optimal = mdp.optimal
    gaps = mdp.played_gaps[mdp.played_gaps > ROUNDING * abs(mdp.as_played(optimal.played_q)).max()]
    steps = 1 if mdp.horizon == math.inf else mdp.horizon
    return Hardness(
        branching=int(np.diff(mdp.sparse_transitions.indptr).max()),
        environmental_norm=max(_largest_variance(mdp, h) for h in range(steps)),
        smallest_gap=float(gaps.min()) if gaps.size else None,
        span=float(np.ptp(optimal.played_v, axis=-1).max()),
    )


def uniform_value(mdp: MDP) -> float:
    """That of choosing uniformly among the available actions."""
    uniform = np.broadcast_to(mdp.available / mdp.available.sum(-1, keepdims=True), mdp.optimal.q.shape)
    return evaluate(mdp, uniform).value


def _largest_variance(mdp: MDP, h: int) -> float:
    outcomes = mdp.outcomes.at_step(h)

    def variance(values: Floats) -> Floats:
        means = outcomes.per_row(np.add, outcomes.probabilities * values)
        return outcomes.per_row(np.add, outcomes.probabilities * (values - means.take(outcomes.rows())) ** 2)

    total = np.zeros(outcomes.shape)
    if mdp.bernoulli:
        means = outcomes.per_row(np.add, outcomes.probabilities * outcomes.payments(at_step(mdp.base_rewards, h)))
        total += means * (1 - means)
    elif outcomes.rewards is not None:
        total += variance(outcomes.rewards)
    if mdp.noise is not None:
        total += at_step(mdp.noise, h) ** 2
    v = mdp.optimal.played_v
    ahead = v if mdp.horizon == math.inf else v[h + 1] if h + 1 < mdp.horizon else mdp.terminal_values
    if ahead is not None:
        total += variance(np.where(outcomes.terminal, 0.0, ahead[outcomes.next_states]))
    return float(total.max(initial=0, where=at_step(mdp.available, h)))
