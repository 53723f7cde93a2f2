"""`fastbandit tune`."""

from dataclasses import replace
from typing import Any

import click

from fastbandit.cli import options
from fastbandit.cli.cluster import connect
from fastbandit.cli.policies import Recipe, parse_values
from fastbandit.evaluation.tune import tune as pick
from fastbandit.policies.base import Policy

# These suit clicks. A default that follows the rewards' scale is tried beside them.
USUAL_GRIDS: dict[str, list[float | None]] = {
    "alpha": [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2],
    "temperature": [0.0005, 0.002, 0.005, 0.02, 0.1],
    "epsilon": [0, 0.02, 0.05, 0.1, 0.2],
}


@click.command()
@click.option(
    "--policy",
    metavar="NAME[:SETTINGS]",
    help="To vary.  [default: linucb, or ucb1 without features]",
)
@click.option(
    "--grid",
    "grids",
    multiple=True,
    metavar="SETTING=A,B,...",
    help="Repeat to cross settings. Default: the policy's alpha, temperature or epsilon.",
)
@options.holdout_option
@options.runs_option(5)
@options.delay_option
@options.level_option
@options.cluster_option
@options.json_option
@options.log_options
def tune(
    log: options.Chosen,
    policy: str | None,
    grids: tuple[str, ...],
    cluster: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Pick settings on the earlier part of LOGS, and report on the later part."""
    given = None if policy is None else Recipe.parse(policy)
    if given and given.saved is not None:
        raise ValueError("tune varies a policy given by name, not a saved one")
    grid = dict(map(parse_values, grids))
    if len(grid) < len(grids):
        raise ValueError("the same setting is in two grids")
    with connect(cluster) as executor:
        source, outline = log.open(executor)
        outline = outline if given else outline.for_defaults()
        recipe = given or Recipe.parse("linucb" if outline.features else "ucb1")
        usual = next(name for name in USUAL_GRIDS if name in recipe.allowed)

        def build(**params: Any) -> Policy:
            varied = replace(recipe, settings=recipe.settings | params)
            return varied.build(outline.features, outline.arm_width)

        for name in grid:
            recipe.check_setting(name)
        follows_rewards = usual in getattr(recipe.kind, "_fixed_defaults", ())
        grid = grid or {usual: [None] * follows_rewards + USUAL_GRIDS[usual]}
        log.show(pick(build, source, grid, executor=executor, **settings), as_json)
