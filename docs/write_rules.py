"""Prints docs/rules.md, from the rules' own files."""

import re
import sys
import textwrap
from collections.abc import Iterator
from types import ModuleType

from kernelprof.model.language import LANGUAGES
from kernelprof.rules.launch import more_warps, theoretical_occupancy
from kernelprof.rules.registry import all_rules
from kernelprof.rules.rule import Fix

INTRODUCTION = """# Rules

<!-- Written by docs/write_rules.py: change the files in kernelprof/rules instead. -->

The rules on kernels come first. Those that Nsight Compute has too keep its identifiers, titles,
thresholds and speedups. From [DebugBuild](#debugbuild) on, the rules are about
[compiled code](inspecting.md), from [LaunchBound](#launchbound) on about the
[timeline](advice.md#the-timeline), and from [ExposedCommunication](#exposedcommunication) on about
[calls of libraries](attribution.md#advice); none of these needs counters. The last two are about
[CPU kernels](cpu.md#advice). [Advice](advice.md) explains how findings are ranked, and
`kernelprof analyze --all` lists what each rule lacks.
"""
MODULES = {
    rule.name: sys.modules[rule.check.__module__] for rule in all_rules() if rule.is_built_in
}


def fixes_of(module: ModuleType) -> list[Fix]:
    # The fixes for occupancy are chosen in a module of their own.
    values = vars(more_warps if module is theoretical_occupancy else module).values()
    return [value for value in values if isinstance(value, Fix)]


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def plain(text: str) -> str:
    """With Markdown's marks escaped, except inside code."""
    parts = text.split("`")
    for mark in "_*<]":
        parts[::2] = [part.replace(mark, f"\\{mark}") for part in parts[::2]]
    return "`".join(parts)


def sections() -> Iterator[str]:
    yield INTRODUCTION
    for name, module in MODULES.items():
        yield f"## {name}\n\n{module.__doc__.strip()}\n"
        links = [f"[{fix.step}](#{anchor(fix.step)})" for fix in fixes_of(module)]
        if links:
            yield "Fixes:\n" + ";\n".join(links) + ".\n"
    yield "## Fixes\n\nA RawKernel gets the CUDA C++ wording where there is none for CuPy."
    yield "A name in braces stands for the kernel's own value.\n"
    for fix in dict.fromkeys(fix for module in MODULES.values() for fix in fixes_of(module)):
        yield f"### {fix.step[0].upper()}{fix.step[1:]}\n\n{paragraph(plain(fix.how))}\n"
        yield f"Its `change` is `{fix.change}`.\n"
        examples = [(name, fix.examples.get(key)) for key, name in LANGUAGES.items()]
        if lines := [
            paragraph(f"- {name}: {plain(text)}", "  ") for name, text in examples if text
        ]:
            yield "\n".join(lines) + "\n"


if __name__ == "__main__":
    print("\n".join(sections()), end="")
