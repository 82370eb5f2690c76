"""`tabular-regret describe`."""

import itertools
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from tabular_agents.cli import options
from tabular_envs import MDP, draw_mdp, evaluate, hardness

_STATES_SHOWN, _STRETCHES_SHOWN = 20, 4


def command(
    env: Annotated[str, typer.Argument(metavar="ENV", help=options.ENVIRONMENT_HELP)],
    horizon: options.Horizon = None,
    env_option: options.EnvOptions = None,
    out: Annotated[
        Path | None, typer.Option(help="The picture: .png, .pdf or .svg. By default, a new file under runs/.")
    ] = None,
) -> None:
    """Show and draw an environment's optimal policy and hardness."""
    from tabular_agents.experiments.plans.environments import Source
    from tabular_agents.experiments.storage.files import slug

    source = Source(env, horizon, options.assignments(env_option))
    mdp = source.at(0).mdp
    measures = hardness(mdp)
    uniform = np.full((mdp.horizon, mdp.n_states, mdp.n_actions), 1 / mdp.n_actions)
    facts = {
        "states": f"{mdp.n_states:,}",
        "actions": f"{mdp.n_actions:,}",
        "horizon": f"{mdp.horizon:,}",
        "model": "step-dependent" if mdp.step_dependent else "stationary",
        "reward range": "{:g} to {:g}".format(*mdp.reward_range),
        "V*": f"{mdp.optimal.value:.10g}",
        "value of the uniform policy": f"{evaluate(mdp, uniform).value:.10g}",
        "most successors (Gamma)": f"{measures.branching:,}",
        "environmental norm": f"{measures.environmental_norm:.6g}",
        "smallest gap": "none" if measures.smallest_gap is None else f"{measures.smallest_gap:.6g}",
        "span of V*": f"{measures.span:.6g}",
    }
    print(source.label, *(f"  {name:29}{value}" for name, value in facts.items()), sep="\n")
    print("\nAn optimal policy, by state and step", *_policy(mdp), sep="\n")

    # Named after the model, so that it can only ever replace the same picture.
    out = out or Path("runs", f"{slug(Path(env).stem)}-{mdp.fingerprint()[:8]}.png")
    out = out if out.suffix else out.with_suffix(".png")
    out.parent.mkdir(parents=True, exist_ok=True)
    draw_mdp(mdp, source.label).savefig(out, dpi=150)
    print(f"\nPicture: {out}")


def _policy(mdp: MDP) -> list[str]:
    names = list(mdp.state_names or map(str, range(mdp.n_states)))[:_STATES_SHOWN]
    lines = []
    for s, name in enumerate(names):
        stretches = []
        for action, group in itertools.groupby(range(mdp.horizon), mdp.optimal.policy[:, s].__getitem__):
            first, *rest = group
            steps = f"{first}-{rest[-1]}" if rest else first
            stretches.append(f"{mdp.action_names[action] if mdp.action_names else f'action {action}'} at {steps}")
        text = ", ".join(stretches[:_STRETCHES_SHOWN]) + ", ..." * (len(stretches) > _STRETCHES_SHOWN)
        lines.append(f"  {name:{max(map(len, names))}}  {text}")
    hidden = mdp.n_states - len(names)
    return lines + [f"  and {hidden:,} more states"] * bool(hidden)
