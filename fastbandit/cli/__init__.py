"""The `fastbandit` command."""

from collections.abc import Sequence

import click

import fastbandit
from fastbandit.cli.bench import bench
from fastbandit.cli.evaluate import evaluate
from fastbandit.cli.learn import learn
from fastbandit.cli.quotas import quotas
from fastbandit.cli.replay import replay
from fastbandit.cli.report import report
from fastbandit.cli.simulate import simulate
from fastbandit.cli.tune import tune


@click.group(
    commands=[bench, evaluate, learn, quotas, replay, report, simulate, tune],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(fastbandit.__version__)
def commands() -> None:
    """Fast contextual bandits: compare policies on logged traffic, and learn from a fleet."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command. A user's mistake is one line and status 2."""
    try:
        return commands(arguments, "fastbandit", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.Abort:
        return 130
    except click.ClickException as error:
        problem = error.format_message()
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except (ValueError, TypeError, ModuleNotFoundError) as error:
        problem = str(error)
    except MemoryError:
        problem = "out of memory: use fewer runs, features or events"
    click.echo(f"fastbandit: {' '.join(problem.splitlines())}", err=True)
    return 2
