// The tables of live figures and of the audit: a row for each design, and one scale down each column.

const SPAN_S = 30;
const FOUND = "Lost, or left behind";
const MEASURES = [
  { key: "goodput_per_s", title: "Goodput", hint: "commits a second", least: 10 },
  { key: "in_flight", title: "In flight", hint: "awaiting an answer", least: 10 },
  { key: "oldest_s", title: "Oldest in flight", hint: "seconds", least: 1, digits: 1 },
  { key: "in_doubt", title: "In doubt", hint: "prepared, holding locks", held: true, stored: true, none: "never prepares" },
  { key: "exposed", title: "Exposed", hint: "half done and readable", held: true, stored: true, none: "in the report" },
  { key: "blocked_bystanders", title: "Blocked bystanders", hint: "local work, waiting", held: true, none: "no bystanders" },
];

export function element(tag, attributes = {}, ...children) {
  const drawn = tag === "svg" || tag === "path";
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// The samples of one measure that are in view.
function samples({ history }, { key, stored }, fromS) {
  return history.t_s
    .map((atS, n) => ({ atS, value: history[key][n], stage: history.stage[n], unseen: stored && history.unseen[n].length > 0 }))
    .filter(({ atS }) => atS >= fromS);
}

const peak = (some) => Math.max(0, ...some.map(({ value }) => value));
const inStage = (some, name) => some.filter(({ stage }) => stage === name);

// While a fault is in view, the burst after it has no say in the scale: it would flatten the fault itself.
function scale(some, least) {
  return Math.max(least, peak(inStage(some, "fault").length ? some.filter(({ stage }) => stage !== "after") : some));
}

function peaks(some, { held, digits = 0 }) {
  const [during, after] = [inStage(some, "fault"), inStage(some, "after")];
  if (!held || !during.length) return `peak ${peak(some).toFixed(digits)}`;
  return `peak ${peak(during)} in fault${after.length ? `, ${peak(after)} after` : ""}`;
}

export function drawFigures(table, state) {
  const protocols = state.phase === "failed" ? [] : Object.entries(state.protocols); // its figures stopped short
  const fromS = Math.max(0, ...protocols.map(([, figures]) => figures.t_s - SPAN_S));
  const tops = MEASURES.map((measure) =>
    scale(protocols.flatMap(([, figures]) => samples(figures, measure, fromS)), measure.least ?? 2),
  );

  const rows = protocols.map(([name, figures]) => {
    const faults = state.faults.map((fault) => fault.protocols[name]).filter((each) => each.struck_s !== null);
    const cells = MEASURES.map((measure, column) => {
      const { key, title, held, stored, none, digits = 0 } = measure;
      const [now, some] = [figures[key], samples(figures, measure, fromS)];
      const label = element("b", { class: "title" }, title);
      if (now === null) return element("td", { "data-measure": key }, label, element("small", {}, none));
      const unseen = stored && figures.unseen.length > 0;
      return element(
        "td",
        { "data-measure": key, class: `${held ? "held" : ""} ${now ? "some" : ""}` },
        label,
        element("span", { class: "now" }, now.toFixed(digits)),
        element("small", { class: "unseen" }, unseen ? `${figures.unseen.join(", ")} unseen` : ""),
        chart(`${title} of ${name}`, some, fromS, figures.t_s, tops[column], faults),
        element("small", {}, unseen ? "as far as is known" : stored && state.audit ? "at the end, by the audit" : peaks(some, measure)),
      );
    });
    const attributes = { "data-protocol": name, class: figures.stalled ? "stalled" : "" };
    return element("tr", attributes, heading(name, figures), ...cells);
  });

  const titles = MEASURES.map(({ title, hint }) => element("th", { scope: "col" }, title, element("small", {}, hint)));
  const corner = element("th", { scope: "col" }, "Design", element("small", {}, `the last ${SPAN_S} s`));
  table.hidden = !rows.length;
  table.replaceChildren(element("thead", {}, element("tr", {}, corner, ...titles)), element("tbody", {}, ...rows));
}

export function drawAudit(table, audit) {
  const designs = Object.entries(audit);
  table.hidden = !designs.length;
  if (table.hidden) return;
  const titled = (title, ...children) => [element("b", { class: "title" }, title), ...children];
  const rows = designs.map(([name, { verdict, found, figures }]) =>
    element(
      "tr",
      { "data-design": name },
      element("th", { scope: "row" }, element("b", {}, name), element("span", { class: `badge ${verdict}` }, verdict)),
      element("td", { class: "found" }, ...titled(FOUND, found.join("\n") || "nothing")),
      ...figures.map(({ title, text, note }) => element("td", {}, ...titled(title, text, element("small", {}, note)))),
    ),
  );
  const titles = designs[0][1].figures.map(({ title }) => element("th", { scope: "col" }, title));
  const head = [element("th", { scope: "col" }, "The audit"), element("th", { scope: "col", class: "found" }, FOUND)];
  table.replaceChildren(element("thead", {}, element("tr", {}, ...head, ...titles)), element("tbody", {}, ...rows));
}

function heading(name, figures) {
  const badge = figures.stalled ? "stalled" : "";
  return element(
    "th",
    { scope: "row" },
    element("b", {}, name),
    element("small", {}, `${figures.committed} committed`),
    element("small", {}, `${figures.failed} failed`),
    element("span", { class: `badge ${badge}` }, badge),
  );
}

// Neighbouring samples that are drawn alike. Each stretch starts where the last one ended.
function stretches(some) {
  const found = [];
  some.forEach((sample, n) => {
    const look = sample.unseen ? "unseen" : sample.stage === "after" ? "after" : "";
    if (found.at(-1)?.look !== look) found.push({ look, samples: n ? [some[n - 1]] : [] });
    found.at(-1).samples.push(sample);
  });
  return found;
}

function chart(label, some, fromS, nowS, top, faults) {
  const x = (atS) => Math.min(Math.max(atS - fromS, 0), SPAN_S).toFixed(2);
  const marks = faults.flatMap(({ struck_s, ended_s }) => [
    element("path", { class: "fault", d: `M${x(struck_s)},0H${x(ended_s ?? nowS)}V100H${x(struck_s)}Z` }),
    ...(struck_s < fromS ? [] : [element("path", { class: "edge", d: `M${x(struck_s)},0V100` })]),
  ]);
  const curve = stretches(some).flatMap(({ look, samples }) => {
    const line = `M${samples.map(({ atS, value }) => [x(atS), 100 - 100 * Math.min(value / top, 1)]).join("L")}`;
    return [
      element("path", { class: `area ${look}`, d: `${line}V100H${x(samples[0].atS)}Z` }),
      element("path", { class: `line ${look}`, d: line }),
    ];
  });
  const frame = { viewBox: `0 0 ${SPAN_S} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label };
  return element("svg", frame, ...marks, ...curve);
}
