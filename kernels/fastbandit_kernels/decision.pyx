"""A served slate, with all that logging it and learning from it later will need."""

cimport cython
cimport numpy as cnp
from cpython.time cimport time as wall_clock
from cpython.unicode cimport PyUnicode_DecodeASCII
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from fastbandit_kernels.checks cimport as_number, as_numbers, is_usable
from fastbandit_kernels.codes cimport as_arm, as_arms
from fastbandit_kernels.draws cimport substream
from fastbandit_kernels.gate cimport process_token

import numpy as np

cnp.import_array()

cdef enum:
    TIME_DIGITS = 14  # hexadecimal, of microseconds
    ID_DIGITS = 30

cdef uint64_t issued = 0
cdef tuple last_pool = (None, None)  # candidates that have been checked, and the set of them
FIELDS = ("id", "time", "arms", "probabilities", "x", "candidates", "route")


@cython.final
@cython.no_gc  # it holds only plain values, and a window may hold millions
cdef class Decision:
    """A slate of arms. Each slot's probability is given the slots before it.

    A slot was drawn from `candidates` less the arms of earlier slots, and those that a feed's
    rules barred.
    """

    def __init__(self, id, time, arms, probabilities, x, candidates, route=None, rules=None):
        if self.id is not None:
            raise AttributeError("a Decision is frozen")
        if not isinstance(id, str) or not id:
            raise TypeError(f"a decision's id must be a str, got {id!r:.60}")
        self.time = as_time(as_number(time, "time"))
        self.arms = as_arms(arms, "arms")
        self.candidates, offered = checked_pool(candidates)
        self.probabilities = tuple([as_number(p, "a probability") for p in probabilities])
        shown = set(self.arms)
        if not (len(offered) == len(self.candidates) and 0 < len(shown) == len(self.arms)):
            raise ValueError(f"arms and candidates must each be distinct, got {self.arms!r:.200}")
        if not shown <= offered:
            raise ValueError(f"arms must be among the candidates, got {shown - offered!r:.200}")
        if [0 < p <= 1 for p in self.probabilities] != [True] * len(shown):
            raise ValueError(
                f"expected a probability above 0 for each arm, got {self.probabilities!r:.200}"
            )
        self.context = frozen_context(x)
        self.route = None if route is None else as_arm(route)
        if rules is not None:
            self.reasons = tuple([str.__str__(reason) for reason in rules["reasons"]])
            self.barred = tuple([
                None if arms is None else as_arms(arms, "barred arms") for arms in rules["barred"]
            ])
            if not len(self.reasons) == len(self.barred) == len(self.arms) or not all(
                [arm in self.eligible(slot) for slot, arm in enumerate(self.arms)]
            ):
                raise ValueError(f"expected rules that allow each slot's arm, got {rules!r:.200}")
        self.id = str.__str__(id)

    def eligible(self, Py_ssize_t slot):
        """The arms that this slot, from 0, chose among."""
        if not 0 <= slot < len(self.arms):
            raise IndexError(f"expected a slot from 0 to {len(self.arms) - 1}, got {slot}")
        cdef set taken = set(self.arms[:slot])
        if self.barred is not None:
            if self.barred[slot] is None:
                return (self.arms[slot],)
            for at, arms in enumerate(self.barred):
                taken.update([self.arms[at]] if arms is None else arms if at <= slot else ())
        return tuple([arm for arm in self.candidates if arm not in taken])

    @property
    def _rules(self):
        return None if self.barred is None else {"reasons": self.reasons, "barred": self.barred}

    @property
    def x(self):
        """The context: an array of numbers, a dict of named features, or None."""
        return dict(self.context) if type(self.context) is dict else self.context

    @property
    def arm(self):
        """The first slot's arm."""
        return self.arms[0]

    @property
    def probability(self):
        """The first slot's probability."""
        return self.probabilities[0]

    def _values(self):
        x = self.context.tolist() if cnp.PyArray_Check(self.context) else self.x
        plain = self.id, self.time, self.arms, self.probabilities, x, self.candidates, self.route
        return plain if self.barred is None else (*plain, self._rules)

    def to_json(self):
        """One line of JSON, from which `from_json` gives an equal decision."""
        import json

        return json.dumps(dict(zip((*FIELDS, "rules"), self._values())), separators=(",", ":"))

    @staticmethod
    def from_json(text):
        import json

        try:
            fields = json.loads(text)
            return Decision(*[fields[name] for name in FIELDS], fields.get("rules"))
        except KeyError as missing:
            raise ValueError(f"expected a decision's JSON, but {missing} is missing") from None
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"expected a decision's JSON: {error}") from None

    def __eq__(self, other):
        return self._values() == other._values() if type(other) is Decision else NotImplemented

    def __hash__(self):
        return hash(self.id)

    def __reduce__(self):
        return Decision, self._values()

    def __repr__(self):
        return f"Decision(id={self.id!r}, arms={self.arms}, probabilities={self.probabilities})"


