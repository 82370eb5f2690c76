"""The command `tabular-regret`.

A subcommand is a function in a file of its own, listed below. It imports what is heavy inside its body, so that help
and `list` answer at once.
"""

import atexit
import gc
import io
import sys
import warnings

import typer

from tabular_agents.cli import compare, describe, leaderboard, listing, publish, run, tune
from tabular_agents.extras import MissingExtraError

app = typer.Typer(
    help="Rank exploration algorithms by their true regret on finite-horizon tabular MDPs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("compare")(compare.command)
app.command("list")(listing.command)
app.command("describe")(describe.command)
app.command("run")(run.command)
app.command("leaderboard")(leaderboard.command)
app.command("report")(publish.report)
app.command("export")(publish.export)
app.command("tune")(tune.command)


def main(arguments: list[str] | None = None) -> None:
    """Bad input ends the command with one line, and no traceback."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Searching the imported libraries for garbage, as they load and at exit, would take a fifth of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # a label must not end the command in an ASCII locale
    try:
        app(arguments, prog_name="tabular-regret", obj=arguments)
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error.strerror or error}"
        )
    except (TypeError, ValueError, MissingExtraError) as error:
        sys.exit(f"error: {error}")
