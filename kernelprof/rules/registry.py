"""The `rule` decorator, and every rule that it has been given: built in, installed or loaded."""

import functools
import importlib
import math
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import entry_points
from numbers import Real
from pathlib import Path
from typing import Any, TypeVar

from kernelprof.common.errors import UsageError
from kernelprof.rules import callers, code, cpu, launch, timeline
from kernelprof.rules.answers import describe_error
from kernelprof.rules.rule import FollowUp, MetricsByChip, Need, Rule, Scope

ENTRY_POINT_GROUP = "kernelprof.rules"

Check = TypeVar("Check", bound=Callable[..., Any])
Names = str | Iterable[str]

#: The scopes in the order of their results, each with the needs that its rules may declare.
SCOPES: Mapping[Scope, Mapping[str, Need]] = {
    "launch": launch.NEEDS,
    "code": {},
    "timeline": timeline.NEEDS,
    "job": timeline.JOB_NEEDS,
    "callers": {},
    "cpu": {},
}

#: By name, and by whether it is built in, so that a user's rule never replaces one of ours.
RULES: dict[tuple[str, bool], Rule] = {}

_NAME_THE_METRICS = "name the metrics that the rule needs, as in @rule(metrics=['dram__bytes.sum'])"


def rule(
    metrics: Names = (),
    *,
    name: str | None = None,
    scope: Scope = "launch",
    needs: Names = (),
    optional: Names | MetricsByChip = (),
    triage: Names | MetricsByChip | None = None,
    follow_ups: Iterable[FollowUp] = (),
    order: float = math.inf,
) -> Callable[[Check], Check]:
    """Make a function a rule: `@rule(metrics=[...])`, or `@rule(scope="timeline")`.

    It is called with each subject of its `scope` that has all its `metrics` and `needs`. It returns
    None, a message or a `Finding`, or yields several. A later rule of the same name replaces it. Of
    two findings with the same gain, that of the rule with the lower `order` comes first.

    A rule on launches is given a dict of its `metrics`, and of the `optional` ones that were
    measured. metrics="auto" reads them all at once, unless `triage` names those to read first and
    `follow_ups` the rest. `optional` and `triage` may be functions of the compute capability.
    """
    if not isinstance(scope, str) or scope not in SCOPES:
        raise UsageError(f"a rule's scope must be one of {', '.join(SCOPES)}, not {scope!r}")
    required, later = _metric_names(metrics), tuple(follow_ups)
    if scope == "launch" and not (required or optional):
        raise UsageError(_NAME_THE_METRICS)
    if scope != "launch" and (required or optional or triage or later):
        raise UsageError(f"only a rule on launches has metrics, not one of scope {scope!r}")
    if not all(isinstance(follow_up, FollowUp) for follow_up in later):
        raise UsageError(f"follow_ups must be a list of FollowUp, not {follow_ups!r}")
    if not isinstance(order, Real):
        raise UsageError(f"a rule's order must be a number, not {order!r}")
    declared = functools.partial(
        Rule,
        scope=scope,
        needs=_needs(scope, needs),
        metrics=required,
        optional=_by_chip(optional),
        triage=None if triage is None else _by_chip(triage),
        follow_ups=later,
        order=order,
    )

    def register(function: Check) -> Check:
        identifier = name or getattr(function, "__name__", "")
        is_built_in = str(getattr(function, "__module__", "")).startswith("kernelprof.rules.")
        if not is_built_in:
            _import_built_in_rules()
        ours = RULES.get((identifier, True))
        if not identifier or (ours and ours.scope == scope):
            raise UsageError(f"a rule cannot be called {identifier!r}; give it another with name=")
        RULES[identifier, is_built_in] = declared(
            name=identifier, check=function, is_built_in=is_built_in
        )
        return function

    return register


def _listed(given: object) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _metric_names(given: object) -> tuple[str, ...]:
    names = _listed(given)
    if not all(isinstance(name, str) for name in names):
        raise UsageError(_NAME_THE_METRICS)
    return names


def _by_chip(given: Names | MetricsByChip) -> MetricsByChip:
    if callable(given):
        return given
    names = _metric_names(given)
    return lambda cc: names


def _needs(scope: Scope, given: Names) -> tuple[Need, ...]:
    known, names = SCOPES[scope], _listed(given)
    for name in names:
        if not isinstance(name, str) or name not in known:
            possible = ", ".join(map(repr, known)) or "nothing"
            raise UsageError(f"a rule of scope {scope!r} can need {possible}, not {name!r}")
    return tuple(known[name] for name in names)


@functools.cache
def _import_built_in_rules() -> None:
    for package in (launch, code, timeline, callers, cpu):
        for module in pkgutil.iter_modules(package.__path__):
            importlib.import_module(f"{package.__name__}.{module.name}")


def load(path: str | os.PathLike[str]) -> None:
    """Run a Python file, or those in a folder, for the rules that they define."""
    place = Path(path)
    if not place.exists():
        raise UsageError(f"cannot load rules from {place}: there is no such file or folder")
    _import_built_in_rules()
    before = dict(RULES)
    for file in sorted(place.glob("*.py")) if place.is_dir() else [place]:
        sys.path.insert(0, folder := str(file.parent))  # for the modules beside it
        try:
            runpy.run_path(str(file), run_name="kernelprof_rules")
        except (Exception, SystemExit) as error:
            cause = describe_error(error)
            raise UsageError(f"cannot load rules from {file}: {cause}") from error
        finally:
            sys.path.remove(folder)
    if before == RULES:
        raise UsageError(
            f"{place} defines no rule; decorate one with @kernelprof.rule(metrics=...)"
        )


@functools.cache
def load_installed() -> tuple[str, ...]:
    """Import the rules that installed packages offer, and return a note on each that failed."""
    failures = []
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except (Exception, SystemExit) as error:
            failures.append(
                f"The installed rules {entry.name!r} were not loaded: {describe_error(error)}"
            )
    return tuple(failures)


def all_rules(*scopes: Scope) -> list[Rule]:
    """The rules of those scopes, or of all, in the order in which they run."""
    _import_built_in_rules()
    load_installed()
    ordered = sorted(RULES.values(), key=lambda it: (it.order, not it.is_built_in))
    return [it for scope in scopes or SCOPES for it in ordered if it.scope == scope]


def users_rules() -> list[str]:
    """The names of the rules that are not built in."""
    return [it.name for it in all_rules() if not it.is_built_in]


def wanted_metrics(capability: tuple[int, int] | None) -> list[str]:
    """Every metric that some rule can use on such a device."""
    cc = launch.cc_of(capability)
    return list(dict.fromkeys(name for it in all_rules("launch") for name in it.usable_metrics(cc)))
