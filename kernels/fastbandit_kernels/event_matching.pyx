"""The fingerprints of a log's rows, and the search for a training sample's sequence among them."""

cimport numpy as cnp
from libc.stdint cimport int64_t

from fastbandit_kernels.arrays cimport doubles, ints, longs
from fastbandit_kernels.draws cimport substream
from fastbandit_kernels.fingerprints cimport (
    FINE_BITS, ID_LABEL, LABEL_KINDS, REWARD_BITS, ROW_LABEL, TIME_LABEL, Fingerprint,
    hash_context, hash_id, hash_outcome, id_label, open_outcome, time_label
)
from fastbandit_kernels.shortcuts cimport prefetch
from fastbandit_kernels.training_sample cimport Sampled, TrainingSample

import numpy as np

cnp.import_array()

BY_ID, BY_TIME, BY_ROW = <int>ID_LABEL, <int>TIME_LABEL, <int>ROW_LABEL
LABEL_MASK, REWARD_MASK = <int>LABEL_KINDS, (1 << REWARD_BITS) - 1

cdef enum:
    PROBED = 128  # rows at a stretch
    BEST = 8  # runs to report
    LONGEST_MEAN_RUN = 128  # past this the rows are too alike to tell anything by their order


def context_hashes(contexts):
    """One for each row of a 2-D array."""
    cdef Py_ssize_t rows = len(contexts), width = contexts.shape[1], row
    cdef const double* context = doubles(contexts, rows * width)
    hashes = np.empty(rows, np.int64)
    cdef cnp.int64_t* out = longs(hashes, rows)
    with nogil:
        for row in range(rows):
            out[row] = hash_context(context + row * width, width)
    return hashes


def probe_contexts(contexts, TrainingSample sample not None):
    """Whether a scattered eighth of these rows holds any context of the sample's."""
    cdef Py_ssize_t rows = len(contexts), width = contexts.shape[1], block, start, ahead, row, i
    cdef const double* context = doubles(contexts, rows * width)
    cdef int64_t found
    cdef Py_ssize_t size = 8 << (<object>sample.count).bit_length()
    table = np.full(size, -1, np.int64)  # a hash set, with linear probing
    cdef int64_t* known = <int64_t*>longs(table, size)
    for i in range(sample.count):
        found = sample.kept[i].event.context
        known[place_in(known, size, found)] = found
    for block in range((rows - 1) // (8 * PROBED) + 1):
        start, ahead = probed_from(block), probed_from(block + 1) - probed_from(block)
        for row in range(start, min(start + PROBED, rows)):
            prefetch(context + (row + ahead) * width)
            found = hash_context(context + row * width, width)
            if known[place_in(known, size, found)] == found:
                return True
    return False


cdef inline Py_ssize_t probed_from(Py_ssize_t block) noexcept:
    """At irregular places, which no stride of the sample's can keep missing."""
    return PROBED * (8 * block + <Py_ssize_t>(substream(0, block) & 7))


cdef inline Py_ssize_t place_in(const int64_t* table, Py_ssize_t size, int64_t key) noexcept:
    cdef Py_ssize_t place = key & (size - 1)
    while table[place] >= 0 and table[place] != key:
        place = (place + 1) & (size - 1)
    return place


def outcome_hashes(arms, which, rewards):
    """Row i showed arms[which[i]]."""
    cdef Py_ssize_t rows = len(which), row
    by_arm, hashes = np.array([hash_id(arm) for arm in arms], np.int64), np.empty(rows, np.int64)
    cdef const cnp.int64_t* arm_hash = longs(by_arm, len(by_arm))
    cdef const int* code = ints(which, rows)
    cdef const double* reward = doubles(rewards, rows)
    cdef cnp.int64_t* out = longs(hashes, rows)
    for row in range(rows):
        out[row] = hash_outcome(arm_hash[code[row]], reward[row])
    return hashes


def id_labels(ids):
    return np.fromiter((id_label(id) for id in ids), np.int64, len(ids))


def time_labels(times):
    cdef Py_ssize_t rows = len(times), row
    cdef const double* time = doubles(times, rows)
    labels = np.empty(rows, np.int64)
    cdef cnp.int64_t* out = longs(labels, rows)
    for row in range(rows):
        out[row] = time_label(time[row])
    return labels


cdef inline bint is_same(const Fingerprint* learnt, const Fingerprint* logged) noexcept nogil:
    """As far as both sides know: a reward may be open, and labels may be of different kinds."""
    cdef int64_t labels = learnt.label ^ logged.label
    return (
        (learnt.outcome == logged.outcome or learnt.outcome == open_outcome(logged.outcome))
        and learnt.context == logged.context
        and (not labels >> FINE_BITS or labels & LABEL_KINDS)
    )


cdef struct Run:
    double evidence
    double first  # in the sample
    double length
    double row  # of the first


def best_runs(sample, rows, evidence, bint backwards):
    """The runs of sampled events that stand in the log at their own distances apart.

    `sample` is (events, 4) and `rows` (rows, 3), as Sampled and Fingerprint. A run starts at the
    sample's first event or at the first that lies in the log, or `backwards` at the last. It is
    worth the sum of its rows' `evidence`. Returns the best few as rows of Run, best first.
    """
    cdef Py_ssize_t count = len(sample), size = len(rows), step = -1 if backwards else 1
    # Walking back is walking forward from the other end, with the step's sign changed.
    cdef const Sampled* events = <Sampled*>longs(sample, 4 * count) + backwards * (count - 1)
    cdef const Fingerprint* log = <Fingerprint*>longs(rows, 3 * size) + backwards * (size - 1)
    cdef const double* worth = doubles(evidence, size) + backwards * (size - 1)
    runs = np.zeros((BEST, 4))
    cdef Run* best = <Run*>doubles(runs, 4 * BEST)
    cdef Py_ssize_t first, last, start, starts, row, place
    cdef int64_t budget = LONGEST_MEAN_RUN * <int64_t>size
    cdef double total
    with nogil:
        for first in range(count):
            starts = size
            if first:
                starts = step * (events[step * first].number - events[step * (first - 1)].number)
                if starts > size // 8:  # too few would lie in the log
                    continue
            for start in range(starts):
                last, row, total = first, start, 0
                while row < size and is_same(&events[step * last].event, log + step * row):
                    total, last = total + worth[step * row], last + 1
                    if last == count:
                        break
                    row += step * (events[step * last].number - events[step * (last - 1)].number)
                budget -= last - first
                if budget < 0:
                    with gil:
                        return np.zeros_like(runs)
                if total > best[BEST - 1].evidence:
                    place = BEST - 1
                    while place and total > best[place - 1].evidence:
                        best[place], place = best[place - 1], place - 1
                    best[place] = Run(total, first, last - first, start)
    if backwards:  # name each run by its earliest event too
        for place in range(BEST):
            first = <Py_ssize_t>best[place].first
            last = first + max(<Py_ssize_t>best[place].length - 1, 0)
            best[place].row = (
                size - 1 - best[place].row - (events[-first].number - events[-last].number)
            )
            best[place].first = count - 1 - last
    return runs
