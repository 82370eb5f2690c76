"""The loop in Python, through `reset` and `step`, for any agent and any environment."""

import contextlib
import itertools
import random
import threading
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

_global_generators = threading.RLock()


def play_episode(
    agent: Any, env: gym.Env[Any, Any], obs: Any, most: int | None = None, watch: Callable[..., None] | None = None
) -> tuple[int, dict[str, Any]]:
    """Play on from `obs` to the episode's end, or for `most` steps. Gives the number of steps, and the last one's info.

    `watch(h, obs, action)` is called before each step.
    """
    for h in itertools.count():
        action = agent.act(obs)
        if watch is not None:
            watch(h, obs, action)
        next_obs, reward, terminated, truncated, info = env.step(action)
        agent.observe(obs, action, reward, next_obs, terminated, truncated)
        if terminated or truncated or h + 1 == most:
            break
        obs = next_obs
    return h + 1, info


@contextlib.contextmanager
def own_global_generators(seed: int) -> Iterator[None]:
    """Agents that call `random` or `np.random` directly are reproducible too, and leave the caller's state alone."""
    with _global_generators:
        saved = random.getstate(), np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed % 2**32)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(saved[0])
            np.random.set_state(saved[1])  # noqa: NPY002
