// Operations per second against operations per byte of DRAM, under the device's ceilings.

/** Of the largest kernels. That of the chosen one is shown too. */
const MOST_CONCLUSIONS = 3;
const WORK = {
  FP32: ["circle", "blue"],
  FP64: ["triangle", "vermillion"],
  declared: ["diamond", "green"],
  tensor: ["square", "api"],
};

// The marker and the colour. The tensor cores have one for all their precisions.
const lookOf = (kind) => WORK[kind.split(" ").at(-1)];

function decades([low, high]) {
  const first = Math.ceil(Math.log10(low));
  return Array.from(
    { length: Math.floor(Math.log10(high)) - first + 1 },
    (_, i) => 10 ** (first + i),
  );
}

function roofline({ bandwidth, peaks, points }, choose, place) {
  const ridges = bandwidth ? Object.values(peaks).map((peak) => peak / bandwidth) : [];
  const [least, most] = extremes([...points.map((point) => point.intensity), ...ridges]);
  const across = [least / 8, most * 20];
  const heights = [...points.map((point) => point.flops), ...Object.values(peaks)];
  const [lowest, highest] = extremes(bandwidth ? [...heights, bandwidth * across[0] * 2] : heights);
  const up = [lowest / 4, highest * 4];
  const plot = figure(
    bandwidth ? 380 : 220,
    { label: "FLOP per byte", log: true, range: across, ticks: decades(across) },
    { log: true, range: up, ticks: decades(up), format: (tick) => rate(tick, "FLOP") },
  );
  const label = (x, y, text, fill, options) =>
    plot.text({ x: [x], y: [y], text: [text], ...textStyle(fill), ...options });
  for (const [kind, peak] of Object.entries(peaks)) {
    const fill = colour(lookOf(kind)[1]);
    const x = [bandwidth ? peak / bandwidth : across[0], across[1]];
    plot.line({
      x,
      y: [peak, peak],
      line_color: fill,
      line_width: 2,
      line_dash: kind === "FP64" ? [6, 4] : [],
    });
    label(across[1], peak, `${kind} ${rate(peak, "FLOP")}`, fill, {
      text_align: "right",
      y_offset: -4,
    });
  }
  if (bandwidth) {
    const x = [across[0], ridges.length ? Math.max(...ridges) : across[1]];
    plot.line({ x, y: x.map((at) => at * bandwidth), line_color: colour("muted"), line_width: 2 });
    const from = Math.max(across[0], up[0] / bandwidth) * 1.5;
    // Roughly the slope on the screen: the axes' labels take some of each side.
    const span = ([low, high]) => Math.log(high / low);
    const angle = Math.atan2(325 / span(up), (place.clientWidth - 115) / span(across));
    label(from, from * bandwidth, `DRAM ${rate(bandwidth, "B")}`, colour("muted"), {
      angle,
      y_offset: -6,
    });
  }
  const marks = points.map(({ intensity: x, flops: y, kind }) => ({
    x,
    y,
    marker: lookOf(kind)[0],
    fill: colour(lookOf(kind)[1]),
  }));
  const where = { x: field("x"), y: field("y") };
  const chosen = sourceOf(
    marks.filter((_, i) => points[i].kernel === chosenKernel),
    ["x", "y"],
  );
  plot.scatter({
    ...where,
    source: chosen,
    size: 21,
    fill_color: null,
    line_color: colour("text"),
    line_width: 1.5,
  });
  const dots = plot.scatter({
    ...where,
    source: sourceOf(marks),
    marker: field("marker"),
    size: 12,
    fill_color: field("fill"),
    line_color: colour("card"),
  });
  tooltip(plot, [dots], (i) => {
    const { name, launch, kind, flops, intensity, share } = points[i];
    return [
      shortened(name, 120),
      launch === null ? kind : `${kind}, launch ${launch}`,
      `${rate(flops, "FLOP")} at ${significant(intensity)} FLOP/B`,
      share && `${significant(100 * share)}% of its roof`,
    ];
  });
  onTap(plot, dots, (i) => points[i].kernel === null || choose(points[i].kernel));
  return plot;
}

function startRooflines(data) {
  const choose = (index) => chooseKernel(index, find("#roofline"));
  const conclude = () => {
    const sentences = findAll("#roofline .conclusion");
    const isChosen = (it) => it.dataset.ofKernel === `${chosenKernel}`;
    sentences.forEach((it, i) => (it.hidden = i >= MOST_CONCLUSIONS && !isChosen(it)));
  };
  onChoice.push(conclude);
  conclude();
  for (const holder of findAll("[data-roofline]")) {
    const place = find(".chart", holder);
    const redraw = () =>
      draw(place, () => roofline(data.rooflines[holder.dataset.roofline], choose, place));
    onChoice.push(redraw);
    redraw();
  }
}
