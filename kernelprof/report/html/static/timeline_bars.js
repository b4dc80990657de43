// The timeline's bars. Only what is in view is drawn, with all that is narrower than a slot merged.

const LABEL_MARGIN = 4;
const lettering = document.createElement("canvas").getContext("2d");
lettering.font = `11px ${FONT}`;

/** Gives each lane its place from the top, and returns the label of each place. */
function layOut(lanes, withHeadings) {
  const labels = [];
  lanes.forEach((lane, i) => {
    if (withHeadings && lane.process !== lanes[i - 1]?.process) labels.push({ heading: lane.process });
    lane.y = labels.push({ text: lane.row ? "" : lane.track }) - 1;
  });
  return labels;
}

function barsIn(lanes, from, to, slot) {
  const bars = [];
  for (const lane of lanes) {
    let open = null;
    for (let i = 0; i < lane.start.length && lane.start[i] <= to; i++) {
      const [start, length] = [lane.start[i], lane.length[i]];
      if (start + length < from) continue;
      const place = length < slot ? Math.floor(start / slot) : null;
      if (place === null || place !== open?.place) {
        open = { lane, place, start, end: start, longest: -1, count: 0, busy: 0, bytes: 0 };
        bars.push(open);
      }
      open.end = Math.max(open.end, start + length);
      open.count += lane.count[i];
      open.busy += length - lane.idle[i];
      open.bytes += lane.bytes[i];
      if (length > open.longest) [open.longest, open.name, open.item] = [length, lane.name[i], i];
    }
  }
  return bars;
}

/** The text, shortened until it is no wider than `pixels`; nothing if too little would be left. */
function fitted(text, pixels) {
  for (let most = Math.min(text.length, Math.floor(pixels / 4)); most >= Math.min(5, text.length); ) {
    const label = shortened(text, most);
    const { width } = lettering.measureText(label);
    if (width <= pixels) return label;
    most = Math.min(most - 1, Math.floor((most * pixels) / width));
  }
  return null;
}

/** Black or white, whichever stands out on a fill that lets the card shine through. */
function inkOn(fill, alpha, card) {
  const [above, below] = [fill, card].map((rgb) => rgb.match(/[\d.]+/g).map(Number));
  const linear = (i) => ((alpha * above[i] + (1 - alpha) * below[i]) / 255) ** 2.2;
  return 0.2126 * linear(0) + 0.7152 * linear(1) + 0.0722 * linear(2) > 0.18 ? "#000000" : "#ffffff";
}

/** The pauses between each process's windows, in which nothing was recorded. */
function pausesOf(windows) {
  return windows.flatMap(([process, number, start], i) => {
    const before = windows.slice(0, i).findLast(([other]) => other === process);
    return before && before[3] < start ? [{ process, number, from: before[3], to: start }] : [];
  });
}
