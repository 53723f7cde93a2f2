"""Which figures a log allows, and the words that go with each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastbandit.evaluation.result import Comparison
from fastbandit.report import curves, heat_maps
from fastbandit.report.canvas import Canvas, styled
from fastbandit.report.counts import FEWEST_ROWS, MOST_RUNS
from fastbandit.report.study import Study

DRAWINGS: dict[str, Callable[[Study], Canvas]] = {
    "estimates": curves.estimates,
    "relative_ctr": curves.relative_ctr,
    "arm_ctr": curves.arm_ctr,
    "arm_heat_map": heat_maps.arm_heat_map,
    "users": curves.users,
    "policy_heat_maps": heat_maps.policy_heat_maps,
}
NO_USERS = "a map of users needs features that differ from one event to another"


@dataclass(frozen=True)
class Caption:
    title: str
    text: str


def plot(comparison: Comparison, name: str | None = None) -> Canvas | dict[str, Canvas]:
    """The Matplotlib figure of this name, or a dict of all that the log allows."""
    if name is not None and name not in DRAWINGS:
        raise ValueError(f"unknown figure {name!r}: expected one of {', '.join(DRAWINGS)}")
    study = Study(comparison)
    allowed = captions(study)
    if name is None:
        return {name: _titled(draw(study, name), caption) for name, caption in allowed.items()}
    if name not in allowed:
        raise ValueError(NO_USERS)
    return _titled(draw(study, name), allowed[name])


def draw(study: Study, name: str) -> Canvas:
    with styled():
        return DRAWINGS[name](study)


def _titled(figure: Canvas, caption: Caption) -> Canvas:
    """Away from the page, a figure must say for itself what it shows."""
    tall, room = figure.get_figheight(), 0.35
    figure.set_figheight(tall + room)
    shrink = tall / (tall + room)
    for axes in figure.axes:
        left, bottom, width, height = axes.get_position(original=True).bounds
        axes.set_position((left, bottom * shrink, width, height * shrink))
    with styled():
        figure.suptitle(caption.title, x=0.01, y=1 - 0.08 / tall, ha="left", fontweight="bold")
    return figure


def captions(study: Study) -> dict[str, Caption]:
    """Of the figures that this log allows, in the page's order."""
    measure, period, half = study.measure, study.timeline.length(1), study.timeline.length(2)
    leading = measure[0].upper() + measure[1:]
    runs = min(study.runs, MOST_RUNS)
    pooled = f" Policies pool their first {runs} runs." * (runs > 1)
    has_experts = any(policy.experts for policy in study.policies.values())
    if has_experts and runs > 1:
        pooled += " Experts are those of the first run, since each run divides the users anew."
    shown, logged = len(study.arms), int(study.log.by_arm.weight.any(1).sum())
    selection = f" Of {logged:,} arms, these {shown} got the most traffic." * (shown < logged)
    thin = f"fewer than {FEWEST_ROWS} rows"
    is_ratio = not study.log.has_negative_rewards

    every = {
        "estimates": Caption(
            "How sure the estimates are",
            f"Each policy's {measure} and its interval. Green beats the logger, red trails it, and "
            "grey can't be told from it.",
        ),
        "relative_ctr": Caption(
            f"{leading} {'relative to' if is_ratio else 'less that of'} random, by {half}",
            "Above the dashed line, a policy earns more than an even choice among the candidates "
            "would have at that time."
            + " The logger never showed some candidates, so random leaves them out."
            * (not study.survey.is_explored)
            + pooled
            + " An expert may lead only because the router sends it keener users." * has_experts
            + f" Gaps have {thin}{', or nothing earned by random' * is_ratio}.",
        ),
        "arm_ctr": Caption(
            f"Each arm's {measure} by {period}",
            "What each arm earns wherever it is a candidate, undoing any bias of the logger."
            f"{selection} {_about_the_pool(study)}",
        ),
        "arm_heat_map": Caption(
            f"{leading} by arm and {period}",
            "The same numbers side by side. A row that stays bright is an arm worth finding; where "
            f"the brightest row changes, a policy must keep exploring. Blank cells have {thin}.",
        ),
        "users": Caption(
            f"{len(study.survey.user_rows):,} users, by t-SNE",
            "Each dot is one sampled event, placed near those with like features."
            + " The router is the first run's, as the log ended. Where its colours follow the "
            "clusters, each expert serves its own kind of user." * has_experts,
        ),
        "policy_heat_maps": Caption(
            f"What each policy showed and earned, by arm and {period}",
            "On the left, how a policy shared out its impressions; on the right, the "
            f"{measure} that they earned. Blank cells have no impressions or, on the right, "
            f"{thin}.{pooled}",
        ),
    }
    if not study.log.users or not np.ptp(np.concatenate(study.log.users), axis=0).any():
        del every["users"]
    return every


def _about_the_pool(study: Study) -> str:
    if not study.survey.lists_candidates:
        return "The log names no candidates, so changes of the pool can't be marked."
    if study.log.pool.is_personal:
        return "Arms come and go too often for changes of the pool to be marked."
    if not study.log.pool.changes.any():
        return "No arm was added or withdrawn."
    return "Triangles mark changes of the pool, and an arm's panel is grey while it is off offer."
