"""Saved agents: a NumPy .npz of the agent's `saved` fields, plus a JSON header. Reading one executes nothing."""

import json
import os
import re
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from tabular_agents import registry
from tabular_agents.core.format_1 import present_options
from tabular_agents.core.learner import Learner, UnusedOptionError
from tabular_agents.core.options import TOLD
from tabular_agents.native import sources

FORMAT_VERSION = 2

Arrays = dict[str, NDArray[Any]]


def save(agent: Any, path: str | os.PathLike[str]) -> None:
    arrays = agent.arrays()
    header = {
        "format_version": FORMAT_VERSION,
        "agent": registry.name_of(type(agent)) or type(agent).__qualname__,
        "seed": agent.seed,
        "preset": agent.preset,
        "episodes": agent.planned_episodes or None,
        "options": agent.options,
        "problem": {key: value for key, value in vars(agent.problem).items() if key != "available"},
        "formulas": _formulas(agent),
        "checksum": _checksum(arrays),
    }
    text = json.dumps(header, default=_encoded)
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:  # a failed write leaves the old file whole
        draft = Path(scratch, "agent.npz")
        np.savez_compressed(draft, **{"header.json": np.array(text)} | arrays)
        draft.replace(target)


def load(cls: Any, path: str | os.PathLike[str], env: gym.Env[Any, Any]) -> Any:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header.json").item(), object_hook=_decoded)
        version = header["format_version"]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved agent ({error})") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade tabular-regret"
        )
    if version == 1:  # its agents always allowed for endings, and kept every bit of a reward
        header["problem"] |= {"ends_early": True, "round_rewards": False}
        header["options"] = present_options(header["agent"], header["options"])
    elif header["checksum"] != _checksum(arrays):
        raise ValueError(f"{path} is damaged: its counts and indices are not those that were saved")

    name, problem = header["agent"], header["problem"]
    saved: Any = cls if name == cls.__qualname__ or name not in registry.AGENTS else registry.agent_class(name)
    if not issubclass(saved, cls) or name not in (saved.__qualname__, registry.name_of(saved)):
        raise ValueError(f"{path} holds the agent {name!r}, which {cls.__name__}.load cannot read")
    common = {key: header[key] for key in ("seed", "preset", "episodes")} | {key: problem[key] for key in TOLD}
    if problem["observe_step"] and env.observation_space.shape == (2,):
        common["observe_step"] = True
    agent = _built(saved, env, common | header["options"])
    for key in ("n_states", "n_actions", "horizon"):
        if (found := getattr(agent.problem, key)) != problem[key]:
            raise ValueError(f"{path} was saved with {key} = {problem[key]}, but this environment has {found}")
    same_masks = np.array_equal(arrays.get("_available", np.ones_like(agent._available)), agent._available)
    if not (same_masks or agent.problem.masks_in_info):
        raise ValueError(f"{path} was saved with other available actions than this environment has")
    if version > 1 and header["formulas"] != _formulas(agent):
        raise ValueError(
            f"{path} was saved with the formulas {header['formulas']}, but its options give {_formulas(agent)}: "
            "choose each in setup, from an option"
        )
    try:
        resume(agent, arrays)
    except ValueError as error:
        raise ValueError(f"{path} is damaged, or {name} has gained or changed a field since: {error}") from None
    return agent


def resume(agent: Learner, arrays: Arrays) -> None:
    """Give a new agent the state that `arrays()` gave, in this format or an earlier one."""
    state = {}
    for key, fresh in agent.arrays().items():
        private = fresh if key.rpartition(".")[2][0] == "_" else None  # its class may have gained it since
        array = arrays.get(key if "_ready" in arrays else _name_in_format_1(key), private)
        array = fresh if key == "best_next" and not fresh.size else array  # format 1 kept it even with no margin
        shape = None if array is None else array.shape
        grown = array is not None and array.ndim == fresh.ndim == 1 and array.size > fresh.size
        if array is None or not (grown or shape == fresh.shape):  # every other shape follows from the problem
            raise ValueError(f"its table {key!r} is missing or has the wrong shape")
        state[key] = array
    with agent._unlocked():
        agent.restore(state)


def _name_in_format_1(key: str) -> str:
    """Format 1 held every field, scratch arrays too, and those of these three parts as the agent's own."""
    return "ready" if key == "_ready" else re.sub(r"^(trajectory|index_rule|posterior)\.", "", key)


def _built(cls: Any, env: gym.Env[Any, Any], options: dict[str, Any]) -> Any:
    try:
        return cls(env, **options)
    except UnusedOptionError as error:  # a file holds every option, used or not
        return _built(cls, env, {name: value for name, value in options.items() if name != error.option})


def _formulas(agent: Learner) -> list[str]:
    """The names of the user's, which are code and so cannot be stored."""
    return [x.__name__ for x in agent._layout.code() if not (isinstance(x, type) or sources.is_ours(x.__module__))]


def _encoded(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        return {"numpy.ndarray": value.tolist(), "dtype": value.dtype.str}
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"an option that is a {type(value).__name__} cannot be saved: pass a name that stands for it")
    return value.item()


def _decoded(entry: dict[str, Any]) -> Any:
    return np.array(entry["numpy.ndarray"], entry["dtype"]) if "numpy.ndarray" in entry else entry


def _checksum(arrays: Arrays) -> int:
    """Of the integers, which compiled code uses as indices without checking them."""
    return sum(zlib.crc32(array.tobytes()) for array in arrays.values() if array.dtype.kind in "iu")
