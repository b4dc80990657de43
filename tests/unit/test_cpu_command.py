"""`kernelprof cpu`, on real programs. Their loops run for CPU time, so load changes no share."""

import contextlib
import ctypes
import json
import os
import platform
import signal
import subprocess
import sys

import pytest
from support import command, cpu, python

import kernelprof as kp
from kernelprof.capture.cpu import access
from kernelprof.cli import app

KERNELPROF = (sys.executable, "-m", "kernelprof", "cpu")
PRELUDE = """
import ctypes, os, sys, threading
library = ctypes.CDLL(sys.argv[1])
def run(name, seconds):
    library.repeat(library[name], ctypes.c_double(seconds))
"""


@pytest.fixture
def loops(tmp_path_factory):
    return cpu.loops_program(tmp_path_factory.getbasetemp())


@pytest.fixture
def program(tmp_path_factory):
    """The command for Python code that can `run` a loop."""
    library = cpu.loops_library(tmp_path_factory.getbasetemp())
    return lambda source: [sys.executable, "-S", "-c", PRELUDE + source, str(library)]


@contextlib.contextmanager
def running(*words, **options):
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(list(map(str, words)), text=True, **pipes | options) as process:
        try:
            yield process
        finally:
            process.kill()


def document(*arguments, **options):
    result = command("cpu", "--format", "json", *arguments, **options)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def named(rows):
    return {row["name"]: row for row in rows}


def refused(result, *words):
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    assert all(word in result.stderr for word in words) and "Traceback" not in result.stderr


@cpu.sampling
def test_each_loop_is_in_its_own_unit_and_the_mix_is_as_timed(loops, tmp_path):
    names = [f"{unit}_chain" for unit in cpu.UNITS] + ["sse_stream", "scalar_jumps"]
    words = (word for name in names for word in (name, 0.25))
    result = command("cpu", "-o", tmp_path / "out.json", "--", loops, *words)
    found = json.loads((tmp_path / "out.json").read_text())
    assert found["method"] == "sampling" and found["samples"] > 100 * len(names)
    functions = named(found["functions"])
    for name in names:
        assert functions[name]["shares"][name.partition("_")[0]] >= 0.9, name
        assert functions[name]["library"] == "loops"
    for unit, share in found["shares"].items():
        timed = sum(name.startswith(f"{unit}_") for name in names) / len(names)
        assert share == pytest.approx(timed, abs=0.1)
        assert found["verdicts"][unit] == ("used" if unit in cpu.UNITS else "not available")
    assert functions["sse_chain"]["widths"].keys() == {"128"}
    assert [line.split()[0] for line in result.stdout.splitlines()] == names
    assert "CPU time by function" in result.stderr


@cpu.sampling
def test_threads_and_children_of_a_command_are_sampled_however_brief(program, loops):
    source = f"""
thread = threading.Thread(target=run, args=("sse_chain", 0.2)); thread.start(); thread.join()
if not os.fork():
    run("sse_stream", 0.2); os._exit(0)
os.wait()
for _ in range(40):
    os.system("{loops} scalar_stream 0.005 > /dev/null")
"""
    found = document("--", *program(source))
    for name in ("sse_chain", "sse_stream", "scalar_stream"):
        assert 80 < named(found["functions"])[name]["samples"] < 400, name
    assert found["unread"] <= 0.01 * found["samples"]


@cpu.sampling
def test_generated_code_is_read_anew_when_it_changes_and_named_by_a_perf_map(program, tmp_path):
    loop = "mov ecx, 100000; 1: {0} xmm0, xmm1; {0} xmm0, xmm1; dec ecx; jnz 1b; ret"
    codes = cpu.assemble(tmp_path, [loop.format("addps"), loop.format("addss")])
    source = f"""
import mmap, time
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, 7)
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
with open(f"/tmp/perf-{{os.getpid()}}.map", "x") as names:
    names.write(f"{{address:x}} 40 my kernel\\n")
for code in {codes}:
    page[:len(code)] = code
    library.repeat(ctypes.c_void_p(address), ctypes.c_double(0.3))
    time.sleep(0.25)
os.unlink(names.name)
"""
    kernel = named(document("--", *program(source))["functions"])["my kernel"]
    assert kernel["library"] == "[JIT]"
    assert kernel["shares"]["sse"] > 0.25 and kernel["shares"]["scalar"] > 0.25


