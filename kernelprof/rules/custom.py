"""Users' own rules."""

import functools
import math
import os
import runpy
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

from kernelprof.common.errors import UsageError
from kernelprof.model.finding import SEVERITIES, Finding, Skipped
from kernelprof.rules.launch import MODULES
from kernelprof.rules.rule import Fix, Launch, Results, Rule, Verdict, absent

ENTRY_POINT_GROUP = "kernelprof.rules"

Answer = str | Finding | Iterable[str | Finding] | None
Check = TypeVar("Check", bound=Callable[[dict[str, float]], Answer])

BUILT_IN: tuple[Rule, ...] = tuple(module.RULE for module in MODULES)
REGISTERED: dict[str, Rule] = {}


def rule(metrics: str | Iterable[str], *, name: str | None = None) -> Callable[[Check], Check]:
    """Make a function a rule: `@rule(metrics=[...])`.

    It is called for each launch that has all of `metrics`, with a dict of their values. It returns
    None, a message or a `Finding`, or yields several. A later rule of the same name replaces it.
    """
    names = [metrics] if isinstance(metrics, str) else metrics
    needed = tuple(names) if isinstance(names, Iterable) else ()
    if not needed or not all(isinstance(metric, str) for metric in needed):
        raise UsageError(
            "name the metrics that the rule needs, as in @rule(metrics=['dram__bytes.sum'])"
        )

    def register(function: Check) -> Check:
        identifier = name or getattr(function, "__name__", "")
        if not identifier or any(identifier == known.name for known in BUILT_IN):
            raise UsageError(f"a rule cannot be called {identifier!r}; give it another with name=")
        check = functools.partial(_check, identifier, needed, function)
        REGISTERED[identifier] = Rule(identifier, lambda cc: needed, check, lambda cc: needed)
        return function

    return register


def _check(
    name: str, needed: tuple[str, ...], function: Callable[..., Answer], launch: Launch
) -> Results:
    if missing := absent(needed, launch.metrics):
        yield Skipped(name, missing)
        return
    try:
        answer = function({metric: launch.metrics[metric] for metric in needed})
        many = isinstance(answer, Iterable) and not isinstance(answer, str | Mapping)
        for item in answer if many else [answer] if answer else []:  # type: ignore[union-attr]
            yield _verdict(name, needed, item)
    except (Exception, SystemExit) as error:
        yield Verdict(
            "Rule Failed", f"The rule raised {_describe(error)}", severity="error", focus=needed
        )


def _verdict(name: str, needed: tuple[str, ...], item: object) -> Verdict:
    finding = Finding(message=item) if isinstance(item, str) else item
    if not isinstance(finding, Finding):
        raise TypeError(f"a rule must give a message or a Finding, not {item!r}")
    if finding.severity not in SEVERITIES:
        raise ValueError(f"severity must be one of {SEVERITIES}, not {finding.severity!r}")
    title = str(finding.title or name)
    speedup = _percent(finding.speedup_percent)
    return Verdict(
        title,
        str(finding.message),
        Fix(f"see {title}", str(finding.fix)) if finding.fix else None,
        _percent(finding.expected_gain_percent),
        None
        if speedup is None
        else ("local" if finding.speedup_type == "local" else "global", speedup),
        [str(metric) for metric in finding.focus_metrics or needed],
        severity=finding.severity,
    )


def _percent(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _describe(error: BaseException) -> str:
    """With the innermost place in the user's code, unless the fault is in what it returned."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    file = frame.tb_frame.f_code.co_filename if frame else __file__
    place = (
        ""
        if not frame or file == __file__ or isinstance(error, SyntaxError)
        else f" ({file}, line {frame.tb_lineno})"
    )
    return f"{type(error).__name__}: {error}{place}"


def load(path: str | os.PathLike[str]) -> None:
    """Run a Python file, or those in a folder, for the rules that they define."""
    place = Path(path)
    if not place.exists():
        raise UsageError(f"cannot load rules from {place}: there is no such file or folder")
    before = dict(REGISTERED)
    for file in sorted(place.glob("*.py")) if place.is_dir() else [place]:
        sys.path.insert(0, folder := str(file.parent))  # for the modules beside it
        try:
            runpy.run_path(str(file), run_name="kernelprof_rules")
        except (Exception, SystemExit) as error:
            raise UsageError(f"cannot load rules from {file}: {_describe(error)}") from error
        finally:
            sys.path.remove(folder)
    if before == REGISTERED:
        raise UsageError(
            f"{place} defines no rule; decorate one with @kernelprof.rule(metrics=...)"
        )


@functools.cache
def load_installed() -> tuple[str, ...]:
    """Import what installed packages offer, and say which could not be."""
    failures = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except (Exception, SystemExit) as error:
            failures.append(
                f"The installed rules {entry.name!r} were not loaded: {_describe(error)}"
            )
    return tuple(failures)


def all_rules() -> tuple[Rule, ...]:
    load_installed()
    return (*BUILT_IN, *REGISTERED.values())
