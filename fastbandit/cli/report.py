"""`fastbandit report`."""

from pathlib import Path
from typing import Any

import click

from fastbandit.atomic import replacing
from fastbandit.cli import options
from fastbandit.evaluation.replay import compare


@click.command()
@click.option(
    "--out",
    default="report.html",
    show_default=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The page to write.",
)
@options.policy_option
@options.runs_option(20)
@options.delay_option
@options.level_option
@options.json_option
@options.log_options
def report(
    log: options.Chosen, out: Path, policies: tuple[str, ...], as_json: bool, **settings: Any
) -> None:
    """Compare policies on LOGS, or on a simulated news day, and write an HTML page about it."""
    from fastbandit.report.page import render

    recipes = options.parse_recipes(policies)
    if out.expanduser().resolve() in (path.expanduser().resolve() for path in log.paths):
        raise ValueError(f"--out would overwrite the log {out}")
    with replacing(out) as draft:  # first, so that a bad path is reported before the long work
        source, outline = log.open()
        outline = outline if recipes else outline.for_defaults()
        line_up = outline.build(recipes)
        if outline.features and not recipes:
            line_up |= outline.build(options.parse_recipes(["hierarchical"]))
        comparison = compare(line_up, source, **settings)
        draft.write_bytes(render(comparison, _subject(log.paths)))
    log.show(comparison, as_json)
    click.echo(f"Wrote {out}", err=as_json)


def _subject(paths: tuple[Path, ...]) -> str:
    if len(paths) > 3:
        return f"{paths[0].name} and {len(paths) - 1:,} more files"
    return ", ".join(path.name for path in paths) or "A simulated news day"
