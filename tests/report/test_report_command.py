"""Writing a report, and what a terminal shows."""

import re

import pytest
from support import command, python
from support.browser import page_data, words
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.report.html import page

LONG = f"void fused<{'std::array<float, 4>, ' * 30}last_argument>(int)"


@pytest.fixture
def trace(tmp_path):
    trace = TorchTrace()
    trace.kernel(300, LONG), trace.kernel(100, "void fused<int>(int)"), trace.copy("HtoD", 4000, 10)
    return trace.save(tmp_path / "trace.json")


def test_it_is_named_after_its_input_and_overwrites_only_if_asked(trace, tmp_path):
    (output := tmp_path / "trace.html").write_text("mine")
    refused = command("report", trace, cwd=tmp_path)
    assert (refused.returncode, output.read_text()) == (2, "mine") and "--force" in refused.stderr
    assert command("report", trace, "--force", cwd=tmp_path).returncode == 0
    assert "400 µs" in words(output.read_text()) and str(tmp_path) not in output.read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["trace.json", "-fo", "trace.json"], "is the input"),
        (["trace.json", "-o", "none/r.html"], "no folder"),
        (["trace.json", "-fo", "."], "not a file"),
        (["trace.json", "--match", "a=b"], "give two files"),
        (["missing.json"], "missing.json"),
    ],
)
def test_bad_usage_is_named_and_writes_nothing(trace, tmp_path, arguments, cause):
    before = trace.read_bytes()
    result = command("report", *arguments, cwd=tmp_path)
    assert result.returncode == 2 and cause in result.stderr and "Traceback" not in result.stderr
    assert list(tmp_path.iterdir()) == [trace] and trace.read_bytes() == before


def test_a_failure_leaves_the_old_report(trace, tmp_path, monkeypatch):
    profile, output = kp.load(trace), tmp_path / "r.html"
    output.write_text("old")
    with pytest.raises(kp.UsageError, match="overwrite=True"):
        profile.report(output)
    monkeypatch.setattr(page, "render", lambda made: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        profile.report(output, overwrite=True)
    assert output.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_an_empty_profile_says_so_in_a_small_file(tmp_path):
    with kp.profile("host") as profile:
        pass
    profile.report(output := tmp_path / "r.html")
    assert "No kernel ran" in words(output.read_text()) and output.stat().st_size < 100_000


def test_a_page_past_its_budget_says_what_it_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(page, "FILE", page.FILE._replace(kernels=1, tracks=1))
    (trace := TorchTrace()).kernel(1, "small")
    trace.kernel(900, "large")
    kp.load(trace.save(tmp_path / "t.json")).report(output := tmp_path / "r.html")
    assert "It leaves out 1 track" in words(output.read_text())
    assert "These are 1 of 2" in words(output.read_text())
    assert [words(view["html"])[:5] for view in page_data(output)["kernels"]] == ["large"]


def test_it_needs_no_native_core(data, tmp_path):
    source = (
        "import sys; sys.modules['kernelprof._core'] = None; import kernelprof as kp; "
        "kp.load(sys.argv[1]).report(sys.argv[2]); print('bokeh' in sys.modules)"
    )
    result = python("-c", source, data / "ncu/rtx3070-scan-2020.ncu-rep", tmp_path / "r.html")
    assert result.stdout == "False\n", result.stderr
    shown = page_data(tmp_path / "r.html")
    assert shown["kernels"][0]["occupancy"] and not shown["glossary"]["complete"]
    known = {name: rest for name, *rest in shown["glossary"]["entries"]}
    assert known["dram__bytes_read.sum.per_second"][0] == "byte/second"
    assert known["gpu__time_duration.sum"] == ["nanosecond", "the launch's duration"]


def on_a_terminal(*arguments, **more):
    shown = {"FORCE_COLOR": "1", "COLUMNS": "80", "TERM": "xterm", "NO_COLOR": ""}
    return command(*arguments, env=shown | more).stdout


def test_a_terminal_of_80_columns_gets_bars_and_whole_figures(trace):
    coloured, plain = (on_a_terminal("stats", trace, NO_COLOR=flag) for flag in ("", "1"))
    assert "\x1b[" in coloured and re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain
    assert max(map(len, plain.splitlines())) <= 80
    assert re.search(r"75\.0%  █{12} +300 us +1 +300 us", plain)
    assert re.search(r"25\.0%  █{4} +100 us", plain)
    assert re.search(r"300 us  fused<array>", plain)
    assert "75.0%  " + "#" * 12 in on_a_terminal(
        "stats", trace, NO_COLOR="1", PYTHONIOENCODING="ascii"
    )
    compared = on_a_terminal("diff", trace, trace, NO_COLOR="1").splitlines()
    assert max(map(len, compared)) <= 80 and "no change" in compared[0]


def test_a_pipe_gets_plain_rows(trace):
    output = command("stats", trace, env={"COLUMNS": "80"}).stdout
    assert output.isascii() and "\x1b" not in output
    assert re.search(r"75\.0%  300 us .* fused<array>\n", output)
