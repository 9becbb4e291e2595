// The panel: its forms, and a loop that shows the harness's state. Text from the harness is never markup.

import { drawAudit, drawFigures, element } from "./charts.js";

const POLL_MS = 400;
const KILL = { kind: "kill", target: "coordinator", point: "half-done", for: "5s" };
const REPEAT_MS = 1000; // the same request again this soon is a double click
const OPTIONAL_KEYS = ["from", "by", "for"];
const FAULT_WORDS = { kind: "", target: "", from: "from ", by: "by ", point: "at " };
const MAY_HAVE_LOST = ". The standby may have been behind, so only the audit can say what was lost.";
const LEGEND =
  "A red band is a fault. The curve is grey after it, while the backlog clears, and that burst may run off the scale." +
  " The last three columns count what has lasted 0.2 s or more." +
  " A write that a server loses afterwards shows only in the audit, after Stop.";

const panel = document.getElementById("indoubt");
const part = (id) => panel.querySelector(`#${id}`);
const [start, fault, rate] = ["start", "fault", "rate"].map(part);
const option = (value, text = value) => element("option", { value }, text);
let first = null; // the state when this page was loaded
let offers = null;
let sent = { what: "", untilMs: 0 }; // the last request
const shown = new Map(); // what each part of the page was last drawn from

// Redraw only on a change, so that what a person is typing, selecting or clicking stays put.
function onChange(name, value, draw) {
  const text = JSON.stringify(value);
  if (shown.get(name) !== text) draw(value);
  shown.set(name, text);
}

// Unchanged text is left alone, so that it can be selected and is read aloud only once.
function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

async function post(path, body) {
  const json = body && !(body instanceof URLSearchParams);
  const request = json ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : { body };
  const what = `${path} ${request.body}`;
  if (what === sent.what && performance.now() < sent.untilMs) return;
  const mine = (sent = { what, untilMs: Infinity });
  write(part("error"), "");
  try {
    const answer = await (await fetch(path, { method: "POST", ...request })).json();
    if (!answer.success) write(part("error"), answer.message);
  } catch {
    write(part("error"), "indoubt does not answer.");
  }
  mine.untilMs = performance.now() + REPEAT_MS;
}

function onSubmit(form, send) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send(new FormData(form));
  });
}

onSubmit(start, (fields) => post("swarm", new URLSearchParams([["protocols", ""], ...fields])));
onSubmit(rate, (fields) => post("swarm", new URLSearchParams(fields)));
onSubmit(fault, (fields) => post("indoubt/faults", Object.fromEntries([...fields].filter(([, text]) => text.trim()))));
part("kill").addEventListener("click", () => post("indoubt/faults", KILL));
part("heal").addEventListener("click", () => post("indoubt/heal"));
fault.addEventListener("change", fitFaultForm);
start.elements.case.addEventListener("change", ({ target }) => showCase(caseNamed(target.value)));

function fillStartForm({ cases, protocols, rates: [min, max] }) {
  start.elements.case.replaceChildren(...cases.map((each) => option(each.case)));
  start.elements.case.parentElement.hidden = !cases.some((each) => each.case);
  for (const { name, about } of protocols) {
    const box = element("input", { type: "checkbox", name: "protocols", value: name });
    part("protocols").append(element("label", { title: about }, box, name));
  }
  for (const form of [start, rate]) Object.assign(form.elements.rate, { min, max });
}

// Another tab, or a script, may have chosen.
function showChoices(chosen) {
  showCase(chosen);
  for (const form of [start, rate]) form.elements.rate.value = chosen.rate;
}

const caseNamed = (name) => first.form.cases.find((each) => each.case === name);

function showCase(chosen) {
  const workloads = new Set([caseNamed(chosen.case).workload, ...first.form.workloads]);
  start.elements.case.value = chosen.case;
  start.elements.workload.replaceChildren(...[...workloads].map((name) => option(name)));
  start.elements.workload.value = chosen.workload;
  for (const box of start.elements.protocols) box.checked = chosen.protocols.includes(box.value);
}

function fillFaultForm(running) {
  const groups = new Map(); // of points, by what has to happen first
  for (const { name, protocols, takes } of offers.points) {
    const label = takes ? `Only with ${takes}` : "In the usual course";
    if (!groups.has(label)) groups.set(label, element("optgroup", { label }));
    groups.get(label).append(option(name, protocols.length < running.length ? `${name} (${protocols.join("; ")})` : name));
  }
  const targets = offers.targets.map(({ name }) => name);
  fault.elements.target.replaceChildren(...targets.map((name) => option(name)));
  fault.elements.from.replaceChildren(option("", "everyone"), ...["client", ...targets].map((name) => option(name)));
  fault.elements.point.replaceChildren(option("", "at once"), ...groups.values());
  part("kill").hidden = !offers.points.some(({ name }) => name === KILL.point);
  fitFaultForm();
}

