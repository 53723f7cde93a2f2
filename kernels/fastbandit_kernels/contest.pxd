"""Whether an arm's nearest events foretell its reward better than its line does.

Each sampled event is foretold by both before it is learnt. The local estimate is the neighbours'
blended rewards, and for the weight that they leave, the level of an arm far from its events.
"""

from libc.math cimport sqrt


cdef struct Contest:
    double count
    double lead_lead  # sums of products of the local estimate less the line's,
    double lead_miss  # and of what the line missed
    double miss_miss
    double luck  # the variance of lead_miss
    double far_far  # of the weight that no neighbour took, which counts twice over,
    double far_rest  # and of the reward less what the neighbours gave
    double rest_rest


cdef struct Forecast:
    double weight  # 0 for an event that is not sampled
    double lead
    double far
    double blended


cdef struct Verdict:
    double share  # of the local estimate; 0 while it is not worth a survey
    double level
    double scatter  # the rewards' standard deviation about that level


cdef inline void enter(Contest* contest, const Forecast* forecast) noexcept nogil:
    contest.count += forecast.weight
    contest.lead_lead += forecast.weight * forecast.lead * forecast.lead
    contest.far_far += forecast.weight * forecast.far ** 4


cdef inline void score_forecast(
    Contest* contest, const Forecast* forecast, double reward, double miss, double sign
) noexcept nogil:
    cdef double weight = sign * forecast.weight, rest = reward - forecast.blended
    contest.lead_miss += weight * forecast.lead * miss
    contest.luck += sign * (forecast.weight * forecast.lead * miss) ** 2
    contest.miss_miss += weight * miss * miss
    weight *= forecast.far * forecast.far
    contest.far_rest += weight * forecast.far * rest
    contest.rest_rest += weight * rest * rest


cdef inline Verdict judge(const Contest* contest, double mean, bint is_binary) noexcept nogil:
    cdef Verdict verdict = Verdict(0, mean, 0)
    if not (contest.far_far > 0 and contest.miss_miss > 0):
        return verdict
    verdict.level = contest.far_rest / contest.far_far
    verdict.scatter = sqrt(max(contest.rest_rest / contest.far_far - verdict.level ** 2, 0.0))
    # Eight events' worth of belief in the neighbours, since early on a line knows little.
    cdef double belief = 8 * contest.miss_miss / contest.count
    cdef double pull = contest.lead_miss + belief, share = pull / (contest.lead_lead + belief)
    # Unless rewards have only two values, a few odd ones could pass for evidence.
    cdef double proof = 0 if is_binary else 5 * sqrt(max(contest.luck, 0.0))
    if pull > proof and share * pull > 0.03 * contest.miss_miss:
        # Only chosen arms are seen, and there a line that is high everywhere looks good.
        verdict.share = min(share * (1 + share), 1.0)
    return verdict
