"""The page in Chromium."""

import dataclasses
import functools
import json
import shlex

import nbclient
import nbformat
import pytest
from playwright.sync_api import expect
from support import command
from support.recordings import profile_of
from support.traces import TorchTrace

import kernelprof as kp
from kernelprof.model.compiled import CompiledKernel, SourceLine
from kernelprof.model.notice import Notice
from kernelprof.report.html import page

HOSTILE = '</script><img src=x onerror="alert(1)">{{7*7}}$${x}$$@{y}'
LONG = f"void at::native::fused<{', '.join(f'std::array<float*, {n}ul>' for n in range(24))}>(int)"
TIMELINE = "#timeline-chart"


@pytest.fixture
def three_kernels(tmp_path):
    """On the timeline, in microseconds from the first call: 5 to 905, and on to 1,205 and 1,285."""
    trace = TorchTrace()
    trace.kernel(900, "middle")
    for length, name in ((100, "zulu"), (200, "zulu"), (80, "void alpha<double>(int)")):
        trace.kernel(length, name)
    return kp.load(trace.save(tmp_path / "trace.json"))


@pytest.mark.parametrize(
    "name",
    [
        "ncu/gh200-triton-no-sections.ncu-rep",
        "ncu/gui-summary-decimal-comma.csv",
        "ncu/rtx4090-transpose.ncu-rep",
        "ncu/rtx5090-flash-attention-full.ncu-rep",
        "traces/api_only_no_kernels.sqlite.gz",
        "traces/cupy_power_iteration.sqlite.gz",
        "traces/kineto_rocm_mi250.json.gz",
        "traces/pytorch_nccl_2gpu.sqlite.gz",
    ],
)
def test_a_real_file_opens_cleanly_and_answers_on_its_first_screen(data, show, name):
    profile = kp.load(data / name)
    tab = show(profile)
    assert tab("#kernel-table tbody tr").count() == len(profile.kernels)
    tops = "(found) => found.map((it) => it.getBoundingClientRect().top)"
    assert max(tab("#overview h2, #actions h3, #trust dt").evaluate_all(tops)) < 800
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 1280


def test_sorting_searching_and_choosing(show, three_kernels):
    tab = show(three_kernels)
    names = functools.partial(tab.texts, "#kernel-table tbody tr:visible .name")
    assert names() == ["middle", "zulu", "alpha"]
    tab("#kernel-table th:has-text('Kernel')").click()
    assert names() == ["alpha", "middle", "zulu"]
    tab("#kernel-table th:has-text('Min')").click()
    tab("#kernel-table th:has-text('Min')").click()
    assert names() == ["alpha", "zulu", "middle"]  # 80 before 100: by value, and not as text
    tab("#kernels input").fill("<DOUBLE>")
    assert (names(), tab.texts("#kernels output")) == (["alpha"], ["1 of 3"])
    tab("#kernel-table tbody tr:visible").click()
    assert tab.texts("#kernel h2") == ["alpha"]
    tab("#time a:has-text('zulu')").click()
    assert tab.texts("#kernel h2") == ["zulu"]
    assert (
        sum(tab.plot("[data-chart=histogram]", "view.model.renderers[0].data_source.data.top")) == 2
    )


def test_the_keyboard_is_enough(show, three_kernels):
    tab = show(three_kernels)
    press = tab.page.keyboard.press
    tab("#kernels input").focus()
    for key in ("Tab", "Enter"):  # sorts by name
        press(key)
    while tab.page.evaluate("document.activeElement.tagName") != "TR":
        press("Tab")
    press("ArrowDown")
    assert tab.texts("#kernel h2") == ["zulu"]
    press("Home")
    press("Enter")
    assert tab.texts("#kernel h2") == ["alpha"]
    expect(tab("#kernel")).to_be_focused()
    tab(TIMELINE).focus()
    press("+")
    expect(tab("#timeline-view")).to_contain_text("653 µs in view")  # half of 1,280 and margins
    before = tab.plot(TIMELINE, "view.model.x_range.start")
    press("ArrowRight")
    assert tab.plot(TIMELINE, "view.model.x_range.start") - before == pytest.approx(652_800 / 4)


