"""The plain structures that estimators, agents and the vector loops share."""


cdef enum:
    RIVALS = 8
    HANDFUL = 8  # rows that fill whole vectors, whatever their width


cdef struct Table:  # an estimator's state: one record a slot
    double* heads  # (slots, head_size) what every decision scans, packed together
    double** bodies  # (slots,) the bulky rest, each on a cache line; never moved
    Py_ssize_t head_size
    Py_ssize_t body_size
    int features  # numbers that a ridge model takes in
    int width  # features, and the intercept if there is one
    int padded  # width, rounded up to a multiple of 8


cdef struct Query:  # one decision, and its scratch space; each thread has its own
    const int* slots  # (count,) the candidates
    int count
    const double* context  # (features,) as the user gave it
    double* own_context  # room for one that had to be converted or made
    Query** parts  # one for each of the estimator's parts
    double* scratch
    int route  # the expert that chose, or -1
    bint blending  # a slate is being drawn from a mixture of experts
    bint lengthy  # it is worth releasing the GIL

    double* x  # (padded,) the intercept, the context, then zeros
    double norm  # of x, where an estimator has use for it
    int nonzeros  # -1 when x is treated as dense
    int* nonzero_at  # (padded,)
    double* work  # (4 * padded,)

    double* mean  # (count,)
    double* spread  # (count,) the estimate's standard deviation
    double* score  # (count,)
    double* chances  # (count,)
    int* leaders  # (count,) places in the candidate list, ascending
    int leader_count
    bint weighed  # the arrays above still hold: no context, same candidates, nothing learnt
    int full_scans  # to make before trying again to skip arms, since few were skipped
    bint backwards  # the direction of the last long scan
    int rivals[RIVALS]  # places that won lately, the latest first; only ever a hint
    const double* lucks  # (1 + RIVALS, HANDFUL) an alpha for the logged arm and each rival, by row


cdef struct Batch:  # rows to learn from
    const double* contexts  # (rows, features)
    const double* rewards  # (rows,)
    const double* weights  # (rows,), or NULL for all ones


cdef inline double* head_of(const Table* table, int slot) noexcept nogil:
    return table.heads + slot * table.head_size


cdef inline void set_candidates(Query* query, const int* slots, int count) noexcept nogil:
    """The query's arrays must have room for them."""
    query.slots, query.count, query.weighed = slots, count, False
    cdef int i
    for i in range(RIVALS):
        if query.rivals[i] >= count:
            query.rivals[i] = 0


cdef inline void promote(Query* query, int place) noexcept nogil:
    """Moves a winner to the front of the rivals."""
    cdef int i, moved = place
    for i in range(RIVALS):
        query.rivals[i], moved = moved, query.rivals[i]
        if moved == place:
            return
