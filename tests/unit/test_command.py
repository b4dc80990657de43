"""`kernelprof run` against plain Python, and the command's contract."""

import json
import os

import pytest
from support import command, python

import kernelprof as kp

pytestmark = pytest.mark.usefixtures("in_tmp_path")

PROGRAMS = {
    "surroundings": """
        import sys, neighbour
        print(__name__, __file__, __spec__, sys.argv, sys.path[0], neighbour.VALUE, input())
    """,
    "exception": """
        def fail():
            raise KeyError("lost")
        fail()
    """,
    "syntax error": "def (",
    "exit code": "import sys; sys.exit(3)",
    "exit message": "import sys; sys.exit('stopped')",
    "interrupt": "raise KeyboardInterrupt",
    "end of input": "input(); input()",
    "closed output": "import sys; print('bye'); sys.stdout.close()",
    "own hook": """
        import sys, traceback
        sys.excepthook = lambda kind, value, tb: print(kind, len(traceback.extract_tb(tb)))
        1 / 0
    """,
    "late work": """
        import atexit, pickle, threading, time
        def late(): print(len(pickle.dumps(late)))
        atexit.register(late)
        threading.Timer(0.1, late).start()
    """,
    "workers": """
        import multiprocessing
        def square(x): return x * x
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(square, [2, 3]))
    """,
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_run_changes_nothing(script, program):
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    script("VALUE = 7", "neighbour.py")
    script("raise ImportError('a file beside the script was imported')", "pyarrow.py")
    arguments = (script(PROGRAMS[program]), "--format", "--help", "a b")
    plain, profiled = (
        python(*arguments, input="typed\n"),
        command("run", *arguments, input="typed\n"),
    )
    assert profiled.returncode == plain.returncode
    assert profiled.stderr == plain.stderr + "kernelprof: the profile is profile1.kprof\n"
    assert profiled.stdout.startswith(plain.stdout)
    assert profiled.stdout.count("Timed by") == 1


def test_a_script_keeps_its_profile_and_says_where(script):
    result = command("run", "-q", script("import kernelprof as kp; kp.kernel(abs)(1)"))
    assert (result.stdout, result.stderr) == ("", "kernelprof: the profile is profile1.kprof\n")
    assert kp.load("profile1.kprof")["abs"].count == 1


@pytest.mark.parametrize("words", [(), ("-o", "x", "--help"), ("a", "--", "-m", "b"), ("--",)])
def test_a_module_runs_as_in_python(script, tmp_path, words):
    (tmp_path / "package").mkdir()
    script("VALUE = 7", "package/__init__.py")
    source = "import sys; from . import VALUE; print(__name__, sys.argv, sys.path[0], VALUE)"
    script(f"{source}; sys.exit(3)", "package/module.py")
    plain = python("-m", "package.module", *words)
    profiled = command("run", "-q", "-m", "package.module", *words)
    assert (profiled.returncode, profiled.stdout) == (3, plain.stdout)
    assert plain.stdout.endswith(" 7\n")


def test_run_takes_in_the_scripts_own_profiles(script):
    source = """
        import kernelprof as kp
        work = kp.kernel(abs)
        work(1)
        kp.taichi.enable("host")
        with kp.profile("host") as p:
            work(1)
        work(1)
        print(p["abs"].count, kp.taichi.query_kernel_profiler_info("abs").counter)
        kp.taichi.disable()
        work(1)
        raise RuntimeError
    """
    own, *_, report = command("run", "--format", "json", script(source)).stdout.splitlines()
    assert own == "1 2"
    assert [(k["name"], k["count"]) for k in json.loads(report)["kernels"]] == [("abs", 4)]


@pytest.mark.parametrize(
    "content",
    ["\ufeffprint('é')\r\n".encode(), "# coding: latin-1\nprint('é')".encode("latin-1")],
)
def test_run_reads_a_script_as_python_does(tmp_path, content):
    (tmp_path / "saved.py").write_bytes(content)
    assert command("run", tmp_path / "saved.py").stdout.startswith("é\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "missing.py"), "No such file"),
        (("run", "--metrics", "LaunchStats", __file__), "section, not a metric"),
        (("run", "--metric-limit", "few", __file__), "--metric-limit"),
        (("run", "--toolkit", "nvtx", __file__), "unknown toolkit"),
        (("metrics", "--chip", "z80"), "GH100"),
        (("metrics", "--chip", "gh100", "nothing*"), "unknown GH100 metric"),
        (("analyze", "a", "--format", "xml"), "xml"),
        (("run", "-m"), "needs a module"),
        (("stats",), "FILE"),
        (("export", "x" * 300, "-o", "o.csv"), "File name too long"),
        (("stats", "a", "--tpo", "3"), "--tpo"),
        (("statistics",), "invalid choice"),
        (("diff", "a", "b", "--fail-above", "5%", "--fail-above", "50%"), "given twice"),
        (("stats", "a", "--rank", "0", "--rank", "1"), "--rank: it is given twice"),
        (("run", "-o", "a", "--output", "b", __file__), "given twice"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(arguments, cause):
    result = command(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_an_output_that_is_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "loop.kprof").symlink_to("loop.kprof")
    result = command("run", "-o", tmp_path / "loop.kprof", "--", "true")
    assert (result.returncode, result.stderr.count("\n"), "links" in result.stderr) == (2, 1, True)


def test_doctor_gives_each_failure_a_fix():
    result = command("doctor", "--format", "json", env={"CUDA_INJECTION64_PATH": "/other/tool.so"})
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    assert result.returncode == 1
    assert checks["CUPTI"]["ok"]
    assert "CUDA_INJECTION64_PATH" in checks["rival profilers"]["detail"]
    assert all(check["ok"] != bool(check["fix"]) for check in checks.values())
