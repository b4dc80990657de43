"""`kernelprof inspect`."""

import contextlib
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kernelprof.cli.output import (
    DONE,
    declare_fail_on,
    declare_format,
    declare_repeatable,
    declare_rules,
    fail_on,
    load_rules,
    print_json,
    say,
)
from kernelprof.common.errors import UsageError, unknown_name
from kernelprof.common.lookup import matches
from kernelprof.common.text import printable
from kernelprof.compiled.arguments import Keywords
from kernelprof.compiled.build import NoSignatureError, Request
from kernelprof.compiled.inspecting import inspect
from kernelprof.compiled.inspection import Inspection
from kernelprof.compiled.scripts import kernels_in
from kernelprof.hardware.occupancy import capability_of


def _extents(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\d+([x,]\d+)*", text):
        raise ArgumentTypeError(f"give extents such as 256 or 16x16, not {text!r}")
    return tuple(map(int, re.split("[x,]", text)))


def _example(text: str) -> tuple[str, Any]:
    """An array is made without its memory being touched."""
    name, _, value = text.partition("=")
    try:
        if array := re.fullmatch(r"(\w+)\[([\dx,]+)\]", value):
            return name, np.empty(_extents(array[2]), array[1])
        return name, int(value) if value.lstrip("-").isdigit() else np.float32(value)
    except (TypeError, ValueError, MemoryError) as error:
        raise UsageError(
            f"--argument takes such as n=4096 or a=float32[512x512], not {text!r} ({error})"
        ) from None


def declare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE[:KERNEL]", help="a .py, .cu, .ptx or .cubin file, and a kernel in it"
    )
    declare_repeatable(parser, "--kernel", "GLOB", "only the kernels that match")
    parser.add_argument("--arch", help="such as sm_90; by default this GPU's, or else sm_90")
    parser.add_argument("--block", type=_extents, help="threads per block, such as 256 or 16x16")
    parser.add_argument("--grid", type=_extents, help="blocks, so that the traffic is counted")
    declare_repeatable(parser, "--argument", "NAME=VALUE", "such as n=4096 or a=float32[512x512]")
    parser.add_argument(
        "--signature", help='of a Numba kernel, such as "void(float32[::1], int32)"'
    )
    parser.add_argument(
        "--dynamic-shared-bytes", type=int, metavar="N", help="the shared memory that a launch adds"
    )
    declare_repeatable(parser, "--option", "FLAG", "for the compiler, as in --option=-DN=4")
    parser.add_argument("--sass", action="store_true", help="print the machine code instead")
    declare_rules(parser)
    declare_fail_on(parser)
    declare_format(parser)


def _subjects(
    path: Path, names: Sequence[str | None], arch: str | None
) -> list[tuple[Any, str | None]]:
    """Kernels, modules or a file, each with the name to pick from it."""
    if path.suffix != ".py":
        return [(path, name) for name in names]
    defined = kernels_in(path, Request(capability_of(arch) if arch else None).target)
    if not defined:
        raise UsageError(f"{path} defines no Numba, CuPy or Triton kernel at its top level")
    return [subject for name in names for subject in _chosen(defined, name)]


def _chosen(defined: dict[str, Any], name: str | None) -> Sequence[tuple[Any, str | None]]:
    if name is None:
        return [(kernel, None) for kernel in defined.values()]
    if matching := [kernel for key, kernel in defined.items() if matches(name, [key])]:
        return [(kernel, None) for kernel in matching]
    holders = [(kernel, name) for kernel in defined.values() if name in getattr(kernel, "code", "")]
    if not holders:
        raise unknown_name("kernel", name, defined)
    return holders[:1]


def execute(options: Namespace) -> int:
    named = re.fullmatch(r"(.*\.(?:py|cuh?|ptx|cubin)):(.+)", options.file)
    if named and options.kernel:
        raise UsageError("name the kernel either after the file or with --kernel")
    if options.sass and options.format == "json":
        raise UsageError("--sass prints text, so leave out --format json")
    path, names = (named[1], [named[2]]) if named else (options.file, options.kernel or [None])
    load_rules(options.rules)
    parts, untyped, examples = [], [], Keywords(dict(map(_example, options.argument)))
    given = {
        key: getattr(options, key) for key in ("arch", "block", "grid", "dynamic_shared_bytes")
    }
    for kernel, picked in _subjects(Path(path), names, options.arch):
        try:
            signature = options.signature or ()
            with contextlib.redirect_stdout(sys.stderr):  # users' rules may print
                found = inspect(
                    kernel, signature, examples, name=picked, options=options.option, **given
                )
            parts.append(found)
        except NoSignatureError as error:
            untyped.append(f"{error} (--signature, or --argument for each)")
    if untyped and (options.fail_on or not parts):
        raise UsageError(untyped[0])
    examples.check()
    for reason in untyped:
        say(f"left out: {reason}")
    result = Inspection.joined(parts)
    if options.sass:
        lines = (line for it in result for line in it.sass.expandtabs().splitlines())
        print("\n".join(map(printable, lines)))
    elif options.format == "json":
        print_json(result.to_dict())
    else:
        result.summary()
    return fail_on(options.fail_on, result.findings) if options.fail_on else DONE
