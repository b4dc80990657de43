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

const framesTo = (frame) => (frame ? [...framesTo(frame.parent), frame] : []);

/** Follows the names in the address for as long as the tree has them. */
function frameAt(root, path) {
  try {
    return JSON.parse(path ?? "[]").reduce((frame, name) => frame.children.get(name) ?? frame, root);
  } catch {
    return root;
  }
}

function startFlame(data) {
  const [graph, choice] = [find("#flame-graph"), find("#flame-choice")];
  const [search, libraries] = [find("#flame [type=search]"), find("#flame [type=checkbox]")];
  const share = (ns) => `${duration(ns)}, ${((100 * ns) / flame.total).toFixed(1)}%`;
  const matches = (frame) => frame.parent && words.length && hasWords(frame.name, words);
  /** A frame inside another that matches is not counted again. */
  const matched = (frame) =>
    matches(frame) ? frame.ns : [...frame.children.values()].reduce((ns, it) => ns + matched(it), 0);
  let flame, root, chosen, words;

  function bar(frame, depth, left, width) {
    const title = `${frame.name}: ${share(frame.ns)}`;
    const made = element("button", { type: "button", className: frame.kind, title }, frame.name);
    made.classList.toggle("matches", Boolean(matches(frame)));
    made.style.cssText = `top: ${depth * FLAME_ROW}px; left: ${100 * left}%; width: ${100 * width}%`;
    made.tabIndex = width > 0.02 ? 0 : -1;
    made.onmouseenter = made.onfocus = () => (choice.textContent = title);
    made.onclick = () => {
      go({ frame: depth ? JSON.stringify(framesTo(frame).slice(1).map((it) => it.name)) : null });
      graph.children[depth].focus({ preventScroll: true });
    };
    return made;
  }

  function show() {
    const above = framesTo(chosen).slice(0, -1);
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
    graph.classList.toggle("searching", words.length > 0);
    find("#flame [data-counts]").value = words.length ? `matches ${share(matched(root))}` : "";
  }

  const kinds = new Set(data.flame.nodes.map(([, kind]) => kind));
  find("#flame-libraries").hidden = !(kinds.has("library") && kinds.has("program"));
  libraries.onchange = () => go({ libraries: libraries.checked ? 1 : null, frame: null });
  search.oninput = () => go({ "find.flame": search.value }, "find.flame");
  watch(["rank", "libraries", "frame", "find.flame"], (rank, withLibraries, path, query) => {
    flame = (data.ranks.find((it) => it.name === rank) ?? data).flame ?? { total: 1, nodes: [] };
    libraries.checked = Boolean(withLibraries) || !kinds.has("program");
    if (search.value !== (query ?? "")) search.value = query ?? "";
    words = searchWords(query);
    root = flameTree(flame, libraries.checked);
    chosen = frameAt(root, path);
    show();
    if (!flame.nodes.length) graph.replaceChildren();
  });
}
