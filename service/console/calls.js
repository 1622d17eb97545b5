// One request, as the console sends it, as curl and as Python.
import { asJson, asPython, asText, isObject } from "./json.js";
import { storedKey } from "./key.js";
import { isTensor } from "./tensors.js";

const LONGEST_INLINE = 2000;

// Each input has a `name`, its `tensor`, and its `source` unless it was typed. `png` is the picture's file.
export async function callsFor(request, inputs, precision, png) {
  const { path, fields = {}, parameters } = request, options = precision ? { precision } : {};
  const decode = inputs.length === 1 && !fields.nodes && inputs[0].source?.decode;
  let query = options, body = png, file = "picture.png", json;
  if (parameters) {
    query = { ...flattened(parameters), ...options };
  } else if (decode && fields.descriptor?.precision === undefined) { // In a query, that name is the request's own.
    query = { decode, ...flattened(fields.descriptor ?? {}), ...options };
  } else {
    const tensors = await Promise.all(inputs.map(async ({ name, tensor }) => [name, await sendable(tensor)]));
    json = asJson({ inputs: Object.fromEntries(tensors), ...fields });
    [body, file] = [new Blob([json]), json.length > LONGEST_INLINE ? "request.json" : null];
  }
  const url = new URL(path, location);
  url.search = new URLSearchParams(query);
  const key = storedKey() ? ' -H "Authorization: Bearer $OPSERVE_API_KEY"' : "";
  return {
    path, query, file, body,
    curl: `curl ${quoted(url.href)}${key} --data-binary ${file ? `@${file}` : quoted(json)}`,
    python: parameters ? withHttpx(url) : withClient(request, inputs, precision),
  };
}

export const usesPicture = (inputs) => inputs.some(({ source }) => source && !source.ignoresPicture);

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const lines = (...all) => all.filter(Boolean).join("\n");

function flattened(fields, prefix = "") {
  const parts = Object.entries(fields).map(([name, x]) =>
    isObject(x) ? flattened(x, `${prefix}${name}.`) : { [prefix + name]: asText(x) });
  return Object.assign({}, ...parts);
}

async function sendable(tensor) {
  if (!isTensor(tensor)) return tensor;
  const { values, ...metadata } = tensor, reader = new FileReader();
  await new Promise((done) => Object.assign(reader, { onload: done }).readAsDataURL(new Blob([values])));
  return { ...metadata, base64: reader.result.split(",")[1] };
}

function withHttpx(url) {
  const key = storedKey() ? ', headers={"Authorization": b"Bearer " + os.environb[b"OPSERVE_API_KEY"]}' : "";
  return lines(
    key && "import os",
    "import httpx\n",
    'with open("picture.png", "rb") as picture:',
    `    outputs = httpx.post(${asPython(url.href)}, content=picture${key}).json()`,
  );
}

function withClient({ operator, model, fields }, inputs, precision) {
  const entries = inputs.map(({ name, source, tensor }) => `${asPython(name)}: ${source?.python ?? asPython(tensor)}`).join(", ");
  let call = `run(${asPython(operator)}, inputs, ${asPython(fields.descriptor)}`;
  if (model) call = `run_model(${asPython(model)}, inputs`;
  if (fields.nodes) call = `run_graph(${asPython(fields)}, inputs`;
  const key = storedKey() ? ', api_key=os.environ["OPSERVE_API_KEY"]' : "";
  return lines(
    key && "import os",
    inputs.some((input) => input.source) && "import numpy as np",
    usesPicture(inputs) && "from PIL import Image",
    `from opserve_client import Client${entries.includes("Tensor(") ? ", Tensor" : ""}\n`,
    usesPicture(inputs) && 'picture = Image.open("picture.png").convert("RGB")',
    `inputs = {${entries}}`,
    `with Client(${asPython(new URL(".", location).href.slice(0, -1))}${key}) as client:`,
    `    outputs = client.${call}${precision ? `, precision="${precision}"` : ""})`,
  );
}
