// Sorting, searching and unfolding tables. Controls listen on the document, so later ones work too.

/** A longer table shows its first rows, and a button for the rest. */
const FOLDED_ROWS = 12;
const firstOrder = new WeakMap();
const arranged = new WeakMap();

/** Compilers differ in the spaces, and the casts, that they write among template arguments. */
const squeezed = (text) =>
  text
    .toLowerCase()
    .replace(/\([\w: ]+\)(?=-?\d)/g, "")
    .replace(/\s*([<>,*&()[\]])\s*/g, "$1");

const searchWords = (query) =>
  squeezed(query ?? "")
    .split(/\s+/)
    .filter(Boolean);

function hasWords(text, words) {
  const solid = squeezed(text).replace(/\s+/g, "");
  return words.every((word) => solid.includes(word));
}

function rowMatches(row, words) {
  const cells = findAll("td:not(.figure), td.searched", row).map((cell) => cell.textContent);
  return hasWords([...cells, row.dataset.search ?? ""].join("|"), words);
}

/** `sort` is a column's heading, after a minus if it descends. */
function sortedRows(table, sort) {
  const [body] = table.tBodies;
  if (firstOrder.get(table)?.length !== body.rows.length) firstOrder.set(table, [...body.rows]);
  const descending = sort?.startsWith("-");
  const headers = [...table.tHead.rows[0].cells];
  const header = headers.find((it) => sort === `${descending ? "-" : ""}${it.textContent}`);
  for (const it of headers) it.ariaSort = it !== header ? null : descending ? "descending" : "ascending";
  if (!header) return firstOrder.get(table);
  const keyed = firstOrder.get(table).map((row) => {
    const cell = row.cells[header.cellIndex];
    return [cell.dataset.value ?? cell.textContent.trim(), row];
  });
  const collator = new Intl.Collator("en", { numeric: true });
  keyed.sort(([a], [b]) => {
    if (!a || !b) return !a - !b; // what was not measured comes last either way
    const order = Number.isNaN(a - b) ? collator.compare(a, b) : a - b;
    return descending ? -order : order;
  });
  return keyed.map(([, row]) => row);
}

function fold(table, rows, isOpen) {
  const isLong = rows.length > FOLDED_ROWS + 3;
  rows.forEach((row, i) => (row.hidden = isLong && !isOpen && i >= FOLDED_ROWS && !row.ariaCurrent));
  let button = find(`[data-unfolds="${CSS.escape(table.id)}"]`);
  if (!button && isLong) {
    table.parentElement.after((button = element("button", { type: "button", className: "unfold" })));
    button.dataset.unfolds = table.id;
  }
  if (!button) return;
  button.hidden = !isLong;
  button.textContent = isOpen ? `Show the first ${FOLDED_ROWS}` : `Show all ${number(rows.length)} rows`;
}

/** Makes a table as the address says. */
function arrange(table) {
  const [sort, query, all] = ["sort", "find", "all"].map((key) => address.get(`${key}.${table.id}`));
  const [body] = table.tBodies;
  const chosen = find("[aria-current]", body)?.dataset.kernel;
  const state = JSON.stringify([sort, query, all, chosen, body.rows.length]);
  if (arranged.get(table) === state) return;
  arranged.set(table, state);
  const [rows, words] = [sortedRows(table, sort), searchWords(query)];
  if (rows.some((row, i) => row !== body.rows[i])) body.append(...rows);
  const found = rows.filter((row) => !(row.hidden = words.length > 0 && !rowMatches(row, words)));
  fold(table, found, Boolean(all));
  table.classList.toggle("rearranged", Boolean(sort || words.length));
  const stop = found.find((row) => row.ariaCurrent) ?? found[0];
  if (stop?.dataset.kernel) makeTabStop(stop);
  const input = find(`[data-filters="${CSS.escape(table.id)}"]`);
  if (!input) return;
  if (input.value !== (query ?? "")) input.value = query ?? "";
  const counts = find("[data-counts]", input.parentElement);
  counts.value = words.length ? `${number(found.length)} of ${number(rows.length)}` : counts.defaultValue;
}

const arrangeTables = () => findAll("table.sortable").forEach(arrange);

/** Tab stops at one row of a table, and the arrows move between them. */
function makeTabStop(row) {
  for (const other of row.parentElement.rows) other.tabIndex = other === row ? 0 : -1;
}

function neighbour(row, key) {
  const rows = findAll("tr[data-kernel]:not([hidden])", row.parentElement);
  const at = rows.indexOf(row);
  return rows[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[key]];
}

/** A search that hides the chosen kernel chooses its first match, whose details are then below. */
function search(table, query) {
  const changes = { [`find.${table.id}`]: query };
  if (table.id === "kernel-table") {
    const words = searchWords(query);
    const found = [...table.tBodies[0].rows].filter((row) => rowMatches(row, words));
    if (found.length && !found.some((row) => row.ariaCurrent))
      changes.kernel = kernelName(found[0].dataset.kernel);
  }
  go(changes, `find.${table.id}`);
}

function startTables() {
  document.addEventListener("click", ({ target }) => {
    const [header, id] = [target.closest(".sortable th"), target.dataset.unfolds];
    if (id) go({ [`all.${id}`]: address.has(`all.${id}`) ? null : 1 });
    if (!header) return;
    const descends = header.ariaSort ? header.ariaSort === "ascending" : header.matches(".figure");
    go({ [`sort.${header.closest("table").id}`]: `${descends ? "-" : ""}${header.textContent}` });
  });
  document.addEventListener("input", ({ target }) => {
    if (target.dataset.filters) search(document.getElementById(target.dataset.filters), target.value);
  });
}