cdef tuple checked_pool(object candidates):
    """A checkpoint's decisions share their candidates, which are then checked once."""
    global last_pool
    cdef tuple pool = last_pool
    if candidates is None or candidates is not pool[0]:
        arms = as_arms(candidates, "candidates")
        last_pool = pool = arms, set(arms)
    return pool


cpdef double as_time(object now) except? -1:
    """Seconds since 1970, or the clock's for None."""
    if now is None:
        return wall_clock()
    cdef double time = as_number(now, "now")
    if not 0 <= time < 7e10:
        raise ValueError(f"a time must be in seconds, from 0 to 7e10, got {time:g}")
    return time


cdef str new_id(double time):
    """The time, then 64 bits that repeat in no process. Neither seeds nor saves have a part."""
    global issued
    issued += 1
    cdef uint64_t micros = <uint64_t>(time * 1e6), unique = substream(process_token(), issued)
    cdef const char* digits = b"0123456789abcdef"
    cdef char text[ID_DIGITS]
    cdef int i
    for i in range(TIME_DIGITS):
        text[TIME_DIGITS - 1 - i] = digits[micros >> 4 * i & 15]
    for i in range(16):
        text[TIME_DIGITS + i] = digits[unique >> 4 * i & 15]
    return PyUnicode_DecodeASCII(text, ID_DIGITS, NULL)


def time_of_id(id):
    """A moment within two microseconds before the decision."""
    if not isinstance(id, str):
        raise TypeError(f"expected a decision's id, got {id!r:.60}")
    if len(id) != ID_DIGITS or id.strip("0123456789abcdef"):
        raise ValueError(f"expected a decision's id, got {id!r:.60}")
    return (int(id[:TIME_DIGITS], 16) - 1) / 1e6


cdef object frozen_array(const double* values, Py_ssize_t size):
    cdef cnp.npy_intp length = size
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &length, cnp.NPY_FLOAT64, 0)
    memcpy(cnp.PyArray_DATA(array), values, size * sizeof(double))
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array


cdef object frozen_context(object x):
    """A copy of a context that no schema describes. Of a dict, it keeps the text and numbers."""
    if x is None:
        return None
    if type(x) is not cnp.ndarray and hasattr(x, "keys"):
        pairs = [(name, plain_value(x[name])) for name in x.keys() if isinstance(name, str)]
        return {name: value for name, value in pairs if value is not None}
    array = as_numbers(x, "x")
    if array.ndim != 1:
        raise ValueError(f"x must be one context, got shape {array.shape}")
    return frozen_array(<double*>cnp.PyArray_DATA(array), len(array))


cpdef object category(object value):
    """As a str or an int, which is all that logs hold."""
    plain = plain_value(value)
    if type(plain) is str or type(plain) is int:
        return plain
    return int(plain) if plain is not None and plain.is_integer() else str(value)


cdef object plain_value(object value):
    """A str, an int or a usable float; None for anything else."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (int, np.integer, np.bool_)):
        return int(value)
    if isinstance(value, (float, np.floating)) and is_usable(value):
        return float(value)
    return None
