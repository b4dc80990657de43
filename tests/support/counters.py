"""Short ways to write metric values."""

import kernelprof as kp

ACTIVE = ".avg.pct_of_peak_sustained_active"
ELAPSED = ".avg.pct_of_peak_sustained_elapsed"
DURATION = "gpu__time_duration.sum"
WAVES = "launch__waves_per_multiprocessor"
ISSUE_RATE = "smsp__issue_active.avg.per_cycle_active"


def elapsed(**loads):
    return {name + ELAPSED: value for name, value in loads.items()}


def throughputs(compute, memory):
    return elapsed(sm__throughput=compute, gpu__compute_memory_throughput=memory)


def sectors(operation, sectors, requests, bytes_used=None, space="global"):
    access = f"mem_{space}_op_{operation}"
    return {
        f"l1tex__t_sectors_pipe_lsu_{access}.sum": sectors,
        f"l1tex__t_requests_pipe_lsu_{access}.sum": requests,
        f"smsp__sass_average_data_bytes_per_sector_{access}.ratio": bytes_used,
    }


def found(rule, metrics, capability=(9, 0)):
    return [finding for finding in kp.rules.evaluate(metrics, capability) if finding.rule == rule]
