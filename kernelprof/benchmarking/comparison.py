"""A comparison as users get it."""

from kernelprof.analysis import comparison
from kernelprof.report.html.page import Budget, Page
from kernelprof.report.html.result_pages import comparison_page
from kernelprof.report.reportable import Reportable


class Comparison(comparison.Comparison, Reportable):
    """How two measurements differ. It prints as text, and shows as a page in a notebook."""

    def _page(self, budget: Budget) -> Page:

        return comparison_page(self, budget)
