"""Games of cards and dice, which pay only at their end."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator

from tabular_envs.mdp import MDP
from tabular_envs.models.instances import instance_stream
from tabular_envs.suite.rules import END, Outcome, from_rules

_CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}

Hand = tuple[int, bool]
"""The sum, and whether it counts an ace as 11."""


def _with_card(hand: Hand, card: int) -> Hand:
    low, ace = hand[0] - 10 * hand[1] + card, hand[1] or card == 1
    return (low + 10, True) if ace and low <= 11 else (low, False)


@functools.cache
def _dealer_totals(hand: Hand) -> dict[int, float]:
    """The dealer draws until 17. Going bust counts as 0."""
    if hand[0] >= 17:
        return {hand[0] if hand[0] <= 21 else 0: 1.0}
    totals: dict[int, float] = Counter()  # type: ignore[assignment]
    for card, chance in _CARDS.items():
        for total, then in _dealer_totals(_with_card(hand, card)).items():
            totals[total] += chance * then
    return totals


def blackjack(horizon: int = 10) -> MDP:
    """The game of Gymnasium's `BlackjackEnv(natural=False, sab=False)`, which gives no model. Action 1 takes a card."""

    def rule(state: tuple[Hand, int], action: int) -> Iterator[Outcome]:
        hand, shown = state
        if action == 0:
            for total, chance in _dealer_totals(_with_card((0, False), shown)).items():
                yield Outcome(chance, END, (hand[0] > total) - (hand[0] < total))
        for card, chance in _CARDS.items() if action else ():
            drawn = _with_card(hand, card)
            yield Outcome(chance, (drawn, shown)) if drawn[0] <= 21 else Outcome(chance, END, -1)

    dealt: dict[tuple[Hand, int], float] = Counter()  # type: ignore[assignment]
    for first, second, shown in itertools.product(_CARDS, repeat=3):
        dealt[_with_card(_with_card((0, False), first), second), shown] += (
            _CARDS[first] * _CARDS[second] * _CARDS[shown]
        )
    hands = [(total, False) for total in range(4, 22)] + [(total, True) for total in range(12, 22)]
    return from_rules(rule, list(itertools.product(hands, _CARDS)), 2, horizon, dealt)


def pig(target: int = 14, horizon: int = 9) -> MDP:
    """Reach the target in time with a die of four faces. Roll on, or bank the turn's points, which a 1 would lose."""

    def rule(state: tuple[int, int], action: int) -> Iterator[Outcome]:
        banked, turn = state
        if action == 1:
            yield Outcome(1.0, (banked + turn, 0))
            return
        yield Outcome(0.25, (banked, 0))
        for face in (2, 3, 4):
            yield Outcome(0.25, END, 1) if banked + turn + face >= target else Outcome(0.25, (banked, turn + face))

    scores = [0, *range(2, target)]
    states = [(banked, turn) for banked in scores for turn in scores if banked + turn < target]
    return from_rules(rule, states, 2, horizon, {(0, 0): 1.0})


def ladders(n_squares: int = 50, horizon: int = 12, instance_seed: int = 0) -> MDP:
    """Snakes and ladders, with a choice of three dice: the faces 1 to 2, 3 to 4, or 1 to 6."""
    stream = instance_stream(instance_seed)
    ends = stream.permutation(range(2, n_squares - 1))[: n_squares // 6 * 4].reshape(-1, 2)
    jumps = {int(foot): int(head) for foot, head in ends}

    def rule(square: int, action: int) -> Iterator[Outcome]:
        faces = [(1, 2), (3, 4), (1, 2, 3, 4, 5, 6)][action]
        for reached in (square + face for face in faces):
            won = reached >= n_squares
            yield Outcome(1 / len(faces), END if won else jumps.get(reached, reached), won)

    return from_rules(rule, range(n_squares), 3, horizon, {0: 1.0})
