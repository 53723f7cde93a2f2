"""For models that learn a reward only once it is final: what an arm's open impressions say so far.

Without it, a new arm would keep its first estimate, and all the traffic, for a whole window.
An impression's ticket is its own part of the surprise.
"""


cdef struct Pending:
    double count
    double surprise  # their rewards so far, less what was predicted for them


cdef inline void open_impression(Pending* pending, double surprise, double* ticket) noexcept nogil:
    pending.count += 1
    pending.surprise += surprise
    ticket[0] = surprise


cdef inline void amend_impression(Pending* pending, double change, double* ticket) noexcept nogil:
    pending.surprise += change
    ticket[0] += change


cdef inline void close_impression(Pending* pending, const double* ticket) noexcept nogil:
    pending.count = max(pending.count - 1, 0.0)
    pending.surprise = pending.surprise - ticket[0] if pending.count else 0


cdef inline double pending_shift(const Pending* pending, double evidence) noexcept nogil:
    """What to add to a mean that rests on this many events."""
    return pending.surprise / (evidence + pending.count)
