"""`tabular-regret run`."""

import typer

from tabular_agents.cli import options


def command(
    context: typer.Context,
    file: options.ExperimentFile,
    out: options.Out = None,
    jobs: options.Jobs = -1,
    scheduler: options.Scheduler = None,
    checkpoint_seconds: options.CheckpointSeconds = 10.0,
) -> None:
    """Run an experiment file, or resume it."""
    from tabular_agents.cli.session import default_folder, play_and_show
    from tabular_agents.experiments.plans.experiment_file import Experiment

    plan = Experiment.read(file).plan(options.typed(context))
    play_and_show(plan, out or default_folder(file.stem, plan, growing=True), jobs, scheduler, checkpoint_seconds)
