"""Context-free policies that draw from a NumPy generator in the order that MABWiser does."""

cimport cython
cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, exp, isfinite, log, sqrt
from libc.string cimport memmove, memset

from fastbandit_kernels.agents cimport draw_from
from fastbandit_kernels.arrays cimport doubles, ints, longs
from fastbandit_kernels.draws cimport Stream, next_bits
from fastbandit_kernels.numpy_seeds cimport Pcg, pcg_unit, seeded_source
from fastbandit_kernels.variates cimport bitgen_t, random_beta, random_standard_gamma

import numpy as np

cnp.import_array()

cdef enum Kind:
    GREEDY
    POPULARITY
    RANDOM
    SOFTMAX
    THOMPSON
    UCB

KINDS = "EpsilonGreedy", "Popularity", "Random", "Softmax", "ThompsonSampling", "UCB1"


cdef struct Tally:
    double count
    double reward
    double usual  # its mean, upper bound or share: what its value is drawn about


@cython.final
cdef class Tallies:
    """Each call gives every arm a value, and the first of the highest is the choice."""

    cdef readonly list arms
    cdef readonly dict places
    cdef Kind kind
    cdef double setting, total
    cdef object rng, memory
    cdef bitgen_t* source
    cdef Stream spare  # for the softmax's own draw, which MABWiser's stream has no room for
    cdef Tally* tallies
    cdef double* line  # room for one row of values
    cdef int count, room
    cdef dict steady  # the usual values, until they change

    def __init__(self, str kind, double setting, list arms not None, rng, Stream spare):
        self.kind, self.setting, self.rng, self.spare = KINDS.index(kind), setting, rng, spare
        self.source = <bitgen_t*>PyCapsule_GetPointer(rng.bit_generator.capsule, "BitGenerator")
        self.arms, self.places = list(arms), {arm: place for place, arm in enumerate(arms)}
        self.make_room(len(arms))
        self.count = len(arms)
        self.refresh()

    cdef int make_room(self, int count) except -1:
        memory = np.zeros(4 * (2 * count + 1))
        cdef double* start = doubles(memory, len(memory))
        memmove(start, self.tallies, self.count * sizeof(Tally))
        self.memory, self.room = memory, 2 * count + 1
        self.tallies, self.line = <Tally*>start, start + 3 * self.room
        return 0

    def __reduce__(self):
        design = KINDS[self.kind], self.setting, self.arms, self.rng, self.spare
        return Tallies, design, (self.memory[:3 * self.count].copy(), self.total)

    def __setstate__(self, state):
        self.memory[:3 * self.count], self.total = state

    def add_arm(self, arm):
        if self.count == self.room:
            self.make_room(self.count)
        self.places[arm], self.tallies[self.count] = self.count, Tally(0, 0, 0)
        self.steady = None
        self.arms.append(arm)
        self.count += 1
        if self.kind == SOFTMAX:
            self.refresh()

    def remove_arm(self, arm):
        cdef int place = self.places.pop(arm)
        del self.arms[place]
        self.count, self.steady = self.count - 1, None
        cdef Tally* gap = self.tallies + place
        memmove(gap, gap + 1, (self.count - place) * sizeof(Tally))
        for place in range(place, self.count):
            self.places[self.arms[place]] = place
        if self.kind == SOFTMAX:
            self.refresh()
        elif self.kind == POPULARITY:
            self.normalise()

    def copy_arms(self, dict sources not None):
        self.steady = None
        for arm, source in sources.items():
            self.tallies[<int>self.places[arm]] = self.tallies[<int>self.places[source]]
        if self.kind == SOFTMAX:
            self.refresh()

    def learn_one(self, arm, double reward, x=None):
        """False, with nothing learnt, if the event is not a plain one."""
        place = self.places.get(arm)
        if place is None or not isfinite(reward) or x is not None:
            return False
        if self.kind == THOMPSON and reward != 0 and reward != 1:
            return False
        self.add(place, reward)
        self.refresh()
        return True

    def learn(self, places, rewards, contexts=None):
        """A place of -1 is an arm that is not there."""
        cdef const int* place = ints(places, len(places))
        cdef const double* reward = doubles(rewards, len(places))
        cdef Py_ssize_t row
        for row in range(len(places)):
            self.add(place[row], reward[row])
        self.refresh()

    def relearn(self, places, rewards, contexts, rows):
        """Forgets all, and learns these rows."""
        cdef Py_ssize_t size = len(places), i
        cdef const int* place = ints(places, size)
        cdef const double* reward = doubles(rewards, size)
        cdef const cnp.int64_t* row = longs(rows, len(rows))
        self.total = 0
        memset(self.tallies, 0, self.count * sizeof(Tally))
        for i in range(len(rows)):
            if 0 <= row[i] < size:
                self.add(place[row[i]], reward[row[i]])
        self.refresh()

    cdef inline void add(self, int place, double reward) noexcept:
        if 0 <= place < self.count:
            self.tallies[place].count += 1
            self.tallies[place].reward += reward
            self.total += 1

    cdef void refresh(self) noexcept:
        cdef double top = -INFINITY, doubt = 2 * log(self.total) if self.kind == UCB else 0
        cdef Tally* tally
        cdef int place
        self.steady = None
        if self.kind == THOMPSON or self.kind == RANDOM:
            return
        for place in range(self.count):
            tally = self.tallies + place
            tally.usual = tally.reward / tally.count if tally.count else 0
            if self.kind == UCB and tally.count:
                tally.usual += self.setting * sqrt(doubt / tally.count)
            top = max(top, tally.usual)
        for place in range(self.count * (self.kind == SOFTMAX)):
            self.tallies[place].usual = exp((self.tallies[place].usual - top) / self.setting)
        if self.kind == SOFTMAX or self.kind == POPULARITY:
            self.normalise()

    cdef void normalise(self) noexcept:
        cdef double total = 0
        cdef int place
        for place in range(self.count):
            total += self.tallies[place].usual
        for place in range(self.count):
            self.tallies[place].usual = (
                self.tallies[place].usual / total if total else 1.0 / self.count
            )

    def values(self, contexts, Py_ssize_t rows):
        table = np.empty((rows, self.count))
        self.fill(self.source, rows, doubles(table, table.size))
        return table

    def choices(self, contexts, Py_ssize_t rows):
        table = self.values(contexts, rows)
        cdef const double* line = doubles(table, table.size)
        return [self.arms[self.pick(line + row * self.count)] for row in range(rows)]

    def choose_one(self, x=None):
        self.fill(self.source, 1, self.line)
        return self.arms[self.pick(self.line)]

    def answer(self, x, seed, bint is_choice):
        """The choice, or each arm's value, from a generator with this seed or else its own."""
        cdef Pcg pcg
        cdef bitgen_t source = self.source[0] if seed is None else seeded_source(&pcg, seed)
        cdef bint is_drawn = self.fill(&source, 1, self.line)
        if is_choice:
            return self.arms[self.pick(self.line)]
        if is_drawn:
            return self.as_dict()
        self.steady = self.steady or self.as_dict()
        return self.steady.copy()

    cdef dict as_dict(self):
        return {self.arms[place]: self.line[place] for place in range(self.count)}

    cdef int pick(self, const double* values) except -1:
        cdef int place, best = 0
        if not self.count:
            raise ValueError("there are no arms to choose from")
        if self.kind == SOFTMAX:  # the values' mean is the softmax, but their maximum's is not
            return draw_from(values, self.count, next_bits(&self.spare))
        for place in range(self.count):
            best = place if values[place] > values[best] else best
        return best

    cdef int fill(self, bitgen_t* source, Py_ssize_t rows, double* out) except -1:
        """Returns whether the last row is random."""
        cdef Py_ssize_t count = self.count, row, place
        cdef const Tally* tally = self.tallies
        cdef bint explores = False
        cdef double misses
        if not count:
            return 0
        if self.kind == THOMPSON:
            for place in range(count):
                misses = tally[place].count - tally[place].reward
                for row in range(rows):
                    out[row * count + place] = random_beta(
                        source, 1 + tally[place].reward, 1 + misses
                    )
            return True
        for row in range(rows * (self.kind == GREEDY)):
            out[row * count] = source.next_double(source.state)
        for _ in range(rows):
            explores = self.kind == RANDOM or (self.kind == GREEDY and out[0] < self.setting)
            if self.kind == SOFTMAX or self.kind == POPULARITY:
                self.fill_dirichlet(source, out)
            else:
                for place in range(count * (explores or (self.kind == GREEDY and rows > 1))):
                    out[place] = source.next_double(source.state)
                for place in range(count * (not explores)):
                    out[place] = tally[place].usual
            out += count
        return explores or self.kind == SOFTMAX or self.kind == POPULARITY

    cdef int fill_dirichlet(self, bitgen_t* source, double* out) except -1:
        """As NumPy draws one: by breaking a stick if every shape is small, else from gammas."""
        cdef double shape, largest = 0, total = 0, left = 1
        cdef int place
        for place in reversed(range(self.count)):
            shape = self.tallies[place].usual + DBL_EPSILON
            if shape < 0:
                raise ValueError("Popularity needs mean rewards of one sign")
            out[place], total, largest = total, total + shape, max(largest, shape)
        if largest < 0.1:
            for place in range(self.count - 1):
                shape = random_beta(source, self.tallies[place].usual + DBL_EPSILON, out[place])
                out[place], left = left * shape, left * (1 - shape)
            out[self.count - 1] = left
            return 0
        total = 0
        for place in range(self.count):
            out[place] = random_standard_gamma(source, self.tallies[place].usual + DBL_EPSILON)
            total += out[place]
        for place in range(self.count):
            out[place] *= 1 / total
        return 0


def first_uniform(seed):
    """`numpy.random.default_rng(seed).random()`"""
    cdef Pcg pcg
    seeded_source(&pcg, seed)
    return pcg_unit(&pcg)


@cython.boundscheck(True)
def take_items(list items not None, places):
    cdef const int* place = ints(places, len(places))
    return [items[place[row]] for row in range(len(places))]
