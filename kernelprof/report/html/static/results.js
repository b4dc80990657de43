// The charts of a comparison and of a sweep.

const VERDICTS = {
  faster: ["inverted_triangle", "blue"],
  slower: ["triangle", "vermillion"],
  same: ["circle", "muted"],
  unsure: ["diamond", "muted"],
};
const SERIES = [
  ["circle", "●", "blue"],
  ["triangle", "▲", "vermillion"],
  ["square", "■", "green"],
  ["diamond", "◆", "api"],
  ["inverted_triangle", "▼", "copy"],
  ["star", "★", "text"],
];

function ratios(changes, place) {
  const [low, high] = extremes([0.95, 1.05, ...changes.map((change) => change.ratio)]);
  const range = [low / (high / low) ** 0.25, high * (high / low) ** 0.25];
  const steps =
    high / low < 1.6
      ? Array.from({ length: 25 }, (_, i) => 0.5 + i * 0.05)
      : [0.1, 0.2, 0.5, 0.75, 1, 1.5, 2, 5, 10];
  const room = Math.min(60, Math.floor(place.clientWidth / 18));
  const plot = figure(
    changes.length * 22 + 64,
    {
      label: "← faster     after over before     slower →",
      log: true,
      range,
      ticks: high / low > 50 ? decades(range) : steps,
      format: (tick) => `${significant(tick)} ×`,
    },
    {
      range: [changes.length - 0.4, -0.6],
      ticks: [...changes.keys()],
      format: (i) => shortened(changes[i].name, room),
    },
  );
  plot.line({ x: [1, 1], y: [-1, changes.length], line_color: colour("muted") });
  const clamped = (ratio) => Math.min(Math.max(ratio, range[0]), range[1]);
  const source = sourceOf(
    changes.map(({ ratio, ci_low, ci_high, verdict }, y) => {
      const [marker, fill] = VERDICTS[verdict];
      return {
        y,
        ratio,
        low: clamped(ci_low ?? ratio),
        high: clamped(ci_high ?? ratio),
        marker,
        fill: colour(fill),
      };
    }),
  );
  plot.segment({
    source,
    x0: field("low"),
    x1: field("high"),
    y0: field("y"),
    y1: field("y"),
    line_color: field("fill"),
    line_width: 2,
  });
  const dots = plot.scatter({
    source,
    x: field("ratio"),
    y: field("y"),
    marker: field("marker"),
    size: 11,
    fill_color: field("fill"),
    line_color: null,
  });
  tooltip(plot, [dots], (i) => {
    const { name, verdict, said, before_ns, after_ns } = changes[i];
    return [
      shortened(name, 300),
      `${verdict}: ${said}`,
      `${duration(before_ns)} → ${duration(after_ns)}`,
    ];
  });
  return plot;
}

/** The lines of `rows` over one axis. */
function sweepLines(rows, axis, labelOf, [key, unit], series) {
  const [least, most] = extremes(axis.numbers ?? [0]);
  const places = axis.numbers ?? [...axis.labels.keys()];
  const format = unit ? (value, digits) => rate(value, unit, digits) : duration;
  const measured = rows.filter((row) => row[key] > 0);
  const [low, high] = extremes(measured.map((row) => row[key]));
  const log = high > 30 * low;
  const plot = figure(
    340,
    {
      label: axis.name,
      log: least > 0 && most >= 8 * least,
      ticks: places,
      format: (tick) => shortened(axis.labels[places.indexOf(tick)], 24),
    },
    {
      label: unit ? "rate" : "time a call",
      log,
      range: log || !measured.length ? null : [0, high * 1.15],
      format: (tick) => format(tick, 9),
    },
  );
  series.forEach((name, index) => {
    const [marker, , fill] = SERIES[index % SERIES.length];
    const own = measured
      .filter((row) => row.implementation === name)
      .map((row) => {
        const bounds = (row.ci_ns ?? [row.median_ns, row.median_ns]).map((ns) =>
          unit ? (row[key] * row.median_ns) / ns : ns,
        );
        return {
          x: places[axis.labels.indexOf(labelOf(row))],
          y: row[key],
          y0: bounds[0],
          y1: bounds[1],
          label: labelOf(row),
        };
      })
      .sort((a, b) => a.x - b.x);
    const shared = { source: sourceOf(own, ["x", "y", "y0", "y1"]), line_color: colour(fill) };
    const where = { x: field("x"), y: field("y") };
    plot.line({
      ...shared,
      ...where,
      line_width: 2,
      line_dash: index < SERIES.length ? [] : [6, 4],
    });
    plot.segment({ ...shared, x0: field("x"), x1: field("x"), y0: field("y0"), y1: field("y1") });
    const dots = plot.scatter({ ...shared, ...where, marker, size: 9, fill_color: colour(fill) });
    tooltip(plot, [dots], (i) => [name, `${axis.name} = ${own[i].label}`, format(own[i].y, 4)]);
  });
  return plot;
}

function startSweep({ axes, rows }) {
  const series = [...new Set(rows.map((row) => row.implementation))];
  series.forEach((name, index) => {
    const [, mark, fill] = SERIES[index % SERIES.length];
    const key = element("span", { className: "mark", style: `color: var(--${fill})` }, mark);
    find("#sweep-legend").append(
      element("span", {}, key, shortened(name, 80), index < SERIES.length ? "" : " (dashed)"),
    );
  });
  const measures = Object.entries({
    time: ["median_ns"],
    "memory rate": ["bytes_per_second", "B"],
    "arithmetic rate": ["flops_per_second", "FLOP"],
  }).filter(([, [key]]) => rows.some((row) => row[key] !== null));
  const controls = [];
  const control = (key, label, choices, usual = 0) => {
    const select = element(
      "select",
      { autocomplete: "off", onchange: () => go({ [key]: choices[select.selectedIndex] }) },
      ...choices.map((text) => element("option", {}, shortened(text, 40))),
    );
    find("#sweep-controls").append(
      element("label", { hidden: choices.length < 2 }, `${label} `, select),
    );
    controls.push({ key, select, choices, usual });
    return select;
  };
  const sizes = axes.map((axis) => axis.labels.length);
  const names = axes.map((axis) => axis.name);
  const measure = control("show", "Show", measures.map(([name]) => name));
  const over = control("over", "over", names, sizes.indexOf(Math.max(...sizes)));
  const held = axes.map((axis) => control(`at.${axis.name}`, `at ${axis.name} =`, axis.labels));

  function show(...values) {
    controls.forEach(({ select, choices, usual }, i) => {
      select.selectedIndex = choices.includes(values[i]) ? choices.indexOf(values[i]) : usual;
    });
    const along = over.selectedIndex;
    held.forEach((select, i) => (select.parentElement.hidden = i === along || sizes[i] < 2));
    const chosen = rows.filter((row) =>
      axes.every((axis, i) => i === along || row.params[i] === axis.labels[held[i].selectedIndex]),
    );
    const axis = axes[along] ?? { name: "implementation", labels: series };
    const labelOf = (row) => (axes.length ? row.params[along] : row.implementation);
    draw(find("#sweep .chart"), () =>
      sweepLines(chosen, axis, labelOf, measures[measure.selectedIndex][1], series),
    );
  }
  watch(controls.map(({ key }) => key), show);
}
