"""A chip's metrics, as CUPTI's host API lists them."""

import difflib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from kernelprof import _core, native
from kernelprof.common.errors import ToolkitError, unknown_name
from kernelprof.hardware.metric_units import unit_of


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    description: str


class Catalog(Sequence[Metric]):
    """A chip's base metrics, such as `dram__bytes`, in alphabetical order.

    What is collected is a base name with a suffix, such as `dram__bytes.sum.per_second`.
    Indexing and `in` accept both kinds of name.
    """

    def __init__(self, chip: str) -> None:
        self.chip = chip
        self._host = _core.MetricHost(chip)
        self._bases = sorted(self._host.base_names())
        self._known = frozenset(self._bases)

    def __len__(self) -> int:
        return len(self._bases)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice):
            return [self[name] for name in self._bases[key]]
        name = key if isinstance(key, str) else self._bases[key]
        if name not in self:
            raise unknown_name(f"{self.chip} metric", name, self.near(name))
        return self._described(name)

    def _described(self, name: str) -> Metric:
        stated, description = self._host.describe(name)
        return Metric(name, unit_of(name) or stated, description)

    def __contains__(self, key: object) -> bool:
        name = key.name if isinstance(key, Metric) else key
        return isinstance(name, str) and (name in self._known or self.can_collect(name))

    def __repr__(self) -> str:
        return f"<{len(self)} metrics of {self.chip}>"

    def full_names(self, base: str) -> list[str]:
        """The base name with each suffix that it takes."""
        return (
            [base + suffix for suffix in self._host.suffixes(base)] if base in self._known else []
        )

    def can_collect(self, name: str) -> bool:
        return name in self.full_names(self._base_of(name))

    def find(self, glob: str) -> list[Metric]:
        """The base metrics that match; if `glob` has a dot, the full names that do."""
        names = [name for name in self._bases if fnmatchcase(name, glob)]
        if "." in glob:
            stem = glob.partition(".")[0]
            for base in self._bases:
                if fnmatchcase(base.partition(".")[0], stem):
                    names += [name for name in self.full_names(base) if fnmatchcase(name, glob)]
        return list(map(self._described, dict.fromkeys(names)))

    def near(self, name: str) -> list[str]:
        """Full names that `name` may have been meant for."""
        bases = difflib.get_close_matches(self._base_of(name), self._bases, n=5)
        return [full for base in bases for full in self.full_names(base)]

    def _base_of(self, name: str) -> str:
        # A few base names have dots of their own, but only before the "__".
        unit, separator, rest = name.partition("__")
        return unit + separator + rest.partition(".")[0] if separator else name.partition(".")[0]


@functools.cache
def chips() -> tuple[str, ...]:
    """The chips whose metrics this CUPTI can collect."""
    native.load_cupti()
    return tuple(chip for chip in _core.supported_chips() if _opens(chip))


def _opens(chip: str) -> bool:
    try:
        _core.MetricHost(chip)
    except ToolkitError:  # CUPTI still lists chips that it has dropped
        return False
    return True


_catalog = functools.cache(Catalog)


def catalog(chip: str) -> Catalog:
    """The metrics of a chip, such as "gh100" (H100, H200), "ga100" (A100) or "ad102" (RTX 4090)."""
    name = str(chip).upper()
    if name not in chips():
        raise unknown_name("chip", name, (), f"CUPTI knows {', '.join(chips())}.")
    return _catalog(name)
