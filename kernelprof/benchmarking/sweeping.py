"""Several implementations over a grid of parameters."""

import contextlib
import functools
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO, overload

import numpy as np

from kernelprof.benchmarking.benchmark import Benchmark
from kernelprof.benchmarking.calls import checked_settings, make_case
from kernelprof.benchmarking.case import Case
from kernelprof.benchmarking.correctness.agreement import Agreement, Check
from kernelprof.benchmarking.correctness.closeness import Tolerance
from kernelprof.benchmarking.correctness.parts import on_host
from kernelprof.benchmarking.grid import data_frame, grid, with_figures
from kernelprof.benchmarking.sampling import measure
from kernelprof.benchmarking.winners import Row, Winner, checked_problem, problem_of, winners
from kernelprof.capture.kernel import Work
from kernelprof.common import units
from kernelprof.common.errors import MismatchError, UsageError, unknown_name
from kernelprof.common.text import spelled
from kernelprof.report.reportable import Reportable
from kernelprof.report.terminal.console import console_for, print_heading, print_prose, print_table
from kernelprof.report.terminal.progress import ProgressLine

if TYPE_CHECKING:
    from kernelprof.report.html.page import Budget, Page


class Sweep(Sequence[Row], Reportable):
    """A row for each set of parameters and implementation. It prints as a table.

    `problem` names the parameters that say what is computed, and `winners` has the fastest row for
    each of their values, across the implementations and the other parameters.
    """

    def __init__(self, rows: list[Row], problem: Sequence[str] | None = None) -> None:
        self._rows = rows
        self.problem = list(problem_of(rows) if problem is None else problem)

    @functools.cached_property
    def winners(self) -> list[Winner]:
        return list(winners(self._rows, self.problem))

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    def get(self, implementation: str, /, **params: Any) -> Benchmark:
        """The one benchmark of that implementation with those parameters."""
        own = [row for row in self if row.implementation == implementation]
        if not own:
            raise unknown_name("implementation", implementation, {r.implementation for r in self})
        for name in params.keys() - own[0].params.keys():
            raise unknown_name("parameter", name, own[0].params)
        found = own
        for name, value in params.items():
            itself = [row for row in found if row.params[name] is value]
            equal = [row for row in found if _is_equal(row.params[name], value)]
            found = itself if itself and hasattr(value, "shape") else equal
        if len(found) != 1:
            raise UsageError(f"{len(found)} rows have those parameters; one has {own[0].params}")
        return found[0].benchmark

    def to_dicts(self) -> list[dict[str, Any]]:
        """The implementation, the parameters, and the benchmark's figures.

        A figure that has a parameter's name gets the prefix `benchmark_`.
        """
        dicts = []
        for row, ratio in self._against_fastest():
            figures = row.benchmark.to_dict()
            figures["of_fastest"] = ratio
            figures["ci_low_ns"], figures["ci_high_ns"] = figures.pop("ci_ns") or (None, None)
            dicts.append(
                with_figures({"implementation": row.implementation, **row.params}, figures)
            )
        return dicts

    def to_pandas(self) -> Any:
        return data_frame(self.to_dicts())

    def summary(self, file: TextIO | None = None) -> None:
        """Print the table, to standard output unless `file` is given."""
        console, names = console_for(file), list(self[0].params)
        headers = [
            *names,
            "implementation",
            "median",
            "99% interval",
            "of fastest",
            "timer",
            "rate",
        ]
        texts = range(len(names) + 1)
        print_table(console, headers, self._cells(), texts)
        if verdict := self._verdict():
            print_heading(console, verdict[0])
        for line in verdict[1:]:
            print_prose(console, line, indent=2)
        for warning in self._warnings():
            print_prose(console, warning, "yellow", indent=2, bullet="- ")
        if not all(row.benchmark.converged for row in self):
            print_prose(console, "* The time was up before the interval was tight.", "dim", 2)

    def _warnings(self) -> list[str]:
        found = (warning for row in self for warning in row.benchmark.warnings)
        return list(dict.fromkeys(w for w in found if not w.startswith("The time was up")))

    def _verdict(self) -> list[str]:
        """A heading, and a line for each winner."""
        if self.winners:
            heading = f"Fastest for each {', '.join(map(str, self.problem))}"
            return [heading if self.problem else "Fastest", *map(str, self.winners)]
        if len(self) == 1 or not self.problem:
            return []
        return [
            "No winner",
            f"Each row is taken for another problem. If {' or '.join(map(str, self.problem))} only "
            "sets how the work is done, leave it out of sweep(problem=[...]).",
        ]

    def _against_fastest(self) -> Iterator[tuple[Row, float | None]]:
        """Each row, with its time over the least for its problem if it has a rival."""
        fastest = {id(row): it.best.benchmark.median_ns for it in self.winners for row in it.rows}
        for row in self:
            least = fastest.get(id(row))
            yield row, row.benchmark.median_ns / least if least else None

    def _cells(self) -> Iterator[list[str]]:
        for row, ratio in self._against_fastest():
            found = row.benchmark
            yield [
                *map(str, (*row.params.values(), row.implementation)),
                units.duration(found.median_ns),
                units.span(found.ci_ns) + "*" * (not found.converged),
                units.ABSENT if ratio is None else f"{ratio:.2f} x",
                found.timer,
                next(found.rates(), units.ABSENT).partition(", ")[0],
            ]

    def _page(self, budget: "Budget") -> "Page":
        from kernelprof.report.html.result_pages import SweepRow, sweep_page

        rows = []
        for row, ratio in self._against_fastest():
            found = row.benchmark
            times = found.timer, found.median_ns, found.ci_ns, found.converged, ratio
            rates = found.bytes_per_second, found.flops_per_second
            rows.append(SweepRow(row.implementation, row.params, *times, *rates))
        return sweep_page(rows, self._verdict(), self._warnings(), budget)

    def __repr__(self) -> str:

        self.summary(text := io.StringIO())
        return text.getvalue().rstrip()


