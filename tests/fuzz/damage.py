"""Ways to damage text, JSON values and arrays. Each draws only from the `rng` that it is given."""

import copy
import json
import math
import re

import numpy as np

WHOLE = [0, 1, -1, 2, 3, 7, 8, 64, 135, 136, 137, 255, 256, 4096, 4097, 10**5, 2**31 - 1, 2**31]
WHOLE += [-(2**31), 2**32, 2**53, 2**63 - 1, 2**63, -(2**63), 2**64 - 1, 2**64, 10**400]
REAL = [0.5, -0.5, -0.0, 1.5, 5e-324, 1e-300, 1e14, 1e30, 1e300, -1e300]
REAL += [math.inf, -math.inf, math.nan]
DOUBLES = [*map(float, WHOLE[:-1]), *REAL]
VALUES = [*WHOLE, *REAL, None, True, False, "", "a", "\ud800", "\0", [], [[]], [None], {}, {"a": 1}]
TOKENS = [
    *(bytes([byte]) for byte in b"|:,;\t \r\n\0\"'\\{}[]-+.e=^#_\xff\xc3"),
    *(b"\r\n", b"\n\n", b"\xef\xbb\xbf", b"|user", b"shared ", b"id-", b"\\ud800", b"1e999"),
    *(b"0" * 70, b"9" * 5000, b"[" * 3000, b'{"a":' * 3000),
    *(json.dumps(value).encode() for value in VALUES),
]


def written(path, data):
    path.unlink(missing_ok=True)  # overwriting makes some file systems wait for the disk
    path.write_bytes(data)
    return path


def damaged_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 3, 8])):
        at = rng.randint(0, len(data))
        stop = at + rng.choice([1, 1, 2, 8, 40])
        match rng.randrange(8):
            case 0:
                data[at : at + 1] = rng.randbytes(1)
            case 1:
                del data[at : rng.choice([stop, stop, None])]
            case 2:
                data[at:at] = data[at:stop] * rng.choice([1, 2, 30, 2000])
            case 3:
                data[at:at] = data[(source := rng.randint(0, len(data))) : source + 60]
            case 4 | 5:
                data[at : rng.choice([at, stop])] = rng.choice(TOKENS)
            case _:
                if word := re.compile(rb"[\w.]+").search(data, at):
                    data[word.start() : word.end()] = rng.choice(TOKENS)
    return bytes(data)


def damaged_value(rng, value):
    """A copy of a JSON value with one place in it changed."""
    root = [copy.deepcopy(value)]
    places = list(_places(root))
    parent, key = rng.choice(places)
    old, way = parent[key], rng.randrange(8)
    if way == 0 and parent is not root:
        del parent[key]
    elif way == 1 and isinstance(parent, list):
        parent.insert(key, old)
    elif way == 2:
        other, its_key = rng.choice(places)
        parent[key] = copy.deepcopy(other[its_key])
    elif way < 6 and type(old) in (int, float):
        parent[key] = rng.choice([old + 1, old - 1, -old, *(WHOLE if type(old) is int else REAL)])
    else:
        parent[key] = copy.deepcopy(rng.choice(VALUES))
    return root[0]


def _places(parent):
    for key, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
        yield parent, key
        if isinstance(value, dict | list):
            yield from _places(value)


def damaged_json(rng, text):
    """Mostly still well formed, to get past the decoder."""
    if rng.random() < 0.25:
        return damaged_bytes(rng, text)
    value = json.loads(text)
    for _ in range(rng.choice([1, 1, 2, 3])):
        value = damaged_value(rng, value)
    return json.dumps(value).encode()


def damaged_array(rng, array):
    array, way, value = array.copy(), rng.randrange(10), rng.choice(DOUBLES)
    if way == 0 or not array.size:
        return np.resize(array, [max(n + rng.choice([-1, 0, 1, -n, n]), 0) for n in array.shape])
    flat = array.reshape(-1)
    counts = np.flatnonzero((flat >= 1) & (flat == np.floor(flat)))  # and serials, and sizes
    if way == 1:
        array[rng.randrange(len(array))] = value
    elif way == 2:
        array[:, rng.randrange(array.shape[1])] = value
    elif way == 3:
        flat.view(np.uint8)[rng.randrange(flat.nbytes)] = rng.randrange(256)
    elif way < 7 and len(counts):
        at = rng.choice(counts)
        flat[at] = rng.choice([value, value, flat[at] + 1, flat[at] - 1, flat[at] + 0.5])
    else:
        flat[rng.randrange(min(len(flat), rng.choice([8, 40, len(flat)])))] = value
    return array
