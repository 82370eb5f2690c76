"""The test that outcomes come as often as the model says."""

import numpy as np

from tabular_envs.frequencies import Frequencies


def test_a_fault_in_one_row_is_not_hidden_by_many_sound_ones():
    frequencies, coins = Frequencies(1001), np.random.default_rng(0).integers(2, size=(1000, 50))
    assert not any(frequencies.refutes(row, coin, 0.5) for row, tosses in enumerate(coins.tolist()) for coin in tosses)
    verdicts = [frequencies.refutes(1000, 1, 0.5) for _ in range(60)]
    assert 40 < verdicts.index(True) < 60  # 2 ** 40 is about the 2 * 1001 / 1e-9 that it takes
