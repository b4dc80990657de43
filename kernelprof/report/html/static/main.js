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

/** A browser may refuse a file its storage, and the theme then lasts as long as the page. */
function storedTheme(theme) {
  try {
    if (theme) localStorage.setItem("kernelprof-theme", theme);
    return localStorage.getItem("kernelprof-theme");
  } catch {
    return null;
  }
}

function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  if (storedTheme()) root.dataset.theme = storedTheme();
  dark.addEventListener("change", redrawAll);
  find("#theme").onclick = () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : dark.matches;
    storedTheme((root.dataset.theme = isDark ? "light" : "dark"));
    redrawAll();
  };
}

/** Labels are cut and tilted to fit a chart's width. */
function redrawOnResize() {
  let [width, pending] = [find("main").clientWidth, null];
  addEventListener("resize", () => {
    if (width === (width = find("main").clientWidth)) return;
    clearTimeout(pending);
    pending = setTimeout(redrawAll, 100);
  });
}

function startRanks(ranks) {
  const places = Object.keys(ranks[0].parts).flatMap((id) => document.getElementById(id) ?? []);
  const whole = places.map((place) => [...place.childNodes]);
  const [select, note] = [find("#rank"), find("#rank-note")];
  select.onchange = () => go({ rank: select.value, launch: null });
  watch(["rank"], (name) => {
    const rank = ranks.find((it) => it.name === name);
    select.value = find("b", note).textContent = rank?.name ?? "";
    note.hidden = !rank;
    places.forEach((place, i) => {
      if (rank) place.innerHTML = rank.parts[place.id]; // escaped by its template
      else place.replaceChildren(...whole[i]);
    });
    markChosenRows();
  });
}

function tellNotebookTheHeight() {
  const tell = () => parent.postMessage({ height: document.body.offsetHeight + 2 }, "*");
  new ResizeObserver(tell).observe(document.body);
  addEventListener("message", tell);
}

startTheme();
if (IN_NOTEBOOK) tellNotebookTheHeight();

// In a notebook's frame, a link to an id would load the notebook's own address.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  const { kernel } = link.dataset;
  goTo(link.getAttribute("href").slice(1), kernel && kernelName ? { kernel: kernelName(kernel) } : {});
});

const [data, library] = await Promise.all([unpack("data").then(JSON.parse), unpack("library")]);
if (library) {
  document.head.append(element("script", { textContent: library }));
  Bokeh.logger.set_level("warn");
}
startAddress();
startTables();
if (data.ranks?.length) startRanks(data.ranks);
if (data.kernels?.length) startKernels(data);
if (data.timeline) startTimeline(data);
if (data.flame) startFlame(data);
if (data.sweep) startSweep(data.sweep);
startRooflines(data);
for (const card of findAll("[data-benchmark]"))
  drawCharts(card, spreadCharts(data.benchmarks[card.dataset.benchmark]));
for (const place of findAll("#changes .chart")) draw(place, () => ratios(data.changes, place));
// The other watchers make tables, so this one comes last.
watchers.push(arrangeTables);
arrangeTables();
redrawOnResize();

await Promise.all([...drawn.values()].map(({ view }) => view));
scrollAsAddressed();
document.documentElement.dataset.ready = "";
