"""`experiment.json`: what the runs of a folder were asked to do."""

import contextlib
import functools
import hashlib
import importlib.metadata
import itertools
import json
import platform
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tabular_agents import registry
from tabular_agents.core.format_1 import departures, present_options
from tabular_agents.experiments.plans.records import with_options
from tabular_agents.experiments.plans.settings import Key
from tabular_agents.experiments.storage import files

if TYPE_CHECKING:  # reading a folder should not load Numba
    from tabular_agents.experiments.plans.plan import Plan

MANIFEST = "experiment.json"
_PACKAGES = ("tabular-regret", "numpy", "numba", "scipy", "gymnasium", "joblib", "stable-baselines3", "torch")


@dataclass
class Manifest:
    """What was asked for. `sessions` lists each call that added to it: its command, its runs and its versions."""

    settings: dict[str, Any]
    environments: dict[str, dict[str, Any]]
    agents: dict[str, dict[str, Any]]
    sessions: list[dict[str, Any]]

    @classmethod
    def of(cls, plan: "Plan") -> "Manifest":
        grid = {"environments": [*plan.environments], "agents": [*plan.agents], "seeds": plan.seeds}
        environments = {label: source.describe() for label, source in plan.environments.items()}
        for label, reason in plan.without_model.items():
            environments[label]["no_model"] = reason
        return cls(
            plan.settings.describe(),
            environments,
            {label: record | {"fingerprint": short_hash(record)} for label, record in plan.records.items()},
            [{"command": plan.command or plan.as_call()} | grid | {"versions": _versions()}],
        )

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        if not (folder / MANIFEST).is_file():
            raise ValueError(f"{folder} is not a results folder: it has no {MANIFEST}")
        with files.reading(folder / MANIFEST, ": restore it, or choose another folder"):
            manifest = cls(**files.decode((folder / MANIFEST).read_bytes()))
            for record in manifest.agents.values():
                if "behaviour" not in record:  # format 1
                    record["behaviour"] = 1 if record["name"] in registry.AGENTS else None
                    record["options"] = present_options(record["name"], record["options"])
                    record["departures"] = departures(record["name"], record["preset"])
            for key in manifest.planned():
                if key.env not in manifest.environments or "fingerprint" not in manifest.agents[key.agent]:
                    raise KeyError(key)
            return manifest

    def write(self, folder: Path) -> None:
        with files.replacing(folder / MANIFEST) as file:
            file.write(files.encode(asdict(self), indent=1))

    def planned(self) -> set[Key]:
        grids = (itertools.product(item["environments"], item["agents"], item["seeds"]) for item in self.sessions)
        return set(itertools.starmap(Key, itertools.chain.from_iterable(grids)))

    def legend(self, label: str) -> str:
        """A label that is the bare name of one of our agents must not pass for that agent's default."""
        return with_options(label, self.agents[label]["departures"] if label in registry.AGENTS else {})

    def stamps(self) -> dict[str, str]:
        """What marks each agent's runs as this folder's. A label keeps its first fingerprint while it has runs."""
        return {label: short_hash([self.settings, record["fingerprint"]]) for label, record in self.agents.items()}


def short_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return versions
