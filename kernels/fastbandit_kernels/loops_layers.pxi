# Products for networks, whose arrays have any length and alignment.


cdef double inner(const double* a, const double* b, int size) noexcept nogil:
    cdef int whole = size // 8 * 8, i
    cdef double total = dot(0, whole, a, b) if whole else 0
    for i in range(whole, size):
        total += a[i] * b[i]
    return total


cdef inline void affine_strip(
    int vectors, const double* weights, const double* given, int inputs, Py_ssize_t units,
    double* made,
) noexcept nogil:
    cdef lanes sums[8]
    cdef int i, v
    for v in range(vectors):
        sums[v] = at(weights)[v]
    for i in range(inputs):
        weights += units
        if inputs <= 64 or given[i]:  # in a short row, a wrong guess costs more than a zero
            for v in range(vectors):
                sums[v] += given[i] * at(weights)[v]
    for v in range(vectors):
        at(made)[v] = sums[v]


cdef void affine(
    const double* weights, const double* given, int inputs, int units, double* made
) noexcept nogil:
    """The weights are a row of biases, then a row for each input. The last strip may overlap."""
    cdef int done = 0, vectors, i, j
    if units < LANES:
        for j in range(units):
            made[j] = weights[j]
            for i in range(inputs):
                made[j] += given[i] * weights[(1 + i) * units + j]
        return
    while done < units:
        vectors = 8
        while vectors > 1 and (vectors * LANES > units or vectors * LANES >= 2 * (units - done)):
            vectors //= 2
        done = min(done, units - vectors * LANES)
        if vectors == 8:
            affine_strip(8, weights + done, given, inputs, units, made + done)
        elif vectors == 4:
            affine_strip(4, weights + done, given, inputs, units, made + done)
        elif vectors == 2:
            affine_strip(2, weights + done, given, inputs, units, made + done)
        else:
            affine_strip(1, weights + done, given, inputs, units, made + done)
        done += vectors * LANES
