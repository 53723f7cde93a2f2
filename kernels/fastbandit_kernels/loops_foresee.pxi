# Winners for a block of contexts at once. These loops round differently from the one-context
# ones, so they leave close races UNDECIDED, and a batch gives exactly what single calls would.


cdef inline int clear_winner(double top, double second, double place) noexcept nogil:
    return <int>place if top - second > 1e-9 * fabs(top) else UNDECIDED


cdef inline void foresee_narrow(
    int width, const Table* table, const Query* query, double alpha, int rows, int* places
) noexcept nogil:
    """Each lane takes one context, and every arm is scored."""
    cdef lanes x[NARROW]
    cdef lanes f, mean, variance, score, top, second, leader, number
    cdef const double* context
    cdef const double* theta
    cdef const double* body
    cdef int block, start, lane, place, i, j
    cdef int first = width - table.features, padded = (width + 7) // 8 * 8
    for block in range((rows + LANES - 1) // LANES):
        start = block * LANES
        for lane in range(LANES):
            context = query.context + min(start + lane, rows - 1) * table.features - first
            (<double*>&x[0])[lane] = 1 if first else context[0]
            for i in range(1, width):
                (<double*>&x[i])[lane] = context[i]
        top = second = ZERO - INFINITY
        leader = number = ZERO
        for place in range(query.count):
            theta = table.heads + query.slots[place] * <Py_ssize_t>(padded + 8)
            body = table.bodies[query.slots[place]]
            mean = x[0] * theta[0]
            variance = x[0] * x[0] * body[0]
            for j in range(1, width):
                mean += x[j] * theta[j]
                f = x[j]
                for i in range(j):
                    f += x[i] * body[padded + entry_at(i, j)]
                variance += f * f * body[j]
            for lane in range(LANES):
                (<double*>&variance)[lane] = sqrt((<double*>&variance)[lane])
            score = mean + alpha * variance
            f = if_above(score, top, top, score)
            second = if_above(f, second, f, second)
            leader = if_above(score, top, number, leader)
            top = if_above(score, top, score, top)
            number += 1.0
        for lane in range(min(<int>LANES, rows - start)):
            places[start + lane] = clear_winner(
                (<double*>&top)[lane], (<double*>&second)[lane], (<double*>&leader)[lane]
            )


cdef struct Race:  # where each row of a block stands
    double norm[BLOCK]
    double floor[BLOCK]  # a score that the winner is known to reach
    double top[BLOCK]
    double second[BLOCK]
    double leader[BLOCK]


cdef void foresee_wide(
    const Table* table, const Query* query, double alpha, int rows, int* places
) noexcept nogil:
    """Takes arm after arm, so each factor is fetched once for all the rows that it could win."""
    cdef Py_ssize_t stride = table.padded + 8
    cdef double* xs
    cdef void* block = scratch(BLOCK * (2 * stride + query.count + LANES), &xs)
    cdef int row, place, i, dense = 0
    for row in range(rows):
        places[row] = UNDECIDED
    if block == NULL:
        return
    cdef double* columns = xs + BLOCK * stride
    cdef double* means = columns + BLOCK * stride
    cdef Query one = query[0]
    cdef Race race
    for row in range(rows):
        one.context, one.x = query.context + row * table.features, xs + row * stride
        read(table, &one)
        dense += one.nonzeros < 0 or 8 * one.nonzeros > table.width
        race.norm[row] = sqrt(dot(0, table.padded, one.x, one.x))
        race.top[row] = race.second[row] = race.floor[row] = -INFINITY
        race.leader[row] = 0
        for i in range(table.width):
            columns[i * BLOCK + row] = one.x[i]
    if 2 * dense < rows:  # mostly zeros, which one row at a time skips
        free(block)
        return

    block_means(table, query, columns, rows, means)
    cdef const double* mean
    cdef double reach, ceiling
    for place in range(query.count):
        mean, reach = means + <Py_ssize_t>place * BLOCK, alpha * reach_of(table, query.slots[place])
        for row in range(rows):
            ceiling = mean[row] + reach * race.norm[row]
            race.leader[row] = place if ceiling > race.floor[row] else race.leader[row]
            race.floor[row] = ceiling if ceiling > race.floor[row] else race.floor[row]
    one.nonzeros = -1
    for row in range(rows):
        place, one.x = <int>race.leader[row], xs + row * stride
        race.floor[row] = means[<Py_ssize_t>place * BLOCK + row]
        race.floor[row] += alpha * spread_of(0, table, &one, query.slots[place])
        race.floor[row] -= 1e-8 * fabs(race.floor[row])

    cdef int cold = 0
    for place in range(query.count):
        cold += query.slots[place] == 0
        if query.slots[place] or cold <= 2:  # two cold arms are enough to show a tie
            mean = means + <Py_ssize_t>place * BLOCK
            enter_race(table, query.slots[place], place, alpha, xs, mean, rows, &race)
    for row in range(rows):
        places[row] = clear_winner(race.top[row], race.second[row], race.leader[row])
    free(block)


cdef void block_means(
    const Table* table, const Query* query, const double* columns, int rows, double* means
) noexcept nogil:
    """means (arms, BLOCK) = thetas (arms, width) · columns (width, BLOCK)."""
    cdef const double* thetas[LANES]
    cdef lanes out[8]
    cdef Py_ssize_t group, place, row, v
    for group in range((query.count + LANES - 1) // LANES):
        place = group * LANES
        for v in range(LANES):
            thetas[v] = head_of(table, query.slots[min(place + v, query.count - 1)])
        for row in range(0, rows, 8):
            tile(thetas, 1, columns + row, BLOCK, table.width, out)
            for v in range(8):
                at(means + (place + v // PER_LINE) * BLOCK + row)[v % PER_LINE] = out[v]


cdef void enter_race(
    const Table* table, int slot, int place, double alpha, const double* xs, const double* mean,
    int rows, Race* race,
) noexcept nogil:
    """Scores one arm on the rows that it could win, LANES rows at a time."""
    cdef const double* body = table.bodies[slot]
    cdef const double* contexts[LANES]
    cdef lanes f[8]
    cdef lanes variance[LANES]
    cdef int open_rows[BLOCK + 1]
    cdef int row, group, lane, column, v, count = 0
    cdef double score, reach = alpha * reach_of(table, slot)
    for row in range(rows):
        open_rows[count] = row
        count += mean[row] + reach * race.norm[row] >= race.floor[row]
    for group in range((count + LANES - 1) // LANES):
        for lane in range(LANES):
            row = open_rows[min(group * LANES + lane, count - 1)]
            contexts[lane] = xs + row * (table.padded + 8)
            variance[lane] = ZERO
        for column in range(0, table.padded, 8):
            tile(
                contexts, 1, body + table.padded + panel_start(column >> 3), 8,
                min(column + 8, table.width), f,
            )
            for v in range(8):
                variance[v // PER_LINE] += f[v] * f[v] * at(body + column)[v % PER_LINE]
        for lane in range(min(<int>LANES, count - group * LANES)):
            row = open_rows[group * LANES + lane]
            score = mean[row] + alpha * sqrt(across(variance[lane]))
            race.second[row] = max(race.second[row], min(score, race.top[row]))
            race.leader[row] = place if score > race.top[row] else race.leader[row]
            race.top[row] = max(race.top[row], score)
            race.floor[row] = max(race.floor[row], score - 1e-8 * fabs(score))
