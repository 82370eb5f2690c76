"""Tasks that pay only after a long sequence of right moves."""

import itertools
from collections.abc import Iterator

from tabular_envs.mdp import MDP
from tabular_envs.suite.rules import END, Outcome, from_rules


def hanoi(n_discs: int = 3, horizon: int = 12, fumble: float = 0.1) -> MDP:
    """Move the tower to the last peg, which pays 1. Only legal moves are available, and some fail."""
    moves = list(itertools.permutations(range(3), 2))

    def rule(pegs: tuple[int, ...], action: int) -> Iterator[Outcome]:
        source, target = moves[action]
        if source in pegs and target not in pegs[: (disc := pegs.index(source))]:  # the smallest disc comes first
            moved = (*pegs[:disc], target, *pegs[disc + 1 :])
            solved = set(moved) == {2}
            yield from (Outcome(fumble, pegs), Outcome(1 - fumble, END if solved else moved, solved))

    states = list(itertools.product(range(3), repeat=n_discs))
    return from_rules(rule, states, len(moves), horizon, {states[0]: 1.0})


def crafting(n_tools: int = 4, horizon: int = 24) -> MDP:
    """Each tool is made with the one before, which may break. Foraging pays a little, and far more with all of them."""

    def rule(held: int, action: int) -> Iterator[Outcome]:
        made, needed = 1 << action, 1 << action >> 1
        if action == n_tools:
            finds = 0.8 if held == 2**n_tools - 1 else 0.12
            yield from (Outcome(finds, held, 1.0), Outcome(1 - finds, held))
        elif held & needed == needed and not held & made:
            yield from (Outcome(0.55, held | made), Outcome(0.2, held & ~needed | made), Outcome(0.25, held))
        else:
            yield Outcome(1.0, held >> 1)  # a botched job wears down every tool

    return from_rules(rule, range(2**n_tools), n_tools + 1, horizon, {0: 1.0})
