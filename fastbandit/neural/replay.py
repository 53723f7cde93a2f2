"""Replays `MLPBandit` in a jitted loop, with the draws and the results of one event at a time.

The network changes only at a match. So each turn scores a block of events at once, learns the
first that matches, and starts the next block just after it.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fastbandit.aliases import Codes, Floats
from fastbandit.neural.layers import padded, squashed
from fastbandit.neural.online import (
    Common,
    Plan,
    compiled,
    is_narrow,
    learn_event,
    odds_of,
    room_for,
    row_of,
    with_row,
)
from fastbandit_kernels.replay import Events, Run

BLOCK = 16
FEW_ROWS = 256
CHUNK_CELLS = 1 << 20  # events times arms, or times features, in one call
ABSENT = 1 << 24  # the place of an arm that an event does not offer


def group_runs(runs: list[Run]) -> list[Any]:
    """A GPU takes all runs in one loop. On a CPU that is no faster than a thread for each."""
    if runs[0].policy.device == "gpu":
        return [Lockstep(runs)]
    return [Lockstep([run]) for run in runs]


class Lockstep:
    """Runs of one policy that go through a log together."""

    def __init__(self, runs: list[Run]) -> None:
        self.runs = runs
        self.networks = [run.policy._estimator for run in runs]

    @property
    def seen(self) -> int:
        return self.runs[0].seen

    def feed(self, events: Events, contexts: Floats, watchful: bool) -> None:
        widest = max(events.offers.largest_pool, contexts.shape[1], 64)
        room = size = max(CHUNK_CELLS >> (widest - 1).bit_length(), FEW_ROWS)
        start = 0
        while start < events.size and not events.is_cancelled:
            rows = slice(start, min(start + size, events.size))
            if table := _tabulate(events.offers, rows, room + BLOCK):
                self._leap(events, rows, squashed(contexts[rows]), *table)
                start, size = rows.stop, min(2 * size, room)
            elif size > FEW_ROWS:
                size //= 2
            else:
                for run in self.runs:
                    run.feed(events, contexts, watchful, rows.start, rows.stop)
                start = rows.stop

    def finish(self) -> None:
        """Nothing waits, since there is no delay."""

    def _leap(
        self, events: Events, rows: slice, x: Any, arms: Codes, places: Any, shown: Codes
    ) -> None:
        trainer, room, starts = self.networks[0].trainer, len(places), []
        first_tie = self.runs[0].policy.ties == "first" and not trainer.temperature
        for run, network in zip(self.runs, self.networks, strict=True):
            draws = padded(run.draws(events, rows.start, rows.stop, first_tie), room, 2)
            records = padded(network.export(run.slots(events, arms)), places.shape[1], 1)
            starts.append((network.export_common().astype(np.float32), records, draws))
        facts = np.stack(
            [events.offers.place[rows], shown, events.reward_array[rows]], 1, dtype="f"
        )
        log = padded(x, room), places, padded(facts, room), np.int32(len(x))
        stacked = map(np.stack, zip(*starts, strict=True))
        loop = compiled(_replay_runs, trainer, is_narrow(trainer, places.shape[1]))
        ends = map(np.asarray, loop(log, *stacked))
        for run, network, common, records, matched in zip(
            self.runs, self.networks, *ends, strict=True
        ):
            found = np.flatnonzero(matched)
            run.credit(events, rows.start + found, rows.stop)
            taught = np.flatnonzero(np.bincount(shown[found]))
            network.take(run.slots(events, arms[taught]), common, records[taught])


def _tabulate(offers: Any, rows: slice, room: int) -> tuple[Codes, Any, Codes] | None:
    """The arms on offer in these rows, the place of each in each row, and which each row showed.

    None where rows share so few arms that scoring them all would be a waste.
    """
    pool = offers.pool[rows]
    changes = np.flatnonzero(np.append(True, pool[1:] != pool[:-1]))
    pools, which = np.unique(pool[changes], return_inverse=True)
    which = np.repeat(which, np.diff(changes, append=room))
    sizes = offers.offsets[pools + 1] - offers.offsets[pools]
    starts = np.cumsum(sizes) - sizes
    place = np.arange(sizes.sum()) - np.repeat(starts, sizes)
    members = offers.members[np.repeat(offers.offsets[pools], sizes) + place]
    arms, column = np.unique(members, return_inverse=True)
    if len(arms) > max(64, 3 * sizes.mean()):
        return None
    places = np.full((len(pools), room_for(len(arms))), ABSENT, np.float32)
    places[np.repeat(np.arange(len(pools)), sizes), column] = place
    shown = column.astype(np.int32).take(starts.take(which[: len(pool)]) + offers.place[rows])
    return arms, places.take(which, 0), shown


def _replay_run(
    plan: Plan, dials: Array, log: Any, numbers: Array, records: Array, draws: Array
) -> tuple[Array, Array, Array]:
    contexts, places, facts, count = log

    def turn(state: Any) -> Any:
        start, common, records, matched = state
        x, place, fact, draw = (
            lax.dynamic_slice_in_dim(column, start, BLOCK, allow_negative_indices=False)
            for column in (contexts, places, facts, draws)
        )
        place, logged = place.T, fact[:, 0]
        odds = odds_of(plan, dials, common, records, x, place < ABSENT)
        # The draw falls within the logged arm's share of the odds, laid out in the event's order.
        before = (odds * ((place < logged) - draw)).sum(0)
        through = (odds * ((place <= logged) - draw)).sum(0)
        matches = (draw < 0) | ((before <= 0) & (through > 0))
        first = jnp.where(matches, jnp.arange(BLOCK, dtype=jnp.int32), BLOCK).min()

        row, found = start + jnp.minimum(first, BLOCK - 1), first < BLOCK
        _, arm, reward = row_of(facts, row)
        arm, x = arm.astype(jnp.int32), row_of(contexts, row)
        common, record = learn_event(
            plan, dials, common, row_of(records, arm), x, reward, found.astype(jnp.float32)
        )
        return row + 1, common, with_row(records, arm, record), with_row(matched, row, found)

    start = jnp.int32(0), Common.split(numbers), records, jnp.zeros(len(draws), bool)
    _, common, records, matched = lax.while_loop(lambda state: state[0] < count, turn, start)
    return jnp.concatenate(common), records, matched


def _replay_runs(plan: Plan, dials: Array, log: Any, *runs: Array) -> Any:
    replay = partial(_replay_run, plan, dials, log)
    if len(runs[0]) > 1:
        return jax.vmap(replay)(*runs)
    return [end[None] for end in replay(*(start[0] for start in runs))]
