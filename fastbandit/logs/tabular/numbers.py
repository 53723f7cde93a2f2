"""Numbers as people write them, and telling a column of numbers from one of categories."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fastbandit.aliases import Floats
from fastbandit.logs.tabular.cells import Cells

LARGEST = 1e30
_GROUP_SPACES = " \u00a0\u202f\u2019"
# What can't be a comma between thousands.
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d\d?|\d{4,}))", re.ASCII)
_THOUSANDS_POINT = re.compile(r"-?[1-9]\d?\d?\.\d\d\d", re.ASCII)  # or a decimal one
_GROUPED = re.compile(rf"([1-9]\d?\d?([.,'{_GROUP_SPACES}]\d\d\d)+)([.,]00?)?")
_UNGROUPED = re.compile(r"\+?\d+([.,]\d*)?(e\+?\d+)?", re.IGNORECASE)
# Wider than what is read, so that a column of prices or percentages is refused, not made text.
_NUMBER_LIKE = re.compile(
    rf"true|false|[-+(\u2212]?\$? ?((\d+|\d{{1,3}}([.,{_GROUP_SPACES}]\d{{3}})+)"
    r"([.,]\d*)?|\.\d+)(e[-+]?\d+)?\s?[-%)$]?",
    re.IGNORECASE,
)
_GAP = re.compile(r"|n/?a|nan|null|none|missing|unknown|[-+]?inf(inity)?|[-?.]+|#.*", re.IGNORECASE)


def read_numbers(cells: Cells, advice: str = "") -> Floats:
    values = cells.plain_numbers
    if not cells.is_number and (np.isnan(values).any() or cells.source.semicolons):
        values = _local_numbers(cells, values)
    if not -LARGEST <= values.min(initial=0) <= values.max(initial=0) <= LARGEST:
        cells.require(~np.isnan(values), f"a number{advice}")
        cells.require(np.abs(values) <= LARGEST, f"a finite number no larger than {LARGEST:g}")
    return values


def read_counts(cells: Cells) -> Floats:
    """0 for a blank cell or a dash, as exports write it, and NaN for what is no count."""
    values = cells.plain_numbers
    if cells.is_number:
        values = np.where(np.isnan(values), 0, values)
    elif np.isnan(values).any() or not cells.source.typed:
        column = cells.distinct()
        texts = ["" if level is None else str(level).strip() for level in column.levels]
        has_decimals = _has_three_decimals(cells, texts)
        values = np.array([_count(text, has_decimals) for text in texts], float)[column.codes]
    is_count = (values == np.rint(values)) & (values >= 0) & (values <= LARGEST)
    return np.where(is_count, values, np.nan)


def _has_three_decimals(cells: Cells, texts: list[str]) -> bool:
    """Whether 2.000 means two, as it does beside 0.000 or 1400.000."""
    filled = [text for text in texts if text]
    if not filled or not all(re.fullmatch(r"\d+[.,]000", text) for text in filled):
        return False
    if not all(map(_GROUPED.fullmatch, filled)):
        return True
    if "." in filled[0]:
        row = int(np.argmax(cells.distinct().codes == texts.index(filled[0])))
        cells.refuse(row, "is ambiguous: write counts without decimals or a point for thousands")
    return False


def _count(text: str, has_decimals: bool) -> float:
    if not text.strip("-\u2013\u2014"):
        return 0
    if not has_decimals and (grouped := _GROUPED.fullmatch(text)):
        return float(re.sub(r"\D", "", grouped[1]))
    return float(text.replace(",", ".")) if _UNGROUPED.fullmatch(text) else np.nan


def _local_numbers(cells: Cells, plain: Floats) -> Floats:
    all_plain = not np.isnan(plain).any()
    texts = [level.strip('" ') for level in cells.distinct(decoded=False).levels if level]
    if all_plain and not any(map(_THOUSANDS_POINT.fullmatch, texts)):
        return plain
    with_comma = cells.numbers(with_comma=True)
    if not np.isnan(with_comma).any() and any(map(_DECIMAL_COMMA.fullmatch, texts)):
        return with_comma
    with_point = np.where(np.isnan(plain), _spelled_with(cells, ".", ","), plain)
    with_comma = _spelled_with(cells, ",", ".")
    fewer_gaps = min(with_point, with_comma, key=lambda values: np.isnan(values).sum())
    differ = with_point != with_comma
    if np.isnan(with_point + with_comma).any() or not differ.any():
        return fewer_gaps
    commas_elsewhere = cells.source.semicolons and any(
        _DECIMAL_COMMA.fullmatch(cell or "") for column in cells.beside for cell in column.levels()
    )
    if all_plain != commas_elsewhere:
        return plain if all_plain else with_comma
    row = int(np.argmax(differ))
    cells.refuse(
        row,
        f"could be {with_point[row]:.15g} or {with_comma[row]:.15g}; write numbers with a decimal "
        "point and nothing between thousands",
    )


def _spelled_with(cells: Cells, decimal: str, thousands: str) -> Floats:
    marks = f"[{thousands}{_GROUP_SPACES}]"
    whole = rf"(\d*|[1-9]\d?\d?({marks}\d\d\d)+)"
    text = f"replace(lower({cells.text}), '\u2212', '-')"
    return cells.floats(
        rf"""CASE WHEN {text} IN ('true', 'false') THEN ({text} = 'true')::DOUBLE
        WHEN regexp_full_match({text}, '[-+]?{whole}([{decimal}]\d*)?(e[-+]?\d+)?') THEN try_cast(
            replace(regexp_replace({text}, '{marks}', '', 'g'), '{decimal}', '.') AS DOUBLE) END"""
    )


def feature_kind(parts: Sequence[Cells]) -> Literal["numbers", "categories", "numbers as text"]:
    """Goes by most cells, so that one typo can't turn a column of numbers into categories."""
    if any(cells.name in cells.source.categorical for cells in parts):
        return "categories"
    if any(cells.is_number for cells in parts):
        return "numbers"
    counts = np.sum([_count_kinds(cells) for cells in parts], axis=0)
    total, numbers, gaps, digits_only, padded, declared_text = counts
    if (padded and digits_only == total) or (numbers == total == declared_text > 0):
        return "numbers as text"
    return "numbers" if 2 * numbers > total - gaps or not total else "categories"


