"""Learns what arms have in common, and makes each arm's linear model afresh under that prior.

Coefficients are drawn from N(mean, level·ddᵀ + slopes·I) on standardised features, where d is the
line of the noise's variance: for clicks, effects are in proportion to the click rate. The mean and
both spreads are learnt by empirical Bayes. Levels drift along d, each arm's and all together.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]

# Spreads are in units of the rewards' variance over their kurtosis: for clicks, about the rate
# squared. These are where they start, and how many arms' worth of trust that gets.
SPREADS, TRUST = np.array([0.35, 1.2]), 4.0
# The variance that a level gains, in its spread, while the arms in play grow e times as old.
DRIFT, SHARED_DRIFT = 0.15, 0.2
# Drift that a long run would plainly show must show itself: the spread that counts for it is at
# most this many events' noise over that age.
HIDDEN_DRIFT = 150
# The horizon is those arms' age, and this many times the events that it takes to tell two arms
# apart; times this factor, over a power of the columns, whose variety explores by itself.
HEAD_START, HORIZON = 120, 24
OPTIMISM = 0.25  # how far new arms' mean leans to that of all traffic


class Revision(NamedTuple):
    model: tuple[Floats, Floats, Floats]  # each arm's U, D and theta
    sums: Floats
    variances: Floats
    noise: float
    horizon: float
    spreads: Floats


def revise(*state: Any) -> Revision | None:
    """None where the numbers are too far apart to work with; the models then go on as they are."""
    with np.errstate(all="ignore"):
        try:
            revision = _revise(*state)
        except np.linalg.LinAlgError:
            return None
        parts: list[Any] = [*revision.model, *revision[1:]]
        return revision if np.isfinite(sum(np.sum(part) for part in parts)) else None


def _revise(
    bounds: Floats,
    traffic: Floats,
    sums: Floats,
    ages: Floats,
    clock: float,
    elapsed: float,
    rewards: dict[str, float],
    spreads: list[float],
) -> Revision:
    """A row of sums is an arm's Σxxᵀ and Σr·x, with x less the first context; then, since the last
    revision, what its model missed in all, and the variance of that in units of the noise. The
    first row, of zeros, is the cold arms'. `bounds` and `traffic` are as `sums.pxd` has them."""
    width, is_flat = traffic.shape[1], not rewards["m2"] > 1e-24 * rewards["mean"] ** 2 * clock
    variance = rewards["mean"] ** 2 or 1.0 if is_flat else rewards["m2"] / rewards["weight"]
    kurtosis = 1.0 if is_flat else min(max(rewards["m4"] / rewards["m2"] / variance, 1), clock)
    traffic, eye = traffic / traffic[0, 0], np.eye(width)
    gram = _whole(traffic[:width])
    standard = _standardiser(gram, *bounds[1:])
    noise = variance if is_flat else (clock * traffic[-1, 0] + 4 * variance) / (clock + 4)

    # Lines for all traffic's reward and squared error, each shrunk to its mean.
    gram, targets = standard @ gram @ standard.T, standard @ traffic[width:].T
    means = targets[0].copy()
    pull = gram + 5 * kurtosis / clock * eye
    usual, direction = np.linalg.solve(pull, targets - np.outer(gram[0], means)).T
    usual, direction = usual + means[0] * eye[0], 0.85 * direction / noise + eye[0]
    usual /= 1 + is_flat  # with one value to go by, other arms may as well earn nothing

    grams = _whole(sums[:, : width * width].reshape(-1, width, width))
    pulls, (missed, evidence) = sums[:, width * width : -2], sums[:, -2:].T
    age = evidence @ ages / evidence.sum()
    unit, known = variance / kurtosis / noise, np.array(spreads) if spreads[0] else SPREADS
    level, slopes = unit * known
    aging = min(level, HIDDEN_DRIFT / (age + 1)) * elapsed / (age + 2.5 / level)
    grams, pulls = _drift(grams, pulls, standard.T @ direction, aging, missed, evidence, noise)
    sums = np.hstack([grams.reshape(len(sums), -1), pulls, np.zeros((len(sums), 2))])

    grams, pulls = standard @ grams @ standard.T, pulls @ standard.T
    shape = np.diag(np.append(0.01, np.ones(width - 1)))
    prior = np.linalg.inv(level * np.outer(direction, direction) + slopes * shape)
    floor = 1e-12 * np.trace(grams, axis1=1, axis2=2)[:, None, None] * eye  # below it is rounding
    roots = np.linalg.inv(np.linalg.cholesky(grams + prior + floor)).mT
    covariances = roots @ roots.mT
    shrunk = prior @ covariances
    told = (shrunk @ grams).sum(0)  # the precision of what all arms say of their mean
    mean = np.linalg.solve(prior + told, prior @ usual + np.einsum("kij,kj->i", shrunk, pulls))
    departures = np.einsum("kij,kj->ki", shrunk, pulls - grams @ mean)
    squares = ((departures @ direction) ** 2).sum(), (departures**2).sum(0) @ np.diag(shape)
    counts = level * direction @ told @ direction, slopes * np.diag(told) @ np.diag(shape)
    learnt = known * known * unit * squares / noise  # MacKay's fixed point
    known = (learnt + TRUST * SPREADS) / (np.array(counts) + TRUST)

    mean += OPTIMISM * (usual - mean)
    thetas = np.einsum("kij,kj->ki", covariances, pulls + prior @ mean)
    raw = standard.copy()  # for contexts as they come
    raw[1:, 0] -= np.diag(standard)[1:] * bounds[0]
    horizon = HORIZON * (age + HEAD_START / level) / width**1.5
    model = *_unit_factors(raw.T @ roots), thetas @ raw
    return Revision(model, sums, direction @ raw, noise, horizon, known)


