// The pane of results. It shows the latest request's results or its error, and never an older one's.
import { callsFor, usesPicture } from "./calls.js";
import { $, button, saving } from "./dom.js";
import { figure } from "./figures.js";
import { marked } from "./marks.js";
import { run } from "./server.js";
import { ones } from "./sources.js";
import { isTensor } from "./tensors.js";
import { timeBackends, timeLayers } from "./timings.js";

let latest;

// Ends whatever is under way, and starts `action` after `wait` milliseconds.
export async function attempt(action, wait = 0) {
  latest?.abort();
  latest = new AbortController();
  const { signal } = latest;
  $("result").ariaBusy = "true";
  if (wait) await new Promise((done) => setTimeout(done, wait));
  if (signal.aborted) return;
  for (const part of ["curl", "python"]) $(part).replaceChildren();
  await guarded(action, signal, () => {
    for (const part of ["ran", "figures", "backends", "layers", "more"]) $(part).replaceChildren();
  });
}

async function guarded(action, signal, cleanUp) {
  try {
    await action(signal);
  } catch (error) {
    if (signal.aborted) return;
    cleanUp?.();
    showError(error);
  }
  if (!signal.aborted) $("result").ariaBusy = "false";
}

// It also marks the field to blame. With no error, it takes both away.
function showError(error) {
  Object.assign($("error"), { hidden: !error, textContent: error?.message ?? "" });
  const field = `${error?.field}.`.replace(/^nodes\.pixels\./, "");
  for (const control of $("request").querySelectorAll("[name]")) {
    const isBlamed = [field, `descriptor.${field}`].some((path) => path.startsWith(`${control.name}.`));
    control.ariaInvalid = isBlamed ? "true" : null;
    if (isBlamed) control.closest("details")?.toggleAttribute("open", true);
  }
}

export async function showResults({ task, given, descriptor, precision, picture, backends }, signal) {
  const png = usesPicture(given) ? await new Promise((done) => picture.canvas.toBlob(done)) : null;
  const calls = await callsFor(task.request(descriptor), given, precision, png);
  signal.throwIfAborted();
  $("curl").textContent = calls.curl;
  $("python").textContent = calls.python;
  $("body").replaceChildren(calls.file ? saving(`Save ${calls.file}`, calls.file, () => calls.body) : "");
  $("picture").replaceChildren(png ? saving("Save picture.png", "picture.png", () => png) : "");

  const result = await run(calls, "cpu", signal), { outputs } = result;
  showError(null);
  const lacksHalves = precision === "F16" && result.precision !== "F16";
  $("ran").textContent = `Ran on ${result.device} in ${result.precision}.${lacksHalves ? " This CPU has no F16 kernel for this work." : ""}`;
  const starts = given.find(({ tensor }) => Array.isArray(tensor))?.tensor;
  const marks = png ? marked(picture, outputs, starts, task.labels) : [];
  const pictured = marks.length ? [] : given.slice(0, 1).filter(({ tensor }) => isTensor(tensor));
  $("figures").replaceChildren(
    ...marks,
    ...Object.entries(outputs).map(([name, y]) => figure(name, y)),
    ...pictured.map(({ name, tensor }) => figure(name, tensor)),
  );
  for (const part of ["backends", "layers", "more"]) $(part).replaceChildren();
  if (!task.layers) return timeBackends(calls, backends, signal);

  // The reference may take minutes over a network, and a GPU as long to compile it. So those wait to be asked for.
  await timeBackends(calls, backends.filter(({ name }) => name === "cpu"), signal);
  const offer = (text, action) => button(text, ({ target }) => {
    target.remove();
    $("result").ariaBusy = "true";
    guarded(action, signal);
  });
  $("more").replaceChildren(
    offer("Run on every back end", () => timeBackends(calls, backends, signal)),
    offer("Time each layer", () => showLayers(task, given, precision, png, signal)),
  );
}

// A network that stands behind `preprocess` is timed alone, on a tensor of its own size.
async function showLayers({ layers: { request, standIns } }, given, precision, png, signal) {
  const inputs = standIns?.map(({ name, spec }) => ({ name, tensor: ones(spec).make() })) ?? given;
  const described = standIns?.map(({ spec }) => `an input of [${spec.shape.join(", ")}]`).join(" and ") ?? "this request";
  await timeLayers(await callsFor(request, inputs, precision, png), described, signal);
}
