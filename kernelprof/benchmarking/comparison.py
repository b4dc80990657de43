"""A comparison as users get it."""

import io

from kernelprof.analysis import comparison
from kernelprof.report.html.page import Budget, Page
from kernelprof.report.html.result_pages import comparison_page
from kernelprof.report.reportable import Reportable
from kernelprof.report.terminal.comparison import print_comparison
from kernelprof.report.terminal.console import console_for


class Comparison(comparison.Comparison, Reportable):
    """How two measurements differ. It prints as text, and shows as a page in a notebook."""

    def _page(self, budget: Budget) -> Page:
        return comparison_page(self, budget)

    def __repr__(self) -> str:
        print_comparison(
            console_for(text := io.StringIO()), self, rest="`differences` has them all"
        )
        return text.getvalue().strip("\n")
