"""What the command and the pytest plugin share of their options."""

import argparse
from typing import Any


class Once(argparse.Action):
    """Stores a value, and refuses another: argparse would silently drop the first."""

    def __call__(
        self, parser: Any, options: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        given = vars(options).setdefault("kernelprof_given", {})
        if given.setdefault(self.dest, value) != value:
            raise argparse.ArgumentError(self, "it is given twice, but takes one value")
        setattr(options, self.dest, value)
