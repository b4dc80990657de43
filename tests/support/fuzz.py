"""Runs damaged files through every command that reads them.

For a longer run than the tests', from tests/: python -m support.fuzz FIRST_SEED SECONDS [FILE...]
"""

import contextlib
import csv
import faulthandler
import gc
import gzip
import io
import itertools
import json
import re
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random
from unittest import mock

import kernelprof as kp
from kernelprof.analysis.nsys_reports import REPORTS, TRACE
from kernelprof.cli import app
from support import mutations, samples

_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x80-\x9f]")
_FORMULA = re.compile(r"(^|[;\t\n])\s*([=+@]|-(?![\d.e+-]*$))")
_EVERY_REPORT = ",".join([*REPORTS, TRACE])


def run(*arguments):
    """The command's status, output and errors, from this process. A warning is an error."""
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2)]
    with (
        mock.patch.object(sys, "argv", ["kernelprof", *map(str, arguments)]),
        contextlib.redirect_stdout(streams[0]),
        contextlib.redirect_stderr(streams[1]),
        warnings.catch_warnings(action="error", category=RuntimeWarning),
    ):
        try:
            app.main()
        except SystemExit as ended:
            status = ended.code
        finally:
            gc.enable()  # analyze counts on being the process's last act
            gc.unfreeze()
    return status, *(stream.detach().getvalue().decode() for stream in streams)


def _no_constant(name):
    raise AssertionError(f"{name} is not JSON")


def check_output(text, form):
    if form == "json":
        for finding in json.loads(text, parse_constant=_no_constant).get("findings", ()):
            for key in ("speedup_percent", "expected_gain_percent"):
                assert finding[key] is None or 0 <= finding[key] <= 100, finding
    if form == "csv":
        for row in csv.reader(io.StringIO(text, newline="")):
            assert not any(map(_FORMULA.search, row)), row
    assert not _CONTROL.search(text), text


def commands(path, whole):
    for form in ("table", "json", "csv"):
        for more in ((), ("--callers",), ("-r", _EVERY_REPORT)):
            yield "stats", path, *more, "--top", "3", "--format", form
        yield "diff", whole, path, "--format", form
        yield "diff", path, path, "--fail-above", "5%", "--format", form
    yield "analyze", path, "--all", "--format", "table"
    yield "analyze", path, "--format", "json"
    for suffix in ("sqlite", "json", "kprof"):
        yield "export", path, "-f", "-o", path.with_name(f"out.{suffix}")
    yield "export", path, "-f", "--start", "0.001", "-o", path.with_name("part.kprof")
    for table in ("launches", "copies", "regions", "ranges", "api", "allocations"):
        yield "export", path, "-f", "--table", table, "-o", path.with_name("out.csv")


def check_command(arguments):
    status, output, errors = run(*arguments)
    check_output(errors, "table")
    if status == 2 and not output:
        assert errors.splitlines()[-1].startswith("kernelprof: "), errors
    elif arguments[0] != "export":
        check_output(output, arguments[-1])
    elif (written := arguments[-1]).suffix == ".csv":
        check_output(written.read_bytes().decode(), "csv")
    elif written.suffix == ".json":
        json.loads(written.read_bytes(), parse_constant=_no_constant)
    else:
        kp.load(written)
    return status


def _damaged(random, name, data):
    if random.random() < 0.85:
        with contextlib.suppress(Exception):  # it may be too damaged to take apart again
            return mutations.BY_SUFFIX[Path(name).suffix](random, data)
    return mutations.of_bytes(random, data)


def _packed(random, path):
    if path.suffix == ".kprof":
        return Path(shutil.make_archive(path, "zip", path))
    if path.is_file():
        data = gzip.compress(path.read_bytes(), 1, mtime=0)
        path.write_bytes(mutations.of_bytes(random, data) if random.random() < 0.3 else data)
    return path


def _loads(path):
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            return kp.load(path)
    except kp.KernelprofError:
        return None


def fuzz(whole, seed, folder, changes, share):
    """Damages a copy again and again, undoing what makes it unreadable, so that oddities pile up.

    It then runs that `share` of the commands, and returns how many changes were kept.
    """
    random, kept = Random(seed), 0
    path = Path(tempfile.mkdtemp(dir=folder), whole.name.removesuffix(".gz"))
    if whole.is_dir():
        files = sorted(f for f in Path(shutil.copytree(whole, path)).rglob("*") if f.is_file())
    else:
        path.write_bytes((gzip.decompress if whole.suffix == ".gz" else bytes)(whole.read_bytes()))
        files = [path]
    weights = [file.stat().st_size * (1 + 9 * (file.suffix == ".json")) for file in files]
    for file in random.choices(files, weights, k=changes):
        before = file.read_bytes()
        file.write_bytes(_damaged(random, file.name, before))
        if _loads(path) is not None:
            kept += 1
            continue
        # It reads only some columns, and so may get further.
        check_command(random.choice([c for c in commands(path, whole) if c[0] == "stats"]))
        file.write_bytes(before)
    profile = kp.load(path)
    profile.summary(io.StringIO())
    assert len(profile.records[:50]) == min(len(profile.records), 50)
    path = _packed(random, path) if random.random() < 0.2 else path
    for arguments in commands(path, whole):
        if random.random() < share:
            check_command(arguments)
    return kept


def main(first, seconds, *files):
    outcomes, end = Counter(), time.monotonic() + float(seconds)
    with tempfile.TemporaryDirectory() as kept:
        wholes = list(map(Path, files)) or list(samples.write_all(Path(kept), Random(0)).values())
        for seed in itertools.takewhile(
            lambda _: time.monotonic() < end, itertools.count(int(first))
        ):
            faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
            whole = wholes[seed % len(wholes)]
            with tempfile.TemporaryDirectory() as scratch:
                try:
                    read = fuzz(whole, seed, scratch, changes := 30, 0.6)
                    outcomes.update(read=read, refused=changes - read)
                    outcome = "runs"
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    outcome = f"FAULT at {place.filename}:{place.lineno}"
                    if outcome not in outcomes:
                        print(f"seed {seed}, {whole.name}:", traceback.format_exc(-4)[-1500:])
            outcomes[outcome] += 1
    print(dict(outcomes))
    return any(outcome.startswith("FAULT") for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
