"""Tells Vowpal Wabbit's formats from each other and from other files.

It reads whole lines and whole events, for as long as they leave the format in doubt.
"""

import codecs
import json
import re
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

from fastbandit.columns import fold
from fastbandit.logs.files import extensions
from fastbandit.logs.lines import Lines
from fastbandit.logs.r6 import r6_kind

CB, MULTI_LINE, JSON = VW_KINDS = "--cb text", "multi-line text", "JSON"
LEAD = 20  # by this many labels, one reading of a text beats the other

_TABLES = (".csv", ".tsv", ".parquet", ".pq")
# What these have matched they never give back, or a repetitive line would take seconds.
_OBJECT = re.compile(rb"^[ \t]*+\{", re.MULTILINE)
_ARRAY_LINE = re.compile(rb"\[[^\n]*\n\s*+\[")  # checkpoints, with no event among them yet
_JSON_ACTIONS = re.compile(rb'"_multi"\s*+:\s*+\[')
_JSON_LABEL = re.compile(
    rb'"_label(_(?i:probability|ca)"\s*+:'
    rb'|"\s*+:\s*+("([^":]*+:){2}|\{[^{}]{0,200}"(?i:probability)"))'
)
_COMMENTS = re.compile(rb"(\s*+#[^\n]*+)*+\s*+")
# Labels, and then a tag that starts with a quote or touches the '|'.
_OPENING = re.compile(rb"([^\s|]++\t)?(\d[^\s|]*[ \t]+)*+('[^\s|]*[ \t]*|[^\s|]*)\|")
_LABEL_FIRST = re.compile(rb"\d+:[^\s|:]*+:[^|\n]*+\|")  # however badly written the rest is
_UNDER_TITLE = re.compile(rb"([^|\n]*+\n)++(shared|\d++(:[-+.\deE]++){2}) ++('\S*+ ++)?\|")
_LINE_START = rb"^([^\t\n|]*+\t)?[ \t]*+"  # Vowpal Wabbit ignores what precedes a tab
_NO_CLOCK = rb"(?!\d\d?:[0-5]\d(:[0-5]\d[.\d]*+)?[ \t]++\D)"  # as in a table's "10:30 AM|"
_LABELLED = re.compile(
    _LINE_START + rb"(\d++[ \t]++)*+" + _NO_CLOCK + rb"\d++:[^\s|]++[ \t][^|\n]*+\|", re.MULTILINE
)
_LOGGED = re.compile(  # a label with a probability
    _LINE_START + rb"([^\s|]++ ++)*?(?P<action>[^\s|:']++):[^\s|:]*+:[^\s|]++[ \t]"
)
_SHARED = re.compile(_LINE_START + rb"shared[ \t]++('?+[^\s|]*+[ \t]*+)\|")


def vw_kind(path: Path, start: bytes) -> str | None:
    """One of VW_KINDS, or None for any other file. `start` is its first bytes."""
    kind = _kind(path, start)
    if kind and start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ValueError(f"{path} is UTF-16: save it as UTF-8")
    if kind and b"\r" in start.strip() and b"\n" not in start.strip():
        raise ValueError(f"{path} ends its lines with a bare carriage return: save it with LF")
    return kind


def _kind(path: Path, start: bytes) -> str | None:
    extension = extensions(path)[0]
    if extension == ".dsjson":
        return JSON
    if extension in _TABLES and not start.lstrip().startswith(b"{"):
        return None
    if (_OBJECT.search(start) or _ARRAY_LINE.match(start)) and _holds_decisions(path):
        return JSON
    start = _COMMENTS.sub(b"", start, count=1)
    is_named = extension in (".vw", ".ldf") and not r6_kind(path, start)
    if extension in _TABLES or not (is_named or _is_text(path, start)):
        return None
    is_multi_line = extension == ".ldf" or _SHARED.match(start) or _is_multi_line(path)
    return MULTI_LINE if is_multi_line else CB


def _blocks(path: Path) -> Iterator[bytes]:
    counter = SimpleNamespace(line=0)
    for buffer, start, stop in Lines([path], 1).of(path, counter):
        yield (block := bytes(memoryview(buffer)[start:stop]))
        counter.line += block.count(b"\n")


def _holds_decisions(path: Path) -> bool:
    """Any number of rewards that were never joined may precede the first. Each has an EventId."""
    for block in _blocks(path):
        if _JSON_ACTIONS.search(block):
            return True
        if _JSON_LABEL.search(block):
            return not _has_reward_column(next(filter(_JSON_LABEL.search, BytesIO(block)), b""))
        if b'"EventId"' not in block and _OBJECT.search(block):
            break
    return False


def _has_reward_column(line: bytes) -> bool:
    """Then it is a table's row, and reading it as an event would make the reward a feature."""
    from fastbandit.logs.tabular.roles import USUAL_NAMES  # which loads DuckDB

    try:
        return any(fold(key) in USUAL_NAMES["reward"] for key in json.loads(line))
    except (RecursionError, TypeError, ValueError):
        return False


def _is_text(path: Path, start: bytes) -> bool:
    if _SHARED.match(start) or _LABEL_FIRST.match(start) or _UNDER_TITLE.match(start):
        return True
    if not _OPENING.match(start):
        return False
    # The header of a table with '|' between its cells can look like a line without a label, and
    # so does every line of an R6 file.
    if b" " not in start.partition(b"\n")[0] or r6_kind(path, start):
        return bool(_LABELLED.search(start))
    return any(map(_LABELLED.search, _blocks(path)))


def _is_multi_line(path: Path) -> bool:
    """Its marks are 'shared' lines, and paragraphs of several lines with one probability."""
    lead = lines = labels = 0  # the latter two are of this group of lines
    has_blanks = has_action_zero = False
    for block in _blocks(path):
        for line in BytesIO(block):
            if line.isspace():
                has_blanks |= lines > 0
                lead += lines > 1 and labels == 1
                lines = labels = 0
            elif _SHARED.match(line):
                return True
            elif b"|" in line and not line.startswith(b"# "):
                lines += 1
                if label := _LOGGED.match(line):
                    labels += 1
                    lead -= (labels > 1) + (labels == 2)
                    has_action_zero |= label["action"] == b"0"
            if abs(lead) >= LEAD:
                return lead > 0
    lead += has_blanks and lines > 1 and labels == 1
    return lead > 0 or (lead == 0 and has_action_zero)
