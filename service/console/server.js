// Calls to the server, and its binary replies.
import { $ } from "./dom.js";

const ARRAYS = {
  BOOL: Uint8Array, U8: Uint8Array, QASYMM8: Uint8Array,
  S8: Int8Array, QS8: Int8Array, QSYMM8: Int8Array, QASYMM8_SIGNED: Int8Array,
  U16: Uint16Array, F16: Uint16Array, S16: Int16Array, QS16: Int16Array, QSYMM16: Int16Array,
  U32: Uint32Array, S32: Int32Array, QS32: Int32Array, F32: Float32Array,
  U64: BigUint64Array, SIZET: BigUint64Array, S64: BigInt64Array, F64: Float64Array,
};

// The key lasts as long as the tab.
$("key").value = sessionStorage.getItem("key") ?? "";
$("key").hidden = !$("key").value;
$("key").addEventListener("change", () => sessionStorage.setItem("key", $("key").value));

export const hasKey = () => Boolean($("key").value);

export async function send(path, options = {}) {
  // A header holds bytes, a character for each.
  const key = String.fromCharCode(...new TextEncoder().encode($("key").value));
  const reply = await fetch(path, { ...options, headers: key ? { Authorization: `Bearer ${key}` } : {} });
  if (reply.status === 401) $("key").hidden = false;
  return reply;
}

export async function call(path, options) {
  const reply = await send(path, options);
  if (reply.ok) return reply;
  if (reply.status === 401) throw new Error(hasKey() ? "The API key is wrong." : "Enter this server's API key above.");
  const { detail, field } = await reply.json();
  throw Object.assign(new Error(field ? `${field}: ${detail}` : detail), { field });
}

export const get = async (path) => (await call(path)).json();

// Each tensor of the result has its stored `values`.
export async function run({ path, query, body }, backend, signal) {
  const parameters = new URLSearchParams({ ...query, backend, encoding: "binary" });
  const reply = await call(`${path}?${parameters}`, { method: "POST", body, signal });
  const bytes = await reply.arrayBuffer();
  const length = Number(reply.headers.get("Inference-Header-Content-Length"));
  const result = JSON.parse(new TextDecoder().decode(bytes.slice(0, length)));
  for (const output of Object.values(result.outputs).filter((y) => y.data_type)) {
    const start = length + output.binary_data_offset;
    const stored = new ARRAYS[output.data_type](bytes.slice(start, start + output.binary_data_size));
    const convert = output.data_type === "F16" ? fromHalf : typeof stored[0] === "bigint" && Number;
    output.values = convert ? Float64Array.from(stored, convert) : stored;
  }
  return { ...result, ms: Number(/run;dur=([\d.]+)/.exec(reply.headers.get("Server-Timing"))[1]) };
}

function fromHalf(bits) {
  const exponent = (bits >> 10) & 31, fraction = (bits & 1023) / 1024, sign = bits >> 15 ? -1 : 1;
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14);
}
