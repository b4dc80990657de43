"""Each kernel's measured source lines."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from kernelprof.analysis import tables
from kernelprof.analysis.identity import Identity, matching
from kernelprof.analysis.instruction_sums import Rows, Sampled, sampled_launches, summed
from kernelprof.analysis.line_sums import At, LineSums
from kernelprof.analysis.machine_code import Function
from kernelprof.analysis.scans import Scans
from kernelprof.common.errors import UsageError
from kernelprof.common.units import counted
from kernelprof.formats.cubin.elf import Cubin, CubinError
from kernelprof.formats.source_text import SourceFolder, lines_of, read_source
from kernelprof.model.language import Language, language_of_symbol
from kernelprof.model.library import library_kernel
from kernelprof.model.lines import ENOUGH_SAMPLES, LIBRARY_FILE, KernelLines, Place, base_name
from kernelprof.model.recording import Recording

#: Advice looks at the lines of so many shapes of each kernel's launches.
_MOST_SHAPES = 8

_TO_GET_LINES: dict[Language, str] = {
    "numba": "pass lineinfo=True to cuda.jit",
    "cupy": "add '-lineinfo' to its options",
    "triton": "unset TRITON_DISABLE_LINE_INFO",
}
_TO_RECORD = (
    "Record with kp.profile(lines=True) or kernelprof run --lines, or in Nsight Compute with the "
    "SourceCounters section"
)


class Lines:
    def __init__(self, scans: Scans, facts: Recording, kernels: Sequence[Identity]) -> None:
        self._scans, self._facts, self._kernels = scans, facts, kernels
        self._function = functools.cache(self._read_function)
        self._cubin = functools.cache(self._read_cubin)

    @cached_property
    def sampled(self) -> dict[Identity, list[Sampled]]:
        """The kernels that were measured per instruction, those with most samples first."""
        by_name = {kernel.full_name: kernel for kernel in self._kernels}
        by_symbol = {symbol: kernel for kernel in self._kernels for symbol in kernel.symbols}
        found: dict[Identity, list[Sampled]] = {}
        for it in sampled_launches(self._scans):
            name = it.symbol or "(unnamed)"
            kernel = by_name.get(it.full_name or "") or by_symbol.get(name)
            found.setdefault(kernel or Identity(name, name, name, (name,)), []).append(it)
        return dict(sorted(found.items(), key=lambda it: -_samples(it[1])))

    def of_kernels(
        self,
        globs: Sequence[str] = (),
        launch: int | None = None,
        folder: SourceFolder | None = None,
    ) -> list[KernelLines]:
        """Sums the launches of each kernel that matches, or takes only the one in that row."""
        if not self.sampled:
            said = " ".join(it.message for it in self._facts.notices if it.code == "no_lines")
            raise UsageError(
                said.rstrip(".") or f"nothing was measured per instruction. {_TO_RECORD}"
            )
        chosen = set(matching([*self._kernels, *self.sampled], globs))
        groups = {
            kernel: own
            for kernel, launches in self.sampled.items()
            if kernel in chosen and (own := [it for it in launches if launch in (None, it.row)])
        }
        if not groups:
            rows = sorted(
                it.row for own in self.sampled.values() for it in own if it.row is not None
            )
            what = f"launch {launch}" if launch is not None else "that kernel"
            what += f" of {', '.join(globs)}" * (launch is not None and bool(globs))
            names = ", ".join(kernel.shown for kernel in list(self.sampled)[:5])
            raise UsageError(
                f"{what} was not measured per instruction. Those that were include launches "
                f"{', '.join(map(str, rows[:10]))}, and the kernels {names}"
            )
        return self._measure(list(groups.items()), folder)

    def of(self, kernels: Sequence[Identity], folder: SourceFolder | None) -> list[KernelLines]:
        """Sums the launches of each of those, which are among the `sampled`."""
        return self._measure([(kernel, self.sampled[kernel]) for kernel in kernels], folder)

    def by_shape(self, kernels: Sequence[Identity]) -> dict[str, dict[Any, KernelLines]]:
        """For each of those that has lines, by full name: those of each grid and block."""
        groups: list[tuple[Identity, list[Sampled]]] = []
        with_lines = kernels if self._has_lines else ()
        for kernel in with_lines:
            shapes: dict[Any, list[Sampled]] = {}
            for it in self.sampled.get(kernel, ()):
                shapes.setdefault(it.shape, []).append(it)
            largest = sorted(shapes.values(), key=_samples, reverse=True)[:_MOST_SHAPES]
            groups += [(kernel, own) for own in largest]
        found: dict[str, dict[Any, KernelLines]] = {}
        for (kernel, own), lines in zip(groups, self._measure(groups, None), strict=True):
            if lines.has_lines:
                found.setdefault(kernel.full_name, {})[own[0].shape] = lines
        return found

    @cached_property
    def _has_lines(self) -> bool:
        pieces = tables.pieces(self._scans, "instructions", ["line"])
        return any(piece[0].null_count < len(piece) for piece in list(pieces))

    def _measure(
        self, groups: Sequence[tuple[Identity, list[Sampled]]], folder: SourceFolder | None
    ) -> list[KernelLines]:
        sums = summed(self._scans, [own for _, own in groups])
        return [self._kernel(*it, rows, folder) for it, rows in zip(groups, sums, strict=True)]

    def _rows(self, table: str, *wanted: str) -> Iterator[dict[str, Any]]:
        return (row for it in tables.pieces(self._scans, table, wanted) for row in it.to_pylist())

    @cached_property
    def _modules(self) -> dict[str | None, dict[str, Any]]:
        found: dict[str | None, dict[str, Any]] = {}
        for row in self._rows("modules", "module", "cubin", "lines_from"):
            if row["lines_from"] or row["module"] not in found:
                found[row["module"]] = row
        return found

    @cached_property
    def _texts(self) -> dict[tuple[str | None, str], str | None]:
        rows = self._rows("source_files", "module", "file", "text")
        return {(row["module"], row["file"]): row["text"] for row in rows}

    def _read_cubin(self, module: str | None) -> Cubin | None:
        with contextlib.suppress(CubinError):
            return Cubin(self._modules.get(module, {}).get("cubin") or b"")
        return None

    def _read_function(self, module: str | None, symbol: str) -> Function:
        twin = self._modules.get(module, {}).get("lines_from")
        return Function(module, symbol, self._cubin(module), self._cubin(twin))

    def _kernel(
        self, kernel: Identity, launches: list[Sampled], rows: Rows, folder: SourceFolder | None
    ) -> KernelLines:
        at = {key: At(self._function(*key[:2]), key[2]) for key in rows}
        innermost = {at[key]: row.innermost for key, row in rows.items() if row.innermost}
        sums = LineSums({at[key]: row.measured for key, row in rows.items()}, innermost)
        functions = dict.fromkeys(it.function for it in at.values())
        texts = _Texts(self._texts, [function.module for function in functions], folder)
        found = KernelLines(
            kernel.shown,
            kernel.full_name,
            sum(it.samples > 0 for it in launches) or len(launches),
            sums.samples,
            tuple(sums.lines(kernel, texts.at)),
            texts={file: lines for file, lines in texts.lines.items() if lines},
            code={(it.module, it.symbol): it.encoded for it in functions if it.code},
        )
        return replace(found, notes=(*self._notes(kernel, found), *texts.notes()))

    def _notes(self, kernel: Identity, found: KernelLines) -> Iterator[str]:
        if not found.samples:
            yield "It has counts, but no samples."
        elif found.samples < ENOUGH_SAMPLES:
            # This is twice the standard error of a share of one half.
            yield (
                f"It has only {counted(found.samples, 'sample', 'samples')}, so a share may be off "
                f"by {100 / found.samples**0.5:.0f} points. Give the kernel more work."
            )
        if not found.code:
            yield (
                "Its machine code is not known, so its samples stay where they were seen. Load "
                "the kernel inside the profile, or use kernelprof run --lines."
            )
        elif not found.has_lines and (library := library_kernel(kernel.full_name, None)):
            yield f"It is {library.library}'s, and has no line information."
        elif not found.has_lines:
            language = self._facts.languages.get(kernel.name)
            language = language or language_of_symbol((*kernel.symbols, kernel.name)[0])
            how = _TO_GET_LINES.get(language or "cuda", "compile it with -lineinfo")
            yield f"It has no line information. To get lines, {how}; that changes no code."


def _samples(launches: Sequence[Sampled]) -> int:
    return sum(it.samples for it in launches)


class _Texts:
    """The text that was stored goes before a folder's, which may have been edited since."""

    def __init__(
        self,
        stored: Mapping[tuple[str | None, str], str | None],
        modules: Sequence[str | None],
        folder: SourceFolder | None,
    ) -> None:
        self._stored, self._modules, self._folder = stored, modules, folder
        self.lines: dict[str, list[str]] = {}
        self._doubts: dict[str, str] = {}

    def at(self, place: Place) -> str | None:
        file, number = place
        if file not in self.lines:
            stored = next(
                filter(None, (self._stored.get((it, file)) for it in self._modules)), None
            )
            text = stored or self._from_folder(file)
            self.lines[file] = lines_of(text) if text else []
        if not 0 < number <= len(lines := self.lines[file]):
            if lines:
                self._doubts[file] = f"{base_name(file)} has no line {number}, so it was edited."
            return None
        return lines[number - 1].rstrip()

    def _from_folder(self, file: str) -> str | None:
        paths = self._folder.candidates(file) if self._folder else []
        if len(paths) > 1:
            self._doubts[file] = (
                f"{base_name(file)} could be {paths[0]} or {paths[1]}. Name a narrower folder."
            )
        return read_source(paths[0]) if len(paths) == 1 else None

    def notes(self) -> Iterator[str]:
        yield from self._doubts.values()
        unread = [it for it, lines in self.lines.items() if not lines and it not in self._doubts]
        if names := ", ".join(base_name(it) for it in unread if not LIBRARY_FILE.search(it)):
            yield (
                f"The source folder does not have {names}."
                if self._folder
                else f"The profile does not hold the text of {names}. Name a folder that has it, "
                "with --source or source=."
            )
