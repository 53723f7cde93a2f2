"""Tells Vowpal Wabbit's formats from each other and from other files, by how a file starts."""

import re
from pathlib import Path

from fastbandit.logs.files import extensions
from fastbandit.logs.r6 import r6_kind

CB, MULTI_LINE, DSJSON = VW_KINDS = "--cb text", "multi-line text", "DSJSON"

_TABLES = (".csv", ".tsv", ".parquet", ".pq")
# What these have matched they never give back, or a repetitive line would take seconds.
_DECISION = re.compile(
    rb'"_multi"\s*:\s*\[|^(?>[^\n]*?"_label_cost"\s*:)[^\n]*?"c"\s*:\s*\{', re.MULTILINE
)
# Labels, and then a tag that starts with a quote or touches the '|'.
_OPENING = re.compile(rb"(\d[^\s|]*[ \t]+)*+('[^\s|]*[ \t]*|[^\s|]*)\|")
_LABEL_FIRST = re.compile(rb"\d+:[^\s|:]*+:[^|\n]*+\|")  # however badly written the rest is
_LABELLED = re.compile(rb"^[ \t]*(\d+[ \t]+)*+\d+:[^\s|]+[ \t][^|\n]*\|", re.MULTILINE)
_SHARED = re.compile(rb"^[ \t]*shared[ \t]++('?+[^\s|]*+[ \t]*+)\|", re.MULTILINE)
_BLANK_LINES = re.compile(rb"\n\s*\n")


def vw_kind(path: Path, start: bytes) -> str | None:
    """One of VW_KINDS, or None for any other file."""
    extension, start = extensions(path)[0], start.strip()
    if extension == ".dsjson" or (start.startswith(b"{") and _DECISION.search(start)):
        return DSJSON
    is_text = (
        _SHARED.match(start)
        or _LABEL_FIRST.match(start)
        # A table's header can look like a line without a label.
        or (_OPENING.match(start) and _LABELLED.search(start))
    )
    is_named = extension in (".vw", ".ldf") and not r6_kind(path, start)
    if extension in _TABLES or not (is_text or is_named):
        return None
    if re.search(rb"\r[^\r\n]", start):
        raise ValueError(f"{path} ends its lines with a bare carriage return: save it with LF")
    return MULTI_LINE if extension == ".ldf" or _is_multi_line(start) else CB


def _is_multi_line(start: bytes) -> bool:
    """Without 'shared' lines, its mark is paragraphs of several lines with one label at most."""
    if _SHARED.search(start):
        return True
    paragraphs = _BLANK_LINES.split(start)
    labels = [len(_LABELLED.findall(lines)) for lines in paragraphs if b"\n" in lines]
    if len(paragraphs) == 1:  # one event, if its action is none of --cb's
        return labels == [1] and bool(re.search(rb"^[ \t]*0:", start, re.MULTILINE))
    return 2 * sum(count <= 1 for count in labels) > len(labels)
