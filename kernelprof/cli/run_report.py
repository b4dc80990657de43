"""What `kernelprof run` prints once the program has ended."""

import contextlib
import json
import sys
from argparse import Namespace
from typing import TextIO

from kernelprof.analysis.analysis import Analysis
from kernelprof.analysis.callers import gpu_use
from kernelprof.cli.output import say
from kernelprof.common.errors import UsageError
from kernelprof.formats.kprof import reader as kprof
from kernelprof.formats.kprof.run import RunRecord
from kernelprof.model.notice import messages
from kernelprof.report.documents import summary_document
from kernelprof.report.lines import MeasuredLines
from kernelprof.report.terminal.advice import print_brief, print_outline
from kernelprof.report.terminal.console import console_for
from kernelprof.report.terminal.progress import ProgressLine
from kernelprof.report.terminal.stats import print_callers
from kernelprof.report.terminal.summary import print_summary
from kernelprof.rules.engine import advise


def conclude(options: Namespace, record: RunRecord, is_script: bool) -> bool:
    """Prints the report; returns whether --expect-no-gpu failed."""
    sources = kprof.sources(record.folder, run=record.name)
    unwanted = options.quiet or options.expect_no_gpu or record.launcher.is_one_of_many
    # A command's standard output is its own, unless a format is asked for.
    out = sys.stdout if options.format or is_script else sys.stderr
    is_printed = out and (options.format or not unwanted)
    if not (is_printed or options.expect_no_gpu):
        return False
    with Analysis.open(sources) as analysis:
        # A reader that has gone away must not change the program's exit status.
        with contextlib.suppress(BrokenPipeError):
            if is_printed:
                with open(out.fileno(), "w", closefd=False) as file:
                    file.write(_report(analysis, options.format == "json", file))
        return options.expect_no_gpu and _used_the_gpu(analysis)


def _report(analysis: Analysis, as_json: bool, file: TextIO) -> str:
    with ProgressLine("analysing"):
        advice, document = advise(analysis), summary_document(analysis)
        lines = MeasuredLines(analysis.lines.of_kernels() if analysis.lines.sampled else ())
    if as_json:  # one line, the last, as the program's own output comes before it
        document |= {"lines": lines.to_dict()} if lines.kernels else {}
        return f"\n{json.dumps(document | advice.to_dict())}\n"
    console = console_for(file)
    with console.capture() as text:  # Rich would answer a broken pipe by exiting
        console.print()
        print_summary(console, analysis)
        print_outline(console, lines.outline())
        print_brief(console, advice, "`kernelprof analyze --all` on the profile")
    return text.get()


def _used_the_gpu(analysis: Analysis) -> bool:
    if not analysis.causes:
        if messages(analysis.facts.notices, "untraced", "unwritten"):
            raise UsageError(f"--expect-no-gpu cannot tell. {' '.join(analysis.facts.warnings)}")
        return False
    first = analysis.causes[0]
    through = f", through {first.library}" if first.library else ""
    say(
        f"no GPU use was expected, but the program {gpu_use(analysis.causes)}. The first caller "
        f"was {first.caller or 'not recorded'}{through}."
    )
    if sys.stderr:
        print_callers(console_for(sys.stderr), analysis.causes, top=10)
    return True
