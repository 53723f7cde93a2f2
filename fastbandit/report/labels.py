"""Users' names, made fit for an axis."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from unicodedata import east_asian_width


def short_labels(names: Iterable[object], room: int) -> list[str]:
    """Each on one line of about `room` letters, and numbered where two would look the same."""
    texts = [printable(name) for name in names]
    uses = Counter(_shortened(text, room) for text in texts)
    return [
        label if uses[label := _shortened(text, room)] == 1 else _numbered(text, number, room)
        for number, text in enumerate(texts, 1)
    ]


def printable(name: object) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))


def width(text: str) -> int:
    return sum(2 if east_asian_width(letter) in "WF" else 1 for letter in text)


def _numbered(text: str, number: int, room: int) -> str:
    return f"{_shortened(text, room - 4)} #{number}"


def _shortened(text: str, room: int) -> str:
    """Keeps both ends, since ids often differ only at one of them."""
    if width(text) <= room:
        return text
    head, tail = (
        sum(used < room / 2 for used in accumulate(map(width, letters)))
        for letters in (text[:room], text[::-1][:room])
    )
    return f"{text[:head]}…{text[-tail:]}"
