"""Tabular learning. Single steps and whole loops share the rules, in one file for Numba's cache."""

from typing import TypeAlias

import numpy as np
from numba.extending import register_jitable
from numpy.random import Generator
from numpy.typing import NDArray

from fastbandit_kernels.jitting import Loop, compiled

Floats: TypeAlias = NDArray[np.float64]
Whole: TypeAlias = NDArray[np.int64]
# The discount, the step size and epsilon (each FALLING or fixed), and a trace's decay a step.
Dials: TypeAlias = tuple[float, float, float, float]
# Outcomes (states, actions, outcomes, 4), cumulative chances of starting, potentials, time limit.
Model: TypeAlias = tuple[Floats, Floats, Floats, int]

FALLING = -1.0
STEADY_UPDATES, CURIOUS_VISITS = 20.0, 10.0  # how soon the step size and epsilon fall
# A table is (states, columns + 1, 2). Its last column counts the state's updates.
VALUE, COUNT = range(2)
CHANCE, NEXT, REWARD, ENDS = range(4)  # of an outcome; chances are cumulative
# A visit's trail: where it is, the action drawn for there, whether `act` still owes that action,
# and then pairs of state and action, newest first.
STATE, ACTION, OWED, PAIRS = range(4)
NOWHERE = -1


def _inlined(rule: Loop) -> Loop:
    """Without reference counts, which cost more than a rule does. So a rule can't allocate."""
    return register_jitable(_nrt=False, forceinline=True, error_model="numpy")(rule)  # type: ignore[no-any-return]


@_inlined
def shaped(reward: float, here: float, there: float, terminated: bool, discount: float) -> float:
    return reward + (0.0 if terminated else discount * there) - here


@_inlined
def _epsilon(dials: Dials, visits: float) -> float:
    return dials[2] if dials[2] >= 0 else np.sqrt(CURIOUS_VISITS / (CURIOUS_VISITS + visits))


@_inlined
def _step_size(dials: Dials, updates: float) -> float:
    return dials[1] if dials[1] >= 0 else STEADY_UPDATES / (STEADY_UPDATES - 1 + updates)


@_inlined
def _best(table: Floats, state: int) -> tuple[float, int, int]:
    """The highest value, the first action that has it, and how many do."""
    best, first, ties = table[state, 0, VALUE], 0, 0
    for action in range(1, table.shape[1] - 1):
        value = table[state, action, VALUE]
        first, best = action if value > best else first, max(best, value)
    for action in range(table.shape[1] - 1):
        ties += table[state, action, VALUE] == best
    return best, first, ties


@_inlined
def _choose(table: Floats, dials: Dials, state: int, draw: float) -> int:
    """Epsilon-greedy with ties split evenly, from one uniform draw."""
    actions, epsilon = table.shape[1] - 1, _epsilon(dials, table[state, -1, COUNT])
    best, action, ties = _best(table, state)
    if draw < epsilon:
        action = min(int(draw / epsilon * actions), actions - 1)
    elif ties > 1:
        passed = min(int((draw - epsilon) / (1 - epsilon) * ties), ties - 1)
        while passed:
            action += 1
            passed -= table[state, action, VALUE] == best
    return action


@_inlined
def _learn(
    table: Floats,
    dials: Dials,
    trail: Whole,
    step: tuple[int, int, float, int, bool],
    draw: float,
) -> None:
    """Sarsa draws its next action into `trail`. Q-learning's trail is empty."""
    state, action, reward, following, terminated = step
    if len(trail):
        if trail[STATE] != state or trail[ACTION] != action:  # not the step that was foreseen
            for at in range(PAIRS, len(trail)):
                trail[at] = NOWHERE
        trail[STATE], trail[OWED] = NOWHERE if terminated else following, 1
        trail[ACTION] = _choose(table, dials, following, draw)
        ahead = table[following, trail[ACTION], VALUE]
    else:
        ahead = _best(table, following)[0]
    error = reward + (0.0 if terminated else dials[0] * ahead) - table[state, action, VALUE]
    table[state, -1, COUNT] += 1
    table[state, action, COUNT] += 1
    table[state, action, VALUE] += _step_size(dials, table[state, action, COUNT]) * error
    past, taken = state, action
    for at in range(PAIRS, len(trail), 2):
        past, taken, trail[at], trail[at + 1] = trail[at], trail[at + 1], past, taken
        error *= dials[3]
        if past == NOWHERE:
            break
        if past == state and taken == action:  # a replacing trace: only the newest counts
            taken = NOWHERE
        if taken != NOWHERE:
            table[past, taken, VALUE] += _step_size(dials, table[past, taken, COUNT]) * error


@_inlined
def _rank(table: Floats, state: int, page: Whole, first: int) -> float:
    """Fills `page` with the best items, ties going to those from `first` on. Returns their sum."""
    items, total = table.shape[1] - 1, 0.0
    for seen in range(items):
        item, slot = first + seen - (items if first + seen >= items else 0), min(seen, len(page))
        while slot and table[state, page[slot - 1], VALUE] < table[state, item, VALUE]:
            if slot < len(page):
                page[slot] = page[slot - 1]
            slot -= 1
        if slot < len(page):
            page[slot] = item
    for slot in range(len(page)):
        total += table[state, page[slot], VALUE]
    return total


