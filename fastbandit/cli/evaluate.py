"""`fastbandit evaluate`."""

from typing import Any, get_args

import click

from fastbandit.cli import options
from fastbandit.evaluation.fit import fit
from fastbandit.evaluation.result import Estimator
from fastbandit.evaluation.source import split
from fastbandit.settings import number


@click.command()
@options.policy_option
@click.option(
    "--estimator", type=click.Choice(get_args(Estimator), False), default="dr", show_default=True
)
@click.option("--threshold", type=float, help="Of the weights, for switch and shrinkage.")
@options.holdout_option
@options.level_option
@options.json_option
@options.log_options
def evaluate(
    log: options.Chosen, policies: tuple[str, ...], holdout: float, as_json: bool, **settings: Any
) -> None:
    """Estimate what frozen policies would earn on LOGS, or on a simulated news day.

    Saved policies are judged on the events that they have not learnt. If any is given by name
    instead, it first learns the earlier part, and all are judged on the later part.
    """
    from fastbandit.evaluation.evaluate import evaluate as estimate  # Numba is slow to load

    holdout, recipes = number("holdout", holdout, 1e-9, 1 - 1e-9), options.parse_recipes(policies)
    source, outline = log.open()
    judged, targets = source.load(), outline.build(recipes)
    saved = {recipe.text for recipe in recipes if recipe.saved is not None}
    if untrained := [name for name in targets if name not in saved]:
        earlier, judged = split(judged, holdout)
        for name in untrained:
            targets[name]._reseed(settings["seed"])
            targets[name] = fit(targets[name], earlier)
        judged.notes += (
            f"Policies given by name first learnt the {len(earlier):,} earlier events.",
        )
    log.show(estimate(targets, judged, **settings), as_json)
