"""`tabular-regret describe`."""

import itertools
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from tabular_agents.cli import options
from tabular_envs import MDP, draw_mdp, hardness
from tabular_envs.arrays import at_step
from tabular_envs.formats import labels
from tabular_envs.measures import uniform_value

_STATES_SHOWN, _ITEMS_SHOWN = 20, 4


def command(
    env: Annotated[str, typer.Argument(metavar="ENV", help=options.ENVIRONMENT_HELP)],
    horizon: Annotated[
        float | None, typer.Option(metavar="STEPS", help="Steps in an episode, or inf with a discount.")
    ] = None,
    discount: Annotated[float | None, typer.Option(help="The discount of a model's file, in (0, 1].")] = None,
    idoutcome: Annotated[str | None, typer.Option(help="Which of a file's models to read.")] = None,
    env_option: options.EnvOptions = None,
    table: Annotated[
        Path | None, typer.Option(help="A .csv for the optimal policy and values of every step and state.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The picture: .png, .pdf or .svg. By default, a new file under runs/.")
    ] = None,
) -> None:
    """Show and draw an environment's optimal policy, values and hardness."""
    from tabular_agents.experiments.plans.environments import Source, is_file
    from tabular_agents.experiments.storage.files import slug

    if table is not None and table.suffix.lower() != ".csv":
        raise ValueError(f"--table must end in .csv, not {table.suffix!r}")
    if table is not None and table.resolve() == Path(env).resolve():
        raise ValueError("--table would replace the model's own file")
    given = [f"{name}={x}" for name, x in (("discount", discount), ("idoutcome", idoutcome)) if x is not None]
    if given and not is_file(env):
        raise ValueError(f"--discount and --idoutcome are for a model's file, and {env} is not one")
    steps: Any = int(horizon) if horizon is not None and horizon.is_integer() else horizon
    source = Source(env, steps, options.assignments([*(env_option or []), *given]))
    mdp = source.at(0).mdp
    measures = hardness(mdp)
    starts, ends = np.flatnonzero(mdp.initial_distribution), mdp.terminal_values
    facts = {
        "states": f"{mdp.n_states:,}",
        "actions": f"{mdp.n_actions:,}",
        "available actions": f"{mdp.available.sum():,} of {mdp.available.size:,}" if mdp.masked else "all",
        "horizon": f"{mdp.horizon:,}",
        "discount": f"{mdp.discount:.10g}" if mdp.discount < 1 else "none",
        "terminal values": "none" if ends is None else f"{ends.min():g} to {ends.max():g}",
        "start": f"state {_name(mdp.state_names, starts[0])}" if len(starts) == 1 else f"one of {len(starts):,} states",
        "model": "step-dependent" if mdp.step_dependent else "stationary",
        "reward range": "{:g} to {:g}".format(*mdp.reward_range),
        "V*": f"{mdp.optimal.value:.10g}",
        "value of the uniform policy": f"{uniform_value(mdp):.10g}",
        "most successors (Gamma)": f"{measures.branching:,}",
        "environmental norm": f"{measures.environmental_norm:.6g}",
        "smallest gap": "none" if measures.smallest_gap is None else f"{measures.smallest_gap:.6g}",
        "span of V*": f"{measures.span:.6g}",
    }
    print(source.label, *(f"  {name:29}{value}" for name, value in facts.items()), sep="\n")
    print("", *_policy(mdp), sep="\n")
    if table is not None:
        _write(mdp, table)
        print(f"\nTable: {table}")

    # Named after the model, so that it can only ever replace the same picture.
    out = out or Path("runs", f"{slug(Path(env).stem)}-{mdp.fingerprint()[:8]}.png")
    out = out if out.suffix else out.with_suffix(".png")
    out.parent.mkdir(parents=True, exist_ok=True)
    draw_mdp(mdp, source.label).savefig(out, dpi=150)
    print(f"\nPicture: {out}")


def _policy(mdp: MDP) -> list[str]:
    """The first states, each with its value at the first step and its actions over the steps."""
    at_first = " at step 0" * (mdp.horizon < math.inf)
    rows = [["state", "an optimal action" + ", by step" * bool(at_first), f"V*{at_first}", f"available{at_first}"]]
    values, available = mdp.optimal.v.reshape(-1, mdp.n_states)[0], at_step(mdp.available, 0)
    for s in range(min(mdp.n_states, _STATES_SHOWN)):
        choices = _few(_name(mdp.action_names, a) for a in np.flatnonzero(available[s]))
        cells = ["(terminal)", "0", ""] if mdp.terminal_states[s] else [_actions(mdp, s), f"{values[s]:.6g}", choices]
        rows.append([_name(mdp.state_names, s), *cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][: 3 + mdp.masked]
    lines = ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    hidden = mdp.n_states - _STATES_SHOWN
    return lines + [f"  and {hidden:,} more states: --table writes them all"] * (hidden > 0)


def _actions(mdp: MDP, state: int) -> str:
    policy = mdp.optimal.policy[..., state]
    if policy.ndim == 0:
        return _name(mdp.action_names, policy)
    firsts = np.flatnonzero(np.diff(policy, prepend=-1))
    return _few(
        f"{_name(mdp.action_names, policy[first])} at {first}" + f"-{after - 1}" * bool(after - first > 1)
        for first, after in itertools.pairwise([*firsts, len(policy)])
    )


def _name(names: tuple[str, ...] | None, number: Any) -> str:
    return str(number) if names is None else names[number]


def _few(items: Iterable[str]) -> str:
    shown = list(itertools.islice(items, _ITEMS_SHOWN + 1))
    return ", ".join(shown[:_ITEMS_SHOWN]) + ", ..." * (len(shown) > _ITEMS_SHOWN)


def _write(mdp: MDP, path: Path) -> None:
    frame = mdp.optimal.to_pandas()
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.rename_categories(labels.write)
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.to_csv(path, index=False, encoding="utf-8-sig")
