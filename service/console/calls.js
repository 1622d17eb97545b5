// One request, as the console sends it, as curl and as Python.
import { asText } from "./form.js";
import { hasKey } from "./server.js";
import { SOURCES } from "./sources.js";

// Each input has a `name`, its `tensor`, and its `source` unless it was typed. `png` is the picture's file.
export async function callsFor(task, inputs, descriptor, png) {
  const { path, fields, model } = task.request(descriptor);
  const decode = inputs.length === 1 && !fields.nodes && SOURCES[inputs[0].source]?.decode;
  const query = decode ? { decode, ...flattened(fields.descriptor ?? {}) } : {};
  const tensors = await Promise.all(inputs.map(async ({ name, tensor }) => [name, await asJson(tensor)]));
  const json = JSON.stringify({ inputs: Object.fromEntries(tensors), ...fields });
  const file = decode ? "picture.png" : json.length > 2000 ? "request.json" : null;
  const url = new URL(path, location);
  url.search = new URLSearchParams(query);
  const key = hasKey() ? ' -H "Authorization: Bearer $OPSERVE_API_KEY"' : "";
  return {
    path, query, file,
    body: decode ? png : new Blob([json]),
    curl: `curl ${quoted(url.href)}${key} --data-binary ${file ? `@${file}` : quoted(json)}`,
    python: python(task.name, model, inputs, fields),
  };
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const isObject = (x) => x?.constructor === Object;

function flattened(fields, prefix = "") {
  const parts = Object.entries(fields).map(([name, x]) =>
    isObject(x) ? flattened(x, `${prefix}${name}.`) : { [prefix + name]: asText(x) });
  return Object.assign({}, ...parts);
}

async function asJson(tensor) {
  if (!ArrayBuffer.isView(tensor?.values)) return tensor;
  const { values, ...metadata } = tensor, reader = new FileReader();
  await new Promise((done) => Object.assign(reader, { onload: done }).readAsDataURL(new Blob([values])));
  return { ...metadata, base64: reader.result.split(",")[1] };
}

function literal(x) {
  if (Array.isArray(x)) return `[${x.map(literal).join(", ")}]`;
  if (isObject(x)) return `{${Object.entries(x).map(([name, y]) => `${literal(name)}: ${literal(y)}`).join(", ")}}`;
  return x === null ? "None" : typeof x === "boolean" ? (x ? "True" : "False") : JSON.stringify(x);
}

function python(operator, model, inputs, fields) {
  const entries = inputs.map(({ name, source, tensor }) => `${literal(name)}: ${SOURCES[source]?.python ?? literal(tensor)}`);
  const fromPicture = inputs.some((input) => input.source);
  const call = fields.nodes ? `run_graph(${literal(fields)}, inputs)`
    : model ? `run_model(${literal(model)}, inputs)`
    : `run(${literal(operator)}, inputs, ${literal(fields.descriptor)})`;
  const key = hasKey() ? ', api_key=os.environ["OPSERVE_API_KEY"]' : "";
  return [
    hasKey() && "import os",
    fromPicture && "import numpy as np\nfrom PIL import Image",
    `from opserve_client import Client${entries.join().includes("Tensor(") ? ", Tensor" : ""}\n`,
    fromPicture && 'picture = Image.open("picture.png").convert("RGB")',
    `inputs = {${entries.join(", ")}}`,
    `with Client(${literal(new URL(".", location).href.slice(0, -1))}${key}) as client:`,
    `    outputs = client.${call}`,
  ].filter(Boolean).join("\n");
}
