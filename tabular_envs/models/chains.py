"""Small classics in which a modest sure reward hides a larger one."""

import numpy as np

from tabular_envs import checks
from tabular_envs.mdp import MDP
from tabular_envs.outcomes import Outcomes, check_size
from tabular_envs.registry import register

LEFT, RIGHT = 0, 1


@register("RiverSwim-v0")
def river_swim(
    n_states: int = 6, horizon: int = 20, version: int = 2013, normalize: bool = False, pay_on_stay: bool | None = None
) -> MDP:
    """Swim against a current to a large reward, or drift to a small one.

    `version` 2013 is that of Osband, Russo and Van Roy; 2008 is that of Strehl and Littman, whose rewards `normalize`
    divides by 10,000. With `pay_on_stay`, the default in 2008 only, the large reward needs the swimmer to hold the last
    state. A longer river needs a longer horizon, or drifting becomes optimal.
    """
    original = checks.choice("version", str(version), ["2013", "2008"]) == "2008"
    n = checks.integer("n_states", n_states, 3 if original else 2)
    if checks.flag("normalize", normalize) and not original:
        raise ValueError("normalize needs version=2008: the large reward of the 2013 river is 1 already")
    pay_on_stay = original if pay_on_stay is None else checks.flag("pay_on_stay", pay_on_stay)
    check_size(6 * n)
    next_states = np.clip(np.arange(n)[:, None, None] + [-1, 0, 1], 0, n - 1)  # down, stay, up
    probabilities, payments = np.zeros((2, n, 2, 3))
    probabilities[:, LEFT, 0] = 1
    start = np.zeros(n)
    if original:
        probabilities[:, RIGHT] = 0.1, 0.6, 0.3
        probabilities[[0, -1], RIGHT] = (0, 0.7, 0.3), (0.7, 0.3, 0)
        small, large = (0.0005, 1) if normalize else (5, 10_000)
        start[1:3] = 0.5
    else:
        probabilities[:, RIGHT] = 0.05, 0.6, 0.35
        probabilities[[0, -1], RIGHT] = (0, 0.4, 0.6), (0.4, 0.6, 0)
        small, large = 0.005, 1
        start[0] = 1
    payments[0, LEFT], payments[-1, RIGHT, 1] = small, large
    outcomes = Outcomes.from_table(next_states, probabilities, payments if pay_on_stay else None)
    rewards = np.zeros((n, 2)) if pay_on_stay else payments[:, :, 1]
    return MDP(outcomes, rewards, horizon, start, action_names=("left", "right"))


@register("SixArms-v0")
def six_arms(horizon: int = 20, normalize: bool = False) -> MDP:
    """A hub and six rooms: the harder a room is to enter, the more it pays.

    From Strehl and Littman (2008). `normalize` divides the rewards by 6,000.
    """
    transitions, rewards = np.zeros((7, 6, 7)), np.zeros((7, 6))
    arms = np.arange(6)
    entering = np.array([1, 0.15, 0.1, 0.05, 0.03, 0.01])
    transitions[0, arms, arms + 1], transitions[0, :, 0] = entering, 1 - entering
    rewards[arms + 1, arms] = 50, 133, 300, 800, 1660, 6000
    rewards[1, arms != 4] = 50
    for room in range(1, 7):
        transitions[room, arms, np.where(rewards[room] > 0, room, 0)] = 1
    return MDP(transitions, rewards / (6000 if checks.flag("normalize", normalize) else 1), horizon)


@register("StochasticChain-v0")
def stochastic_chain(n_states: int = 10, horizon: int | None = None, noise: float = 1.0) -> MDP:
    """A slippery chain with Gaussian rewards at both ends; only an unbroken run to the right pays.

    From Osband and Van Roy (2017). `horizon` defaults to `n_states`; `noise` is the standard deviation.
    """
    n = checks.integer("n_states", n_states, 2)
    check_size(4 * n)
    next_states = np.clip(np.arange(n)[:, None, None] + [-1, 1], 0, n - 1)
    rewards, deviations = np.zeros((2, n, 2))
    rewards[-1, RIGHT] = 1
    deviations[0, LEFT] = deviations[-1, RIGHT] = checks.number("noise", noise, 0)
    outcomes = Outcomes.from_table(next_states, [[1.0, 0.0], [1 / n, 1 - 1 / n]])
    horizon = n if horizon is None else horizon
    return MDP(outcomes, rewards, horizon, reward_noise=deviations, action_names=("left", "right"))


@register("FiveStateChain-v0")
def five_state_chain(horizon: int = 20, slip: float = 0.2) -> MDP:
    """Walk forward to a reward of 10, or go back for 2; sometimes the other action is executed.

    From Strens (2000). The reward follows the executed action.
    """
    slip = checks.number("slip", slip, 0, 1)
    next_states = [[[min(s + 1, 4), 0]] for s in range(5)]
    payments = [[[10 * (s == 4), 2]] for s in range(5)]
    outcomes = Outcomes.from_table(next_states, [[1 - slip, slip], [slip, 1 - slip]], payments)
    return MDP(outcomes, np.zeros((5, 2)), horizon, action_names=("forward", "back"))
