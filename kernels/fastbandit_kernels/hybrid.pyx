"""Hybrid ridge regression: an arm's coefficients are W·f + its own, with f the arm's features.

Each arm keeps the ridge model that it would have alone, with coefficients θ and g = l2·A⁻¹x.
Given W its mean is xᵀθ + gᵀW·f, so W is one more ridge model, which learns what xᵀθ missed from
the features f ⊗ g. That is Li et al.'s Algorithm 2 without its matrices B.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, sqrt
from libc.string cimport memcpy

from fastbandit_kernels.arrays cimport doubles
from fastbandit_kernels.loops cimport OWN_FIELDS, REACH, TIGHTEN_AT, UPDATES, Loan, just_under
from fastbandit_kernels.records cimport RIVALS, Query, head_of, promote
from fastbandit_kernels.ridge cimport Ridge, fields_of

import numpy as np

cnp.import_array()

cdef enum:
    DESCRIBED = OWN_FIELDS
    SIZE = OWN_FIELDS + 1  # |f|²
    JOINT = 1  # the slot of W, in its own estimator


cdef struct Sketch:  # an arm's estimate, short of the costly part of its variance
    double mean
    double least  # variance
    double most


@cython.final
cdef class Hybrid(Ridge):
    cdef Ridge joint
    cdef int traits  # numbers in f, which follows U in an arm's body
    cdef bint intercept

    def __init__(self, int features, bint intercept, double l2, half_life, int arm_features):
        self.traits, self.intercept = arm_features + intercept, intercept
        self.joint = Ridge(self.traits * (features + intercept), False, l2, half_life)
        self.joint.copy_record(self.joint.claim(), 0)
        self.parts = [self.joint]
        self.build(features, intercept, l2, half_life, self.traits)
        self.traits_of(0)[0] = fields_of(&self.table, 0)[<int>SIZE] = intercept
        self.entangled, self.cost = True, self.cost + self.joint.cost

    cdef inline double* traits_of(self, int slot) noexcept nogil:
        return self.table.bodies[slot] + self.factor_size

    cdef int describe(self, int slot, object features) except -1:
        """If it has learnt under other features, W becomes what it would have been under these."""
        traits = np.concatenate([[1.0] * self.intercept, features])
        if fields_of(&self.table, slot)[<int>UPDATES]:
            before = self.export(np.array([slot], np.int32))
            after = before.copy()
            self.traits_in(after)[:] = traits
            if not np.array_equal(before, after):
                common = self.export_common()
                try:
                    self.adopt_common(self.combined(common, [(1, common, before)], after))
                except np.linalg.LinAlgError:
                    raise ValueError(
                        "a trained arm's features are too large to change: scale them to about 1"
                    ) from None
        memcpy(self.traits_of(slot), doubles(traits, self.traits), 8 * self.traits)
        fields_of(&self.table, slot)[<int>DESCRIBED] = True
        fields_of(&self.table, slot)[<int>SIZE] = traits @ traits
        return 0

    cdef bint is_described(self, int slot) noexcept:
        return fields_of(&self.table, slot)[<int>DESCRIBED] != 0

    def descriptions(self, slots):
        """The features that the arms in these slots were given, one a row."""
        return self.traits_in(self.export(slots))[:, self.intercept:]

    cdef inline Sketch sketch(self, Query* query, int slot) noexcept nogil:
        cdef Loan loan = self.loops.lend(
            &self.table, query, slot, head_of(&self.joint.table, JOINT), self.traits
        )
        return Sketch(
            self.loops.mean(&self.table, query, slot) + self.l2 * loan.borrowed,
            loan.variance,
            loan.variance + loan.size * self.joint_doubt(slot),
        )

    cdef inline double joint_doubt(self, int slot) noexcept nogil:
        """The most variance that W can add, for each unit of |A⁻¹x|²."""
        cdef double reach = self.l2 * fields_of(&self.joint.table, JOINT)[<int>REACH]
        return fields_of(&self.table, slot)[<int>SIZE] * reach * reach

    cdef inline double ceiling(self, Query* query, int place, double alpha) noexcept nogil:
        """Of a score, by its sketch. It fills in the mean."""
        cdef Sketch sketch = self.sketch(query, query.slots[place])
        query.mean[place] = sketch.mean
        return sketch.mean + alpha * sqrt(sketch.most)

    cdef void rough_ceilings(self, Query* query, double alpha) noexcept nogil:
        """Higher ones that cost d an arm, from the bound on the eigenvalues of A⁻¹."""
        cdef const double* w = head_of(&self.joint.table, JOINT)
        cdef double norm = sqrt(self.loops.inner(query.x, query.x, self.table.padded))
        cdef double loan = self.l2 * sqrt(self.loops.inner(w, w, self.joint.table.padded)), reach
        cdef int place, slot
        for place in range(query.count):
            slot = query.slots[place]
            reach = fields_of(&self.table, slot)[<int>REACH]
            query.score[place] = self.loops.mean(&self.table, query, slot) + norm * reach * (
                reach * loan * sqrt(fields_of(&self.table, slot)[<int>SIZE])
                + alpha * sqrt(1 + reach * reach * self.joint_doubt(slot))
            )

    cdef Query* cross(self, Query* query, int slot, double scale) noexcept nogil:
        """W's query, for f ⊗ scale·(what `solve` has left)."""
        cdef Query* joint = query.parts[0]
        cdef const double* gain = query.work + self.table.padded
        cdef int width = self.table.width, i, j
        cdef double trait
        for j in range(self.traits):
            trait = scale * self.traits_of(slot)[j]
            for i in range(width):
                joint.own_context[j * width + i] = trait * gain[i]
        joint.context = joint.own_context
        self.joint.read(joint)
        return joint

    cdef double whole_spread(self, Query* query, int slot) noexcept nogil:
        cdef double own = self.loops.solve(&self.table, query, slot)
        cdef const Query* joint = self.cross(query, slot, self.l2)
        return sqrt(own + self.loops.variance(&self.joint.table, joint, JOINT))

    cdef void estimate(self, Query* query) noexcept nogil:
        cdef int place
        for place in range(query.count):
            query.mean[place] = self.sketch(query, query.slots[place]).mean
            query.spread[place] = self.whole_spread(query, query.slots[place])

    cdef void contend(self, Query* query, double alpha) noexcept nogil:
        cdef Sketch sketch
        cdef bint is_rough = self.table.padded > 8
        cdef int place, favourite = 0
        alpha *= self.alpha_unit
        if is_rough:
            self.rough_ceilings(query, alpha)
        else:
            for place in range(query.count):
                sketch = self.sketch(query, query.slots[place])
                query.mean[place], query.score[place] = sketch.mean, sketch.most
            for place in range(query.count):  # apart, the roots go a vector at a time
                query.score[place] = query.mean[place] + alpha * sqrt(query.score[place])
        for place in range(query.count):
            favourite = place if query.score[place] > query.score[favourite] else favourite
        if is_rough:
            self.ceiling(query, favourite, alpha)
        cdef double spread, known = self.whole_spread(query, query.slots[favourite])
        cdef double floor = just_under(query.mean[favourite] + alpha * known)
        query.leader_count = 0
        for place in range(query.count):
            if query.slots[place] == query.slots[favourite]:
                query.mean[place], spread = query.mean[favourite], known
            elif query.score[place] < floor:
                continue
            elif is_rough and self.ceiling(query, place, alpha) < floor:
                continue
            else:
                spread = self.whole_spread(query, query.slots[place])
            query.score[place] = query.mean[place] + alpha * spread
            floor = max(floor, just_under(query.score[place]))
            query.leaders[query.leader_count] = place
            query.leader_count += 1

    cdef bint is_beaten(self, Query* query, double alpha, int logged) noexcept nogil:
        cdef Sketch sketch = self.sketch(query, query.slots[logged])
        alpha *= self.alpha_unit
        cdef double own = sketch.mean + alpha * sqrt(sketch.most)
        cdef int turn, place
        own += 1e-9 * fabs(own)
        for turn in range(RIVALS // 2 + query.count):
            place = query.rivals[turn] if turn < RIVALS // 2 else turn - RIVALS // 2
            if place != logged:
                sketch = self.sketch(query, query.slots[place])
                if sketch.mean + alpha * sqrt(sketch.least) > own:
                    promote(query, place)
                    return True
        promote(query, logged)
        return False

    cdef int sift(self, Query* query, double alpha, int rows, const int* logged) noexcept nogil:
        return -1

    cdef void foresee(self, Query* query, double alpha, int rows, int* places) noexcept nogil:
        pass

    cdef void learn(self, Query* query, int slot, double reward, double weight) noexcept nogil:
        cdef double missed = reward - self.centre - self.loops.mean(&self.table, query, slot)
        cdef double doubt = 1 / weight + self.loops.solve(&self.table, query, slot)
        self.joint.learn(self.cross(query, slot, self.l2), JOINT, missed, 1 / doubt)
        Ridge.learn(self, query, slot, reward, weight)

    cdef void correct(
        self, Query* query, int slot, double old, double new, double weight
    ) noexcept nogil:
        Ridge.correct(self, query, slot, old, new, weight)
        self.joint.correct(self.cross(query, slot, self.l2), JOINT, old, new, weight)

    cdef void fade(self, double factor) noexcept nogil:
        self.joint.fade(factor)
        Ridge.fade(self, factor)

    cdef void restore_prior(self, int slot, double factor) noexcept nogil:
        """Pulling an arm's own coefficient to 0 says something of W too."""
        cdef Query* query = &self.fading.query
        cdef double* gain = query.work + self.table.padded
        cdef double weight = (1 - factor) * self.l2, missed, doubt
        cdef int i, j
        query.nonzeros = -1
        for j in range(self.table.width):
            query.x[j] = 1
            missed = -self.loops.mean(&self.table, query, slot)
            doubt = 1 / weight + self.loops.solve(&self.table, query, slot)
            for i in range(self.table.width):  # the prior is whole again only before column j
                gain[i] = gain[i] * self.l2 * (1 if i < j else factor) - query.x[i]
            self.joint.learn(self.cross(query, slot, 1), JOINT, missed, 1 / doubt)
            self.loops.learn(&self.table, query, slot, 0, weight)
            query.x[j] = 0

    cdef double shortfall(self) noexcept nogil:
        """It starts as the average arm, where most rewards come from the best."""
        return -head_of(&self.joint.table, JOINT)[0] if self.intercept else Ridge.shortfall(self)

    cdef void move_centre(self, double centre) noexcept nogil:
        """W's first coefficient is an intercept too, of all events."""
        self.joint.lower_rewards(JOINT, centre - self.centre)
        Ridge.move_centre(self, centre)

    def export_common(self):
        return np.append(self.common_array, self.joint.export(np.array([JOINT], np.int32)))

    def adopt_common(self, common):
        self.joint.put(np.array([JOINT], np.int32), self.joint_in(common))
        Ridge.adopt_common(self, common[:len(common) - self.joint.record_size])

    def merge_records(self, list records, base):
        merged = Ridge.merge_records(self, records, base)
        if merged is None:
            return None
        fields = slice(self.table.padded + DESCRIBED, self.table.padded + SIZE + 1)
        merged[:, fields] = base[:, fields]
        for each in records:  # the last new description stands
            renewed = (self.traits_in(each) != self.traits_in(base)).any(1)
            renewed |= each[:, fields.start] > base[:, fields.start]
            self.traits_in(merged)[renewed] = self.traits_in(each)[renewed]
            merged[renewed, fields] = each[renewed, fields]
        return merged

    def merge_common(self, list states, dict base, records):
        terms = [(1, state["common"], state["records"]) for state in states]
        terms.append((1 - len(states), base["common"], base["records"]))
        return self.combined(Ridge.merge_common(self, states, base, records), terms, records)

    cdef object joint_in(self, common):
        """W's record, which ends the exported common numbers, as a view of one row."""
        return common[None, len(common) - self.joint.record_size:]

    cdef object traits_in(self, records):
        cdef Py_ssize_t start = self.table.head_size + self.factor_size
        return records[:, start:start + self.traits]

    cdef object combined(self, like, list terms, records):
        """Common numbers for W = Σ times·(a W less what its arms gave it) + what `records` give."""
        from fastbandit_kernels.ridge_merging import from_sums, lent_sums, to_sums

        sums = lent_sums(self.factors(records), self.traits_in(records), self.l2)
        for times, common, arms in terms:
            sums += times * to_sums(self.joint.factors(self.joint_in(common)))
            sums -= times * lent_sums(self.factors(arms), self.traits_in(arms), self.l2)
        result = like.copy()
        self.joint.set_factors(self.joint_in(result), from_sums(sums))
        fields = self.joint_in(result)[0, self.joint.table.padded:]
        fields[<int>REACH], fields[<int>UPDATES] = (1 + 1e-6) / sqrt(self.l2), 1
        fields[<int>TIGHTEN_AT] = 0
        return result
