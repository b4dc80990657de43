// What the reader chose lives in the address, so that Back, reload and links bring it back.
// Controls only change the address, and watchers then make the page show it.

// A notebook's frame has no address or history of its own, so there it lives in memory alone.
const IN_NOTEBOOK = Boolean(find(".in-notebook"));
/** Safari lets a page write its address 100 times in 30 seconds, so a long gesture slows down. */
const [QUICK_WRITES, WRITE_PAUSE_MS] = [30, 500];

let address = new URLSearchParams(location.hash.slice(1));
const watchers = [];
let [openGesture, writtenAt, pendingWrite] = [null, [], null];

/** Calls `show` with the values of the `keys`, now and whenever one of them has changed. */
function watch(keys, show) {
  let shown;
  const watcher = () => {
    const values = keys.map((key) => address.get(key));
    if (shown === (shown = JSON.stringify(values))) return;
    show(...values);
  };
  watchers.push(watcher);
  watcher();
}

const showAddress = () => watchers.forEach((watcher) => watcher());

function writeAddress(how) {
  clearTimeout(pendingWrite);
  pendingWrite = null;
  writtenAt.push(performance.now());
  history[how](null, "", `#${address}`);
}

/** Sets keys, or removes those that are empty. The steps of one `gesture` are one entry of Back. */
function go(changes, gesture = null) {
  if (pendingWrite && gesture !== openGesture) writeAddress("replaceState");
  const before = `${address}`;
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") address.delete(key);
    else address.set(key, value);
  }
  if (`${address}` === before) return;
  writtenAt = writtenAt.filter((time) => performance.now() - time < 30_000);
  if (!IN_NOTEBOOK) {
    if (gesture === null || gesture !== openGesture) writeAddress("pushState");
    else if (writtenAt.length < QUICK_WRITES) writeAddress("replaceState");
    else pendingWrite ??= setTimeout(writeAddress, WRITE_PAUSE_MS, "replaceState");
  }
  openGesture = gesture;
  showAddress();
}

function scrollToSection(id) {
  const section = id && document.getElementById(id);
  if (!section) return;
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  // scrollIntoView would also move a notebook around the frame.
  scrollBy(0, section.getBoundingClientRect().top - find("header").offsetHeight - 10);
}

function goTo(id, changes = {}) {
  go({ ...changes, at: id });
  scrollToSection(id);
}

function startAddress() {
  addEventListener("popstate", () => {
    clearTimeout(pendingWrite);
    [address, openGesture, pendingWrite] = [new URLSearchParams(location.hash.slice(1)), null, null];
    showAddress();
  });
  addEventListener("change", () => (openGesture = null));
}

/** The browser cannot scroll to what the scripts had yet to make. */
function scrollAsAddressed() {
  const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  const implied = address.has("kernel") ? "kernel" : address.has("zoom") ? "timeline" : null;
  if (isFresh || !scrollY) scrollToSection(address.get("at") ?? (isFresh && implied));
}