def test_the_timeline_zooms_and_chooses_by_mouse(show, three_kernels):
    tab = show(three_kernels)
    mouse = tab.page.mouse
    mouse.click(*tab.spot(TIMELINE, 1_100_000, 0))
    expect(tab("#kernel h2")).to_have_text("zulu")
    expect(tab("#timeline-choice")).to_contain_text("zulu: 200 µs, at 1.005 ms")
    mouse.move(*tab.spot(TIMELINE, 950_000, 0))
    mouse.down()
    mouse.move(*tab.spot(TIMELINE, 1_150_000, 0), steps=4)
    mouse.up()
    expect(tab("#timeline-view")).to_contain_text("with 2 intervals")
    span = "view.model.x_range.end - view.model.x_range.start"
    assert tab.plot(TIMELINE, span) == pytest.approx(200_000, rel=0.03)
    dragged = tab("#timeline-view").inner_text()
    mouse.wheel(0, -200)
    expect(tab("#timeline-view")).not_to_have_text(dragged)
    assert tab.plot(TIMELINE, span) < 190_000
    tab("#timeline button:has-text('All')").click()
    expect(tab("#timeline-view")).to_contain_text("with 8 intervals")


def test_a_merged_timeline_loses_no_launch_and_gives_the_command_for_a_stretch(
    show, tmp_path, monkeypatch
):
    monkeypatch.setattr(page, "FILE", page.FILE._replace(intervals=100))
    monkeypatch.chdir(tmp_path)
    trace = TorchTrace()
    for step in range(1500):  # launch N runs from 5 + 7 N, and was called at 7 N
        with trace.inside("user_annotation", f"step {step}"):
            trace.kernel(7)
    tab = show(kp.load(trace.save(tmp_path / "my trace.json")))
    tab("#timeline button:has-text('All')").click()
    expect(tab("#timeline-view")).to_contain_text("with 4,500 intervals")
    tab.page.goto(f"{tab.page.url.partition('#')[0]}#zoom=7007000_7075000")
    expect(tab("#stretch-command")).to_contain_text("--start 0.007007 --end 0.007075")
    words = shlex.split(tab("#stretch-command").inner_text())
    assert words[:3] == ["kernelprof", "report", "my trace.json"]
    assert command(*words[1:], cwd=tmp_path).returncode == 0
    tab = show(tmp_path / "stretch.html")
    assert tab("#aggregated").count() == tab("#trust .warnings li:has-text('record')").count() == 0
    assert tab.texts("#kernel-table tbody td")[2:4] == ["70.0 µs", "10"]
    tab.page.mouse.click(*tab.spot(TIMELINE, 7_009_000, 0))
    expect(tab("#timeline-choice dd").first).to_have_text("step 1000")


def test_counters_and_the_roofline_of_a_real_report(data, show):
    profile = kp.load(data / "ncu/gtx1660s-dot-product-full.ncu-rep")
    tab, kernel = show(profile), profile.kernels[0]
    tab("#counters summary").click()
    expect(tab("#counter-table tbody tr")).to_have_count(len(kernel.metrics))
    tab("#counters input").fill("dram__bytes_read.sum")
    name, value, unit, description = tab.texts("#counter-table tbody tr:visible td")[:4]
    assert (value, unit) == (f"{kernel.metrics[name]:,.0f}", "byte")
    assert "DRAM" in description
    chart, other = "[data-chart=roofline]", profile.kernels[1].name
    row = tab(f"#roofline tr:has(.name[title='{other}']) [data-value]")
    intensity, rate = (row.nth(column).get_attribute("data-value") for column in range(2))
    tab.page.mouse.click(*tab.spot(chart, intensity, rate))
    expect(tab("#kernel h2")).to_have_text(other)


def test_hostile_text_stays_text(show, tmp_path):
    with kp.profile("host") as profile, kp.region(HOSTILE):
        hostile = kp.kernel(lambda: sum(range(9999)), name=HOSTILE, bytes=8, flops=8)
        hostile(), hostile()
    code = CompiledKernel(
        *[HOSTILE] * 3, "cuda", HOSTILE, 1, 8, 0, 0, (SourceLine(HOSTILE, 1, HOSTILE),)
    )
    recording = profile._analysis.recording()
    profile = profile_of(
        dataclasses.replace(
            recording, notices=(Notice("other", HOSTILE),), compiled={HOSTILE: code}
        )
    )
    call = {HOSTILE: lambda **_: lambda: None}
    sweep = kp.sweep(call, {HOSTILE: [HOSTILE, 2]}, max_seconds=0.02)
    for result in (sweep, sweep[0].benchmark, kp.compare(profile, profile), profile):
        tab = show(result)
        assert HOSTILE in tab("main").inner_text()
        assert tab("img").count() == 0
    assert tab.texts("#kernel h2") == tab.texts(".source code") == [HOSTILE]
    middle = "(view.model.x_range.start + view.model.x_range.end) / 2"
    tab.page.mouse.move(*tab.spot(TIMELINE, middle, 0))
    expect(tab(".bk-tooltip-content")).to_contain_text(HOSTILE)
    assert tab("img").count() == 0


