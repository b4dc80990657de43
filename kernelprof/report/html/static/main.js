// Unpacks the page's data and BokehJS, and starts whatever the page has.

async function unpack(id) {
  const binary = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return (
    binary &&
    new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).text()
  );
}

function goTo(selector) {
  const section = find(selector);
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  // scrollIntoView would also move a notebook around the frame.
  scrollBy(0, section.getBoundingClientRect().top - find("header").offsetHeight - 10);
}

function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  dark.addEventListener("change", redrawAll);
  find("#theme").onclick = () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : dark.matches;
    root.dataset.theme = isDark ? "light" : "dark";
    redrawAll();
  };
}

function tellNotebookTheHeight() {
  const tell = () => parent.postMessage({ height: document.body.offsetHeight + 2 }, "*");
  new ResizeObserver(tell).observe(document.body);
  addEventListener("message", tell);
}

startTables();
startTheme();
if (find(".in-notebook")) tellNotebookTheHeight();

const [data, library] = await Promise.all([unpack("data").then(JSON.parse), unpack("library")]);
if (library) {
  document.head.append(element("script", { textContent: library }));
  Bokeh.logger.set_level("warn");
}
if (data.kernels?.length) startKernels(data);
if (data.timeline) startTimeline(data);
if (data.flame) startFlame(data.flame);
if (data.sweep) startSweep(data.sweep);
startRooflines(data);
for (const card of findAll("[data-benchmark]"))
  drawCharts(card, spreadCharts(data.benchmarks[card.dataset.benchmark]));
for (const place of findAll("#changes .chart")) draw(place, () => ratios(data.changes, place));

// In a notebook's frame, a link to an id would load the notebook's own address.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  goTo(link.getAttribute("href"));
});

await Promise.all([...drawn.values()].map(({ view }) => view));
document.documentElement.dataset.ready = "";