def sweep(
    implementations: Mapping[str, Callable[..., Callable[[], Any]]],
    params: Mapping[str, Iterable[Any]] | None = None,
    check: Check = None,
    *,
    problem: str | Iterable[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    setup: Callable[..., Any] | None = None,
    cache: str = "cold",
    max_seconds: float = 2,
    bytes: Work = None,
    flops: Work = None,
    precision: float = 0.01,
    toolkit: str = "auto",
    stream: int | None = None,
) -> Sweep:
    """Benchmark each implementation at every combination of `params`, all taking turns.

    An implementation is given the parameters as keywords, and returns the call to time. So are
    `setup`, and `bytes` and `flops` if they are functions. With `check=True`, what the calls return
    must be close to what the first implementation's does, or within `rtol` and `atol`; or
    `check(first, other)` decides. `problem` names the parameters that say what is computed, such
    as a size; by default, those whose names are not of a setting such as `block`. The other
    arguments are those of `bench`, with `max_seconds` for each row.
    """
    settings = checked_settings(toolkit, cache, max_seconds, precision, stream)
    tolerance = Tolerance(rtol, atol)
    if not isinstance(implementations, Mapping) or not implementations:
        raise UsageError("give the implementations as a dict, from a name to a maker of the call")
    sizes = None if problem is None else checked_problem(problem, params or {})
    rows: list[tuple[str, dict[str, Any], Case]] = []
    for point in grid(params or {}, len(implementations)):
        where, cases = spelled(point), []
        for name, make in implementations.items():
            title = f"{name}[{where}]" if where else name
            with _naming(title):
                if not callable(call := make(**point)):
                    raise UsageError(
                        f"{name} must return the call to time, not a {type(call).__name__}"
                    )
                cases.append(
                    make_case(
                        call,
                        name=title,
                        setup=setup and functools.partial(setup, **point),
                        bytes=bytes(**point) if callable(bytes) else bytes,
                        flops=flops(**point) if callable(flops) else flops,
                    )
                )
            rows.append((name, point, cases[-1]))
        if check:
            _check_agreement(cases, check, tolerance)
    with ProgressLine("sweeping") as progress:
        results = measure([case for _, _, case in rows], settings, progress)
    timed = [Row(name, point, it) for (name, point, _), it in zip(rows, results, strict=True)]
    return Sweep(timed, sizes)


@contextlib.contextmanager
def _naming(title: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        error.add_note(f"in the sweep's {title}")
        raise


def _check_agreement(cases: list[Case], check: Check, tolerance: Tolerance) -> None:
    first, *others = cases
    with _naming(first.name):
        agreement = Agreement(first, check, tolerance, is_peer=True)
    for other in others:
        with _naming(other.name):
            how = agreement.difference(other)
        if how:
            raise MismatchError(f"{other.name} does not agree with {first.name}: {how}")


def _is_equal(first: Any, other: Any) -> bool:
    if hasattr(first, "shape") or hasattr(other, "shape"):
        return np.array_equal(on_host(first), on_host(other))
    return first is other or bool(first == other)
