"""Models to and from files. Loading never executes anything."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from tabular_envs.formats import npz, table
from tabular_envs.mdp import MDP
from tabular_envs.planning import expect_mdp

SUFFIXES = (".csv", ".tsv", ".txt", ".npz")


def load_mdp(
    path: str | os.PathLike[str],
    horizon: int | None = None,
    *,
    start_state: int | str | None = None,
    reward_noise: str | ArrayLike | None = None,
    reward_range: tuple[float, float] | None = None,
) -> MDP:
    """Read a table of transitions (.csv, .tsv or .txt) or NumPy arrays (.npz).

    The other arguments replace what the file says. `start_state` is a state as the file writes it.
    """
    path = Path(path)
    try:
        arguments = npz.read(path) if _suffix(path) == ".npz" else table.read(path)
        given = {"reward_noise": reward_noise, "reward_range": reward_range}
        arguments |= {name: value for name, value in given.items() if value is not None}
        if arguments.setdefault("horizon", horizon) is None:
            raise ValueError("the file does not say how long an episode is: give a horizon")
        mdp = MDP(**arguments)
        if horizon is not None:
            mdp = mdp.with_horizon(horizon)
        if start_state is None:
            return mdp
        return mdp.with_start(start_state if mdp.state_names is None else str(start_state))
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def save_mdp(mdp: MDP, path: str | os.PathLike[str]) -> None:
    """Write a file that `load_mdp` reads back: a table (.csv, .tsv or .txt), or an .npz that keeps every bit."""
    expect_mdp(mdp)
    path = Path(path)
    separator = "," if _suffix(path) == ".csv" else "\t"
    path.write_bytes(npz.encode(mdp) if _suffix(path) == ".npz" else table.encode(mdp, separator))


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"a model's file must end in {', '.join(SUFFIXES)}, not {path.suffix!r}")
    return path.suffix.lower()
