"""Saved agents: a NumPy .npz of the agent's fields, plus a JSON header. Reading one executes nothing."""

import dataclasses
import json
import os
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import gymnasium as gym
import numpy as np

from tabular_agents import registry

if TYPE_CHECKING:
    from tabular_agents.core.agent import Agent

A = TypeVar("A", bound="Agent")

FORMAT_VERSION = 1
_TOLD = ("horizon", "reward_range", "noise_scale", "step_dependent", "ends_early")
COMMON_OPTIONS = ("seed", "preset", "episodes", *_TOLD)


def save(agent: "Agent", path: str | os.PathLike[str]) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "agent": registry.name_of(type(agent)) or type(agent).__qualname__,
        "seed": agent.seed,
        "preset": agent.preset,
        "episodes": agent.planned_episodes or None,
        "options": agent.options,
        "problem": dataclasses.asdict(agent.problem),
    }
    text = json.dumps(header, default=lambda value: np.asarray(value).item())
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:  # a failed write leaves the old file whole
        draft = Path(scratch, "agent.npz")
        np.savez_compressed(draft, allow_pickle=False, **{"header.json": np.array(text)}, **agent.arrays())
        draft.replace(target)


def load(cls: type[A], path: str | os.PathLike[str], env: gym.Env[Any, Any]) -> A:
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop("header.json").item())
        version = header["format_version"]
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, NotImplementedError) as error:
        raise ValueError(f"{path} is damaged, or is not a saved agent ({error})") from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this release reads {FORMAT_VERSION}: upgrade tabular-regret"
        )

    name, problem = header["agent"], {"ends_early": True} | header["problem"]
    saved: Any = cls if name == cls.__qualname__ or name not in registry.AGENTS else registry.agent_class(name)
    if not issubclass(saved, cls) or name not in (saved.__qualname__, registry.name_of(saved)):
        raise ValueError(f"{path} holds the agent {name!r}, which {cls.__name__}.load cannot read")
    common = {key: header[key] for key in ("seed", "preset", "episodes")} | {key: problem[key] for key in _TOLD}
    agent = saved(env, **common, **header["options"])
    for key in ("n_states", "n_actions", "horizon"):
        if (found := getattr(agent.problem, key)) != problem[key]:
            raise ValueError(f"{path} was saved with {key} = {problem[key]}, but this environment has {found}")
    for key, array in agent.arrays().items():
        shape = arrays[key].shape if key in arrays else ()
        grown = len(shape) == array.ndim == 1 and shape > array.shape  # every other shape follows from the problem
        if key not in arrays or not (grown or shape == array.shape):
            raise ValueError(f"{path} is damaged: its table {key!r} is missing or has the wrong shape")
    agent.restore(arrays)
    return agent
