"""`kernelprof analyze`."""

import contextlib
import sys
from argparse import ArgumentParser, Namespace

from kernelprof.cli.inputs import opened
from kernelprof.cli.output import (
    CHECK_FAILED,
    DONE,
    between_commas,
    declare_fail_on,
    declare_files,
    declare_format,
    declare_repeatable,
    declare_rules,
    declare_scheduler,
    fail_on,
    load_rules,
    print_json,
)
from kernelprof.common.errors import UsageError
from kernelprof.model.language import LANGUAGES
from kernelprof.report.documents import notices_document
from kernelprof.report.terminal.advice import print_advice, print_brief
from kernelprof.report.terminal.console import console_for
from kernelprof.report.terminal.origin import print_origin
from kernelprof.report.terminal.progress import ProgressLine
from kernelprof.report.terminal.warnings import print_warnings
from kernelprof.rules import engine, registry


def declare(parser: ArgumentParser) -> None:
    declare_files(parser)
    declare_repeatable(parser, "--kernel", "GLOB", "only the kernels that match")
    declare_repeatable(parser, "--rule", "NAME", "only this rule's findings")
    parser.add_argument(
        "--all", action="store_true", help="show every finding and missing metric, not one screen"
    )
    declare_fail_on(parser)
    parser.add_argument(
        "--language", choices=LANGUAGES, help="of the fixes, if not each kernel's own"
    )
    declare_rules(parser)
    declare_scheduler(parser)
    declare_format(parser)


def execute(options: Namespace) -> int:
    rules = between_commas(options.rule)
    # Users' rules may print.
    with contextlib.redirect_stdout(sys.stderr), ProgressLine("analysing") as progress:
        load_rules(options.rules)
        with opened(options.files, options, progress) as analysis:
            advice = engine.advise(analysis, options.kernel, rules, options.language)
    recording = analysis.facts
    if options.format == "json":
        print_json(advice.to_dict() | notices_document(recording), is_large=len(advice) > 10_000)
    else:
        console = console_for()
        print_origin(console, analysis)
        if options.all or rules or options.kernel:
            print_advice(console, advice, options.all or bool(rules))
        else:
            print_brief(console, advice, "--all")
        print_warnings(console, recording.warnings)
    if not options.fail_on:
        return DONE
    if fail_on(options.fail_on, advice, minor_too=bool(rules)):
        return CHECK_FAILED
    asked = {name.lower() for name in rules or registry.users_rules()}
    unchecked = [
        s for s in advice.skipped if s.rule.lower() in asked and s.rule not in advice.checked
    ]
    if unchecked or not advice.checked:
        lacks = (
            f"{unchecked[0].missing[0]}, for {unchecked[0].rule}"
            if unchecked
            else "the rules' metrics"
        )
        raise UsageError(f"--fail-on has nothing to judge: {options.files[0]} lacks {lacks}")
    return DONE