@cpu.sampling
def test_a_command_keeps_its_streams_its_limits_and_its_exit_status():
    result = command(
        "cpu", "-q", "--", "sh", "-c", "cat; ulimit -n; echo e >&2; exit 7", input="i\n"
    )
    limit = subprocess.run(["sh", "-c", "ulimit -n"], capture_output=True, text=True).stdout
    assert (result.returncode, result.stdout) == (7, f"i\n{limit}")
    assert result.stderr.startswith("e\n")


@cpu.sampling
def test_a_signal_reaches_the_command_and_the_result_is_still_written(tmp_path):
    words = ("-q", "-o", tmp_path / "out.json", "--", "sh", "-c", "echo; exec sleep 100")
    with running(*KERNELPROF, *words) as watcher:
        watcher.stdout.readline()
        watcher.terminate()
        assert watcher.wait() == -signal.SIGTERM
    assert json.loads((tmp_path / "out.json").read_text())["method"] == "sampling"


@cpu.sampling
def test_software_events_agree_with_the_programs_own_accounts(program):
    source = """
import mmap, time
def touch():
    pages = mmap.mmap(-1, 20_000 * mmap.PAGESIZE, mmap.MAP_PRIVATE)
    pages.madvise(mmap.MADV_NOHUGEPAGE)
    pages[::mmap.PAGESIZE] = bytes(20_000)
    run("scalar_chain", 0.2)
thread = threading.Thread(target=touch); thread.start(); thread.join()
import resource
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt, time.process_time_ns())
"""
    result = command(
        "cpu", "--format", "json", "-e", "page-faults,task-clock", "--", *program(source)
    )
    own, *_, report = result.stdout.splitlines()
    faults, cpu_ns = map(int, own.split())
    counters = named(json.loads(report)["counters"])
    assert counters["page-faults"]["value"] == pytest.approx(faults, rel=0.1)
    assert counters["task-clock"]["value"] > 0.8 * cpu_ns
    assert counters["task-clock"]["running"] == 1


@cpu.sampling
def test_attaching_finds_old_and_new_threads_and_children_and_outlives_the_process(
    program, tmp_path
):
    source = """
go, (gate, opener) = threading.Event(), os.pipe()
if not os.fork():
    os.read(gate, 1); run("scalar_stream", 0.2); os._exit(0)
old = threading.Thread(target=lambda: go.wait() and run("sse_chain", 0.2)); old.start()
print(flush=True); input(); go.set(); os.write(opener, b"x")
new = threading.Thread(target=run, args=("sse_stream", 0.2)); new.start()
if not os.fork():
    run("scalar_chain", 0.2); os._exit(0)
os.wait(); os.wait()
"""
    with running(*program(source)) as target:
        target.stdout.readline()
        words = ("--pid", target.pid, "--interval", 0.1, "-e", "task-clock", "-o", tmp_path / "o")
        with running(*KERNELPROF, *words) as watcher:
            assert " 0 samples" in watcher.stdout.readline()
            target.stdin.write("\n")
            target.stdin.flush()
            text = watcher.stdout.read()
            assert watcher.wait() == 0
    assert "exited after" in text and "CPU time by library" in text
    found = json.loads((tmp_path / "o").read_text())
    for name in ("scalar_stream", "sse_chain", "sse_stream", "scalar_chain"):
        assert 100 < named(found["functions"])[name]["samples"] < 350, name
    assert sum(part["samples"] for part in found["intervals"]) == found["samples"]
    clock = found["counters"][0]["value"]
    assert clock >= 0.7e9
    assert sum(part["counters"][0]["value"] for part in found["intervals"]) == clock


@cpu.sampling
def test_a_duration_or_ctrl_c_ends_the_watch_and_not_the_process(loops):
    with running(loops, "scalar_chain", 100) as target:
        result = command("cpu", "--pid", target.pid, "--duration", 0.3)
        assert result.returncode == 0 and "not seen (under " in result.stdout
        words = ("--pid", target.pid, "--interval", 0.05, "--format", "json")
        restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
        with running(*KERNELPROF, *words, stderr=subprocess.PIPE, preexec_fn=restore) as watcher:
            next(line for line in watcher.stderr if " 0 samples" not in line)
            watcher.send_signal(signal.SIGINT)
            assert json.load(watcher.stdout)["shares"]["scalar"] > 0.9
            assert watcher.wait() == 0
        assert target.poll() is None


