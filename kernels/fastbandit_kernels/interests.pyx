"""Each user's tags and their counts, as one bytes object: a time, then an Interest a tag."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.math cimport INFINITY, exp2, floor, round
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from fastbandit_kernels.draws cimport Stream, next_unit, substream
from fastbandit_kernels.gammas cimport Try, beta_odds, first_try, gamma_bounds
from fastbandit_kernels.gate cimport process_token
from fastbandit_kernels.strips cimport STRIPS, find_edges

cdef enum:
    LONGEST_STREAK = 255
    LOT = 64  # runners bounded at a time

cdef double edges[STRIPS + 1]
find_edges(edges)

MAX_TAGS = 1 << 24  # distinct ones, over all users


cdef struct Interest:
    uint32_t word  # the tag's code, then a byte for the views since its last click
    float clicks
    float misses


cdef struct Draw:
    double odds
    int place


cdef struct Runner:
    int place
    float low, high  # bounds on its odds, which may be NaN


cdef struct Race:  # what gives the tag at each place its stream and its Beta's shapes
    const Interest* interests
    Stream key
    double successes, failures, kept


cdef inline double successes_at(Race race, int place) noexcept:
    return race.successes + race.kept * race.interests[place].clicks


cdef inline double failures_at(Race race, int place) noexcept:
    return race.failures + race.kept * race.interests[place].misses


cdef inline Py_ssize_t enter(Draw* best, Py_ssize_t found, Py_ssize_t wanted, Draw draw) noexcept:
    """Puts a draw among the best, which are in order, and returns how many they now are."""
    cdef Py_ssize_t at = found
    while at and best[at - 1].odds < draw.odds:
        best[at], at = best[at - 1], at - 1
    best[at] = draw
    return min(found + 1, wanted)


cdef void bound(Race race, Runner* runners, Py_ssize_t count) noexcept:
    """In three loops, so that the arithmetic has one to itself."""
    cdef Try[2 * LOT] tries
    cdef float[2 * LOT] least, most
    cdef Py_ssize_t i
    cdef Stream stream
    cdef int place
    for i in range(count):
        place = runners[i].place
        stream = substream(race.key, place)
        tries[i] = first_try(edges, stream, successes_at(race, place))
        tries[count + i] = first_try(edges, substream(stream, 1), failures_at(race, place))
    for i in range(2 * count):
        gamma_bounds(tries[i], &least[i], &most[i])
    for i in range(count):
        runners[i].low, runners[i].high = least[i] / most[count + i], most[i] / least[count + i]


cdef Py_ssize_t screen(
    Race race, Runner* runners, Py_ssize_t count, Draw* best, Py_ssize_t wanted
) noexcept:
    """Keeps, at the front, the runners that might be among the best, and returns their number."""
    cdef Py_ssize_t heats = 2 * wanted, found = 0, kept = 0, heat, i
    cdef float top
    if count < 3 * wanted or not wanted:
        return count
    for i in range(0, count, LOT):
        bound(race, runners + i, min(count - i, <Py_ssize_t>LOT))
    cdef Py_ssize_t size = count // heats
    for heat in range(heats):  # enough of the heats' winners are sure to reach the bar
        top = -INFINITY
        for i in range(heat * size, (heat + 1) * size):
            top = runners[i].low if runners[i].low > top else top
        found = enter(best, found, wanted, Draw(top, 0))
    cdef float bar = best[wanted - 1].odds
    for i in range(count):
        runners[kept].place = runners[i].place
        kept += not runners[i].high < bar
    return kept


cdef inline double* time_of(bytes profile) noexcept:
    return <double*>PyBytes_AS_STRING(profile)


cdef inline Interest* interests_of(bytes profile) noexcept:
    return <Interest*>(PyBytes_AS_STRING(profile) + 8)


cdef inline Py_ssize_t count_of(bytes profile) noexcept:
    return (len(profile) - 8) // <Py_ssize_t>sizeof(Interest)


cdef inline int streak_of(Interest interest, double kept) noexcept:
    """It lapses as its misses fade, or a retired tag would hardly ever be shown again."""
    return <int>min(<double>(interest.word & 255), max(round(kept * interest.misses), 0.0))


cdef bytes new_profile(Py_ssize_t count, double time):
    cdef bytes profile = PyBytes_FromStringAndSize(NULL, 8 + count * sizeof(Interest))
    time_of(profile)[0] = time
    return profile


@cython.final
cdef class Rules:
    """How counts age, and how tags are drawn and retired."""

    cdef double successes, failures, half_life, day_start, idle
    cdef bint daily
    cdef Py_ssize_t most_tags
    cdef double retiring[LONGEST_STREAK + 1]  # the chance, by streak
    cdef public uint64_t key, draws
    cdef public bint seeded

    def __init__(self, prior, half_life, day_start, schedule, Py_ssize_t most_tags, double idle):
        (self.successes, self.failures), self.idle = prior, idle
        self.half_life, self.most_tags = half_life or INFINITY, most_tags
        self.daily, self.day_start = day_start is not None, day_start or 0
        for streak in range(LONGEST_STREAK + 1):
            reached = [views for views in schedule if views <= streak]
            self.retiring[streak] = schedule[max(reached)] if reached else 0

    cpdef double kept(self, double then, double now) noexcept:
        """The share of a count that is left."""
        if self.daily:
            return floor((now - self.day_start) / 86400) <= floor((then - self.day_start) / 86400)
        return exp2(min(then - now, 0.0) / self.half_life)

    def added(self, bytes old, uint32_t code, double views, double clicks, double now):
        """A profile with these counts too, and their tag last. Past the most, the first goes."""
        old = old or new_profile(0, now)
        cdef Py_ssize_t count = count_of(old), at = count, i
        cdef const Interest* before = interests_of(old)
        for i in range(count):
            at = i if before[i].word >> 8 == code else at
        cdef Interest last = before[at] if at < count else Interest(code << 8, 0, 0)
        if at == count >= self.most_tags:
            at = 0
        cdef Py_ssize_t others = count - (at < count)
        cdef double then = time_of(old)[0], kept = self.kept(then, now), worth = 1
        # A small step would be lost in rounding: keep the old time, and weigh the new counts up.
        if 0.99 < kept < 1 and now - then < self.idle / 1000:
            kept, worth, now = 1, 1 / kept, then
        cdef bytes profile = new_profile(others + 1, max(then, now))
        cdef Interest* interest = interests_of(profile)
        memcpy(interest, before, at * sizeof(Interest))
        memcpy(interest + at, before + at + 1, (others - at) * sizeof(Interest))
        interest[others] = last
        for i in range((others + 1) * (kept < 1)):
            interest[i].clicks *= kept
            interest[i].misses *= kept
        interest += others
        cdef double streak = 0 if clicks else streak_of(interest[0], 1 / worth) + views
        interest.word = code << 8 | <uint32_t>min(streak, <double>LONGEST_STREAK)
        interest.clicks += worth * clicks
        interest.misses += worth * (views - clicks)
        return profile

    def choose(self, bytes profile not None, list tags not None, n, bint retires, double now):
        """The n tags with the highest draws, best first, and those that were retired instead."""
        cdef Py_ssize_t count = count_of(profile), wanted = min(n, count), found = 0, live = 0, i
        cdef const Interest* interest = interests_of(profile)
        cdef double kept = self.kept(time_of(profile)[0], now), chance, odds
        cdef Stream key = substream(self.key ^ (0 if self.seeded else process_token()), self.draws)
        cdef Stream luck = key
        cdef list retired = []
        cdef Race race = Race(interest, ~key, self.successes, self.failures, kept)
        cdef int at
        cdef Draw* best = <Draw*>malloc((wanted + 1) * sizeof(Draw) + count * sizeof(Runner))
        if best == NULL:
            raise MemoryError
        cdef Runner* runners = <Runner*>(best + wanted + 1)
        self.draws += 1
        try:
            for i in range(count):
                chance = self.retiring[streak_of(interest[i], kept)] if retires else 0
                if chance and next_unit(&luck) < chance:
                    retired.append(tag_of(tags, interest[i]))
                elif wanted:
                    runners[live].place = i
                    live += 1
            for i in range(screen(race, runners, live, best, wanted)):
                at = runners[i].place
                odds = beta_odds(
                    edges, substream(race.key, at), successes_at(race, at), failures_at(race, at)
                )
                found = enter(best, found, wanted, Draw(odds, at))
            return [tag_of(tags, interest[best[i].place]) for i in range(found)], retired
        finally:
            free(best)

    def rows(self, bytes profile not None, double now):
        """Each tag's code, views, clicks and streak."""
        cdef const Interest* interest = interests_of(profile)
        cdef double kept = self.kept(time_of(profile)[0], now)
        cdef Py_ssize_t i
        return [
            (
                interest[i].word >> 8, kept * interest[i].clicks + kept * interest[i].misses,
                kept * interest[i].clicks, streak_of(interest[i], kept),
            )
            for i in range(count_of(profile))
        ]


