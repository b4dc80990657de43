"""A comparison as users get it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from kernelprof.analysis import comparison
from kernelprof.report.reportable import Reportable

if TYPE_CHECKING:
    from kernelprof.report.html.page import Budget, Page


class Comparison(comparison.Comparison, Reportable):
    """How two measurements differ. It prints as text, and shows as a page in a notebook."""

    def _page(self, budget: Budget) -> Page:
        from kernelprof.report.html.result_pages import comparison_page

        return comparison_page(self, budget)