@cpu.sampling
def test_a_process_that_has_gone_is_named():
    with running("true") as ended:
        os.waitid(os.P_PID, ended.pid, os.WEXITED | os.WNOWAIT)
        refused(command("cpu", "--pid", ended.pid), f"{ended.pid} (true) has already exited")
    refused(command("cpu", "--pid", ended.pid), f"no process {ended.pid}")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
@cpu.sampling
def test_another_users_process_is_refused():
    def drop_capabilities():
        for capability in range(64):
            ctypes.CDLL(None).prctl(24, ctypes.c_ulong(capability))  # PR_CAPBSET_DROP

    with running("sleep", 100, user=65534) as target:
        result = command("cpu", "--pid", target.pid, "--duration", 1, preexec_fn=drop_capabilities)
    if "perf_event_paranoid" in result.stderr:
        pytest.skip("this machine lets only root sample")
    refused(result, "belongs to another user (uid 65534)")


@cpu.x86
def test_a_denial_names_the_setting_and_the_command_is_not_run(tmp_path):
    result = command("cpu", "--", "touch", tmp_path / "ran", preexec_fn=cpu.deny_perf_events)
    refused(result, "kernel.perf_event_paranoid", "--cap-add PERFMON")
    assert not (tmp_path / "ran").exists()


@cpu.x86
def test_a_paranoid_kernel_gets_the_sysctl(tmp_path, monkeypatch):
    (level := tmp_path / "level").write_text("4\n")
    monkeypatch.setattr(access, "_PARANOID", level)
    assert "sysctl kernel.perf_event_paranoid=2" in str(access.refusal(PermissionError(13, "no")))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "give either"),
        ("--pid 1 -- true", "give either"),
        ("--duration 1 -- true", "goes with --pid"),
        ("--pid 1 --interval 0", "at least"),
        ("--pid 0", "no process 0"),
        ("-- no-such-program", "cannot run"),
        ("-e page-falts -- true", "Did you mean 'page-faults'"),
        ("-o kept -- true", "--force"),
        ("-f -o . -- true", "not a file"),
        ("-o no/folder -- true", "cannot write"),
    ],
)
@cpu.x86
def test_bad_usage_is_one_message(arguments, words, tmp_path):
    (tmp_path / "kept").write_text("mine")
    refused(command("cpu", *arguments.split(), cwd=tmp_path), words)
    assert (tmp_path / "kept").read_text() == "mine"


@cpu.sampling
def test_hardware_events_are_counted_or_their_absence_explained(loops):
    words = ("-e", "instructions", "--", loops, "scalar_chain", 0.05)
    if cpu.HAS_COUNTERS:
        assert document(*words)["counters"][0]["value"] > 400_000
    else:
        refused(command("cpu", *words), "no hardware counters")


@cpu.x86
def test_a_processor_that_is_not_x86_is_named(monkeypatch, capsys):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(sys, "argv", ["kernelprof", "cpu", "--", "true"])
    with pytest.raises(SystemExit, match="2"):
        app.main()
    assert "aarch64, not x86" in capsys.readouterr().err
    with kp.profile("host", cpu=True) as p:
        pass
    assert "not x86" in p.warnings[0] and p.cpu.verdicts["avx"] == "not measured"


@cpu.x86
def test_without_the_decoder_the_extra_is_named():
    hide = "import sys; sys.modules['iced_x86'] = None; "
    main = hide + "from kernelprof.cli.app import main; main()"
    refused(python("-c", main, "cpu", "--", "true"), "kernelprof[cpu]")
    assert (
        "kernelprof[cpu]" in python("-c", hide + "import kernelprof as k; k.profile(cpu=1)").stderr
    )


@pytest.mark.parametrize("denied", [False, True])
@cpu.x86
def test_doctor_describes_the_cpu_and_never_fails_for_it(denied):
    result = command(
        "doctor", "--format", "json", preexec_fn=cpu.deny_perf_events if denied else None
    )
    checks = named(json.loads(result.stdout)["checks"])
    assert all(checks[f"CPU {what}"]["ok"] for what in ("vector units", "sampling", "counters"))
    has = checks["CPU vector units"]["detail"].partition(" has ")[2].partition("but no")[0]
    assert ("AVX-512" in has, "AMX" in has) == ("avx512" in cpu.UNITS, "amx" in cpu.UNITS)
    assert ("perf_event_paranoid" in checks["CPU sampling"]["detail"]) == denied
    assert ("Not available" in checks["CPU counters"]["detail"]) == (denied or not cpu.HAS_COUNTERS)
