"""Intervals, tests and fits. The seed is the unit: it is what gets resampled and what gets paired."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from tabular_envs import checks
from tabular_envs.arrays import Floats

RESAMPLES = 1999


class Estimate(NamedTuple):
    value: Any
    low: Any
    high: Any


def estimate(samples: Floats, confidence: float = 0.95, of: Callable[[Floats], Floats] = np.asarray) -> Estimate:
    """The mean over the seeds of `samples[seed, point]`, or a function `of` those means, with an interval.

    The percentile bootstrap follows the skew of regret but is too narrow with few seeds, so each end is moved out to
    that of Student's t interval where that lies further. One seed gives no interval.
    """
    checks.number("confidence", confidence, 0, 1, strict=True)
    n, value = len(samples), of(samples.mean(axis=0))
    if n < 2 or np.isnan(value).any():
        return Estimate(value, value * np.nan, value * np.nan)

    def statistic(picks: Any, axis: int) -> Floats:
        cells = picks.reshape(-1, n) + np.arange(0, picks.size, n)[:, None]
        counts = np.bincount(cells.ravel(), minlength=picks.size).reshape(-1, n)
        return of(counts / n @ samples).T

    resampled = stats.bootstrap(
        (np.arange(n),),
        statistic,
        n_resamples=RESAMPLES,
        batch=max(1, 10**6 // n),
        confidence_level=confidence,
        method="percentile",
        rng=np.random.default_rng(0),
    )
    reach = stats.t.ppf((1 + confidence) / 2, n - 1) * np.sqrt(n / (n - 1)) * resampled.standard_error
    low, high = resampled.confidence_interval
    return Estimate(value, np.minimum(low, value - reach), np.maximum(high, value + reach))


def exponent(sizes: ArrayLike, samples: Floats, confidence: float = 0.95) -> Estimate:
    """The least-squares slope of the logarithm of the mean of `samples[seed, point]` on that of `sizes[point]`."""
    logs = np.log(np.asarray(sizes, float))
    if np.ptp(logs) == 0:
        return Estimate(np.nan, np.nan, np.nan)
    weights = (logs - logs.mean()) / (len(logs) * logs.var())
    return Estimate(*map(float, estimate(samples, confidence, lambda x: np.log(np.where(x > 0, x, np.nan)) @ weights)))


def paired_p_value(differences: Floats) -> float:
    """The two-sided t-test that the mean difference is zero."""
    if len(differences) < 2:
        return np.nan
    if np.ptp(differences) <= 1e-12 * abs(differences).max():  # deterministic runs leave nothing to chance
        return float(not differences.any())
    return float(stats.ttest_1samp(differences, 0.0).pvalue)


def holm(p_values: ArrayLike) -> Floats:
    """Holm's (1979) adjustment: rejecting those below a level errs anywhere with at most that probability."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)))
    return adjusted
