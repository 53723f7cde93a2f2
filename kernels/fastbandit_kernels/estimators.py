"""The loops of off-policy estimation. They stay in one file, which is all Numba's cache checks."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastbandit_kernels.jitting import compiled

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Pools: TypeAlias = tuple[NDArray[np.int64], Codes, Codes, Codes]  # offsets, members, pool, place

GROUPS = 1024  # a group is every GROUPS-th slate, as in replay
# The columns of a group's sums. Each term is times the row's own weight.
EVENTS, REWARD, WEIGHT, WEIGHT_SQUARED, WEIGHTED, DIRECT, ROBUST, TAMED, LEFT, MATCHED = range(10)
TOLERANCE = 1e-4  # of a sum of probabilities, which may have been 32-bit or rounded


@compiled
def read_chances(
    table: Floats, lines: Codes, slots: Codes, columns: Codes, pools: Pools, chosen: Floats
) -> int:
    """Fills in the target's chance of each logged arm. Returns the first bad row, or -1.

    A row's chances are table[lines[row], :, slots[row]]: by place, or at columns[arm] if there are
    columns. They must be a distribution over its candidates.
    """
    offsets, members, pool, place = pools
    for row in range(len(chosen)):
        start, total, least = offsets[pool[row]], 0.0, 0.0
        for at in range(offsets[pool[row] + 1] - start):
            chance = table[
                lines[row], columns[members[start + at]] if len(columns) else at, slots[row]
            ]
            total, least = total + chance, min(least, chance)
        if not (abs(total - 1) <= TOLERANCE and least >= 0):
            return row
        at = place[row]
        chosen[row] = table[
            lines[row], columns[members[start + at]] if len(columns) else at, slots[row]
        ]
    return -1


@compiled
def list_chances(
    table: Floats, lines: Codes, slots: Codes, columns: Codes, pools: Pools
) -> tuple[Codes, Codes, Floats]:
    """The row, arm and chance of every choice that the target might make."""
    offsets, members, pool, _ = pools
    room = 1
    for row in range(len(pool)):
        room += offsets[pool[row] + 1] - offsets[pool[row]]
    rows, arms, chances = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    count = 0
    for row in range(len(pool)):
        start = offsets[pool[row]]
        for at in range(offsets[pool[row] + 1] - start):
            rows[count], arms[count] = row, members[start + at]
            chances[count] = table[
                lines[row], columns[arms[count]] if len(columns) else at, slots[row]
            ]
            count += chances[count] > 0
    return rows[:count], arms[:count], chances[:count]


@compiled
def predict_linear(
    thetas: Floats, x: Floats, folds: Codes, rows: Codes, arms: Codes, low: float, high: float
) -> Floats:
    """thetas is (folds, arms, width)."""
    predictions = np.empty(len(rows))
    for i in range(len(rows)):
        theta, context, total = thetas[folds[rows[i]], arms[i]], x[rows[i]], 0.0
        for j in range(len(context)):
            total += theta[j] * context[j]
        predictions[i] = min(max(total, low), high)
    return predictions


@compiled
def sum_terms(
    ratios: Floats,
    rewards: Floats,
    modelled: tuple[Floats, Floats],
    moved: tuple[Floats, Floats],
    weights: Floats,
    slates: NDArray[np.int64],
    threshold: float,
    is_smooth: bool,
) -> Floats:
    """(GROUPS, 10) sums for every estimator. An empty array stands for one that the log lacks.

    `modelled` is the prediction for the logged arm, and for the target's choice. `moved` is the
    weight and the reward that a row takes over from its slate's earlier slots.
    """
    sums, (predicted, expected), (moved_weights, moved_rewards) = (
        np.zeros((GROUPS, 10)),
        modelled,
        moved,
    )
    for row in range(len(ratios)):
        group = sums[(slates[row] if len(slates) else row) % GROUPS]
        own, ratio, reward = weights[row] if len(weights) else 1.0, ratios[row], rewards[row]
        weight, taken = ratio, 0.0
        if len(moved_weights):
            weight, taken = ratio + moved_weights[row], moved_rewards[row]
        group[EVENTS] += own
        group[REWARD] += own * reward
        group[WEIGHT] += own * weight
        group[WEIGHT_SQUARED] += (own * weight) ** 2
        group[WEIGHTED] += own * (ratio * reward + taken)
        group[MATCHED] += weight > 0
        if len(predicted):
            kept = 1 / (1 + (ratio / threshold) ** 2) if is_smooth else 1.0 * (ratio <= threshold)
            direct = own * (expected[row] + taken)
            correction = own * ratio * (reward - predicted[row])
            group[DIRECT] += direct
            group[ROBUST] += direct + correction
            group[TAMED] += direct + kept * correction
            group[LEFT] += own * ratio * (1 - kept)
    return sums


@compiled
def standardise(x: Floats) -> None:
    """Centres every column but the first, and scales those that hold more than 0s and 1s."""
    rows, width = x.shape
    means, squares, odd = np.zeros(width), np.zeros(width), np.zeros(width)
    for row in range(rows):
        for j in range(1, width):
            means[j] += x[row, j] - x[0, j]
            odd[j] += abs(x[row, j] * (x[row, j] - 1))
    means[1:] = means[1:] / rows + x[0, 1:]
    for row in range(rows):
        for j in range(1, width):
            squares[j] += (x[row, j] - means[j]) ** 2
    scales = np.where((odd > 0) & (squares > 0), np.sqrt(rows / squares), 1.0)
    for row in range(rows):
        for j in range(1, width):
            x[row, j] = (x[row, j] - means[j]) * scales[j]
