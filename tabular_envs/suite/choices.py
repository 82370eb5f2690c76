"""Episodes of one step, whose actions are points on a curve."""

from collections.abc import Iterator

from tabular_envs.mdp import MDP
from tabular_envs.models.instances import instance_stream
from tabular_envs.suite.rules import Outcome, from_rules, logistic


def posted_price(n_prices: int = 40) -> MDP:
    """Name a price to one customer, who is less likely to pay a higher one."""

    def rule(state: int, action: int) -> Iterator[Outcome]:
        price = (action + 1) / n_prices
        sells = logistic(7 * (0.6 - price))
        yield from (Outcome(sells, 0, price), Outcome(1 - sells, 0))

    return from_rules(rule, [0], n_prices, 1, {0: 1.0})


def dosing(n_patients: int = 1, n_doses: int = 8, instance_seed: int = 0) -> MDP:
    """Dose one of several kinds of patient. A cure pays 1, harm 0 and neither 0.3, and both grow with the dose."""
    needs = instance_stream(instance_seed).uniform(0.1, 0.7, n_patients)

    def rule(patient: int, action: int) -> Iterator[Outcome]:
        excess = action / (n_doses - 1) - needs[patient]
        harm, cure = logistic(8 * (excess - 0.4)), logistic(8 * excess)
        yield Outcome(harm, patient)
        yield from (Outcome((1 - harm) * cure, patient, 1.0), Outcome((1 - harm) * (1 - cure), patient, 0.3))

    return from_rules(rule, range(n_patients), n_doses, 1, dict.fromkeys(range(n_patients), 1 / n_patients))
