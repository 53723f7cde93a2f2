"""The chance that each of several Beta or normal variables is the largest, to 1e-6.

The chance for arm i is the integral of its density times the others' distribution functions.
A normal is smooth and log-concave, as is every Beta on the log-odds scale, so Gauss-Legendre panels
suit them. They march down from the top, each as wide as the sharpest density in reach allows.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, M_PI, exp, expm1, fabs, lgamma, log, log1p, pow, sqrt

from fastbandit_kernels.arrays cimport doubles

import numpy as np
from numpy.polynomial import legendre

cnp.import_array()

cdef enum:
    NODES = 8

cdef double NEGLIGIBLE = 26  # mass below exp(-26) is left out

_nodes, _weights = legendre.leggauss(NODES)
_basis = np.linalg.inv(legendre.legvander(_nodes, NODES - 1))
# Row k integrates the polynomial through the nodes from the panel's start to node k.
_running = np.ascontiguousarray(legendre.legval(_nodes, legendre.legint(_basis, lbnd=-1)).T)
cdef const double* node = doubles(_nodes, NODES)
cdef const double* weight = doubles(_weights, NODES)
cdef const double* running = doubles(_running, NODES * NODES)


cdef struct Runner:  # all the arms with one distribution
    double a, b  # a Beta's shapes, or a normal's mean and standard deviation
    double copies
    long long normal
    double mode, log_peak, top
    double above  # its mass above the current panel
    double chance
    double density[NODES]
    double below[NODES]


def beta_chances(shapes):
    """shapes is (arms, 2)."""
    # As narrow as floats go.
    return win_chances(shapes * np.minimum(1, 1e14 / shapes.min(1, keepdims=True)), False)


def normal_chances(moments):
    """moments is (arms, 2): means, and standard deviations above 0. It is overwritten."""
    cdef Py_ssize_t count = len(moments), i, surest = 0
    cdef double* pair = doubles(moments, 2 * count)
    for i in range(count):
        if pair[2 * i] - 8 * pair[2 * i + 1] > pair[2 * surest] - 8 * pair[2 * surest + 1]:
            surest = i
    # Floats are finest near 0, and every sharp density that could win is near the surest one.
    cdef double origin = pair[2 * surest]
    for i in range(count):
        pair[2 * i] -= origin
    return win_chances(moments, True)


cdef object win_chances(pairs, bint normal):
    """Equal pairs get exactly equal chances."""
    cdef Py_ssize_t arms = len(pairs), i
    cdef const double* pair = doubles(pairs, 2 * arms)
    cdef dict distinct = {}
    cdef list which = [
        distinct.setdefault((pair[2 * i], pair[2 * i + 1]), len(distinct)) for i in range(arms)
    ]
    cdef int count = len(distinct)
    memory, chances = np.zeros(count * sizeof(Runner) // 8), np.empty(arms)
    cdef Runner* runners = <Runner*>doubles(memory, len(memory))
    cdef Runner* runner
    for i in range(arms):
        runner = runners + <int>which[i]
        runner.a, runner.b, runner.normal = pair[2 * i], pair[2 * i + 1], normal
        runner.copies += 1
    with nogil:
        race(runners, count)
    cdef double* chance = doubles(chances, arms)
    cdef double total = 0
    for i in range(count):
        total += runners[i].chance * runners[i].copies
    for i in range(arms):
        chance[i] = runners[<int>which[i]].chance / total
    return chances


cdef void race(Runner* runners, int count) noexcept nogil:
    cdef Runner* runner
    cdef int i, k, m
    cdef double all_below[NODES]
    cdef double half, fall, mass, left = 1, crowd = 0
    for i in range(count):
        crowd += runners[i].copies
    for i in range(count):
        locate(runners + i, NEGLIGIBLE + log(crowd))
    cdef double z = runners[0].mode + runners[0].top
    for i in range(count):
        z = max(z, runners[i].mode + runners[i].top)

    while left > 1e-9:
        half = (normal_panel if runners.normal else beta_panel)(runners, count, z) / 2
        left = 1
        for k in range(NODES):
            all_below[k] = 1
        for i in range(count):
            runner = runners + i
            if z - runner.mode - 2 * half >= runner.top:
                continue
            for k in range(NODES):
                fall = log_fall(runner, z - runner.mode - half * (1 + node[k]))
                runner.density[k] = half * exp(runner.log_peak + fall)
            for k in range(NODES):
                mass = runner.above
                for m in range(NODES):
                    mass += running[k * NODES + m] * runner.density[m]
                runner.below[k] = max(1 - mass, 1e-300)
                all_below[k] *= power(runner.below[k], runner.copies)
            for k in range(NODES):
                runner.above += weight[k] * runner.density[k]
            left *= power(max(1 - runner.above, 0.0), runner.copies)
            if z - runner.mode < 0 and fall < -32:
                left = 0  # past this arm's whole mass, whatever rounding has left over
        for i in range(count):
            runner = runners + i
            if runner.above:
                for k in range(NODES):
                    runner.chance += weight[k] * runner.density[k] * all_below[k] / runner.below[k]
        z -= 2 * half


cdef inline double power(double base, double copies) noexcept nogil:
    return base if copies == 1 else pow(base, copies)


cdef double log_fall(const Runner* runner, double offset) noexcept nogil:
    """The log density at this offset from the mode, less that at the mode."""
    if runner.normal:
        return -0.5 * (offset / runner.b) * (offset / runner.b)
    # In terms of the smaller shape, since terms in the larger would cancel.
    cdef double small = min(runner.a, runner.b), total = runner.a + runner.b
    cdef double t = offset if runner.a <= runner.b else -offset
    if t > 600:
        return (small - total) * t - total * log(small / total)
    return small * t - total * log1p(small / total * expm1(t))


cdef double stirling_error(double n) noexcept nogil:
    if n > 100:
        return (1.0 / 12 - 1 / (360 * n * n)) / n
    return lgamma(n) - (n - 0.5) * log(n) + n - 0.5 * log(2 * M_PI)


cdef void locate(Runner* runner, double depth) noexcept nogil:
    """Finds the mode, the density there, and the offset above which no mass counts."""
    if runner.normal:
        runner.mode, runner.top = runner.a, runner.b * sqrt(2 * depth)
        runner.log_peak = -log(runner.b * sqrt(2 * M_PI))
        return
    cdef double a = runner.a, b = runner.b, curvature = a * b / (a + b)
    runner.mode = log(a / b)
    runner.log_peak = 0.5 * log(curvature / (2 * M_PI))
    runner.log_peak += stirling_error(a + b) - stirling_error(a) - stirling_error(b)
    runner.top = min(1.0, 1 / sqrt(curvature))
    while log_fall(runner, runner.top) > -depth:
        runner.top *= 1.25


cdef double normal_panel(const Runner* runners, int count, double z) noexcept nogil:
    cdef double own, gap, width = INFINITY
    cdef const Runner* runner
    cdef int i
    for i in range(count):
        runner = runners + i
        gap = z - runner.mode - runner.top
        own = runner.b * min(1.0, 4 * runner.b / min(fabs(z - runner.mode), runner.top))
        # Stopping a little short, since rounding in a long step could skip a sharp density.
        width = min(width, max(gap * (1 - 1e-6), 0.0) + own)
    return width


cdef double beta_panel(const Runner* runners, int count, double z) noexcept nogil:
    cdef double p = 1 / (1 + exp(-z)), q = 1 / (1 + exp(z))
    cdef double width = max(1.5, fabs(z) / 3)  # the densities have poles at ±iπ
    cdef double own, gap, slope
    cdef const Runner* runner
    cdef int i
    for i in range(count):
        runner = runners + i
        gap = z - runner.mode - runner.top
        if gap > width:
            continue
        slope = fabs(runner.a * q - runner.b * p)
        own = min(1.5, 4 / slope) if gap > 0 else 4 / slope
        own = min(own, 1 / sqrt((runner.a + runner.b) * p * q))
        # In a long flat tail, stop well short of where the curvature returns.
        own = min(own, max(1.5, (fabs(z) - log(runner.a + runner.b)) / 2))
        width = min(width, max(gap, 0.0) + own)
    return width
