"""Whether a table of totals needs its column of dates, which the user did not name."""

from collections.abc import Sequence

import numpy as np

from fastbandit.aliases import Codes, Floats
from fastbandit.columns import fold
from fastbandit.logs.shares import fits
from fastbandit.logs.tabular.cells import Cells
from fastbandit.logs.tabular.ids import merge
from fastbandit.logs.tabular.sheet import Sheet

USUAL_NAMES = ("date", "day", "segments.date", "date_start", "reporting_starts", "week", "month")
FITTING_ROUNDS = 50


def dates_that_matter(
    sheets: Sequence[Sheet], arms: Codes, impressions: Floats, clicks: Floats
) -> list[Cells] | None:
    """Each sheet's dates, if the arms would otherwise be compared on better and worse days."""
    unused = [
        {fold(name): name for name in sheet.unused if name not in sheet.feature_columns}
        for sheet in sheets
    ]
    usual = next((name for name in USUAL_NAMES if all(name in own for own in unused)), None)
    if usual is None or not clicks.any():
        return None
    parts = [
        sheet.load_column(own[usual], "time") for sheet, own in zip(sheets, unused, strict=True)
    ]
    days = merge([cells.distinct() for cells in parts], str).codes
    return parts if _days_bias_rates(arms, days, impressions, clicks) else None


def _days_bias_rates(arms: Codes, days: Codes, impressions: Floats, clicks: Floats) -> bool:
    """Fits a rate as its arm's times its day's, and sets the arm's part beside its pooled rate."""

    def effects(groups: Codes, exposure: Floats) -> Floats:
        return np.bincount(groups, clicks) / np.maximum(np.bincount(groups, exposure), 1e-300)

    pooled = of_arm = effects(arms, impressions)
    found, expected = np.bincount(days, clicks), np.bincount(days, impressions * pooled[arms])
    if fits(found.astype(float), expected.astype(float), tolerance=0):
        return False
    for _ in range(FITTING_ROUNDS):
        of_day = effects(days, impressions * of_arm[arms])
        of_arm = effects(arms, impressions * of_day[days])
    adjusted = of_arm * np.average(of_day[days], weights=impressions)
    variances = pooled / np.maximum(np.bincount(arms, impressions), 1)
    return bool((abs(adjusted - pooled) > 2 * np.sqrt(variances)).any())
