"""Tasks whose odds or prices change from step to step."""

import math
from collections.abc import Iterator

from tabular_envs.mdp import MDP
from tabular_envs.models.instances import instance_stream
from tabular_envs.suite.rules import END, Outcome, from_rules, logistic


def secretary(horizon: int = 12) -> MDP:
    """See the candidates in turn, knowing only whether this one is the best so far. Hiring the best of all pays 1."""

    def rule(h: int, leads: bool, action: int) -> Iterator[Outcome]:
        if action == 0:
            yield from (Outcome(1 / (h + 2), True), Outcome(1 - 1 / (h + 2), False))
        else:
            best = leads * (h + 1) / horizon
            yield from (Outcome(best, END, 1.0), Outcome(1 - best, END))

    return from_rules(rule, [False, True], 2, horizon, {True: 1.0}, by_step=True)


def house_sale(n_offers: int = 8, horizon: int = 10) -> MDP:
    """Take the offer, or pay to wait for the next, in a market that rises and then falls."""

    def rule(h: int, offer: int, action: int) -> Iterator[Outcome]:
        if action == 1:
            yield Outcome(1.0, END, offer / (n_offers - 1))
            return
        mood, n = 0.3 + 0.35 * math.sin(math.pi * h / horizon), n_offers - 1
        yield from (Outcome(math.comb(n, k) * mood**k * (1 - mood) ** (n - k), k, -0.01) for k in range(n_offers))

    return from_rules(rule, range(n_offers), 2, horizon, {2: 1.0}, by_step=True)


def seats(n_seats: int = 10, horizon: int = 16, party: int = 2) -> MDP:
    """Post one of four fares to a party of up to that many. Those who book late will pay more."""

    def rule(h: int, left: int, action: int) -> Iterator[Outcome]:
        fare = (action + 1) / 4
        books = logistic(6 * (0.25 + 0.6 * h / horizon - fare))
        yield Outcome(1 - books, left)
        for sold in (min(size, left) for size in range(1, party + 1)):
            yield Outcome(books / party, left - sold, fare * sold)

    return from_rules(rule, range(n_seats + 1), 4, horizon, {n_seats: 1.0}, by_step=True)


def battery(capacity: int = 4, horizon: int = 24) -> MDP:
    """Sell, hold or buy one unit of power each hour. The price has two peaks in a day, and sometimes a spike."""

    def rule(h: int, charge: int, action: int) -> Iterator[Outcome]:
        bought, price = action - 1, 0.5 - 0.25 * math.cos(4 * math.pi * h / horizon) + 0.1 * h / horizon
        for chance, spike in ((0.8, 0.0), (0.2, 0.4)) if 0 <= charge + bought <= capacity else ():
            yield Outcome(chance, charge + bought, -bought * (price + spike) - 0.03 * abs(bought))

    return from_rules(rule, range(capacity + 1), 3, horizon, {0: 1.0}, by_step=True)


def sailing(width: int = 12, horizon: int = 10, stride: int = 1, instance_seed: int = 0) -> MDP:
    """Steer across a channel, to follow a band of wind that wanders. Gusts push the boat aside."""
    stream = instance_stream(instance_seed)
    band, gusts = width / 2 + stride * stream.normal(0, 1.1, horizon).cumsum(), stream.choice([-1, 1], horizon)

    def rule(h: int, lane: int, action: int) -> Iterator[Outcome]:
        wind = 0.1 + 0.8 * math.exp(-(((lane - band[h]) / (1.5 * stride)) ** 2))
        for chance, push in ((0.7, 0), (0.3, gusts[h])):
            reached = min(max(lane + stride * (action - 1) + push, 0), width - 1)
            yield from (Outcome(chance * wind, reached, 1.0), Outcome(chance * (1 - wind), reached))

    return from_rules(rule, range(width), 3, horizon, {width // 2: 1.0}, by_step=True)
