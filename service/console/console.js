// The console's page: any change to the request runs it again, on every back end.
import { callsFor } from "./calls.js";
import { $, element, prose, rounded } from "./dom.js";
import { figure, overlays } from "./figures.js";
import { formFor } from "./form.js";
import { watchLoad } from "./load.js";
import { BUILT_IN, opened } from "./pictures.js";
import { get, run } from "./server.js";
import { SOURCES } from "./sources.js";
import { modelTask, operatorTask } from "./tasks.js";

let tasks, backends, task, form, inputs, running;
let picture = BUILT_IN.town;

async function start() {
  const [{ operators }, { models }, found] = await Promise.all(["v1/ops", "v1/models", "v1/backends"].map(get));
  backends = found.backends;
  tasks = new Map();
  const group = (label, prefix, made) => element("optgroup", { label }, ...made.map((each) => {
    tasks.set(prefix + each.name, each);
    return new Option(each.name, prefix + each.name);
  }));
  const chosen = $("task").value || "harris_corners";
  $("task").replaceChildren(group("Models", "model:", models.map(modelTask)), group("Operators", "", operators.map(operatorTask)));
  $("task").value = chosen;
  watchLoad();
  await choose();
}

function choose() {
  task = tasks.get($("task").value);
  form = formFor(task.form, task.descriptor);
  inputs = task.inputs.map(inputControl);
  $("summary").replaceChildren(...prose(task.summary));
  $("descriptor").replaceChildren(...form.nodes);
  $("descriptor").parentNode.hidden = !form.nodes.length;
  $("inputs").replaceChildren(...inputs.map((input) => input.node));
  return refresh();
}

function inputControl({ name, source, values }) {
  const select = element("select", {}, new Option("left out"), new Option("typed"), ...Object.keys(SOURCES).map((x) => new Option(x)));
  const text = element("textarea", { name: `inputs.${name}`, value: JSON.stringify(values) ?? "", ariaLabel: name, spellcheck: false });
  select.value = source ?? (values ? "typed" : "left out");
  select.onchange = () => (text.hidden = select.value !== "typed");
  select.onchange();
  function read() {
    if (select.value in SOURCES) return [{ name, source: select.value, tensor: SOURCES[select.value].make(picture) }];
    try {
      return text.hidden ? [] : [{ name, tensor: JSON.parse(text.value) }];
    } catch (error) {
      throw Object.assign(new Error(`${text.name}: ${error.message}`), { field: text.name });
    }
  }
  return { node: element("div", {}, element("label", {}, name, select), text), read };
}

async function refresh() {
  running?.abort();
  running = new AbortController();
  const { signal } = running;
  $("result").ariaBusy = "true";
  try {
    await runEverywhere(signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    if (!signal.aborted) $("result").ariaBusy = "false";
  }
}

async function runEverywhere(signal) {
  $("backends").replaceChildren();
  const given = inputs.flatMap((input) => input.read()), fromPicture = given.some((input) => input.source);
  const png = await new Promise((done) => picture.toBlob(done));
  const calls = await callsFor(task, given, form.read(), png);
  signal.throwIfAborted();
  $("curl").textContent = calls.curl;
  $("python").textContent = calls.python;
  offer($("body"), calls.file, calls.body);
  offer($("picture"), fromPicture && "picture.png", png);

  const shown = given.slice(0, 1).map(({ name, tensor }) => figure(name, tensor ?? "null"));
  const results = { cpu: await run(calls, "cpu", signal).catch((error) => {
    if (!signal.aborted) $("figures").replaceChildren(...shown);
    throw error;
  }) };
  const { outputs } = results.cpu, starts = given.find((input) => Array.isArray(input.tensor))?.tensor;
  const marked = fromPicture ? overlays(picture, outputs, starts, task.labels) : [];
  $("figures").replaceChildren(...shown, ...marked, ...Object.entries(outputs).map(([name, y]) => figure(name, y)));

  for (const { name } of backends.filter((backend) => backend.available)) {
    try {
      // The first run also makes the plan, so the second is the one to time.
      if (name === "opencl") await run(calls, name, signal);
      results[name] = await run(calls, name, signal);
    } catch (error) {
      signal.throwIfAborted();
      results[name] = { refusal: error.message };
    }
    $("backends").replaceChildren(...backends.map((backend) => row(backend, results[backend.name], results.reference)));
  }
}

function offer(link, name, blob) {
  URL.revokeObjectURL(link.href);
  Object.assign(link, { hidden: !name, download: name, textContent: `Save ${name}`, href: URL.createObjectURL(blob) });
}

function row({ name, device, reason }, result, reference) {
  const gap = result?.outputs && reference?.outputs && difference(result.outputs, reference.outputs);
  const verdict = name === "reference" || gap === undefined ? ""
    : gap === 0 ? "identical" : gap < Infinity ? `at most ${rounded(gap)}` : "other sizes or values";
  const cells = [name, result?.refusal ?? reason ?? device, result?.outputs ? `${result.ms.toPrecision(3) * 1} ms` : "", verdict];
  return element("tr", {}, ...cells.map((text) => element("td", {}, text)));
}

// The greatest between any two numbers in the same place. It is infinite where the shapes or texts differ.
function difference(a, b) {
  if (Object.is(a, b)) return 0;
  if (typeof a === "number" && typeof b === "number") return Number.isNaN(a - b) ? Infinity : Math.abs(a - b);
  if (!a || !b || typeof a !== "object" || a.length !== b.length) return Infinity;
  let most = 0;
  for (const key of a.length === undefined ? Object.keys(a) : a.keys()) most = Math.max(most, difference(a[key], b[key]));
  return most;
}

// Shows what goes wrong in `action`, and marks the field to blame.
async function attempt(action) {
  $("error").hidden = true;
  for (const control of $("request").elements) control.ariaInvalid = null;
  try {
    await action();
  } catch (error) {
    Object.assign($("error"), { hidden: false, textContent: error.message });
    const blamed = `${error.field}.`.replace(/^(nodes\.pixels\.)?descriptor\./, "");
    for (const control of $("request").elements) if (blamed.startsWith(`${control.name}.`)) control.ariaInvalid = "true";
  }
}

async function use(chosen) {
  // A file that is still named there could not be chosen again.
  if (chosen !== picture && chosen !== $("file").files[0]) $("file").value = "";
  picture = chosen instanceof File ? await opened(chosen) : chosen;
  await (tasks ? refresh() : start());
}

for (const [name, canvas] of Object.entries(BUILT_IN)) {
  $("pictures").append(element("button", { type: "button", title: name, onclick: () => attempt(() => use(canvas)) }, canvas));
}
$("request").onsubmit = (event) => event.preventDefault();
$("request").onchange = ({ target }) =>
  attempt(() => (target === $("task") ? choose() : use(target.files?.[0] ?? picture)));
$("key").addEventListener("change", () => attempt(start));
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  attempt(() => use(file));
};
attempt(start);
