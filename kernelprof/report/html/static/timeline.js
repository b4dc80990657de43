// The timeline's chart: what is in view, and how the reader moves it.

const LANE_PIXELS = 20;
const NARROWEST_NS = 20;
/** A zoom that rests for so long is an entry of Back. */
const GESTURE_MS = 700;
const KINDS = { kernel: "Kernels", copy: "Copies", region: "Regions", api: "API calls" };

function padded([from, to], share = 0.01) {
  const margin = Math.max((to - from) * share, NARROWEST_NS);
  return [from - margin, to + margin];
}

const extentOf = (lanes) =>
  extremes(
    lanes.flatMap((lane) => [
      lane.start[0],
      lane.start.reduce((end, start, i) => Math.max(end, start + lane.length[i]), 0),
    ]),
  );

const fields = (...names) => Object.fromEntries(names.map((name) => [name, field(name)]));

class Timeline {
  constructor(data) {
    Object.assign(this, data, { place: find("#timeline-chart"), gesture: 0, movedAt: 0 });
    for (const lane of this.lanes) {
      let time = 0;
      lane.start = lane.step.map((step) => (time += step));
    }
    this.pauses = pausesOf(this.windows);
    this.whole = padded(extentOf(this.lanes));
    // It opens on the GPU's work, which start-up on the host can dwarf.
    const onGpu = this.lanes.filter((lane) => lane.kind === "kernel");
    this.view = this.opening = onGpu.length ? padded(extentOf(onGpu)) : this.whole;
  }

  showRank(rank) {
    const own = this.lanes.filter((lane) => lane.rank === rank);
    this.rank = own.length ? rank : null;
    this.shown = own.length ? own : this.lanes;
    this.labels = layOut(this.shown, this.lanes.some((it) => it.process !== this.lanes[0].process));
    this.slotPixels = Math.max(2, Math.ceil(this.shown.length / 12)); // keeps the bars few
    draw(this.place, () => this.figure());
  }

  figure() {
    const rows = this.labels.length;
    const range = (this.range = new Bokeh.Range1d({
      start: this.view[0],
      end: this.view[1],
      bounds: this.whole,
      min_interval: NARROWEST_NS,
    }));
    const tick = (ns, ticks) => {
      const unit = Math.min(3, Math.floor(Math.log10(Math.max(1, ...ticks)) / 3));
      return `${significant(ns / 1000 ** unit, 15)} ${["ns", "µs", "ms", "s"][unit]}`;
    };
    const isNarrow = this.place.clientWidth < 600;
    const label = (row) => {
      const text = this.labels[row].text ?? "";
      return isNarrow ? text.replace(/, thread.*/, "").replace(", stream ", ":") : text;
    };
    const plot = (this.plot = figure(
      rows * LANE_PIXELS + 40,
      { range, format: tick },
      { range: [rows - 0.4, -0.6], ticks: [...this.labels.keys()], format: label, grid: false },
      { x_axis_location: "above" },
    ));
    this.fills = Object.fromEntries(
      [...Object.keys(KINDS), "chosen", "card", "text"].map((name) => [name, colour(name)]),
    );
    this.sources = Object.fromEntries(
      Object.entries(this.columns()).map(([name, data]) => [name, new Bokeh.ColumnDataSource({ data })]),
    );
    const edges = fields("left", "right", "top", "bottom");
    const quads = plot.quad({
      source: this.sources.bars,
      ...edges,
      ...fields("fill_color", "fill_alpha", "line_alpha"),
      line_color: this.fills.card,
    });
    plot.quad({
      source: this.sources.pauses,
      ...edges,
      fill_color: colour("track"),
      hatch_pattern: "/",
      hatch_color: colour("idle"),
      line_color: colour("muted"),
    });
    const placing = { text_baseline: "middle", x_offset: LABEL_MARGIN };
    plot.text({ source: this.sources.texts, ...fields("x", "y", "text"), ...textStyle(field("ink")), ...placing });
    const ink = { line_color: this.fills.text, line_width: 1.5 };
    plot.quad({ source: this.sources.marks, ...edges, ...ink, fill_color: null });
    plot.segment({ source: this.sources.links, ...fields("x0", "y0", "x1", "y1"), ...ink });
    this.labels.forEach(({ heading }, y) => {
      if (!heading) return;
      const style = { ...textStyle(colour("text")), ...placing, text_font_style: "bold" };
      plot.add_layout(
        new Bokeh.BoxAnnotation({
          top: y - 0.4,
          bottom: y + 0.4,
          fill_color: colour("track"),
          fill_alpha: 1,
          line_color: null,
        }),
      );
      plot.add_layout(
        new Bokeh.Label({ x: 0, x_units: "screen", y, text: plain(heading), ...style }),
      );
    });
    tooltip(plot, [quads], (i) => (this.bars[i] ? describeBar(this, this.bars[i]) : [" "]), {
      limit: 1,
      point_policy: "follow_mouse",
    });
    onTap(plot, quads, (i) => this.choose(this.bars[i]));
    this.wheel = new Bokeh.WheelZoomTool({
      dimensions: "width",
      modifiers: { ctrl: true },
      maintain_focus: false,
      speed: 1 / 400,
    });
    const box = new Bokeh.BoxZoomTool({ dimensions: "width" });
    plot.add_tools(this.wheel, box);
    plot.toolbar.setv({ active_scroll: this.wheel, active_drag: box });
    range.change.connect(() => range === this.range && this.noteMove());
    plot.properties.inner_width.change.connect(() => this.refreshSoon());
    this.refresh();
    return plot;
  }

