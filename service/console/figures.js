// Outputs, drawn, listed and ready to be saved.
import { counted, element, note, saving, table } from "./dom.js";
import { asJson } from "./json.js";
import { VALUES_A_PAGE, recordPages, valuePages } from "./pages.js";
import { painted } from "./pictures.js";
import { exactly, isTensor, jsonFile, npyFile } from "./tensors.js";

export const captioned = (caption, ...content) => element("figure", {}, element("figcaption", {}, caption), ...content);
const tools = (...buttons) => element("div", { className: "tools" }, ...buttons);

export function figure(name, x) {
  if (isTensor(x)) return ofTensor(name, x);
  if (typeof x === "string") return captioned(name, element("pre", {}, x), tools(saving("Save text", `${name}.txt`, () => new Blob([x]))));
  const areClasses = x[0]?.label !== undefined && x[0].x_min === undefined;
  const save = saving("Save JSON", `${name}.json`, () => new Blob([asJson(x)]));
  return captioned(`${name} · ${counted(x.length, "record")}`, ...(areClasses ? [classes(x)] : recordPages(x)), tools(save));
}

function classes(predictions) {
  const cells = ({ label, confidence }) => [label, String(confidence), element("meter", { value: confidence })];
  return table(["label", "confidence", ""], predictions.map(cells));
}

function ofTensor(name, tensor) {
  const { values, shape, format, data_type, quantization, fixed_point_position: point } = tensor;
  const content = values.length > VALUES_A_PAGE ? [...drawn(tensor), folded(tensor)] : valuePages(tensor);
  if (quantization) content.push(note(`These are the stored integers. Their quantization is ${asJson(quantization)}.`));
  if (point) content.push(note(`These are the stored integers. Divide them by ${2 ** point}.`));
  const saves = [saving("Save JSON", `${name}.json`, () => jsonFile(tensor)), saving("Save .npy", `${name}.npy`, () => npyFile(tensor))];
  return captioned(`${name} · ${format ?? data_type} [${shape.join(", ")}]`, ...content, tools(...saves));
}

function folded(tensor) {
  return element("details", {}, element("summary", {}, `Read the ${counted(tensor.values.length, "value")}`), ...valuePages(tensor));
}

function drawn(tensor) {
  const { values } = tensor, planes = planesOf(tensor);
  let least = Infinity, most = -Infinity;
  for (const x of values) {
    if (Number.isFinite(Number(x)) && x < least) least = x;
    if (Number.isFinite(Number(x)) && x > most) most = x;
  }
  if (least > most) return [note("No value is finite.")];
  const range = `From ${exactly(least, values)} to ${exactly(most, values)}`, [low, high] = [Number(least), Number(most)];
  if (!planes) return [bars(values, Math.min(low, 0), Math.max(high, 0)), note(`${range}, which is value ${values.indexOf(most)}.`)];
  if (tensor.data_type === "U8") return [image(values, planes, 0, 255), note(`${range}.`)];
  return [image(values, planes, low, high), note(`${range}, drawn from black to white.`)];
}

// The first image in a tensor, if it holds one: its size, and the steps to the next pixel and the next colour.
function planesOf({ shape, layout, format }) {
  const sizes = shape.length === 4 ? shape.slice(1) : shape.length === 2 ? [...shape, 1] : shape;
  const isLast = layout === "NHWC" || sizes[2] <= 4;
  const [height, width, channels] = isLast ? sizes : [sizes[1], sizes[2], sizes[0]];
  if (sizes.length !== 3 || Math.min(height, width) < 16) return null;
  const colour = channels === 3 || channels === 4 ? (isLast ? 1 : height * width) : 0;
  return { height, width, pixel: isLast ? channels : 1, colour, order: format === "BGR888" ? [2, 1, 0] : [0, 1, 2] };
}

function image(values, { height, width, pixel, colour, order }, black, white) {
  const pixels = new ImageData(width, height), gain = 255 / (white - black);
  pixels.data.fill(255);
  for (let n = 0; n < width * height; n++) {
    for (let c = 0; c < 3; c++) pixels.data[4 * n + c] = (Number(values[n * pixel + order[c] * colour]) - black) * gain;
  }
  return painted(width, height, (pen) => pen.putImageData(pixels, 0, 0));
}

function bars(values, least, most) {
  const width = 640, height = 320, y = (x) => (height * (most - Number(x))) / (most - least);
  return painted(width, height, (pen) => {
    pen.fillStyle = "#14a394";
    const step = width / values.length;
    const bar = Math.max(1, Math.floor(step));
    for (const [n, x] of values.entries()) pen.fillRect(Math.floor(n * step), y(0), bar, y(x) - y(0));
  });
}
