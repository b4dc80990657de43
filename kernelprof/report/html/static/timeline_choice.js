// What the timeline says of a bar: its times, who asked for it, and the API call that did.

/** The asker of a launch or a copy, with the times of its call if they are known. */
function askerOf({ askers }, lane, item) {
  const row = askers[lane.asker?.[item]];
  if (!row) return {};
  const [region, line, operator, name, thread] = row;
  const start = lane.start[item] - lane.lead[item];
  const call = lane.call[item] < 0 ? null : { name, thread, start, length: lane.call[item] };
  return { region, line, operator, call };
}

/** The lane and the item of the first work that an API call asked for. */
function workOf(timeline, { process, thread, start }, item) {
  for (const lane of timeline.lanes.filter((it) => it.asker && it.process === process)) {
    const isAsked = (time, i) =>
      time - lane.lead[i] === start[item] && askerOf(timeline, lane, i).call?.thread === thread;
    const found = lane.start.findIndex(isAsked);
    if (found >= 0) return [lane, found];
  }
  return null;
}

function describeBar(timeline, { lane, item, name, count, start, end, busy, bytes }) {
  const text = shortened(timeline.names[name].text, 160);
  const when = `at ${duration(start, 9)}`;
  if (count > 1)
    return [
      `${number(count)} merged`,
      `busy for ${duration(busy)} of ${duration(end - start)}, ${when}`,
      `longest: ${text}`,
    ];
  const { region, line, operator } = askerOf(timeline, lane, item);
  return [
    text,
    `${duration(busy, 4)}, ${when}`,
    bytes && `${size(bytes)}, ${rate((bytes / (busy || 1)) * 1e9, "B")}`,
    ...[region, line, operator].map((it) => it && shortened(it, 160)),
  ];
}

/** Fills the panel under the timeline. `zoomTo` shows a stretch of time. */
function showChoice(timeline, lane, item, zoomTo) {
  const panel = find("#timeline-choice");
  if (!lane) return panel.replaceChildren();
  const { text, kernel } = timeline.names[lane.name[item]];
  const [start, length, count] = [lane.start[item], lane.length[item], lane.count[item]];
  const figures =
    count > 1
      ? `the longest of ${number(count)} that are merged, at ${duration(start, 9)}`
      : `${duration(length, 4)}, at ${duration(start, 9)}`;
  const heading = element("p", {}, element("b", { className: "name" }, shortened(text, 100)), `: ${figures}`);
  if (kernel !== null) {
    const link = element("a", { href: "#kernel" }, "Go to its details");
    link.dataset.kernel = kernel;
    heading.append(". ", link);
  }
  const { region, line, operator, call } = count > 1 ? {} : askerOf(timeline, lane, item);
  const facts = Object.entries({ Region: region, Line: line, Operator: operator });
  if (call) {
    const button = element("button", { type: "button", className: "link" }, "Show both");
    button.onclick = () => zoomTo(Math.min(call.start, start), start + length);
    const lead = start - call.start;
    const earlier = lead > 0 ? `, ${duration(lead)} earlier` : "";
    facts.push(["Asked for by", `${call.name} at ${duration(call.start, 9)}${earlier}. `, button]);
  }
  facts.push(["Ran on", `${lane.process}: ${lane.track}`]);
  const entries = facts
    .filter(([, value]) => value)
    .flatMap(([label, ...value]) => [element("dt", {}, label), element("dd", {}, ...value)]);
  panel.replaceChildren(heading, element("dl", { className: "facts" }, ...entries));
}
