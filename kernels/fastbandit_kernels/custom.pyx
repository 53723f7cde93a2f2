"""A user's compiled functions as an estimator. Each arm's record is theirs to lay out."""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from fastbandit_kernels.agents cimport Optimist
from fastbandit_kernels.arrays cimport doubles
from fastbandit_kernels.draws cimport Stream
from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.records cimport Query, head_of

cnp.import_array()

# Both return 0, or a Failure. Their sizes are compiled in.
ctypedef int (*ScoreAll)(double*, const int*, int, double*, const double*, double*) noexcept nogil
ctypedef int (*Learn)(double*, double*, const double*, double) noexcept nogil

FAILURES = {
    1: "the policy's score raised an exception: call it directly to see which",
    2: "the policy's score returned NaN",
    3: "the policy's learn raised an exception: call it directly to see which",
}


@cython.final
cdef class Custom(Estimator):
    cdef object functions
    cdef ScoreAll score_all
    cdef Learn learn_one
    cdef int failure

    def __init__(self, functions, int inputs, record, shared):
        self.functions, self.inputs, self.cost = functions, inputs, 8 + len(record)
        self.score_all = <ScoreAll><size_t>functions.score_all.address
        self.learn_one = <Learn><size_t>functions.learn.address
        self.shape(len(record), 0, 1)
        memcpy(self.table.heads, doubles(record, len(record)), 8 * len(record))
        self.shape_common(len(shared))
        self.adopt_common(shared)
        self.entangled = self.deferred = self.fallible = self.foreign = True

    cdef int resume(self, Stream key) except -1:
        self.functions.seed(key >> 32)
        return 0

    cdef void estimate(self, Query* query) noexcept nogil:
        cdef int place, failure = self.score_all(
            self.table.heads, query.slots, query.count, self.common, query.context, query.mean
        )
        if failure:
            self.failure = failure
        for place in range(query.count):
            query.spread[place] = 0

    cdef int ready(self) except -1:
        failure, self.failure = self.failure, 0
        if failure:
            raise ValueError(FAILURES[failure])
        return 0

    cdef bint may_fail(self, double rows) noexcept:
        return True

    cdef int teach(self, Query* query, int slot, double reward, double weight) except -1 nogil:
        if weight != 1:
            with gil:
                raise ValueError(f"a NumbaPolicy takes no weights but 0 and 1, got {weight}")
        if not self.failure:
            self.failure = self.learn_one(
                head_of(&self.table, slot), self.common, query.context, reward
            )
        if self.failure:
            with gil:
                self.ready()
        self.total_weight += 1
        return 0

    cdef int show(self, Query* query, int slot, double reward, double* ticket) except -1 nogil:
        return 0

    cdef int close(
        self, Query* query, int slot, double reward, const double* ticket
    ) except -1 nogil:
        return self.teach(query, slot, reward, 1)


@cython.final
cdef class Ranker(Optimist):
    """Takes the top score. Scores may be random, so none is kept, and no probability is known."""

    cdef void weigh(self, Query* query) noexcept nogil:
        pass

    cdef int draw(self, Query* query, Stream stream) noexcept nogil:
        Optimist.weigh(self, query)
        return Optimist.draw(self, query, stream)

    cdef int draw_chances(self, Query* query, double* chances) except -1:
        raise TypeError("a NumbaPolicy gives no probabilities, since its scores may be random")