// Offer only the kinds that suit the target, and only the fields that suit the kind.
function fitFaultForm() {
  const { target, kind } = fault.elements;
  const { kinds } = offers.targets.find(({ name }) => name === target.value);
  const chosen = kinds.includes(kind.value) ? kind.value : kinds[0];
  if (String([...kind.options].map(({ value }) => value)) !== String(kinds)) {
    kind.replaceChildren(...kinds.map((name) => option(name)));
    kind.value = chosen;
  }
  for (const key of OPTIONAL_KEYS) {
    const field = fault.elements[key];
    field.disabled = field.parentElement.hidden = !offers.keys[chosen].includes(key);
  }
  fault.elements.for.placeholder = offers.without_length[chosen];
}

function status(state) {
  const test = `Test ${state.test}${state.case ? ` (${state.case})` : ""}`;
  return {
    ready: "Choose what to compare, and start the load.",
    starting: `${test} is creating its databases and starting its processes…`,
    running: `${test}: ${state.workload} at ${state.rate} arrivals a second. Stop, above, heals, audits and writes the report.`,
    settling: `${test} is healing, settling and being audited…`,
    finished: `${test} has ended.`,
    failed: `${test} failed: ${state.error}`,
  }[state.phase];
}

// How long a fault is to last, and then how long it did.
function length(each) {
  if (each.lasted_s >= 0.05) return [`for ${each.lasted_s.toFixed(1)} s`];
  return !each.over && each.for && offers.keys[each.kind].includes("for") ? [`for ${each.for}`] : [];
}

function describe(each) {
  const words = Object.entries(FAULT_WORDS).flatMap(([key, lead]) => (key in each ? [lead + each[key]] : []));
  const phases = Object.entries(each.protocols).map(([name, { phase }]) => `${name} ${phase}`);
  return `${[...words, ...length(each)].join(" ")}: ${phases.join(", ")}${each.may_have_lost ? MAY_HAVE_LOST : ""}`;
}

function list(id, rows, item) {
  onChange(id, rows, () => part(id).replaceChildren(...rows.map(item)));
}

function showLists(state, live) {
  const inForce = live ? state.faults.filter(({ over }) => !over).map(describe) : [];
  list("in-force", inForce, (line) => element("li", {}, line));
  part("in-force").hidden = !live;
  const faults = state.faults.filter(({ over }) => over || !live).map((each) => [each.number, describe(each)]);
  list("faults", faults.reverse(), ([value, line]) => element("li", { value }, line));
  const earlier = state.reports.filter(({ test }) => test !== state.test).reverse();
  list("reports", earlier, ({ test, case: name, workload, verdicts, report }) => {
    const words = Object.entries(verdicts).map((pair) => pair.join(" "));
    return element("li", {}, element("a", { href: report, target: "_blank" }, `Test ${test}`), `${name ? ` (${name})` : ""}, ${workload}: ${words.join(", ")}`);
  });
}

function show(state) {
  const live = state.phase === "running" || state.phase === "settling";
  if (!first) fillStartForm((first = state).form);
  // Locust's part of the page follows a test only if it was loaded during that test.
  if (state.phase === "running" && (window.templateArgs.state !== "running" || state.test !== first.test))
    return location.reload();
  onChange("choices", state.form.chosen, showChoices);
  onChange("moment", [state.test, state.phase], () => write(part("error"), ""));
  if (Object.keys(state.protocols).length) {
    offers = state.offers;
    onChange("offers", offers, () => fillFaultForm(Object.keys(state.protocols)));
  }
  start.hidden = live;
  start.querySelector("button").disabled = state.phase === "starting";
  part("controls").hidden = !live;
  part("controls").querySelectorAll("button").forEach((button) => (button.disabled = state.phase !== "running"));
  write(part("status"), status(state));
  part("results").hidden = !state.report;
  if (state.report) {
    [part("report").href, part("scenario").href] = [state.report, state.scenario];
    write(part("replay"), state.replay);
  }
  onChange("audit", state.audit ?? {}, (audit) => drawAudit(part("audit"), audit));
  drawFigures(part("figures"), state);
  write(part("notes"), part("figures").hidden ? "" : [LEGEND, ...state.warnings].join("\n"));
  showLists(state, live);
  panel.hidden = false;
  return true;
}

// Locust draws its page after this script starts, and tells its theme only by its colours.
function fitIn() {
  const main = document.querySelector("main");
  if (main && panel.nextSibling !== main) main.before(panel);
  const dark = getComputedStyle(document.body).color.startsWith("rgb(255");
  panel.style.colorScheme = dark ? "dark" : "light";
}

async function poll() {
  const state = await fetch("indoubt/state").then((response) => response.json()).catch(() => ({}));
  fitIn();
  if (!state.phase) write(part("status"), "indoubt does not answer. See the terminal in which it was started.");
  if (!state.phase || show(state)) setTimeout(poll, POLL_MS);
}

document.addEventListener("click", () => setTimeout(fitIn));
poll();
