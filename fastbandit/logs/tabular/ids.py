"""Ids and categories: which are int and which str, and how text keeps them apart."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from fastbandit.aliases import Arm
from fastbandit.columns import Coded
from fastbandit.logs.tabular.cells import Cells
from fastbandit_kernels.codes import code_values

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,4000}")
_LIST_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,;\s]+)""")


class Bare(str):
    """Text that has not said whether it is an int or a str."""

    __slots__ = ()


def spell(values: Sequence[Arm], among: Iterable[Arm]) -> list[str]:
    """Cells that read back as these values: plain where possible, else all as JSON."""
    if all(map(_needs_no_quotes, among)) and not all(_INTEGER.fullmatch(str(v)) for v in values):
        return [str(value) for value in values]
    return [json.dumps(value, ensure_ascii=False) for value in values]


def _needs_no_quotes(value: Arm) -> bool:
    """Whether it is a str that reads back whole, and that no spreadsheet takes for a formula."""
    if not isinstance(value, str) or not value or value.startswith(tuple('"=+-@')):
        return False
    return value.isprintable() and value == value.strip()


def read_labels(cells: Cells, allow_empty: bool, expected: str) -> Coded:
    """A column of str, int or Bare values."""
    column = cells.distinct()
    if cells.source.typed:
        levels = [_label(level, allow_empty) for level in column.levels]
    else:
        levels = _unspell([(level or "").strip() for level in column.levels])
    cells.require_levels(column, [level is not None for level in levels], expected)
    return Coded(levels, column.codes)


def _unspell(texts: Sequence[str]) -> list[Any]:
    if any(text.startswith('"') for text in texts):
        with suppress(ValueError, RecursionError):
            values = [json.loads(text) if text else None for text in texts]
            if all(value is None or type(value) in (str, int) for value in values):
                return values
    return [Bare(text) if text else None for text in texts]


def _label(value: Any, allow_empty: bool) -> Arm | None:
    if isinstance(value, str):
        return value if allow_empty or value else None
    if isinstance(value, float):  # what pandas makes of an int column that once had a gap
        return int(value) if value.is_integer() and abs(value) < 2**53 else None
    if isinstance(value, int | Decimal) and value == int(value):
        return int(value)
    return None


def read_lists(cells: Cells, allow_empty: bool) -> Coded:
    """A column of candidate lists."""
    column = cells.distinct()
    texts = [level for level in column.levels if isinstance(level, str)]
    # One separator for the whole column, so that an id may contain the others.
    separator = next((mark for mark in "|;," if any(mark in text for text in texts)), None)
    levels = [_as_list(level, separator, allow_empty) for level in column.levels]
    cells.require_levels(column, [bool(ids) and None not in ids for ids in levels], "a list of ids")
    return Coded(levels, column.codes)


def _as_list(cell: Any, separator: str | None, allow_empty: bool) -> list[Any]:
    items = _split(cell.strip(), separator) if isinstance(cell, str) else cell
    if not isinstance(items, list | tuple):
        items = [items]
    return [item if type(item) is int else _label(item, allow_empty) for item in items]


def _split(text: str, separator: str | None) -> Any:
    if text[:1] + text[-1:] not in ("[]", "()", "{}"):
        return [Bare(item.strip()) for item in text.split(separator) if item.strip()]
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    # As Python, NumPy and databases print lists.
    return [one or two or Bare(bare) for one, two, bare in _LIST_ITEM.findall(text[1:-1])]


def id_typer(values: Iterable[Any]) -> Callable[[Any], Arm]:
    """Gives Bare ids their type, by all the ids that they stand among."""
    listed = list(values)
    typed = {value for value in listed if type(value) is not Bare}
    whole = not any(isinstance(value, str) for value in typed) and all(
        _INTEGER.fullmatch(value) for value in listed if type(value) is Bare
    )
    plain: Callable[[Any], Arm] = int if whole else str
    if not typed:
        return plain
    known = by_text(typed) if any(type(value) is Bare for value in listed) else {}
    return lambda value: known.get(value, plain(value)) if type(value) is Bare else value


def by_text(values: Iterable[Arm]) -> dict[str, Arm]:
    """The value that each spelling stands for; a str wins over an int."""
    return {str(value): value for value in sorted(values, key=lambda v: isinstance(v, str))}


def merge(
    parts: Sequence[Coded], convert: Callable[[Any], Any], first: Iterable[Any] = ()
) -> Coded:
    """Several files' columns as one with distinct levels, which start with `first`."""
    leading = list(first)
    levels, codes = code_values(leading + [convert(v) for part in parts for v in part.levels])
    starts = np.cumsum([len(leading), *(len(part.levels) for part in parts)])
    recoded = [codes[start:][part.codes] for start, part in zip(starts, parts, strict=False)]
    return Coded(levels, np.concatenate(recoded))


def doubts(levels: Sequence[Arm], name: str) -> Iterator[str]:
    """At most one note, on values that were kept as written but look like slips."""
    if levels and all(re.fullmatch(r"\d+\.0+", str(level)) for level in levels):
        yield f"The values of {name!r}, such as {levels[0]!r:.40}, are read as text."
        return
    seen: dict[str, Arm] = {}
    for level in levels:
        key = unicodedata.normalize("NFKC", str(level)).casefold().strip(" .").removesuffix(".0")
        if seen.setdefault(key, level) != level:
            yield f"In {name!r}, {seen[key]!r:.40} and {level!r:.40} count as different values."
            return
