"""What an impression counts as until its reward is known.

That is the default reward, unless it would raise the arm's estimate: 0 is the worst outcome among
clicks, but the best among costs. Then the impression counts as the estimate itself.

An arm that comes once there have been such costs has only its prior for an estimate, and could take
all the traffic on it. So until its first outcome, its impressions count as the lowest reward yet.
"""

from libc.math cimport INFINITY

from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.records cimport Query
from fastbandit_kernels.team cimport lowest_estimate


cdef struct Provisional:
    double default_reward
    double lowest  # of the rewards that have come, other than the default; infinite before any


cdef inline bint has_costs(const Provisional* rule) noexcept nogil:
    return rule.lowest < rule.default_reward


cdef inline void note_reward(Provisional* rule, double reward) noexcept nogil:
    if reward < rule.lowest and reward != rule.default_reward:
        rule.lowest = reward


cdef inline double provisional_reward(
    const Provisional* rule, Estimator estimator, Query* query, int slot, bint is_new
) except? -1 nogil:
    """The query must have been read, and have room for a candidate."""
    cdef double reward = rule.default_reward, estimate
    if reward < rule.lowest < INFINITY or reward <= estimator.lowest_reward:
        return reward
    estimate = lowest_estimate(estimator, query, slot)
    if estimate < reward:
        reward = max(estimate, estimator.lowest_reward, -1e30)
    return min(reward, rule.lowest) if is_new else reward
