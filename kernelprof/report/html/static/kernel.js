// The chosen kernel: its view, its charts and its counters.

let chosenKernel = null;
const onChoice = [];
/** The address has a kernel's name, which outlives a new report of the same program. */
let kernelName;

function histogram({ histogram: { edges, counts, logarithmic }, median }) {
  const top = Math.max(...counts);
  const plot = figure(
    190,
    { label: "duration", log: logarithmic, format: durationTick, grid: false },
    {
      label: "count",
      range: [0, top * 1.08],
      format: (tick) => (Number.isInteger(tick) ? number(tick) : ""),
    },
  );
  const bars = plot.quad({
    left: edges.slice(0, -1),
    right: edges.slice(1),
    top: counts.map((count) => count && Math.max(count, top / 35)), // so that an outlier shows
    bottom: 0,
    fill_color: colour("kernel"),
    line_color: colour("card"),
    line_width: 0.5,
  });
  plot.line({
    x: [median, median],
    y: [0, top * 1.08],
    line_color: colour("text"),
    line_dash: [4, 3],
  });
  tooltip(plot, [bars], (i) => [
    number(counts[i]),
    `${duration(edges[i], 4)} to ${duration(edges[i + 1], 4)}`,
  ]);
  return plot;
}

function drift({ drift: { first, last, low, median, high }, histogram: { logarithmic } }) {
  const plot = figure(
    190,
    {
      label: "in order",
      format: (tick) => (tick > 0 && Number.isInteger(tick) ? number(tick) : ""),
      grid: false,
    },
    { log: logarithmic, format: durationTick },
  );
  const x = first.map((from, i) => (from + last[i]) / 2);
  if (last[0] > first[0])
    plot.varea({ x, y1: low, y2: high, fill_color: colour("kernel"), fill_alpha: 0.25 });
  const dots = plot.scatter({
    x,
    y: median,
    size: x.length < 50 ? 7 : 4,
    fill_color: colour("blue"),
    line_color: null,
  });
  tooltip(plot, [dots], (i) =>
    first[i] === last[i]
      ? [duration(median[i], 4), `number ${number(first[i])}`]
      : [
          `median ${duration(median[i], 4)}`,
          `${duration(low[i])} to ${duration(high[i])}`,
          `numbers ${number(first[i])} to ${number(last[i])}`,
        ],
  );
  return plot;
}

function occupancy({ x, y, at }, what, step) {
  const plot = figure(
    190,
    { label: what, ticks: Array.from({ length: 9 }, (_, i) => i * step), grid: false },
    { range: [-4, 106], ticks: [0, 25, 50, 75, 100], format: (tick) => `${tick}%` },
  );
  plot.step({ x, y, mode: "before", line_color: colour("kernel"), line_width: 2 });
  const targets = plot.scatter({ x, y, size: 12, fill_alpha: 0, line_color: null });
  plot.scatter({
    x: [at],
    y: [y[x.indexOf(at)]],
    size: 11,
    fill_color: colour("chosen"),
    line_color: colour("card"),
  });
  tooltip(plot, [targets], (i) => [`${significant(y[i])}%`, `${x[i]} ${what}`], { limit: 1 });
  return plot;
}

function drawCharts(within, makers) {
  for (const place of findAll("[data-chart]", within)) draw(place, makers[place.dataset.chart]);
}

const spreadCharts = (times) => ({ histogram: () => histogram(times), drift: () => drift(times) });

function listCounters({ name, value, median }, glossary) {
  const body = find("#counter-table tbody");
  if (body.rows.length) return;
  const figureCell = (figure) => {
    const cell = element("td", { className: "figure", title: figure ?? "" }, number(figure));
    cell.dataset.value = figure ?? "";
    return cell;
  };
  name.forEach((entry, i) => {
    const [metric, unit, description] = glossary.entries[entry];
    const figures = (median ? [value[i], median[i]] : [value[i]]).map(figureCell);
    const texts = [unit, description].map((text) => element("td", {}, text));
    body.append(
      element("tr", {}, element("td", {}, element("code", {}, metric)), ...figures, ...texts),
    );
  });
  find("#no-cupti").hidden = glossary.complete;
}

function markChosenRows() {
  for (const row of findAll("tr[data-kernel]"))
    row.ariaCurrent = row.dataset.kernel === `${chosenKernel}` ? "true" : null;
}

function showKernel(data, index) {
  if (index === chosenKernel) return;
  chosenKernel = index;
  const [view, place] = [data.kernels[index], find("#kernel")];
  place.innerHTML = view.html; // escaped by its template
  drawCharts(place, {
    ...spreadCharts(view.times),
    threads: () => occupancy(view.occupancy.threads, "threads per block", 128),
    registers: () => occupancy(view.occupancy.registers, "registers per thread", 32),
  });
  find("#counters summary")?.addEventListener("click", (event) => {
    event.preventDefault();
    go({ counters: address.has("counters") ? null : 1 });
  });
  markChosenRows();
  for (const listener of onChoice) listener();
}

/** Chooses a kernel while `anchor` stays under the pointer, though the view changes its height. */
function chooseKernel(index, anchor, gesture = null) {
  const { top } = anchor.getBoundingClientRect();
  go({ kernel: kernelName(index) }, gesture);
  scrollBy(0, anchor.getBoundingClientRect().top - top);
}

function startKernels(data) {
  kernelName = (index) => data.kernels[index].name;
  document.addEventListener("click", ({ target }) => {
    const row = target.closest("tr[data-kernel]");
    if (row) chooseKernel(row.dataset.kernel, row);
  });
  document.addEventListener("keydown", (event) => {
    if (!event.target.matches("tr[data-kernel]")) return;
    const opens = event.key === "Enter" || event.key === " ";
    const row = opens ? event.target : neighbour(event.target, event.key);
    if (!row) return;
    event.preventDefault();
    if (opens) return goTo("kernel", { kernel: kernelName(row.dataset.kernel) });
    chooseKernel(row.dataset.kernel, row, "arrows");
    makeTabStop(row);
    row.focus();
  });
  watch(["kernel", "counters"], (name, isOpen) => {
    showKernel(data, Math.max(data.kernels.findIndex((it) => it.name === name), 0));
    const counters = find("#counters");
    if (counters && isOpen) listCounters(data.kernels[chosenKernel].counters, data.glossary);
    if (counters) counters.open = Boolean(isOpen);
  });
}