  /** The columns of all that is drawn, for the stretch in view. */
  columns() {
    const [from, to] = this.view;
    const measured = this.plot.properties.inner_width;
    const width = measured.is_unset ? 0 : this.plot.inner_width;
    const pixel = (to - from) / (width || Math.max(this.place.clientWidth - 250, 50));
    const slot = this.slotPixels * pixel;
    // Far outside the view, a canvas's coordinates lose their precision.
    const inView = (time) => Math.min(Math.max(time, from - slot), to + slot);
    const box = (start, end, first, last = first) => ({
      left: inView(start),
      right: inView(end),
      top: first - 0.4,
      bottom: last + 0.4,
    });
    const texts = [];
    const label = (text, { left, right, top }, ink) => {
      const x = Math.max(left, from);
      text = fitted(text, (Math.min(right, to) - x) / pixel - 2 * LABEL_MARGIN);
      if (text) texts.push({ x, y: top + 0.4, text, ink: ink() });
    };
    this.bars = barsIn(this.shown, from, to, slot);
    const bars = this.bars.map((bar) => {
      const start = bar.place === null ? bar.start : bar.place * slot;
      const end = bar.place === null ? bar.end : start + slot;
      const { kind, kernel, text } = this.names[bar.name];
      const fill_color = this.fills[kernel !== null && kernel === chosenKernel ? "chosen" : kind];
      const fill_alpha = Math.min(1, 0.35 + (0.65 * bar.busy) / (end - start));
      const edges = box(start, end, bar.lane.y);
      const isWide = end - start > 3 * slot;
      const ink = () => inkOn(fill_color, fill_alpha, this.fills.card);
      if (isWide) label(bar.count > 1 ? `${number(bar.count)} merged` : text, edges, ink);
      return { ...edges, fill_color, fill_alpha, line_alpha: Number(bar.count === 1 && isWide) };
    });
    const pauses = this.pauses.flatMap((pause) => {
      const own = this.shown.filter((lane) => lane.process === pause.process);
      if (!own.length || pause.to < from || pause.from > to) return [];
      const edges = box(pause.from, pause.to, own[0].y, own.at(-1).y);
      label(`not recorded, until window ${pause.number}`, edges, () => this.fills.text);
      return [edges];
    });
    const [marks, links] = this.marksOfChoice(box, inView);
    const edges = ["left", "right", "top", "bottom"];
    return {
      bars: columnsOf(bars, [...edges, "fill_color", "fill_alpha", "line_alpha"]),
      pauses: columnsOf(pauses, edges),
      texts: columnsOf(texts, ["x", "y", "text", "ink"]),
      marks: columnsOf(marks, edges),
      links: columnsOf(links, ["x0", "y0", "x1", "y1"]),
    };
  }

  /** Frames the chosen bar and its API call, and joins them through the regions open at the call. */
  marksOfChoice(box, inView) {
    const [lane, item] = this.choice ?? [];
    if (!this.shown.includes(lane)) return [[], []];
    const start = lane.start[item];
    const marks = [box(start, start + lane.length[item], lane.y)];
    const { call } = lane.count[item] > 1 ? {} : askerOf(this, lane, item);
    const isCallers = (it) => it.kind === "api" && it.process === lane.process && it.thread === call.thread;
    const caller = call && this.shown.find(isCallers);
    if (!caller) return [marks, []];
    marks.push(box(call.start, call.start + call.length, caller.y));
    const [called, began, below] = [inView(call.start), inView(start), lane.y + 0.5];
    const links = [
      { x0: called, y0: caller.y - 0.4, x1: called, y1: below },
      { x0: called, y0: below, x1: began, y1: below },
    ];
    return [marks, links];
  }

