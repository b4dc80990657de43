"""The one profiler behind Taichi's functions."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

import pyarrow.compute as pc

from kernelprof import metrics
from kernelprof.capture import options
from kernelprof.capture.background import BackgroundRecorder
from kernelprof.capture.survey import survey
from kernelprof.common.errors import KernelprofError, UsageError
from kernelprof.metrics.presets import spellings
from kernelprof.taichi import queries
from kernelprof.taichi.cupti_metric import CuptiMetric, default_cupti_metrics


def _toolkit(name: str) -> str:
    return options.check_toolkit("auto" if name == "default" else name)


def _as_the_chip_spells(name: str, chips: list[str]) -> str:
    catalogs = [metrics.catalog(chip) for chip in chips if chip in metrics.chips()]
    return next((s for s in spellings(name) if all(c.can_collect(s) for c in catalogs)), name)


class GlobalProfiler:
    """Until `enable`, each method warns and returns None, 0.0 or False, as Taichi's do."""

    def __init__(self) -> None:
        self._recorder: BackgroundRecorder | None = None
        self._metrics: list[CuptiMetric] = []
        #: Every metric that some record may have, by name.
        self._columns: dict[str, CuptiMetric] = {}

    def enable(self, toolkit_name: str = "default") -> None:
        """Start recording afresh, as `ti.init(kernel_profiler=True)` does."""
        toolkit = _toolkit(toolkit_name)
        self.disable()
        self._recorder = BackgroundRecorder(toolkit, options.Counters())
        self._pass_on_warnings(self._recorder)

    def disable(self) -> None:
        """Stop recording, and forget the records and metrics."""
        if self._recorder:
            self._recorder.stop()
        self._recorder, self._metrics, self._columns = None, [], {}

    def print_info(self, mode: str = "count") -> None:
        """Print statistics per kernel ('count'), or every launch ('trace')."""
        if mode not in ("count", "trace"):
            raise UsageError(f"mode must be 'count' or 'trace', not {mode!r}")
        if recorder := self._enabled():
            from kernelprof.taichi import tables  # it loads DuckDB, which recording must not

            tables.print_info(mode, recorder.recording(), self._columns.values())

    def query_info(self, name: str) -> queries.QueryResult | None:
        """`counter`, and `min`, `max` and `avg` in milliseconds, for exactly this kernel.

        A Taichi kernel's Python name finds its generated symbols, summed per call.
        """
        recorder = self._enabled()
        return queries.query(recorder.recording(), name) if recorder else None

    def get_total_time(self) -> float:
        """Seconds in GPU kernels, or in CPU kernels if there are only those."""
        if not (recorder := self._enabled()):
            return 0.0
        launches = queries.of_one_timer(recorder.recording().launches)
        return int(pc.sum(launches["duration_ns"], min_count=0).as_py()) / 1e9

    def clear_info(self) -> None:
        """Forget the records. The toolkit and the metrics stay."""
        if recorder := self._enabled():
            recorder.clear()
            self._columns = {metric.name: metric for metric in self._metrics}

    def set_toolkit(self, toolkit_name: str = "default") -> bool:
        """Switch to 'cupti', 'event', 'host' or 'default', the best that works.

        If that fails it warns, keeps the old one and returns False.
        """
        if not (recorder := self._enabled()):
            return False
        try:
            recorder.reconfigure(_toolkit(toolkit_name), recorder.counters)
        except KernelprofError as error:
            warnings.warn(f"keeping the {recorder.own.toolkit} toolkit: {error}", stacklevel=2)
            return False
        self._pass_on_warnings(recorder)
        return True

    def set_metrics(self, metric_list: Sequence[CuptiMetric] = default_cupti_metrics) -> None:
        """Replay every later launch for these counters, and forget the records so far."""
        if recorder := self._enabled():
            self._collect(recorder, metric_list)
            self.clear_info()

    @contextmanager
    def collect_metrics_in_context(
        self, metric_list: Sequence[CuptiMetric] = default_cupti_metrics
    ) -> Iterator[Self]:
        """Read these counters inside the block, then the earlier ones again. No record is lost."""
        earlier = self._metrics
        if recorder := self._enabled():
            self._collect(recorder, metric_list)
        try:
            yield self
        finally:
            if recorder and recorder is self._recorder:
                self._collect(recorder, earlier)

    def _collect(self, recorder: BackgroundRecorder, metric_list: Sequence[CuptiMetric]) -> None:
        if not isinstance(metric_list, Sequence) or not all(
            isinstance(metric, CuptiMetric) for metric in metric_list
        ):
            raise UsageError(f"metric_list must be a list of CuptiMetric, not {metric_list!r}")
        chips = survey(with_chips=True).chips if recorder.own.toolkit == "cupti" else []
        names = tuple(_as_the_chip_spells(metric.name, chips) for metric in metric_list)
        recorder.reconfigure(recorder.toolkit, options.Counters(names))
        self._metrics = list(metric_list)
        self._columns |= {metric.name: metric for metric in metric_list}
        if names:
            self._pass_on_warnings(recorder)

    def _enabled(self) -> BackgroundRecorder | None:
        if not self._recorder:
            warnings.warn(
                "the profiler is off: call kernelprof.taichi.enable() first", stacklevel=3
            )
        return self._recorder

    @staticmethod
    def _pass_on_warnings(recorder: BackgroundRecorder) -> None:
        for notice in recorder.own.notices():
            warnings.warn(notice.message, stacklevel=3)
