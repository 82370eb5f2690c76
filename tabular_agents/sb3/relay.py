"""Turns Stable-Baselines3's own training loop inside out, so that it can be driven by `act` and `observe`.

`model.learn` runs in a thread, on an environment whose `reset` and `step` wait for the caller. Only one of the two
threads ever runs at a time.
"""

import contextlib
import queue
import random
import threading
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from tabular_agents.native import sources

sources.record(__name__)

_ENDLESS = 2**62
_globals_in_use = threading.RLock()


class _StopError(Exception):
    pass


class Relay(gym.Env[Any, Any]):
    """What the model sees: observations `[state, step]`, and an episode's end as `terminated`."""

    def __init__(self, n_states: int, n_actions: int, horizon: int) -> None:
        self.observation_space = gym.spaces.MultiDiscrete([n_states, horizon + 1])
        self.action_space = gym.spaces.Discrete(n_actions)
        self._answers, self._questions = queue.SimpleQueue[Any](), queue.SimpleQueue[Any]()
        self._thread: threading.Thread | None = None
        self._generators = _generators()

    # The model's side

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        return np.array(self._ask(None)), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, over = self._ask(int(action))
        return np.array(observation), reward, over, False, {}

    def _ask(self, action: int | None) -> Any:
        self._questions.put(action)
        if (answer := self._answers.get()) is None:
            raise _StopError
        return answer

    def _learn(self, model: Any) -> None:
        try:
            model.set_env(model.env)  # forgets the last observation, so learning begins with a reset
            model.learn(_ENDLESS, log_interval=None, reset_num_timesteps=False)
        except Exception as error:
            self._questions.put(error)

    # The caller's side

    def answer(self, model: Any, answer: Any) -> int | None:
        """Give an episode's first observation or a step's outcome. Returns the next action; None after an ending."""
        with self.isolated():
            if self._thread is None:
                self._thread = threading.Thread(target=self._learn, args=(model,), daemon=True)
                self._thread.start()
                self._listen()
            self._answers.put(answer)
            return self._listen()

    def stop(self) -> None:
        """End the thread. The model keeps what it has learnt, and the next answer starts an episode."""
        thread, self._thread = self._thread, None
        if thread is not None and thread is not threading.current_thread():
            self._answers.put(None)
            thread.join()
            self._answers, self._questions = queue.SimpleQueue(), queue.SimpleQueue()

    @contextlib.contextmanager
    def isolated(self) -> Iterator[None]:
        """SB3 seeds and draws from the global generators. Lend it copies of its own, and one thread of arithmetic."""
        with _globals_in_use:
            outer, threads = _generators(), torch.get_num_threads()
            _restore(self._generators, 1)
            try:
                yield
            finally:
                self._generators = _generators()
                _restore(outer, threads)

    def _listen(self) -> int | None:
        if isinstance(question := self._questions.get(), Exception):
            self._thread = None
            raise question
        return question


def _generators() -> tuple[Any, ...]:
    return random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002


def _restore(generators: tuple[Any, ...], threads: int) -> None:
    random.setstate(generators[0])
    np.random.set_state(generators[1])  # noqa: NPY002
    torch.set_rng_state(generators[2])
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)