  refresh() {
    const [from, to] = this.view;
    this.sources.bars.selected.clear();
    for (const [name, data] of Object.entries(this.columns())) this.sources[name].data = data;
    const count = this.bars.reduce((sum, bar) => sum + bar.count, 0);
    find("#timeline-view").value = `${duration(to - from)} in view, with ${number(count)} intervals`;
    const command = find("#stretch-command");
    if (!command) return;
    const seconds = (ns) => `${Math.max(Math.round(ns + this.offset), 0) / 1e9}`;
    const [, rank] = this.rank?.match(/^rank (\d+)$/) ?? [];
    const stretch = `--start ${seconds(from)} --end ${seconds(to)}`;
    command.textContent = `${command.dataset.command}${rank ? ` --rank ${rank}` : ""} ${stretch} -o stretch.html --force`;
  }

  refreshSoon() {
    cancelAnimationFrame(this.pending);
    this.pending = requestAnimationFrame(() => this.refresh());
  }

  /** The reader has dragged or scrolled. */
  noteMove() {
    const { start, end } = this.range;
    if (start === this.view[0] && end === this.view[1]) return;
    if (performance.now() - this.movedAt > GESTURE_MS) this.gesture++;
    this.movedAt = performance.now();
    this.zoomTo([start, end], `zoom ${this.gesture}`);
  }

  zoomTo(stretch, gesture) {
    go({ zoom: stretch.map(Math.round).join("_") }, gesture);
  }

  showZoom(zoom) {
    const [from, to] = zoom?.split("_").map(Number) ?? [];
    const stretch = [Math.max(from, this.whole[0]), Math.min(to, this.whole[1])];
    const [start, end] = (this.view = stretch[0] < stretch[1] ? stretch : this.opening);
    if (!this.range) return;
    this.range.setv({ start, end });
    this.refreshSoon();
  }

  /** A click on an API call chooses the work that it asked for. */
  choose(bar) {
    const asked = bar.lane.kind === "api" && bar.count === 1 && workOf(this, bar.lane, bar.item);
    const [lane, item] = asked || [bar.lane, bar.item];
    const { kernel } = this.names[lane.name[item]];
    go({ launch: `${this.lanes.indexOf(lane)}_${item}`, ...(kernel !== null && { kernel: kernelName(kernel) }) });
  }

  showLaunch(launch) {
    const [index, item] = launch?.split("_").map(Number) ?? [];
    const lane = this.lanes[index]?.start[item] === undefined ? null : this.lanes[index];
    this.choice = [lane, item];
    showChoice(this, lane, item, (...stretch) => this.zoomTo(padded(stretch, 0.15)));
    this.refreshSoon();
  }

  /** Returns whether the key is one of its own. */
  press(key, isHeld) {
    const moves = {
      "+": [0, 0.5],
      "=": [0, 0.5],
      "-": [0, 2],
      ArrowLeft: [-0.25, 1],
      ArrowRight: [0.25, 1],
      0: [0, Infinity],
    };
    if (!Object.hasOwn(moves, key)) return false;
    const [[shift, zoom], [first, last], [from, to]] = [moves[key], this.whole, this.view];
    const span = Math.min(Math.max((to - from) * zoom, NARROWEST_NS), last - first);
    const start = Math.max(Math.min((from + to) / 2 + shift * span - span / 2, last - span), first);
    this.zoomTo([start, start + span], isHeld ? `held ${key}` : null);
    return true;
  }
}

function startTimeline(data) {
  const timeline = new Timeline(data.timeline);
  const { place, names, lanes } = timeline;
  const present = new Set(
    lanes.flatMap((lane) => [...new Set(lane.name)].map((name) => names[name].kind)),
  );
  const keys = Object.entries({ chosen: "The chosen kernel", ...KINDS });
  for (const [kind, text] of keys.filter(([kind]) =>
    present.has(kind === "chosen" ? "kernel" : kind),
  )) {
    find("#timeline-legend").append(
      element("span", {}, element("i", { className: `key ${kind}` }), text),
    );
  }
  if (timeline.pauses.length)
    find("#timeline-legend").append(element("span", {}, element("i", { className: "key idle" }), "Between windows"));
  watch(["zoom"], (zoom) => timeline.showZoom(zoom));
  watch(["rank"], (rank) => timeline.showRank(rank));
  watch(["launch"], (launch) => timeline.showLaunch(launch));
  onChoice.push(() => timeline.refreshSoon());
  place.addEventListener("keydown", (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.altKey && timeline.press(event.key, event.repeat))
      event.preventDefault();
  });
  // The wheel scrolls the page, until the timeline has been clicked.
  place.addEventListener("pointerdown", () => place.focus({ preventScroll: true }));
  place.addEventListener("focusin", () => (timeline.wheel.modifiers = {}));
  place.addEventListener("focusout", () => (timeline.wheel.modifiers = { ctrl: true }));
  for (const button of findAll("#timeline [data-key]"))
    button.onclick = () => timeline.press(button.dataset.key);
}
