// How long a request takes on each back end, and where a model's time goes.
import { $, counted, element, milliseconds, note, row, table } from "./dom.js";
import { recordPages } from "./pages.js";
import { run } from "./server.js";
import { difference } from "./tensors.js";

// The plan on `cpu` must have been made.
export async function timeBackends(calls, backends, signal) {
  const results = {};
  for (const { name } of backends.filter((backend) => backend.available)) {
    try {
      // The first run also makes the plan, so the second is the one to time.
      if (name === "opencl") await run(calls, name, signal);
      results[name] = await run(calls, name, signal);
    } catch (error) {
      signal.throwIfAborted();
      results[name] = { refusal: error.message };
    }
    $("backends").replaceChildren(...backends.map((backend) => rowOf(backend, results[backend.name], results.reference)));
  }
}

function rowOf({ name, device, reason }, result, reference) {
  if (!result?.outputs) return row([name, result?.refusal ?? reason ?? device, "", ""]);
  const gap = name !== "reference" && reference?.outputs ? verdict(difference(result.outputs, reference.outputs)) : "";
  return row([name, `${device}, in ${result.precision}`, milliseconds(result.ms.run), gap]);
}

function verdict(gap) {
  if (gap === 0) return "identical";
  return gap < Infinity ? `about ${Number(gap.toPrecision(2))} at most` : "other sizes or values";
}

export async function timeLayers({ path, query, body }, described, signal) {
  const calls = { path: `${path}/layers`, query: { ...query, values: false }, body };
  await run(calls, "cpu", signal); // It brings the weights into memory.
  const { layers } = await run(calls, "cpu", signal), sum = (some) => some.reduce((ms, layer) => ms + layer.ms, 0);
  const total = sum(layers), slowestFirst = (a, b) => b.ms - a.ms;
  const kinds = [...new Set(layers.map((layer) => layer.operator))].map((operator) => {
    const own = layers.filter((layer) => layer.operator === operator);
    return { operator, count: own.length, ms: sum(own) };
  });
  const cells = ({ operator, count, ms }) => [operator, count, milliseconds(ms), element("meter", { value: ms / (total || 1) })];
  $("layers").replaceChildren(
    note(`${counted(layers.length, "layer")} took ${milliseconds(total)} on cpu, for ${described}. Each ran alone, so a whole run is quicker.`),
    table(["operator", "layers", "time", "share"], kinds.sort(slowestFirst).map(cells)),
    ...recordPages(layers.sort(slowestFirst).map(({ name, operator, ms }) => ({ layer: name, operator, time: milliseconds(ms) }))),
  );
}