def pause(clock: float, arms: int, width: int) -> float:
    """The events until the next revision: fewer while they are few, and more where it is dear."""
    growth = min(max(1 / 6, width / 512, arms * width**3 / 2e7), 3)
    return min(clock * growth, max(750, 4 * arms * width, clock / 256))


def tails(rewards: dict[str, float]) -> tuple[float, bool]:
    """How far, from 0 to 1, the rewards' variance is made of rare losses; and whether they have
    only two values. A loss that is just the lower of two, seen several times, is no peril."""
    if not rewards["m2"] > 1e-100:
        return 0.0, True
    variance = rewards["m2"] / rewards["weight"]
    skew = rewards["m3"] / rewards["m2"] / variance**0.5
    kurtosis = rewards["m4"] / rewards["m2"] / variance
    is_binary = kurtosis < (1 + 1e-3) * (skew * skew + 1)  # Pearson's bound
    if skew > -1 or (is_binary and rewards["weight"] > 8 * kurtosis):
        return 0.0, is_binary
    return min((skew * skew - 1) / 6, 1.0), is_binary


def _whole(upper: Floats) -> Floats:
    return np.triu(upper) + np.triu(upper, 1).mT


def _standardiser(gram: Floats, least: Floats, most: Floats) -> Floats:
    """Takes x to features of mean 0 and a total variance of 1. One with two values is scaled by
    their gap, so that a rare category is not expected to matter more than a common one."""
    mean = gram[0, 1:]
    variance = np.maximum(np.diag(gram)[1:] - mean**2, 1e-12 * (most - least) ** 2)
    has_two = variance > (1 - 1e-6) * (mean - least) * (most - mean)
    scale = np.where(has_two, (most - least) / 2, np.sqrt(variance))
    inverse = np.where(scale > 0, 1 / scale, 0)
    inverse /= np.sqrt(max(variance @ inverse**2, 1))
    standard = np.diag(np.append(1, inverse))
    standard[1:, 0] = -mean * inverse
    return standard


def _drift(
    grams: Floats,
    pulls: Floats,
    direction: Floats,
    aging: float,
    missed: Floats,
    evidence: Floats,
    noise: float,
) -> tuple[Floats, Floats]:
    """Moves all levels by a part of what all arms missed, and loosens each: the more so if some arm
    missed by over four standard deviations, since the world has then changed."""
    along, total = grams @ direction, evidence.sum()
    gain = SHARED_DRIFT * aging * total
    pulls = pulls + along * (gain / (1 + gain) * missed.sum() / total)
    settled = along @ direction > 10 * evidence  # or it was bound to miss
    excess = np.maximum(missed**2 / noise / evidence - 16, 0)[settled & (evidence >= 30)]
    loosening = DRIFT * aging + excess.sum() / total
    lost = along * (loosening / (1 + loosening * along @ direction))[:, None]
    return grams - lost[:, :, None] * along[:, None], pulls - lost * (pulls @ direction)[:, None]


def _unit_factors(roots: Floats) -> tuple[Floats, Floats]:
    """U and D from upper triangular roots. A feature that has never varied has a D of 0."""
    diagonal = np.diagonal(roots, axis1=1, axis2=2)
    scale = np.where(diagonal != 0, 1 / diagonal, 0)
    return np.triu(roots * scale[:, None], 1) + np.eye(roots.shape[1]), diagonal**2
