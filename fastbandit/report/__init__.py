"""A comparison's figures, and the HTML page that holds them."""

try:
    import matplotlib  # noqa: F401
    import sklearn  # noqa: F401
except ModuleNotFoundError:
    raise ModuleNotFoundError(
        "reports and plots need the report extra: in a clone, pip install '.[report]'"
    ) from None

from fastbandit.report.catalogue import plot
from fastbandit.report.page import write_report

__all__ = ["plot", "write_report"]
