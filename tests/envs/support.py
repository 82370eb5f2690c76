"""Gymnasium's own tasks, whose ids and options differ between its releases."""

import inspect

import gymnasium as gym
import pytest
from gymnasium.envs.registration import load_env_creator
from gymnasium.envs.toy_text import TaxiEnv

_EARLIER = {
    "Taxi-v4": ("Taxi-v3", {}),
    "CliffWalking-v1": ("CliffWalking-v0", {}),
    "CliffWalkingSlippery-v1": ("CliffWalking-v0", {"is_slippery": True}),
}
TAXI, CLIFF = (env_id if env_id in gym.registry else _EARLIER[env_id][0] for env_id in ("Taxi-v4", "CliffWalking-v1"))
needs_fickle_taxi = pytest.mark.skipif(
    "fickle_passenger" not in inspect.signature(TaxiEnv).parameters, reason="this Taxi has no fickle passenger"
)


def make(env_id, **options):
    """`gym.make`, with the id that the installed release has. A test of a task that it lacks is skipped."""
    if env_id not in gym.registry:
        env_id, implied = _EARLIER[env_id]
        options |= implied
        if "is_rainy" in options:
            pytest.skip("Taxi-v3 slips unevenly")
    creator = load_env_creator(gym.spec(env_id).entry_point)
    if inspect.isclass(creator) and options.keys() - {*inspect.signature(creator).parameters, "max_episode_steps"}:
        pytest.skip(f"Gymnasium {gym.__version__} lacks an option of {env_id}")
    return gym.make(env_id, **options)
