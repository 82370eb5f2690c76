"""A model from the rules of a game."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tabular_envs.mdp import MDP
from tabular_envs.outcomes import Outcomes

END = None
"""In place of a next state: the episode is over."""


class Outcome(NamedTuple):
    chance: float
    state: Hashable
    reward: float = 0.0


def from_rules(
    rule: Callable[..., Iterable[Outcome]],
    states: Sequence[Hashable],
    n_actions: int,
    horizon: int,
    start: Mapping[Any, float],
    *,
    by_step: bool = False,
    **options: Any,
) -> MDP:
    """`rule(state, action)`, or `rule(h, state, action)` if `by_step`, gives no outcome for an unavailable action."""
    number, shape = {state: s for s, state in enumerate(states)}, (*[horizon] * by_step, len(states), n_actions)
    entries = [
        (row, s if x.state is END else number[x.state], x.chance, x.reward, x.state is END)
        for row, (*h, s, a) in enumerate(np.ndindex(shape))
        for x in rule(*h, states[s], a)
    ]
    rows, next_states, chances, rewards, endings = zip(*entries, strict=True)
    available = np.isin(np.arange(math.prod(shape)), rows).reshape(shape)
    outcomes = Outcomes.from_entries(shape, rows, next_states, chances, rewards, endings, available)
    starts = [start.get(state, 0.0) for state in states]
    return MDP(outcomes, np.zeros(shape), horizon, starts, available=available, **options)


def logistic(x: float) -> float:
    return 1 / (1 + math.exp(-x))
