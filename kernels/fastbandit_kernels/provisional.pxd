"""What an impression counts as until its reward is known.

That is the default reward, unless it would raise the arm's estimate: 0 is the worst outcome among
clicks, but the best among costs. Then the impression counts as the estimate itself. So it
does where nearly every decision gets a reward: a default far below them all would swamp the
differences between arms.

In those cases a new arm has only its prior for an estimate, and could take all the traffic on it.
So until its first outcome, its impressions count as the lowest reward yet.
"""

from libc.math cimport INFINITY

from fastbandit_kernels.estimator cimport Estimator
from fastbandit_kernels.records cimport Query
from fastbandit_kernels.team cimport lowest_estimate


cdef struct Provisional:
    double default_reward
    double lowest  # of the rewards that have come, other than the default; infinite before any
    double closed  # impressions whose reward is final, up to a thousand
    double default_share  # of about that many of the latest


cdef inline bint is_always_rewarded(const Provisional* rule) noexcept nogil:
    return rule.closed >= 50 and rule.default_share < 0.02


cdef inline bint uses_estimates(const Provisional* rule) noexcept nogil:
    return rule.lowest < rule.default_reward or is_always_rewarded(rule)


cdef inline void note_closing(Provisional* rule, double reward) noexcept nogil:
    rule.closed = min(rule.closed + 1, 1000.0)
    rule.default_share += ((reward == rule.default_reward) - rule.default_share) / rule.closed


cdef inline void note_reward(Provisional* rule, double reward) noexcept nogil:
    if reward < rule.lowest and reward != rule.default_reward:
        rule.lowest = reward


cdef inline double provisional_reward(
    const Provisional* rule, Estimator estimator, Query* query, int slot, bint is_new
) except? -1 nogil:
    """The query must have been read, and have room for a candidate."""
    cdef double reward = rule.default_reward, estimate
    cdef bint is_rewarded = is_always_rewarded(rule)
    if not is_rewarded and (reward < rule.lowest < INFINITY or reward <= estimator.lowest_reward):
        return reward
    estimate = lowest_estimate(estimator, query, slot)
    if estimate < reward or (is_rewarded and estimate < INFINITY):
        reward = min(max(estimate, estimator.lowest_reward, -1e30), estimator.highest_reward, 1e30)
    return min(reward, rule.lowest) if is_new else reward