def _count_kinds(cells: Cells) -> list[int]:
    """Of all cells, numbers, gaps, digits, digits with a zero before them, and declared text."""
    plain, size = cells.plain_numbers, len(cells.plain_numbers)
    # Fractions are mostly distinct, so that a closer look would be slow.
    if not cells.source.typed:
        if _are_fractions(plain) or _are_fractions(cells.numbers(with_comma=True)):
            return [size, size, 0, 0, 0, 0]
    elif cells.type == "JSON" and _are_fractions(plain):
        return [size, size, 0, 0, 0, size if np.isnan(cells.numbers()).all() else 0]
    column = cells.distinct()
    kinds = np.array([_kind_of(level) for level in column.levels], bool).reshape(-1, 5)
    kinds[:, 4] &= cells.source.typed
    return [size, *np.bincount(column.codes, minlength=len(kinds)) @ kinds]


def _kind_of(cell: object) -> tuple[bool, ...]:
    text, is_text = "" if cell is None else str(cell).strip(), type(cell) is str
    if not text.isascii():
        text = "".join("$" if unicodedata.category(c) == "Sc" else c for c in text)
    elif text.isdigit():
        return True, False, True, text[0] == "0" and len(text) > 1, is_text
    return bool(_NUMBER_LIKE.fullmatch(text)), bool(_GAP.fullmatch(text)), False, False, is_text


def _are_fractions(numbers: Floats) -> bool:
    return bool(np.isfinite(numbers).all() and (numbers != np.rint(numbers)).any())