def test_a_long_name_stays_readable_on_a_phone_in_the_dark(show, tmp_path):
    assert len(LONG) > 500
    (trace := TorchTrace()).kernel(10, LONG)
    trace.kernel(10, "x" * 500)
    tab = show(kp.load(trace.save(tmp_path / "trace.json")), width=390, scheme="dark")
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 390
    assert max(row.bounding_box()["height"] for row in tab("#kernel-table tr").all()) < 60
    name = tab("#kernel .unfolds")
    is_cut = "(name) => name.scrollHeight > name.clientHeight"
    assert (name.text_content(), name.locator("b").inner_text()) == (LONG, "fused")
    assert name.evaluate(is_cut)
    name.click()
    assert not name.evaluate(is_cut)

    def brightness():
        colour = tab("body").evaluate("(body) => getComputedStyle(body).backgroundColor")
        ink = tab.plot(TIMELINE, "view.model.xaxes[0].major_label_text_color")
        return [sum(json.loads(f"[{rgb[4:-1]}]")) / 765 for rgb in (colour, ink)]

    background, ink = brightness()
    assert background < 0.2 < 0.5 < ink
    tab("#theme").click()
    background, ink = brightness()
    assert ink < 0.5 < 0.8 < background


def test_a_comparison(show, tmp_path):
    for file, name, length in (("a", "old", 100), ("b", "new", 150)):
        trace = TorchTrace()
        for turn in range(30):
            trace.kernel(length + turn % 3 / 8, name)
            trace.kernel(50 + turn % 3 / 8, "steady")
        trace.save(tmp_path / f"{file}.json")
    result = command("report", "a.json", "b.json", "--match", "old=new", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    tab = show(tmp_path / "a-vs-b.html")
    row = tab.texts("#table-kernels tbody tr:first-child td")
    assert row[:6] == ["old → new", "+1.50 ms", "3.00 ms", "4.50 ms", "30", "1.50 times slower"]
    assert tab.texts("#verdict .lead") == ["1.50 ms more in all kernels slower"]
    ratios = tab.plot("#changes .chart", "view.model.renderers.at(-1).data_source.data.ratio")
    assert ratios == pytest.approx([150.125 / 100.125, 1])


def test_a_sweep_is_lines_over_a_parameter(show):
    makers = {
        "sum": lambda n, kind: lambda: sum(range(n)),
        "max": lambda n, kind: lambda: max(range(n)),
    }
    sweep = kp.sweep(makers, {"kind": ["a", "b"], "n": [400, 100, 200]}, max_seconds=0.01)
    tab = show(sweep)

    def lines():
        found = "view.model.renderers.filter((it) => it.glyph.type === 'Line')"
        return tab.plot(
            "#sweep .chart", f"{found}.map(({{data_source: {{data}}}}) => [data.x, data.y])"
        )

    def expected(kind):
        sizes = [100, 200, 400]
        return [
            [sizes, [sweep.get(name, n=n, kind=kind).median_ns for n in sizes]] for name in makers
        ]

    assert lines() == expected("a")
    tab("label:has-text('at kind') select").select_option("b")
    assert lines() == expected("b")


def test_a_notebook_shows_each_result_apart_from_the_others(show, three_kernels, tmp_path):
    cells = [
        "import kernelprof as kp; p = kp.profile('host'); p.start()",
        "p.stop(); kp.load('trace.json')",
        "b = kp.bench(lambda: sum(range(99)), name='adding', max_seconds=0.05); b",
        "kp.compare(b, b)",
        "kp.sweep({'adding': lambda n: lambda: sum(range(n))}, {'n': [1, 9]}, max_seconds=0.02)",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=tmp_path)
    running, *shown = (cell.outputs[-1].data for cell in notebook.cells)
    assert running == {"text/plain": "<Profile, running>"}
    assert "zulu" in shown[0]["text/html"].partition("</iframe>")[2]  # for those without frames
    assert len(nbformat.writes(notebook)) < 2_200_000

    host = tmp_path / "notebook.html"
    style = "<meta charset=utf-8><link rel=icon href=data:,><style>h2 { display: none }</style>"
    host.write_text(style + "".join(output["text/html"] for output in shown))
    tab = show(host, waits=False)
    profile, bench, comparison, sweep = (tab.page.frame_locator("iframe").nth(i) for i in range(4))
    profile.locator("#time a:has-text('zulu')").and_(profile.locator("[data-ready] *")).click()
    expect(profile.locator("#kernel h2")).to_have_text("zulu")
    expect(profile.locator("#kernel h2")).to_be_in_viewport()
    expect(bench.locator("[data-chart=histogram] canvas").first).to_be_attached()
    expect(comparison.locator("#table-benchmarks")).to_contain_text("adding")
    expect(sweep.locator("#sweep canvas").first).to_be_attached()
    height = comparison.locator("body").bounding_box()["height"]
    assert tab("iframe").nth(2).bounding_box()["height"] == pytest.approx(height, abs=4)
    assert (
        tab.page.evaluate("typeof Bokeh + getComputedStyle(document.body).margin") == "undefined8px"
    )


def test_measured_source_is_shaded_by_cause_or_by_wait(data, show):
    tab = show(kp.load(data / "ncu/rtx4090-transpose.ncu-rep"))
    tab("tr[data-kernel]").filter(has_text="naiveGmem").click()
    rows = tab("#measured summary")

    def darkest():
        colours = rows.evaluate_all(
            "(all) => all.map((it) => getComputedStyle(it).backgroundColor)"
        )
        opacities = [float(colour.rstrip(")").split()[-1]) for colour in colours]
        return rows.nth(opacities.index(max(opacities)))

    store = darkest()
    assert store.inner_text().split()[0] == "18"
    tab.page.get_by_label("where warps waited").check()
    assert darkest().inner_text().split()[-1] == "}"
    assert tab.texts("#measured .instruction:visible") == []
    store.press("Enter")
    assert "STG.E" in tab.texts("#measured .instruction:visible")[-1]
    assert "4.5 times the ideal" in tab.texts("#measured dd:visible")[-1]


def test_measured_source_stays_text(data, show, tmp_path):
    (tmp_path / "smemTranspose.cu").write_text(f"{HOSTILE}\n" * 200)
    kp.load(data / "ncu/rtx4090-transpose.ncu-rep").save(saved := tmp_path / "it.kprof")
    for file in saved.glob("processes/*.json"):
        file.write_text(
            json.dumps(
                (facts := json.loads(file.read_text()))
                | {"tables": [it for it in facts["tables"] if it != "source_files"]}
            )
        )
    command("report", saved, "--source", tmp_path, "-o", tmp_path / "it.html")
    assert set(show(tmp_path / "it.html").texts("#measured summary code")) == {HOSTILE}


def test_the_flame_graph_zooms_and_searches_beside_the_tables_of_callers(show, tmp_path):
    t = TorchTrace()
    with t.function("train.py", 1, "<module>"):
        for name, length in ((HOSTILE, 750), ("loss", 250)):
            with (
                t.function("train.py", length, name),
                t.function("torch/nn/functional.py", 9, "linear"),
                t.operator("aten::mm", [[500, 100], [100, 100]], ["float"] * 2),
            ):
                t.kernel(length, "ncclDevKernel" if name == "loss" else "product")
    tab = show(kp.load(t.save(tmp_path / "trace.json")))

    def width(text):
        return tab(f"#flame-graph button:has-text('{text}')").first.bounding_box()["width"]

    assert width("loss") == pytest.approx(width("all") / 4, abs=1)
    tab("#flame [type=search]").fill("LOSS")
    assert tab.texts("#flame output") == ["matches 250 µs, 25.0%"]
    assert tab.texts("#flame-graph .matches") == ["loss (train.py:250)"]
    tab("#flame-graph .matches").click()
    assert (width("loss"), tab.texts("#flame-graph .gpu")) == (width("all"), ["ncclDevKernel"])
    tab("#flame-graph button").first.click()
    assert tab.texts("#flame-graph .gpu") == ["product", "ncclDevKernel"]
    tab("#flame [type=checkbox]").check()
    assert tab.texts("#flame-graph .library")[1:] == ["linear (functional.py:9)"] * 2
    assert tab.texts("#costliest tr")[0] == "line train.py:750 (" + HOSTILE + ") 75.0% 750 µs"
    assert tab.texts("#table-by-line tbody tr")[1] == "train.py:250 in loss 25.0% 250 µs 1 - - -"
    assert tab.texts("#table-by-operator tbody tr")[0].endswith("100.0% 1.00 ms 2 20.0 GFLOP/s -")
    assert tab.texts("#table-communication tbody tr") == ["GPU 0, process 40 250 µs 250 µs 1"]
