"""A results folder.

experiment.json   the settings, environments, agents, planned runs, commands and package versions
runs/             one file for each finished run
checkpoints/      one for each long run under way
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import itertools
import json
import platform
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from tabular_agents.experiments.plans.settings import Key
from tabular_agents.experiments.running.record import Run, kept_episodes
from tabular_agents.experiments.storage import files

if TYPE_CHECKING:
    from tabular_agents.experiments.plans.plan import Plan

MANIFEST = "experiment.json"
_PACKAGES = ("tabular-regret", "numpy", "numba", "scipy", "gymnasium", "joblib", "stable-baselines3", "torch")


class ConflictError(ValueError):
    """The folder holds the results of something else, or is in use."""


@dataclass
class Manifest:
    """What was asked for. `sessions` lists each call that added to it: its command, its runs and its versions."""

    settings: dict[str, Any]
    environments: dict[str, dict[str, Any]]
    agents: dict[str, dict[str, Any]]
    sessions: list[dict[str, Any]]

    @classmethod
    def of(cls, plan: "Plan") -> "Manifest":
        session = {
            "command": plan.command or plan.as_call(),
            "environments": [*plan.environments],
            "agents": [*plan.agents],
        }
        return cls(
            plan.shared,
            {label: source.describe() for label, source in plan.environments.items()},
            {label: record | {"fingerprint": plan.fingerprints[label]} for label, record in plan.records.items()},
            [session | {"seeds": plan.seeds, "versions": _versions()}],
        )

    def planned(self) -> set[Key]:
        grids = (itertools.product(item["environments"], item["agents"], item["seeds"]) for item in self.sessions)
        return set(itertools.starmap(Key, itertools.chain.from_iterable(grids)))

    def stamp(self, agent: str) -> str:
        text = json.dumps([self.settings, self.agents[agent]["fingerprint"]], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:20]


@dataclass
class Store:
    folder: Path
    manifest: Manifest
    finished: dict[Key, Run]
    checkpoints: dict[Key, Run]

    def __post_init__(self) -> None:
        self.stamps = {agent: self.manifest.stamp(agent) for agent in self.manifest.agents}

    def save(self, run: Run) -> None:
        name = files.file_name(run.key)
        files.write_run(self.folder / ("checkpoints" if run.state else "runs") / name, run, self.stamps[run.key.agent])
        if not run.state:
            (self.folder / "checkpoints" / name).unlink(missing_ok=True)


def read(folder: Path, *, checkpoints: bool = False) -> Store:
    manifest = _read_manifest(folder)
    store = Store(folder, manifest, {}, {})
    for part, runs in [("runs", store.finished), ("checkpoints", store.checkpoints)][: 1 + checkpoints]:
        for path in sorted(folder.glob(f"{part}/[!.]*.npz")):
            run, stamp = files.read_run(path)
            if stamp != store.stamps.get(run.key.agent) or run.key.env not in manifest.environments:
                raise ValueError(
                    f"{path} belongs to another experiment than {folder / MANIFEST} describes: move it out"
                )
            if part == "runs" and len(run.curve) != len(kept_episodes(manifest.settings["episodes"])):
                raise ValueError(f"{path} is not a finished run: move it out")
            if run.key not in store.finished:
                runs[run.key] = run
    return store


@contextlib.contextmanager
def opened(folder: Path, plan: "Plan") -> Iterator[Store]:
    """Take the folder for this process, and add the plan to what it holds. Raises if the two do not belong together."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise ConflictError(f"another process is writing to {folder}: wait for it, or choose another folder") from None
    try:
        manifest = Manifest.of(plan)
        store = Store(folder, manifest, {}, {})
        if (folder / MANIFEST).exists() or any(folder.glob("runs/*.npz")):
            store = _extended(read(folder, checkpoints=True), manifest, plan)
        with files.replacing(folder / MANIFEST) as file:
            file.write(files.encode(asdict(store.manifest), indent=1))
        for part in ("runs", "checkpoints"):
            (folder / part).mkdir(exist_ok=True)
            for draft in folder.glob(f"{part}/*{files.DRAFT}"):
                draft.unlink()
        yield store
    finally:
        lock.release()


def free_folder(stem: Path, plan: "Plan", *, growing: bool) -> Path:
    """The first of `stem`, `stem-2`, ... that is new, or holds this very plan or, if `growing`, a part of it."""
    manifest, wanted = Manifest.of(plan), set(plan.keys())
    for number in itertools.count(1):
        folder = stem.with_name(f"{stem.name}-{number}") if number > 1 else stem
        if not folder.exists():
            break
        try:
            held = _read_manifest(folder)
        except (ValueError, OSError):
            continue
        if held.settings == manifest.settings and (held.planned() <= wanted if growing else held.planned() == wanted):
            with contextlib.suppress(ConflictError):
                _extended(read(folder, checkpoints=True), manifest, plan)
                break
    return folder


def _read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise ValueError(f"{folder} is not a results folder: it has no {MANIFEST}")
    with files.reading(folder / MANIFEST, "restore it, or choose another folder"):
        manifest = Manifest(**files.decode((folder / MANIFEST).read_bytes()))
        for key in manifest.planned():
            if key.env not in manifest.environments or "fingerprint" not in manifest.agents[key.agent]:
                raise KeyError(key)
        return manifest


def _extended(old: Store, new: Manifest, plan: "Plan") -> Store:
    """Whatever has results must be as it was. Whatever has none may change."""
    runs, held = [*old.finished.values(), *old.checkpoints.values()], old.manifest
    if not runs:
        return Store(old.folder, new, {}, {})

    def refuse(difference: str) -> ConflictError:
        return ConflictError(f"{old.folder} holds results {difference}: choose another folder")

    if difference := _difference(held.settings, new.settings):
        raise refuse(f"with {difference}")
    for agent in {run.key.agent for run in runs} & new.agents.keys():
        before, now = held.agents[agent], new.agents[agent]
        if before["fingerprint"] != now["fingerprint"]:
            flat = [{"agent": item["name"], "preset": item["preset"]} | item["options"] for item in (before, now)]
            raise refuse(f"of {agent!r} with {_difference(*flat) or 'other code'}")
    for env, seed, model in sorted({(run.key.env, run.key.seed, run.model) for run in runs}):
        if env in plan.environments and plan.environments[env].at(seed).fingerprint() != model:
            raise refuse(f"on another model under the label {env!r}")
    sessions = held.sessions + [session for session in new.sessions if session not in held.sessions]
    merged = Manifest(held.settings, held.environments | new.environments, held.agents | new.agents, sessions)
    return Store(old.folder, merged, old.finished, old.checkpoints)


def _difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    changed = (name for name in before | now if before.get(name) != now.get(name))
    return next((f"{name} = {before.get(name)!r:.60}, not {now.get(name)!r:.60}" for name in changed), None)


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
