"""The `kernel_bench` fixture, and its baselines.

Every pytest run in an environment with kernelprof loads this, so it imports nothing heavy.
"""

from __future__ import annotations

import hashlib
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from kernelprof.common.errors import KernelprofError
from kernelprof.common.options import Once
from kernelprof.common.text import printable

if TYPE_CHECKING:
    from kernelprof.benchmarking.benchmark import Benchmark

_PROPERTY = "kernelprof"
_UNJUDGED = 2


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kernelprof")

    def add(*flags: str, action: Any = Once, **options: Any) -> None:
        group.addoption(*flags, action=action, **options)

    add("--kernelprof-save", metavar="NAME", help="save the benchmarks as the baseline NNNN_NAME")
    add(
        "--kernelprof-compare",
        nargs="?",
        const="",
        metavar="NAME",
        help="compare with the latest baseline that has the test; or of this name or number",
    )
    add(
        "--kernelprof-fail-above",
        "--kernelprof-compare-fail",
        metavar="PERCENT",
        help="fail a benchmark that is slower than its baseline, and by more than, say, 5%%",
    )
    add("--kernelprof-strict", action="store_true", help="also fail one whose verdict is unsure")
    add(
        "--kernelprof-allow",
        action="append",
        default=[],
        metavar="A,B",
        help="as in kernelprof diff",
    )
    add(
        "--kernelprof-storage",
        default=".kernelprof",
        metavar="DIR",
        help="where baselines are kept",
    )


@dataclass
class _Plan:
    save_to: str | None = None
    #: The latest first.
    baselines: tuple[str, ...] = ()
    threshold: float | None = None


_PLAN = pytest.StashKey[_Plan]()


def _make_plan(config: pytest.Config) -> _Plan:
    option, plan = config.option, _Plan()
    storage = config.rootpath / option.kernelprof_storage
    saved = sorted(storage.glob("[0-9][0-9][0-9][0-9]_*"))
    if (name := option.kernelprof_save) is not None:
        if not re.fullmatch(r"[\w.-]+", name):
            raise pytest.UsageError(
                f"a baseline's name has letters, digits, . _ and -, unlike {name!r}"
            )
        plan.save_to = str(storage / f"{int(saved[-1].name[:4]) + 1 if saved else 1:04}_{name}")
    if (wanted := option.kernelprof_compare) is not None:
        found = [
            p for p in saved if wanted in ("", p.name, p.name[5:]) or p.name[:4] == wanted.zfill(4)
        ]
        if not found:
            raise pytest.UsageError(
                f"{storage} has no baseline {wanted}; make one with --kernelprof-save"
            )
        plan.baselines = tuple(map(str, reversed(found)))
    if option.kernelprof_fail_above is not None:
        from kernelprof.analysis.comparison import check_allowances, percentage

        if not plan.baselines:
            raise pytest.UsageError("--kernelprof-fail-above needs --kernelprof-compare")
        check_allowances(option.kernelprof_allow)
        plan.threshold = percentage(option.kernelprof_fail_above)
    elif option.kernelprof_strict or option.kernelprof_allow:
        raise pytest.UsageError("--kernelprof-strict and -allow need --kernelprof-fail-above")
    return plan


def pytest_configure(config: pytest.Config) -> None:
    try:
        given = getattr(config, "workerinput", {}).get(_PROPERTY)
        config.stash[_PLAN] = _Plan(**given) if given else _make_plan(config)
    except KernelprofError as error:
        raise pytest.UsageError(str(error)) from None
    config.pluginmanager.register(_Reporter(config))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """pytest-xdist's workers must agree on the number of the baseline."""
    node.workerinput[_PROPERTY] = vars(node.config.stash[_PLAN])


def _file_name(name: str) -> str:
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9]+', '_', name)[-100:]}-{digest}.kprof.zip"


@pytest.fixture
def kernel_bench(request: pytest.FixtureRequest) -> Callable[..., Benchmark]:
    """`kernel_bench(fn, *arguments, **options)`; the options are those of `kernelprof.bench`."""
    plan, option, names = request.config.stash[_PLAN], request.config.option, list[str]()

    def run(fn: Callable[..., Any], *arguments: Any, name: str = "", **options: Any) -> Benchmark:
        import kernelprof as kp

        __tracebackhide__ = True
        names.append(name)
        own = name + (f"#{names.count(name)}" if names.count(name) > 1 else "")
        title = request.node.nodeid + (f" {own}" if own else "")
        result = kp.bench(fn, arguments or options.pop("args", ()), name=title, **options)
        # A run of only some tests leaves a baseline of only those.
        files = (Path(folder, _file_name(title)) for folder in plan.baselines)
        baseline = next(filter(Path.exists, files), None)
        comparison, lines = baseline and kp.compare(baseline, result), [repr(result)]
        if baseline and comparison:
            change = comparison.kernels[0]
            lines.append(f"  {change}".replace(title, f"against {baseline.parent.name}", 1))
            lines += [f"  - {cause}" for cause in change.causes]
        elif plan.baselines:
            warnings.warn(f"no baseline has the benchmark {title}", stacklevel=2)
        request.node.user_properties.append((_PROPERTY, ["\n".join(lines), bool(comparison)]))
        if comparison and plan.threshold is not None:
            status, reasons = comparison.gate(
                plan.threshold, option.kernelprof_strict, option.kernelprof_allow
            )
            if status:
                pytest.fail(
                    "\n".join([reasons[0], *change.causes, *comparison.warnings]), pytrace=False
                )
        if plan.save_to:  # only now, or a second try of a failed gate would pass
            result.save(Path(plan.save_to, _file_name(title)), overwrite=True)
        return result

    return run


class _Reporter:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._plan = config, config.stash[_PLAN]
        self._results: list[tuple[str, bool]] = []
        self._has_failed = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_failed |= report.failed
        if report.when == "teardown":
            properties: list[tuple[str, Any]] = report.user_properties
            self._results += [value for key, value in properties if key == _PROPERTY]

    def _compared_nothing(self) -> bool:
        if self._plan.threshold is None or hasattr(self._config, "workerinput"):
            return False
        if self._config.option.collectonly or self._has_failed:
            return False
        from kernelprof.analysis.comparison import check_allowances

        allowed = "no-match" in check_allowances(self._config.option.kernelprof_allow)
        return not allowed and not any(compared for _, compared in self._results)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == 0 and self._compared_nothing():
            session.exitstatus = _UNJUDGED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        lines = [line for text, _ in self._results for line in text.splitlines()]
        if self._plan.save_to and Path(self._plan.save_to).exists():
            lines.append(f"Saved as {self._plan.save_to}")
        if self._compared_nothing():
            lines.append(
                "No benchmark is in the baseline, so the gate cannot judge; allow no-match."
            )
        if lines:
            terminalreporter.section("kernelprof")
        for line in lines:
            terminalreporter.write_line(printable(line))