@cython.boundscheck(True)
cdef inline object tag_of(list tags, Interest interest):
    return tags[<Py_ssize_t>(interest.word >> 8)]


def profile_of(list rows not None, double now):
    """The reverse of `rows`."""
    cdef bytes profile = new_profile(len(rows), now)
    cdef Interest* interest = interests_of(profile)
    for code, views, clicks, streak in tuple(rows):
        interest[0] = Interest(code << 8 | min(streak, LONGEST_STREAK), clicks, views - clicks)
        interest += 1
    return profile


def checked_profile(bytes profile not None):
    """For one from a file. A Beta draw from a negative count, or NaN, would never end."""
    cdef const Interest* interest = interests_of(profile)
    cdef Py_ssize_t i
    if not 0 <= time_of(profile)[0] <= 1e30:
        raise ValueError(f"expected a profile's time, got {time_of(profile)[0]}")
    for i in range(count_of(profile)):
        if not (0 <= interest[i].clicks <= 1e30 and 0 <= interest[i].misses <= 1e30):
            raise ValueError(f"expected counts, got {interest[i].clicks} and {interest[i].misses}")
    return profile


def last_active(bytes profile not None):
    return time_of(profile)[0]


def drop_unused_tags(dict profiles not None, list tags not None):
    """Returns the tags left, having renumbered the profiles, if that halves them at least."""
    cdef bytearray is_used = bytearray(len(tags))
    cdef unsigned char* used = is_used
    cdef bytes profile
    cdef Interest* interest
    cdef Py_ssize_t i
    for profile in profiles.values():
        for i in range(count_of(profile)):
            if interests_of(profile)[i].word >> 8 >= len(tags):
                raise ValueError("a profile holds an unknown tag")
            used[interests_of(profile)[i].word >> 8] = 1
    cdef dict codes = {old: new for new, old in enumerate([i for i in range(len(tags)) if used[i]])}
    if 2 * len(codes) > len(tags):
        return tags
    for user, profile in profiles.items():
        profile = PyBytes_FromStringAndSize(PyBytes_AS_STRING(profile), len(profile))
        profiles[user] = profile
        interest = interests_of(profile)
        for i in range(count_of(profile)):
            interest[i].word = <uint32_t>codes[interest[i].word >> 8] << 8 | interest[i].word & 255
    return [tags[old] for old in codes]
