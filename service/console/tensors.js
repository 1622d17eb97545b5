// Tensors in the browser. Each has the API's metadata, and its stored `values` in a typed array.
import { Digits, asJson } from "./json.js";

// NumPy's name for each type's elements.
const DTYPES = {
  BOOL: "b1", U8: "u1", QASYMM8: "u1", S8: "i1", QS8: "i1", QSYMM8: "i1", QASYMM8_SIGNED: "i1",
  U16: "u2", S16: "i2", QS16: "i2", QSYMM16: "i2", U32: "u4", S32: "i4", QS32: "i4", U64: "u8", SIZET: "u8", S64: "i8",
  F16: "f2", F32: "f4", F64: "f8",
};
const ARRAYS = {
  b1: Uint8Array, u1: Uint8Array, u2: Uint16Array, u4: Uint32Array, u8: BigUint64Array,
  i1: Int8Array, i2: Int16Array, i4: Int32Array, i8: BigInt64Array, f2: Uint16Array, f4: Float32Array, f8: Float64Array,
};

export const dtypeOf = (tensor) => DTYPES[tensor.data_type];
export const isTensor = (x) => ArrayBuffer.isView(x?.values);
export const sizeOf = (shape) => shape.reduce((size, side) => size * side, 1);

// An output of a binary reply. `buffer` holds the bytes after the reply's JSON.
export function tensorFrom({ binary_data_offset: start, binary_data_size: size, ...metadata }, buffer) {
  const bytes = buffer.slice(start, start + size), stored = new ARRAYS[dtypeOf(metadata)](bytes);
  return { ...metadata, bytes, values: metadata.data_type === "F16" ? Float32Array.from(stored, fromHalf) : stored };
}

function fromHalf(bits) {
  const exponent = (bits >> 10) & 31, fraction = (bits & 1023) / 1024, sign = bits >> 15 ? -1 : 1;
  if (exponent === 31) return fraction ? NaN : sign * Infinity;
  return sign * (exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14);
}

// A whole number has all its digits, and any other the fewest that give the same float again.
export function exactly(x, values) {
  if (Object.is(x, -0)) return "-0.0";
  if (Number.isInteger(x) && Math.abs(x) < 1e21) return String(BigInt(x));
  if (!(values instanceof Float32Array) || !Number.isFinite(x)) return String(x);
  for (let digits = 1; ; digits++) {
    const short = Number(x.toPrecision(digits));
    if (Math.fround(short) === x) return String(short);
  }
}

// In the form that a request takes.
export function jsonFile({ values, bytes, ...metadata }) {
  const isSpecial = (x) => typeof x === "number" && !Number.isFinite(x);
  const data = Array.from(values, (x) => (isSpecial(x) ? String(x) : new Digits(exactly(x, values))));
  return new Blob([asJson({ ...metadata, data })]);
}

export function npyFile(tensor) {
  const shape = tensor.shape.map((side) => `${side},`).join(" ");
  const fields = `{'descr': '<${dtypeOf(tensor)}', 'fortran_order': False, 'shape': (${shape})}`;
  // With the 10 bytes before it, the header fills whole blocks of 64.
  const header = `${fields.padEnd(64 * Math.ceil((fields.length + 11) / 64) - 11)}\n`;
  const start = [Uint8Array.of(0x93), "NUMPY", Uint8Array.of(1, 0), Uint16Array.of(header.length)];
  return new Blob([...start, header, tensor.bytes ?? tensor.values]);
}

// The greatest between any two numbers in the same place. It is infinite where the shapes or the texts differ.
export function difference(a, b) {
  if (Object.is(a, b)) return 0;
  if (typeof a === typeof b && ["number", "bigint"].includes(typeof a)) {
    return Number.isNaN(a - b) ? Infinity : Math.abs(Number(a - b));
  }
  if (!a || !b || typeof a !== "object" || a.length !== b.length) return Infinity;
  let most = 0;
  for (const key of a.length === undefined ? Object.keys(a) : a.keys()) most = Math.max(most, difference(a[key], b[key]));
  return most;
}
