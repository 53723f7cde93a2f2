"""Which policy to ship, in words."""

from dataclasses import dataclass

from fastbandit.evaluation.result import Comparison, Verdict, _measure, _with_interval
from fastbandit.evaluation.verdicts import as_best_of, is_clearly_ahead
from fastbandit.report.labels import short_labels


@dataclass(frozen=True)
class Advice:
    verdict: Verdict
    headline: str
    grounds: str


def advise(comparison: Comparison) -> Advice:
    results = {name: as_best_of(result, len(comparison)) for name, result in comparison.items()}
    winners = [name for name, result in results.items() if result.verdict == "better"]
    if not winners:
        if all(result.verdict == "worse" for result in results.values()):
            grounds = "Every policy here earns less than the one that wrote the log."
            return Advice("worse", "Keep the logger", grounds)
        reasons = [r.reason for r in results.values() if r.verdict == "inconclusive"]
        grounds = " ".join(["No policy is shown to beat the logger.", *dict.fromkeys(reasons)])
        return Advice("inconclusive", "This log can't tell which policy to ship", grounds)

    name = max(winners, key=lambda name: comparison[name].value)
    best, (label,) = comparison[name], short_labels([name], 80)
    value, interval = _with_interval(best, best.binary)
    grounds = f"Its {_measure(best)} is {value} ({best.level * 100:g}% interval: {interval})"
    grounds += "." if best.lift is None else f", {best.lift:.1%} above the logger's."
    others = [other for other in comparison if other != name]
    if rivals := [str(other) for other in others if not _beats(comparison, name, other)]:
        grounds += (
            f" It is not clearly ahead of {', '.join(rivals)}. The highest of several close "
            "estimates tends to be a little lucky."
        )
        return Advice("better", f"Ship {label}, though its lead is not certain", grounds)
    if others:
        grounds += " It is clearly ahead of every other policy here"
        if best.estimator == "replay":
            grounds += f", over the {best.n_matched:,} decisions that replay gave it"
        grounds += "."
    return Advice("better", f"Ship {label}", grounds)


def _beats(comparison: Comparison, name: str, other: str) -> bool:
    """Only the first policy is paired with the others; the rest must not overlap."""
    first, paired = next(iter(comparison)), comparison.differences
    if other == first and name in paired:
        return paired[name].verdict == "better"
    if name == first and other in paired:
        return paired[other].verdict == "worse"
    return is_clearly_ahead(comparison[name], comparison[other])
