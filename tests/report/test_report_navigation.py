"""The page as a web page: its address, Back, reload, search, and what stays in sight."""

import json

import pytest
from playwright.sync_api import expect
from support.traces import TorchTrace

import kernelprof as kp

TIMELINE, NAMES = "#timeline-chart", "#kernel-table tbody tr:visible .name"
SPAN = "view.model.x_range.end - view.model.x_range.start"


@pytest.fixture
def instances(tmp_path):
    """From the first call, they run until 905, 1,205 and 1,305 microseconds."""
    trace = TorchTrace()
    trace.kernel(900, "middle")
    trace.kernel(300, "void gemm<float, (int)128, (int)64>(std::array<float, 4>)")
    trace.kernel(100, "void gemm<float, (int)64, (int)128>(std::array<float, 4>)")
    return kp.load(trace.save(tmp_path / "trace.json"))


def state(tab):
    return {
        "kernel": tab.texts("#kernel h2"),
        "rows": tab.texts(NAMES),
        "search": tab("#kernels input").input_value(),
        "span": round(tab.plot(TIMELINE, SPAN)),
    }


def test_back_forward_reload_and_a_link_each_give_the_same_view(show, instances):
    tab = show(instances)
    views = [state(tab)]
    for act in (
        lambda: tab("#kernel-table tbody tr").last.click(),
        lambda: tab("#kernel-table th:has-text('Kernel')").click(),
        lambda: tab("#kernels input").press_sequentially("gemm"),
        lambda: tab("#timeline button[data-key='+']").click(),
    ):
        act()
        views.append(state(tab))
        assert views[-1] != views[-2]
    address = tab.page.url
    for move, expected in ((tab.page.go_back, views[-2::-1]), (tab.page.go_forward, views[1:])):
        for view in expected:
            move()
            assert state(tab) == view
    tab.reload()
    assert state(tab) == views[-1]
    tab.page.goto("about:blank")
    tab.page.goto(address)
    expect(tab("html[data-ready]")).to_be_attached()
    assert state(tab) == views[-1]
    expect(tab("#kernel h2")).to_be_in_viewport()


def test_an_address_that_makes_no_sense_gives_the_first_view(show, instances):
    tab = show(instances)
    first = state(tab)
    tab.page.goto(
        f"{tab.page.url}#kernel=<img>&zoom=9_x&launch=7_-1&sort.kernel-table=-&rank=3&at=%22"
    )
    tab.reload()
    assert state(tab) == first


def test_the_theme_is_remembered(show, instances):
    tab = show(instances)
    tab("#theme").click()
    tab.reload()
    assert tab("html").evaluate("(root) => getComputedStyle(root).colorScheme") == "dark"


def test_a_link_opens_the_kernel_that_it_names_after_another_was_chosen(show, instances):
    tab = show(instances)
    tab.page.mouse.click(*tab.spot(TIMELINE, 1_100_000, 0))
    expect(tab("#kernel h2")).to_have_text("gemm<128>")
    tab("#kernel-table tbody tr").first.click()
    expect(tab("#kernel h2")).to_have_text("middle")
    tab("a:has-text('Go to its details')").click()
    expect(tab("#kernel h2")).to_have_text("gemm<128>")
    expect(tab("#kernel h2")).to_be_in_viewport()
    tab.page.go_back()
    expect(tab("#kernel h2")).to_have_text("middle")


def test_search_ignores_spaces_and_leads_to_the_instance(show, instances):
    tab = show(instances)
    for query, name in (
        ("gemm<float,64,128>", "gemm<64>"),
        ("gemm< float , 128 , 64 >", "gemm<128>"),
        ("(int)64, (int)128", "gemm<64>"),
    ):
        tab("#kernels input").fill(query)
        assert tab.texts(NAMES) == tab.texts("#kernel h2") == [name]
    tab("#kernels input").fill("900")  # a time is no name
    assert tab.texts(NAMES) == []


def test_a_long_table_folds_and_nothing_scrolls_inside_the_page(show, tmp_path):
    trace = TorchTrace()
    for number in range(40):
        trace.kernel(100 - number, f"kernel_{number}")
    tab = show(kp.load(trace.save(tmp_path / "trace.json")))
    assert len(tab.texts(NAMES)) == 12
    tab("#kernels input").fill("kernel_39")
    tab("#kernels input").fill("")
    assert tab.texts(NAMES)[-1] == "kernel_39"  # the chosen one is never folded away
    tab("button:has-text('Show all 40 rows')").click()
    tab.reload()
    assert len(tab.texts(NAMES)) == 40
    scrolls = """(all) => all.filter((it) => getComputedStyle(it).overflowY === "auto"
        && it.scrollHeight > it.clientHeight + 1).length"""
    assert tab("main *").evaluate_all(scrolls) == 0


_LABELS = """(() => {
  const { renderers } = view.model;
  const data = (type) => renderers.find((it) => it.glyph.type === type).data_source.data;
  const [bars, texts] = [data("Quad"), data("Text")];
  const pixels = (x) => Math.min(view.frame.x_scale.compute(x), view.frame.bbox.right);
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  return texts.text.map((text, i) => {
    const isOwn = (left, j) => left === texts.x[i] && bars.top[j] + 0.4 === texts.y[i];
    const bar = bars.left.findIndex(isOwn);
    const spare = pixels(bars.right[bar]) - pixels(texts.x[i]) - 4 - pen.measureText(text).width;
    return [spare, texts.ink[i], bars.fill_color[bar], bars.fill_alpha[bar]];
  });
})()"""


def contrast(ink, fill, alpha, card):
    """As WCAG defines it."""

    def luminance(rgb):
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in rgb]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    above, below = (json.loads(f"[{it[4:-1]}]") for it in (fill, card))
    seen = [(alpha * a + (1 - alpha) * b) / 255 for a, b in zip(above, below, strict=True)]
    dark, light = sorted([luminance(seen), luminance([it / 255 for it in bytes.fromhex(ink[1:])])])
    return (light + 0.05) / (dark + 0.05)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_labels_stay_inside_their_bars_and_readable_after_a_resize(show, data, scheme):
    tab = show(kp.load(data / "traces/kineto_recsys_rank0.json.gz"), scheme=scheme)
    card = tab("#timeline").evaluate("(it) => getComputedStyle(it).backgroundColor")
    for width in (1280, 700):
        tab.page.set_viewport_size({"width": width, "height": 800})
        tab.page.wait_for_timeout(600)
        labels = tab.plot(TIMELINE, _LABELS)
        assert len(labels) >= 4 and min(spare for spare, *_ in labels) >= 0
        assert min(contrast(*look, card) for _, *look in labels) >= 4.5


def test_the_flame_graph_and_a_sweep_keep_their_view_too(show, tmp_path):
    trace = TorchTrace()
    for name in ("forward", "loss"):
        with trace.function("train.py", 1, name):
            trace.kernel(100, f"of_{name}")
    tab = show(kp.load(trace.save(tmp_path / "trace.json")))
    tab("#flame-graph button:has-text('loss (')").click()
    tab.reload()
    assert tab.texts("#flame-graph .gpu") == ["of_loss"]
    tab.page.go_back()
    expect(tab("#flame-graph .gpu")).to_have_count(2)
    tab = show(kp.sweep({"it": lambda n, m: int}, {"n": [1, 2, 3], "m": [4, 5]}, max_seconds=0.01))
    tab("label:has-text('at m') select").select_option("5")
    tab.reload()
    assert tab("label:has-text('at m') select").input_value() == "5"
