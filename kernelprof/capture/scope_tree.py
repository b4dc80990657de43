"""The regions and decorated calls of a session, as arrays indexed by scope id. 0 is the root."""

import numpy as np

from kernelprof import _core
from kernelprof._core import ScopeKind
from kernelprof.capture.labels import LABELS
from kernelprof.model.columns import Array


def durations(records: Array) -> Array:
    """As floats, so that one unmeasured duration makes a sum unknown."""
    return np.where(records["duration_ns"] == _core.ABSENT, np.nan, records["duration_ns"])


class ScopeTree:
    def __init__(self, scopes: Array, launches: Array) -> None:
        self.rows = np.zeros(scopes["id"].max(initial=0) + 1, scopes.dtype)
        self.rows["duration_ns"] = _core.ABSENT
        # A scope read while it was open is there twice.
        for is_closed in (False, True):
            chosen = scopes[(scopes["duration_ns"] != _core.ABSENT) == is_closed]
            self.rows[chosen["id"]] = chosen
        self.parent = self.rows["parent"]
        self.label = self.rows["label"]
        self.closed = self.rows["duration_ns"] != _core.ABSENT
        self.is_kernel = self.rows["kind"] == int(ScopeKind.KERNEL)
        is_function = self.rows["kind"] == int(ScopeKind.FUNCTION)

        launch_counts = self.sum_by_scope(launches)
        #: Calls that are exactly one launch, which takes their name.
        self.names_launch = self.is_kernel & (launch_counts == 1)
        launches_several = self._same_label_as(self.is_kernel & (launch_counts > 1))
        #: Decorated calls that are timed as a whole.
        self.is_call = is_function | (self.is_kernel & launches_several & (launch_counts > 0))
        self.is_region = (self.is_call | ~self.is_kernel) & (self.label != 0)
        uses_gpu = self._same_label_as(is_function & self.rows["used_gpu"])
        self.is_cpu_kernel = is_function & self.closed & ~uses_gpu

        self._levels = self._split_by_depth()
        self.paths: list[str] = []
        #: An index into `paths`, or -1 outside every region.
        self.path = self._find_paths()

    def sum_by_scope(self, records: Array, weights: Array | None = None) -> Array:
        return np.bincount(records["scope"], weights, minlength=len(self.rows))

    def inclusive_gpu_time(self, work: list[Array], spans: Array) -> Array:
        """Per scope, of the launches and copies in it or below it; NaN if unknown or none."""
        total = sum(self.sum_by_scope(records, durations(records)) for records in work) + np.zeros(
            1
        )
        has_work = sum(self.sum_by_scope(records) for records in work) + np.zeros(1) > 0
        has_span = self.sum_by_scope(spans) > 0
        spanned = np.where(has_span, self.sum_by_scope(spans, durations(spans)), np.nan)
        for level in reversed(self._levels):
            # A span holds the launches seen on its stream, so the two are not added.
            seen = np.where(has_work[level], total[level], np.nan)
            total[level] = np.fmax(seen, spanned[level])
            busy = level[has_work[level] | has_span[level]]
            np.add.at(total, self.parent[busy], total[busy])
            has_work[self.parent[busy]] = True
        return total

    def any_inside(self, records: Array) -> Array:
        """Per scope, whether one of `records` lies in it or below it."""
        inside = self.sum_by_scope(records) > 0
        for level in reversed(self._levels):
            inside[self.parent[level[inside[level]]]] = True
        return inside

    def _same_label_as(self, chosen: Array) -> Array:
        return np.isin(self.label, np.unique(self.label[chosen]))

    def _split_by_depth(self) -> list[Array]:
        """The ids at each depth below the root, outermost first."""
        depth = np.ones(len(self.rows), np.int64)
        depth[0] = 0
        ancestor = self.parent
        while ancestor.any():  # each round doubles the distance covered
            depth, ancestor = depth + depth[ancestor], ancestor[ancestor]
        order = np.argsort(depth, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(depth[order])) + 1)[1:]

    def _find_paths(self) -> Array:
        path = np.full(len(self.rows), -1, np.int64)
        known: dict[str, int] = {}
        for level in self._levels:
            path[level] = path[self.parent[level]]
            regions = level[self.is_region[level]]
            steps, step_of = np.unique(
                (path[regions] << 32) | self.label[regions], return_inverse=True
            )
            indices = []
            for step in steps.tolist():
                above, name = step >> 32, LABELS[step & 0xFFFFFFFF].name
                text = name if above < 0 else f"{self.paths[above]}/{name}"
                if text not in known:
                    known[text] = len(self.paths)
                    self.paths.append(text)
                indices.append(known[text])
            path[regions] = np.array(indices, np.int64)[step_of]
        return path
