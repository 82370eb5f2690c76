"""The test that gap regret and exact regret stay together."""

import numpy as np
import pytest

from tabular_envs import MDP
from tabular_envs.drift import Drift


def bandit(scale=1.0, shift=0.0):
    """One step, whose second action loses `scale`."""
    return MDP(np.ones((1, 2, 1)), np.array([[scale, 0.0]]) + shift, 1)


def episodes(played, declared, n, seed=0):
    return (np.random.default_rng(seed).random(n) < played).astype(float), np.full(n, declared)


def refusal(mdp, gap, exact, batch):
    drift = Drift(mdp)
    try:
        for first in range(0, len(gap), batch):
            drift.add(gap[first : first + batch], exact[first : first + batch])
    except ValueError as error:
        return int(str(error).split()[7].replace(",", ""))
    return None


@pytest.mark.parametrize("chance", [0.0, 1e-6, 1e-4, 0.01, 0.5, 0.9999, 1.0])
def test_honest_runs_pass_however_rare_their_gaps(chance):
    for seed in range(10):
        assert refusal(bandit(), *episodes(chance, chance, 200_000, seed), 65_536) is None


@pytest.mark.parametrize(
    ("played", "declared", "within"),
    [(0.0, 0.5, 130), (0.5, 0.0, 10), (0.5, 0.45, 10_000), (0.45, 0.5, 10_000), (0.01, 0.001, 20_000)],
)
def test_drift_is_refused_in_both_directions(played, declared, within):
    assert refusal(bandit(), *episodes(played, declared, within), 1000) is not None


def test_a_late_loss_is_not_hidden_by_a_long_honest_past():
    gap, exact = episodes(0.5, 0.5, 10**6)
    gap[-100:], exact[-100:] = 1.0, 0.01
    assert refusal(bandit(), gap, exact, 65_536) > 10**6 - 100


@pytest.mark.parametrize(("played", "declared"), [(0.3, 0.5), (0.2, 0.02)])
def test_the_verdict_depends_on_neither_units_nor_batches(played, declared):
    gap, exact = episodes(played, declared, 3000)
    expected = refusal(bandit(), gap, exact, 3000)
    assert expected is not None
    for scale, shift, batch in [(1, 0, 1), (1e-200, 0, 7), (1e200, 0, 1500), (1, 100, 64)]:
        assert refusal(bandit(scale, shift), gap * scale, exact * scale, batch) == expected


@pytest.mark.parametrize("mdp", [bandit(1.0, 1e6), bandit(0.0, 1e6), bandit(0.0)])
def test_rounding_is_no_drift(mdp):
    error, none = np.full(10**6, 1e-15 * mdp.optimal.value), np.zeros(10**6)
    assert refusal(mdp, error, none, 65_536) is None
    assert refusal(mdp, none, error, 65_536) is None


def test_sums_are_the_whole_state():
    first, second = Drift(bandit()), Drift(bandit())
    first.add(np.zeros(40), np.full(40, 0.5))
    second.sums[:] = first.sums
    second.add(0.0, 0.5)
    with pytest.raises(ValueError, match="more than chance allows"):
        second.add(np.zeros(90), np.full(90, 0.5))


def test_a_nan_cannot_switch_the_test_off():
    with pytest.raises(ValueError, match="finite"):
        Drift(bandit()).add(0.0, np.nan)
