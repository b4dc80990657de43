"""Taichi's kernel profiler functions, under their own names and units."""

from kernelprof.taichi.cupti_metric import (
    CuptiMetric,
    default_cupti_metrics,
    get_predefined_cupti_metrics,
)
from kernelprof.taichi.profiler import GlobalProfiler
from kernelprof.taichi.queries import QueryResult

_profiler = GlobalProfiler()

enable = _profiler.enable
disable = _profiler.disable
print_kernel_profiler_info = _profiler.print_info
query_kernel_profiler_info = _profiler.query_info
get_kernel_profiler_total_time = _profiler.get_total_time
clear_kernel_profiler_info = _profiler.clear_info
set_kernel_profiler_toolkit = _profiler.set_toolkit
set_kernel_profiler_metrics = _profiler.set_metrics
collect_kernel_profiler_metrics = _profiler.collect_metrics_in_context

__all__ = [
    "CuptiMetric",
    "QueryResult",
    "clear_kernel_profiler_info",
    "collect_kernel_profiler_metrics",
    "default_cupti_metrics",
    "disable",
    "enable",
    "get_kernel_profiler_total_time",
    "get_predefined_cupti_metrics",
    "print_kernel_profiler_info",
    "query_kernel_profiler_info",
    "set_kernel_profiler_metrics",
    "set_kernel_profiler_toolkit",
]
