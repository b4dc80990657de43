// The flame graph. A click zooms to a frame, and a search marks frames and adds up their time.

const FLAME_ROW = 20;
/** A frame that is narrower than this share of the view is not drawn. */
const NARROWEST_FRAME = 0.001;

/** Without the libraries' frames, their children move up and join those of the same name. */
function flameTree({ total, nodes }, withLibraries) {
  const frame = (name, kind, parent) => ({ name, kind, parent, ns: 0, children: new Map() });
  const root = Object.assign(frame("all", "library", null), { ns: total });
  const made = [];
  for (const [name, kind, index, ns] of nodes) {
    const parent = made[index] ?? root;
    if (kind === "library" && !withLibraries) {
      made.push(parent);
      continue;
    }
    if (!parent.children.has(name)) parent.children.set(name, frame(name, kind, parent));
    made.push(parent.children.get(name));
    made.at(-1).ns += ns;
  }
  return root;
}

function startFlame(flame) {
  const [graph, choice] = [find("#flame-graph"), find("#flame-choice")];
  const [search, libraries] = [find("#flame [type=search]"), find("#flame [type=checkbox]")];
  const share = (ns) => `${duration(ns)}, ${((100 * ns) / flame.total).toFixed(1)}%`;
  const words = () => search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = (frame) =>
    frame.parent && words().length && words().every((it) => frame.name.toLowerCase().includes(it));
  /** A frame inside another that matches is not counted again. */
  const matched = (frame) =>
    matches(frame) ? frame.ns : [...frame.children.values()].reduce((ns, it) => ns + matched(it), 0);
  let root, chosen;

  function bar(frame, depth, left, width) {
    const title = `${frame.name}: ${share(frame.ns)}`;
    const made = element("button", { type: "button", className: frame.kind, title }, frame.name);
    made.classList.toggle("matches", Boolean(matches(frame)));
    made.style.cssText = `top: ${depth * FLAME_ROW}px; left: ${100 * left}%; width: ${100 * width}%`;
    made.tabIndex = width > 0.02 ? 0 : -1;
    made.onmouseenter = made.onfocus = () => (choice.textContent = title);
    made.onclick = () => {
      chosen = frame;
      show()[depth].focus({ preventScroll: true });
    };
    return made;
  }

  function show() {
    const above = [];
    for (let frame = chosen.parent; frame; frame = frame.parent) above.unshift(frame);
    const bars = above.map((frame, depth) => bar(frame, depth, 0, 1));
    let deepest = 0;
    (function add(frame, depth, left) {
      bars.push(bar(frame, depth, left, frame.ns / chosen.ns));
      deepest = Math.max(deepest, depth);
      for (const child of [...frame.children.values()].sort((a, b) => b.ns - a.ns)) {
        if (child.ns >= NARROWEST_FRAME * chosen.ns) add(child, depth + 1, left);
        left += child.ns / chosen.ns;
      }
    })(chosen, above.length, 0);
    graph.replaceChildren(...bars);
    graph.style.height = `${(deepest + 1) * FLAME_ROW}px`;
    graph.classList.toggle("searching", words().length > 0);
    find("#flame [data-counts]").value = words().length ? `matches ${share(matched(root))}` : "";
    return bars;
  }

  function restart() {
    root = chosen = flameTree(flame, libraries.checked);
    show();
  }

  const kinds = new Set(flame.nodes.map(([, kind]) => kind));
  find("#flame-libraries").hidden = !(kinds.has("library") && kinds.has("program"));
  libraries.checked = !kinds.has("program");
  libraries.onchange = restart;
  search.oninput = show;
  restart();
}
