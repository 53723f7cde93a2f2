"""The figures made of lines and points."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from numpy.typing import ArrayLike, NDArray

from fastbandit.aliases import Floats
from fastbandit.report.canvas import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    LETTER,
    MUTED,
    PALETTE,
    RED,
    WIDTH,
    Canvas,
    amounts,
    say_too_few,
    time_axis,
)
from fastbandit.report.counts import Earnings
from fastbandit.report.labels import width
from fastbandit.report.study import Study

MARGIN = 0.75  # inches, for the numbers on the left


def estimates(study: Study) -> Canvas:
    results, height = list(study.comparison.values()), 0.26 * len(study.comparison)
    figure = Canvas.of_height(height + 0.75)
    left = 0.4 + LETTER * max(map(width, study.titles.values()))
    axes = figure.panel(left, 0.25, WIDTH - left - 0.3, height)
    for row, result in enumerate(results):
        if not result.n_matched:
            continue
        colour = {"better": GREEN, "worse": RED, "inconclusive": MUTED}[result.verdict]
        axes.plot(result.interval, (row, row), color=colour, linewidth=3, alpha=0.45)
        axes.plot(result.value, row, "o", color=colour)
    if not axes.lines:
        say_too_few(axes)
    logger = results[0].baseline
    axes.axvline(logger, color=INK, linewidth=0.8, linestyle="--")
    axes.text(logger, -0.7, "logger", ha="center")
    axes.set_yticks(range(len(results)), list(study.titles.values()), fontsize=9, color=INK)
    axes.set(ylim=(len(results) - 0.5, -0.5), xlabel=study.measure)
    axes.xaxis.set_major_formatter(amounts(study.binary))
    axes.grid(axis="x")
    return figure


def relative_ctr(study: Study) -> Canvas:
    routed = {name: policy for name, policy in study.policies.items() if policy.experts}
    count, longest = len(study.policies), max(map(width, study.titles.values()))
    columns = min(count, 2 if longest > 26 else 4)
    figure, grid = _grid(count, columns, 1.3, 0.6, below=1.9 * len(routed))
    for axes, (name, policy) in zip(grid, study.policies.items(), strict=True):
        _against_random(axes, study, {"": policy.whole}, [BLUE])
        axes.set_title(study.titles[name])
        time_axis(axes, study.timeline)
    # Experts swing more widely, and on the same scale would flatten the policies.
    for row, (name, policy) in enumerate(routed.items(), ceil(count / columns)):
        title = f"{study.titles[name]}: its experts"
        axes = figure.panel(MARGIN, 0.3 + 1.9 * row, WIDTH - MARGIN - 1.6, 1.3, title=title)
        _against_random(axes, study, policy.experts, PALETTE)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, labelspacing=0.3)
        axes.grid(axis="y")
        time_axis(axes, study.timeline)
    return figure


def arm_ctr(study: Study) -> Canvas:
    timeline, means = study.timeline, study.log.by_arm.means()
    starts, offered, changes, _ = study.log.pool
    columns = min(len(study.arms), 6)
    figure, grid = _grid(len(study.arms), columns, 0.62, 0.33, top=1.4 if changes.any() else 0)
    if changes.any():
        axes = figure.panel(MARGIN, 0.3, WIDTH - MARGIN - 0.2, 0.8, title="Arms on offer")
        sizes = offered.sum(0)
        axes.stairs(sizes, [*starts, timeline.stop], baseline=None, color=MUTED)
        _mark_changes(axes, starts[1:], changes, sizes[1:])
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=True))
        axes.margins(y=0.2)
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderpad=0)
        time_axis(axes, timeline)
    for place, (axes, arm) in enumerate(zip(grid, study.arms, strict=True)):
        _line(axes, timeline.middles(1), means[arm], BLUE)
        if np.isnan(means[arm]).all():
            say_too_few(axes)
        if changes[arm].any():
            foot, edges = axes.get_xaxis_transform(), [*starts, timeline.stop]
            axes.stairs(~offered[arm], edges, fill=True, color=FAINT, transform=foot, zorder=0)
            _mark_changes(axes, starts[1:], changes[[arm]], 0, transform=foot)
        axes.set_title(study.labels[arm], fontsize=8.5, pad=3)
        time_axis(axes, timeline)
        if place + columns < len(grid):
            axes.set_xticks([])
    grid[0].yaxis.set_major_locator(MaxNLocator(2))
    grid[0].yaxis.set_major_formatter(amounts(study.binary))
    if study.binary:
        highest = np.nanmax(means[study.arms], initial=0) or 1
        grid[0].set_ylim(-0.06 * highest, 1.08 * highest)
    return figure


def users(study: Study) -> Canvas:
    chart = study.log.user_map
    clusters = [f"cluster {number}" for number in range(chart.clusters.max() + 1)]
    panels: list[tuple[str, ArrayLike, list[str]]] = [("k-means", chart.clusters, clusters)]
    for name, policy in study.policies.items():
        if policy.experts:
            title = f"{study.titles[name]}: the router's choice"
            panels.append((title, policy.routes, list(policy.experts)))
    figure = Canvas.of_height(4.1 * ceil(len(panels) / 2))
    for place, (title, groups, names) in enumerate(panels):
        row, column = divmod(place, 2)
        axes = figure.panel(0.2 + column * WIDTH / 2, 0.3 + 4.1 * row, 3.7, 3.7, title=title)
        for number, name in enumerate(names):
            inside = np.equal(groups, number)
            label, colour = f"{name}: {inside.mean():.0%}", PALETTE[number]
            axes.plot(*chart.points[inside].T, ".", markersize=4, color=colour, label=label)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), markerscale=3, handlelength=0.6)
        axes.set_axis_off()
    return figure


def _against_random(
    axes: Axes, study: Study, lines: dict[str, Earnings], colours: list[str]
) -> None:
    is_ratio, curves = not study.log.has_negative_rewards, map(study.against_random, lines.values())
    axes.axhline(float(is_ratio), color=INK, linewidth=0.8, linestyle="--")
    for label, values, colour in zip(lines, curves, colours, strict=False):
        _line(axes, study.timeline.middles(2), values, colour, label)
    if all(np.isnan(line.get_ydata()).all() for line in axes.lines[1:]):
        say_too_few(axes)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:.4g}" + "\u00d7" * is_ratio))


def _grid(
    count: int, columns: int, height: float, gap: float, top: float = 0, below: float = 0
) -> tuple[Canvas, list[Axes]]:
    """Panels on one vertical scale, with `gap` inches between rows."""
    figure = Canvas.of_height(top + ceil(count / columns) * (height + gap) - gap + 0.65 + below)
    step, grid = (WIDTH - MARGIN) / columns, list[Axes]()
    for row, column in (divmod(place, columns) for place in range(count)):
        corner = MARGIN + column * step, top + 0.3 + row * (height + gap)
        axes = figure.panel(*corner, step - 0.2, height, sharey=grid[0] if grid else None)
        axes.tick_params(labelleft=not column)
        axes.grid(axis="y")
        grid.append(axes)
    return figure, grid


def _line(axes: Axes, places: Floats, values: Floats, colour: str, label: str = "") -> None:
    # Dots, or a value between two gaps would not show.
    axes.plot(places, values, ".-", markersize=2.5, linewidth=1.1, color=colour, label=label)


def _mark_changes(
    axes: Axes, places: Floats, changes: NDArray[np.int8], heights: ArrayLike, **options: object
) -> None:
    for step, marker, colour, label in (1, "^", GREEN, "added"), (-1, "v", RED, "withdrawn"):
        at = (changes == step).any(0)
        points = places[at], np.broadcast_to(heights, at.shape)[at]
        (marks,) = axes.plot(*points, marker, markersize=4.5, color=colour, label=label)
        marks.set(clip_on=False, zorder=3, **options)
