// Calls to the server, and its replies.
import { $ } from "./dom.js";
import { asHeader, storedKey } from "./key.js";
import { tensorFrom } from "./tensors.js";

export async function call(path, options = {}) {
  const headers = storedKey() ? { Authorization: asHeader(`Bearer ${storedKey()}`) } : {};
  const reply = await fetch(path, { ...options, headers }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (reply.ok) return reply;
  if (reply.status === 401) {
    $("key").hidden = false;
    throw new Error(storedKey() ? "The API key is wrong." : "Enter this server's API key.");
  }
  // A proxy's own errors are not JSON.
  const { detail, field } = await reply.json().catch(() => ({ detail: `The server answers ${reply.status}.` }));
  throw blaming(field, detail);
}

export const blaming = (field, detail) => Object.assign(new Error(field ? `${field}: ${detail}` : detail), { field });

export const get = async (path) => (await call(path)).json();

// The reply's fields, with `ms` for each phase of the request. The predictions of a vision route are its one output.
export async function run({ path, query, body }, backend, signal) {
  const parameters = new URLSearchParams({ ...query, backend, encoding: "binary" });
  const reply = await call(`${path}?${parameters}`, { method: "POST", body, signal });
  const bytes = await reply.arrayBuffer();
  signal.throwIfAborted();
  const length = Number(reply.headers.get("Inference-Header-Content-Length") ?? bytes.byteLength);
  const result = JSON.parse(new TextDecoder().decode(bytes.slice(0, length))), values = bytes.slice(length);
  const outputs = Object.entries(result.outputs ?? { predictions: result.predictions });
  const phases = [...reply.headers.get("Server-Timing").matchAll(/(\w+);dur=([\d.]+)/g)];
  return {
    ...result,
    outputs: Object.fromEntries(outputs.map(([name, y]) => [name, y.data_type ? tensorFrom(y, values) : y])),
    ms: Object.fromEntries(phases.map(([, phase, ms]) => [phase, Number(ms)])),
  };
}
