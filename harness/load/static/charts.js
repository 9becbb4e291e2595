// The table of live figures: a row for each protocol, and one scale down each column.

const SPAN_S = 30;
const MEASURES = [
  { key: "goodput_per_s", title: "Goodput", hint: "commits a second", least: 10 },
  { key: "in_flight", title: "In flight", hint: "awaiting an answer", least: 10 },
  { key: "oldest_s", title: "Oldest in flight", hint: "seconds", least: 1, digits: 1 },
  { key: "in_doubt", title: "In doubt", hint: "prepared, holding locks", held: true, none: "never prepares" },
  { key: "exposed", title: "Exposed", hint: "half done and readable", held: true },
  { key: "blocked_bystanders", title: "Blocked bystanders", hint: "local work, waiting", held: true, none: "no bystanders" },
];

export function element(tag, attributes = {}, ...children) {
  const drawn = tag === "svg" || tag === "path";
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export function drawFigures(table, state) {
  const protocols = Object.entries(state.protocols);
  const fromS = Math.max(0, ...protocols.map(([, figures]) => figures.t_s - SPAN_S));
  const peak = (figures, key) =>
    Math.max(0, ...figures.history[key].filter((_, n) => figures.history.t_s[n] >= fromS));
  const tops = MEASURES.map(({ key, least = 2 }) => Math.max(least, ...protocols.map(([, each]) => peak(each, key))));

  const rows = protocols.map(([name, figures]) => {
    const faults = state.faults.map((fault) => fault.protocols[name]).filter((each) => each.struck_s !== null);
    const cells = MEASURES.map(({ key, title, held, none, digits = 0 }, column) => {
      const now = figures[key];
      if (now === null) return element("td", { "data-measure": key }, element("small", {}, none));
      return element(
        "td",
        { "data-measure": key, class: `${held ? "held" : ""} ${now ? "some" : ""}` },
        element("span", { class: "now" }, now.toFixed(digits)),
        element("small", { class: "top" }, `peak ${peak(figures, key).toFixed(digits)}`),
        chart(`${title} of ${name}`, figures, key, fromS, tops[column], faults),
      );
    });
    const attributes = { "data-protocol": name, class: figures.stalled ? "stalled" : "" };
    return element("tr", attributes, heading(name, figures, state.verdicts?.[name]), ...cells);
  });

  const titles = MEASURES.map(({ title, hint }) => element("th", { scope: "col" }, title, element("small", {}, hint)));
  const corner = element("th", { scope: "col" }, "Protocol", element("small", {}, `the last ${SPAN_S} s`));
  table.hidden = !rows.length;
  table.replaceChildren(element("thead", {}, element("tr", {}, corner, ...titles)), element("tbody", {}, ...rows));
}

function heading(name, figures, verdict) {
  const badge = verdict ?? (figures.stalled ? "stalled" : "");
  return element(
    "th",
    { scope: "row" },
    element("b", {}, name),
    element("small", {}, `${figures.committed} committed`),
    element("small", {}, `${figures.failed} failed`),
    element("span", { class: `badge ${badge}` }, badge),
  );
}

function chart(label, figures, key, fromS, top, faults) {
  const x = (atS) => Math.min(Math.max(atS - fromS, 0), SPAN_S).toFixed(2);
  const times = figures.history.t_s;
  const shown = times.flatMap((atS, n) => (atS < fromS ? [] : [[x(atS), 100 - (100 * figures.history[key][n]) / top]]));
  const marks = faults.flatMap(({ struck_s, ended_s }) => [
    element("path", { class: "fault", d: `M${x(struck_s)},0H${x(ended_s ?? figures.t_s)}V100H${x(struck_s)}Z` }),
    ...(struck_s < fromS ? [] : [element("path", { class: "edge", d: `M${x(struck_s)},0V100` })]),
  ]);
  const line = `M${shown.join("L")}`;
  const curve = shown.length
    ? [element("path", { class: "area", d: `${line}V100H${shown[0][0]}Z` }), element("path", { class: "line", d: line })]
    : [];
  const frame = { viewBox: `0 0 ${SPAN_S} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  return element("svg", frame, ...marks, ...curve);
}
