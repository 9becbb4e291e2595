// The panel: its forms, and a loop that shows the harness's state. Text from the harness is never markup.

import { drawFigures, element } from "./charts.js";

const POLL_MS = 400;
const KILL = { kind: "kill", target: "coordinator", point: "half-done", for: "5s" };
const WITH_OTHER_END = ["partition", "delay", "reset"];
const FAULT_WORDS = { kind: "", target: "", from: "from ", by: "by ", point: "at ", for: "for " };

const panel = document.getElementById("indoubt");
const part = (id) => panel.querySelector(`#${id}`);
const [start, fault, rate] = ["start", "fault", "rate"].map(part);
const option = (value, text = value) => element("option", { value }, text);
let first = null; // the state when this page was loaded
let offers = null;

// Unchanged text is left alone, so that it can be selected and is read aloud only once.
function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

async function post(path, body) {
  const json = body && !(body instanceof URLSearchParams);
  const request = json ? { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } } : { body };
  write(part("error"), "");
  try {
    const answer = await (await fetch(path, { method: "POST", ...request })).json();
    if (!answer.success) write(part("error"), answer.message);
  } catch {
    write(part("error"), "indoubt does not answer.");
  }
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

function fillStartForm({ chosen, workloads, protocols, rates: [min, max] }) {
  start.elements.workload.replaceChildren(...workloads.map((name) => option(name)));
  start.elements.workload.value = chosen.workload;
  for (const { name, about } of protocols) {
    const box = element("input", { type: "checkbox", name: "protocols", value: name });
    box.checked = chosen.protocols.includes(name);
    part("protocols").append(element("label", { title: about }, box, name));
  }
  for (const form of [start, rate]) Object.assign(form.elements.rate, { min, max, value: chosen.rate });
}

function fillFaultForm(running) {
  const points = offers.points.map(({ name, protocols }) =>
    option(name, protocols.length < running.length ? `${name} (${protocols.join(", ")})` : name),
  );
  const targets = offers.targets.map(({ name }) => name);
  fault.elements.target.replaceChildren(...targets.map((name) => option(name)));
  fault.elements.from.replaceChildren(option("", "everyone"), ...["client", ...targets].map((name) => option(name)));
  fault.elements.point.replaceChildren(option("", "at once"), ...points);
  fitFaultForm();
}

// Offer only the kinds that suit the target, and only the fields that suit the kind.
function fitFaultForm() {
  const { target, kind, from, by } = fault.elements;
  const { kinds } = offers.targets.find(({ name }) => name === target.value);
  const chosen = kinds.includes(kind.value) ? kind.value : kinds[0];
  if (String([...kind.options].map(({ value }) => value)) !== String(kinds)) {
    kind.replaceChildren(...kinds.map((name) => option(name)));
    kind.value = chosen;
  }
  from.disabled = from.parentElement.hidden = !WITH_OTHER_END.includes(chosen);
  by.disabled = by.parentElement.hidden = chosen !== "delay";
}

function status(state) {
  const test = `Test ${state.test}`;
  return {
    ready: "Choose what to compare, and start the load.",
    starting: `${test} is creating its databases and starting its processes…`,
    running: `${test}: ${state.workload} at ${state.rate} arrivals a second. Stop, above, heals, audits and writes the report.`,
    settling: `${test} is healing, settling and being audited…`,
    finished: `${test} has ended.`,
    failed: `${test} failed: ${state.error}`,
  }[state.phase];
}

function describe(each) {
  const words = Object.entries(FAULT_WORDS).flatMap(([key, lead]) => (key in each ? [lead + each[key]] : []));
  const phases = Object.entries(each.protocols).map(([name, { phase }]) => `${name} ${phase}`);
  return `${words.join(" ")}: ${phases.join(", ")}`;
}

function show(state) {
  const live = state.phase === "running" || state.phase === "settling";
  if (!first) fillStartForm((first = state).form);
  // Locust's part of the page follows a test only if it was loaded during that test.
  if (state.phase === "running" && (window.templateArgs.state !== "running" || state.test !== first.test))
    return location.reload();
  if (live && !offers) {
    offers = state.offers;
    fillFaultForm(Object.keys(state.protocols));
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
  drawFigures(part("figures"), state);
  const legend = "A red band is a fault. The last three columns count what has lasted 0.2 s or more.";
  write(part("notes"), part("figures").hidden ? "" : [legend, ...state.warnings].join("\n"));
  const lines = state.faults.map(describe).reverse();
  if (part("faults").textContent !== lines.join(""))
    part("faults").replaceChildren(...lines.map((line) => element("li", {}, line)));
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
