"""Redraws docs/figures.md: `python docs/figures/draw.py [NAME ...]` writes NAME.png, most from NAME.toml."""

import itertools
import sys
from pathlib import Path

import momentum
import numpy as np
import schedules
from burn_in import until_references_are_set, until_regret_is_low
from matplotlib.figure import Figure

from tabular_agents import Results, plot_regret, plot_scaling, run_experiment
from tabular_agents.model_free.q_learning import learning_rate

HERE = Path(__file__).parent

SLIDES = {
    "Slide 21: UCRL2": ["UCRL2-H", "UCRL2-B"],
    "Slide 22: UCBVI": ["UCRL2-H", "UCRL2-B", "UCBVI-H", "UCBVI-H, root form", "UCBVI-B"],
    "Slide 30: one-step planning": ["UCRL2-H", "UCRL2-B", "UCRL2-GP-H", "UCRL2-GP-B"],
    "Slide 39: PSRL": ["UCRL2-B", "UCBVI-B", "PSRL"],
    "Slide 43: RLSVI": ["RLSVI 1", "RLSVI 2", "RLSVI 3"],
    "Slide 43: RLSVI against UCRL2": ["UCRL2-H", "RLSVI 3"],
}


def run(name: str) -> Results:
    results = run_experiment(HERE / f"{name}.toml", progress=True)
    print(results.summary()[["env", "agent", "regret", "ci_low", "ci_high"]].round(1).to_string(index=False))
    return results


def canvas(rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(4.8 * columns, 3.8 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False).ravel()


def tutorial() -> Figure:
    results = run("tutorial")
    figure, axes = canvas(2, 3)
    for ax, (title, agents) in zip(axes, SLIDES.items(), strict=True):
        results.select(agents=agents).plot(ax, title=title, order=results.agents, zoom="22" in title)
    return figure


def model_free() -> Figure:
    results = run("model-free")
    figure, (left, right) = canvas(1, 2)
    results.plot(left, zoom=False)
    n = np.arange(1, 1001)
    rules = {"(H + 1) / (H + n)": learning_rate(10, n), "1 / n": 1 / n, "1 / √n": n**-0.5}
    for label, alpha in rules.items():
        surviving = np.append(np.cumprod(1 - alpha[:0:-1])[::-1], 1)  # the product of 1 - alpha over later updates
        right.plot(n, alpha * surviving, label=f"α = {label}")
    right.set(title="Weights after 1,000 updates, H = 10", xlabel="update", ylabel="weight of its target")
    right.spines[["top", "right"]].set_visible(False)
    right.legend(frameon=False)
    return figure


def lock() -> Figure:
    results = run("lock")
    figure, (left, right) = canvas(1, 2)
    horizons = results.runs().groupby("env", sort=False)["horizon"].first()

    def until_opened(agent: str, env: str) -> np.ndarray:
        """Each episode loses exactly H / 2 until one earns a reward. A lock that stayed shut counts in full."""
        curves = results.curves(agent, env)
        shut = (curves == results.episodes * horizons[env] / 2).sum(axis=1)
        return curves[np.arange(len(curves)), np.minimum(shut, curves.shape[1] - 1)]

    losses = {agent: np.transpose([until_opened(agent, env) for env in results.envs]) for agent in results.agents}
    plot_scaling(horizons, losses, left, parameter="horizon", log_x=False).set_ylabel("regret until the first reward")
    left.plot([10, 13], [30, 30 * 4**1.5], color="0.45", linewidth=1)
    left.annotate(" ∝ A^(H/2)", (13, 30 * 4**1.5), color="0.3", fontsize=8, va="center")
    results.plot(right, kind="loglog", env=results.envs[-1], title="H = 14")
    return figure


def lower_bound() -> Figure:
    results = run("lower-bound")
    figure, axes = canvas(1, 3)
    for ax, env in zip(axes, results.envs, strict=True):
        results.plot(ax, env=env)
    return figure


def bayesian() -> Figure:
    results = run("bayesian")
    figure, (left, right) = canvas(1, 2)
    results.plot(left, kind="loglog", env=results.envs[1], title="10 states")
    results.plot_scaling("n_states", right, slopes={"√S": 0.5, "S": 1})
    return figure


def burn_in() -> Figure:
    results, (figure, axes) = run("burn-in"), canvas(2, 2)
    measures = {
        "episodes until regret is a tenth of chance's": (until_regret_is_low, results.agents),
        "episodes until half the references are set": (until_references_are_set, results.agents[:2]),
    }
    sweeps = {"n_states": ("states", "A = 3", {"S": 1, "S²": 2}), "n_actions": ("actions", "S = 8", {"A": 1})}
    for ax, (label, parameter) in zip(axes, itertools.product(measures, sweeps), strict=True):
        (measure, agents), (word, title, slopes) = measures[label], sweeps[parameter]
        envs = [env for env in results.envs if env.startswith(word)]
        sizes = [results.manifest.environments[env]["options"][parameter] for env in envs]
        times = {agent: np.transpose([measure(results, agent, env) for env in envs]) for agent in agents}
        plot_scaling(sizes, times, ax, parameter=parameter, slopes=slopes).set(ylabel=label, title=title)
    return figure


def epsilon() -> Figure:
    figure, (left, right) = canvas(1, 2)
    regrets = {label: schedules.regrets(options) for label, options in schedules.SCHEDULES.items()}
    plot_regret(regrets, left, zoom=False, title="The five schedules")
    plot_regret(dict([*regrets.items()][-1:]), right, order=list(regrets), title="The last, which the slide shows")
    for ax in (left, right):
        ax.set_xlabel("steps t")
    return figure


def chains() -> Figure:
    results, (figure, axes) = run("chains"), canvas(2, 2)
    for ax, (env, size) in zip(
        axes, results.runs().groupby("env", sort=False)["n_states"].first().items(), strict=True
    ):
        results.plot(ax, env=env, title=f"{size} states", zoom=False)
    return figure


def ucbmq() -> Figure:
    figure, (ax,) = canvas(1, 1)
    regrets = {label: momentum.regrets(*agent) for label, agent in momentum.AGENTS.items()}
    plot_regret(regrets, ax, title="A grid of 50 states, H = 100", zoom=False)
    return figure


FIGURES = {
    draw.__name__.replace("_", "-"): draw
    for draw in (tutorial, chains, epsilon, model_free, ucbmq, lock, lower_bound, bayesian, burn_in)
}

if __name__ == "__main__":
    for name in sys.argv[1:] or FIGURES:
        FIGURES[name]().savefig(HERE / f"{name}.png", dpi=110)
        print(f"Wrote {HERE / name}.png\n")
