"""Runs every rule over launches."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

from kernelprof.model.errors import UsageError
from kernelprof.model.finding import Advice, Finding, Skipped
from kernelprof.rules import high_pipe_utilization, memory_aperture_usage

if TYPE_CHECKING:
    from kernelprof.model.recording import Recording

RULES = (high_pipe_utilization.RULE, memory_aperture_usage.RULE)

# Only decides which names are listed as missing when no device is known.
_TYPICAL_CAPABILITY = (8, 0)


def wanted_metrics(compute_capability: tuple[int, int]) -> list[str]:
    """Every metric that some rule can use on such a device."""
    return [name for rule in RULES for name in rule.metrics(_cc(compute_capability))]


def evaluate(metrics: Mapping[str, float | None], compute_capability: tuple[int, int]) -> Advice:
    """Advice for one launch, from metric values in base units (ns, bytes per second).

    A value that is None, NaN or infinite counts as not measured.
    """
    return _advice(_check(metrics, compute_capability))


def advise(recording: Recording) -> Advice:
    """Advice for every launch that has counters."""
    return _advice(_check_launches(recording), recording.unobtainable_metrics)


def _check_launches(recording: Recording) -> Iterator[Finding | Skipped]:
    capabilities = {device.index: device.compute_capability for device in recording.devices}
    launches = recording.launches
    measured = launches["metrics"].is_valid().to_numpy().nonzero()[0]
    if not measured.size:
        for capability in list(capabilities.values()) or [None]:
            yield from _check({}, capability or _TYPICAL_CAPABILITY)
    for row in measured.tolist():
        capability = capabilities.get(launches["device"][row].as_py())
        if capability is None:
            needed = [f"device__attribute_compute_capability_{part}" for part in ("major", "minor")]
            yield from (Skipped(rule.name, needed) for rule in RULES)
            continue
        for result in _check(dict(launches["metrics"][row].as_py()), capability):
            if isinstance(result, Finding):
                result = replace(result, kernel=launches["name"][row].as_py(), launch=row)
            yield result


def _check(
    metrics: Mapping[str, float | None], compute_capability: tuple[int, int]
) -> Iterator[Finding | Skipped]:
    cc = _cc(compute_capability)
    for rule in RULES:
        values: dict[str, float] = {}
        for name in rule.metrics(cc):
            value = metrics.get(name)
            if value is not None and not isinstance(value, Real):
                raise UsageError(f"the value of {name} must be a number, not {value!r}")
            # No counter is negative: such a value is a failed measurement too.
            if value is not None and math.isfinite(value) and value >= 0:
                values[name] = float(value)
        yield from rule.check(values, cc)


def _cc(compute_capability: tuple[int, int]) -> int:
    match compute_capability:
        case (int(major), int(minor)):
            return 10 * major + minor
    raise UsageError(
        f"compute_capability must be (major, minor), such as (9, 0), not {compute_capability!r}"
    )


def _advice(results: Iterable[Finding | Skipped], unobtainable: tuple[str, ...] = ()) -> Advice:
    findings = []
    missing: defaultdict[tuple[str, bool], dict[str, None]] = defaultdict(dict)
    for result in results:
        if isinstance(result, Finding):
            findings.append(result)
            continue
        for name in result.missing:
            if not name.startswith(unobtainable):
                missing[result.rule, result.partial][name] = None
    return Advice(
        findings,
        [Skipped(rule, list(names), partial) for (rule, partial), names in missing.items()],
    )