@_inlined
def _choose_page(table: Floats, dials: Dials, state: int, page: Whole, draws: Floats) -> None:
    """The best items. Then each slot explores on its own, by swapping in any item."""
    items, epsilon = table.shape[1] - 1, _epsilon(dials, table[state, -1, COUNT])
    _rank(table, state, page, int(draws[-1] * items))
    for slot in range(len(page)):
        if draws[slot] < epsilon:
            item = min(int(draws[slot] / epsilon * items), items - 1)
            for other in range(len(page)):
                if page[other] == item:
                    page[other] = page[slot]
            page[slot] = item


@_inlined
def _learn_page(
    table: Floats,
    dials: Dials,
    pages: tuple[Floats, Whole],
    step: tuple[int, Whole, float, int, bool],
    clicks: Floats,
) -> None:
    """`pages` is the value (states, 2) of a page that gets no click, and room for a page."""
    (state, page, reward, following, terminated), (unclicked, room) = step, pages
    ahead = unclicked[following, VALUE] + _rank(table, following, room, 0)
    gain = reward + (0.0 if terminated else dials[0] * ahead) - unclicked[state, VALUE]
    clicked = clicks.sum()
    table[state, -1, COUNT] += 1
    if not clicked:
        unclicked[state, COUNT] += 1
        unclicked[state, VALUE] += _step_size(dials, unclicked[state, COUNT]) * gain
    for slot in range(len(page)):
        item, target = page[slot], gain * clicks[slot] / max(clicked, 1)
        table[state, item, COUNT] += 1
        size = _step_size(dials, table[state, item, COUNT])
        table[state, item, VALUE] += size * (target - table[state, item, VALUE])


choose, learn = compiled(_choose), compiled(_learn)
choose_page, learn_page = compiled(_choose_page), compiled(_learn_page)


@_inlined
def _move(
    outcomes: Floats, potentials: Floats, discount: float, state: int, action: int, draw: float
) -> tuple[float, float, int, bool]:
    """The reward, the shaped reward, the next state, and whether the episode terminates."""
    which = 0
    for outcome in range(outcomes.shape[2] - 1):
        which += outcomes[state, action, outcome, CHANCE] <= draw
    reward, ends = outcomes[state, action, which, REWARD], outcomes[state, action, which, ENDS] > 0
    following = int(outcomes[state, action, which, NEXT])
    taught = shaped(reward, potentials[state], potentials[following], ends, discount)
    return reward, taught, following, ends


@compiled
def train(
    table: Floats,
    dials: Dials,
    trail: Whole,
    model: Model,
    randoms: tuple[Generator, Generator],
    episode: tuple[int, int, float],
    returns: Floats,
) -> tuple[int, tuple[int, int, float]]:
    """As many steps as `returns` has room for, from `episode`: its state, steps and return so far.

    Returns how many episodes ended, and the open one. It takes the same draws, the agent's and the
    environment's, as stepping would.
    """
    (outcomes, starts, potentials, limit), (own, world) = model, randoms
    (state, elapsed, earned), ended = episode, 0
    for _ in range(len(returns)):
        draw = own.random()
        if len(trail) and trail[STATE] == state:
            action = trail[ACTION]
        else:
            action = _choose(table, dials, state, draw)
        reward, taught, following, ends = _move(
            outcomes, potentials, dials[0], state, action, world.random()
        )
        draw = own.random() if len(trail) else 0.0
        _learn(table, dials, trail, (state, action, taught, following, ends), draw)
        state, elapsed, earned = following, elapsed + 1, earned + reward
        if ends or elapsed == limit:
            returns[ended], ended, elapsed, earned = earned, ended + 1, 0, 0.0
            state = 0
            if len(starts):
                state = int(np.searchsorted(starts[:-1], world.random(), "right"))
            if len(trail):
                trail[STATE] = NOWHERE
    return ended, (state, elapsed, earned)


@compiled
def train_pages(
    table: Floats,
    dials: Dials,
    pages: tuple[Floats, Whole],
    model: Model,
    randoms: tuple[Generator, Generator],
    episode: tuple[int, int, float],
    returns: Floats,
) -> tuple[int, tuple[int, int, float]]:
    """As `train`, for a user who starts in state 0, looks at one slot and pays only by clicking."""
    (outcomes, _, potentials, limit), (own, world), slots = model, randoms, len(pages[1])
    (state, elapsed, earned), ended = episode, 0
    page, clicks, draws = np.empty(slots, np.int64), np.zeros(slots), np.empty(slots + 1)
    for _step in range(len(returns)):
        for at in range(slots + 1):
            draws[at] = own.random()
        _choose_page(table, dials, state, page, draws)
        slot = int(world.random() * slots)
        clicks[slot], taught, following, ends = _move(
            outcomes, potentials, dials[0], state, page[slot], world.random()
        )
        _learn_page(table, dials, pages, (state, page, taught, following, ends), clicks)
        state, elapsed, earned, clicks[slot] = following, elapsed + 1, earned + clicks[slot], 0
        if ends or elapsed == limit:
            returns[ended], ended, state, elapsed, earned = earned, ended + 1, 0, 0, 0.0
    return ended, (state, elapsed, earned)
