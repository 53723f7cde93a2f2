"""The figures of arms by period."""

from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, PowerNorm

from fastbandit.aliases import Floats
from fastbandit.report.canvas import LETTER, WIDTH, Canvas, amounts, say_too_few, time_axis
from fastbandit.report.labels import width
from fastbandit.report.study import Study

ROW = 0.135  # inches
REWARD_COLOURS, SHARE_COLOURS = "viridis", "Blues"


def arm_heat_map(study: Study) -> Canvas:
    means, left = study.log.by_arm.means()[study.arms], _margin(study)
    height = max(ROW * len(means), 0.8)
    figure, scale = Canvas.of_height(height + 1.1), _reward_scale(study, means)
    _key(figure, left, scale, study.measure, study.binary, extend=_ends(study))
    labels = [study.labels[arm] for arm in study.arms]
    _draw(figure, study, (left, 0.75, WIDTH - left - 0.2, height), means, scale, labels)
    return figure


def policy_heat_maps(study: Study) -> Canvas:
    choosers, left = study.choosers, _margin(study)
    across = (WIDTH - left - 0.4) / 2
    right = left + across + 0.2
    heights = [max(ROW * (len(chooser.arms) + 1), 0.6) for chooser in choosers]
    means = [chooser.earnings.by_arm.means()[chooser.arms] for chooser in choosers]
    figure, top = Canvas.of_height(sum(heights) + 0.65 * len(heights) + 0.7), 1.0
    share_scale = ScalarMappable(PowerNorm(0.5, 0, 1), SHARE_COLOURS)  # small shares stay visible
    reward_scale = _reward_scale(study, np.concatenate(means))
    _key(figure, left, share_scale, "Share of impressions", True, ticks=[0, 0.05, 0.2, 0.5, 1])
    _key(figure, right, reward_scale, study.measure, study.binary, extend=_ends(study))
    for chooser, height, rewards in zip(choosers, heights, means, strict=True):
        labels, shares = [study.labels[arm] for arm in chooser.arms], chooser.shares[chooser.arms]
        others = np.delete(chooser.shares, chooser.arms, axis=0)
        if other_count := (others > 0).any(1).sum():
            labels.append(f"{other_count:,} more")
            shares = np.vstack([shares, others.sum(0)])
            rewards = np.pad(rewards, ((0, 1), (0, 0)), constant_values=np.nan)
        shares = np.where(shares > 0, shares, np.nan)
        _draw(figure, study, (left, top, across, height), shares, share_scale, labels)
        figure.axes[-1].set_title(chooser.title, fontweight="bold")
        _draw(figure, study, (right, top, across, height), rewards, reward_scale, [])
        top += height + 0.65
    return figure


def _margin(study: Study) -> float:
    return 0.25 + LETTER * max(8, *map(width, study.labels.values()))


def _reward_scale(study: Study, means: Floats) -> ScalarMappable:
    """A few wild cells must not flatten the colours of all the others."""
    known = means[np.isfinite(means)]
    varied = known[known > 0] if study.binary else known
    low, high = np.percentile(varied, [2, 98]) if varied.size else (0, 1)
    low = 0 if study.binary else low
    return ScalarMappable(Normalize(low, high if high > low else low + 1), REWARD_COLOURS)


def _ends(study: Study) -> str:
    """Of the reward's key, those that cells may pass."""
    return "max" if study.binary else "both"


def _key(
    figure: Canvas, left: float, scale: ScalarMappable, title: str, percent: bool, **options: Any
) -> None:
    axes = figure.panel(left, 0.28, 3.6, 0.12)
    figure.colorbar(scale, axes, orientation="horizontal", format=amounts(percent), **options)
    axes.set_title(title)


def _draw(
    figure: Canvas,
    study: Study,
    box: tuple[float, float, float, float],
    cells: Floats,
    scale: ScalarMappable,
    labels: list[str],
) -> None:
    axes, timeline = figure.panel(*box), study.timeline
    if np.isnan(cells).all():
        say_too_few(axes)
    else:
        extent = timeline.start, timeline.stop, len(cells) - 0.5, -0.5
        image = axes.imshow(cells, scale.cmap, aspect="auto", interpolation="none", extent=extent)
        image.set_norm(scale.norm)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(cells), 1) - 0.5, -0.5)
    axes.spines[:].set_visible(True)
    time_axis(axes, timeline)
