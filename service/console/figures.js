// Tensors and records, drawn.
import { element, rounded } from "./dom.js";
import { painted } from "./pictures.js";

const MARK = "#19e6a4";
const MOST_SHOWN = 64;

export function figure(name, x) {
  if (ArrayBuffer.isView(x.values)) return captioned(`${name} · ${x.format ?? x.data_type} [${x.shape.join(", ")}]`, ...drawn(x));
  return captioned(Array.isArray(x) ? `${name} · ${x.length} records` : name, element("pre", {}, listed(x)));
}

const captioned = (caption, ...content) => element("figure", {}, element("figcaption", {}, caption), ...content);

function listed(x) {
  if (!Array.isArray(x)) return typeof x === "string" ? x : JSON.stringify(x, null, 1).replace(/\s+/g, " ");
  const lines = x.slice(0, 3).map((record) => JSON.stringify(record, (_, y) => (typeof y === "number" ? +rounded(y) : y)));
  return lines.join("\n") + (x.length > 3 ? "\n…" : "");
}

function drawn(tensor) {
  const { values, shape } = tensor, planes = planesOf(tensor);
  if (values.length <= MOST_SHOWN) {
    const text = Array.from(values, (x, n) => rounded(x) + ((n + 1) % shape.at(-1) ? "  " : "\n"));
    return [element("pre", {}, text.join(""))];
  }
  let least = Infinity, most = -Infinity;
  for (const x of values) if (Number.isFinite(x)) [least, most] = [Math.min(least, x), Math.max(most, x)];
  const note = `From ${rounded(least)} to ${rounded(most)}${planes ? "" : `, which is at index ${values.indexOf(most)}`}.`;
  const canvas = !planes ? bars(values, Math.min(least, 0), Math.max(most, 0))
    : tensor.data_type === "U8" ? image(values, planes, 0, 255) : image(values, planes, least, most);
  return [canvas, element("p", { className: "note" }, note)];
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
    for (let c = 0; c < 3; c++) pixels.data[4 * n + c] = (values[n * pixel + order[c] * colour] - black) * gain;
  }
  return painted(width, height, (pen) => pen.putImageData(pixels, 0, 0));
}

function bars(values, least, most) {
  const width = 640, height = 320, y = (x) => (height * (most - x)) / (most - least);
  return painted(width, height, (pen) => {
    pen.fillStyle = "#14a394";
    const step = width / values.length;
    const bar = Math.max(1, Math.floor(step));
    for (const [n, x] of values.entries()) pen.fillRect(Math.floor(n * step), y(0), bar, y(x) - y(0));
  });
}

// The picture, with the points, flow and boxes among the outputs. `starts` are the points that flow began at.
export function overlays(picture, outputs, starts, labels = []) {
  const boxes = outputs.boxes?.values && outputs.scores?.values ? detections(outputs, labels) : null;
  const lists = [...Object.values(outputs), boxes].filter(Array.isArray);
  if (!lists.length) return [];
  const canvas = painted(picture.width, picture.height, (pen) => {
    pen.drawImage(picture, 0, 0);
    Object.assign(pen, { strokeStyle: MARK, lineWidth: 2.5, font: "18px sans-serif" });
    for (const records of lists) {
      for (const [n, record] of records.entries()) mark(pen, record, starts?.[n]);
    }
  });
  return [captioned(`${lists.flat().filter((record) => record.tracking_status !== 0).length} found`, canvas)];
}

function detections({ boxes, scores, classes }, labels) {
  return Array.from(scores.values, (score, n) => {
    const [x, y, right, bottom] = boxes.values.subarray(4 * n), kind = classes?.values[n] ?? 0;
    return { x, y, width: right - x, height: bottom - y, score, label: labels[kind] ?? kind };
  });
}

function mark(pen, { x, y, width, height, score, label = "", tracking_status }, start) {
  if (tracking_status === 0) return;
  pen.beginPath();
  if (width !== undefined) {
    pen.rect(x, y, width, height);
    const text = `${label} ${score.toFixed(2)}`.trim(), top = Math.max(0, y - 24);
    pen.fillStyle = MARK;
    pen.fillRect(x - 1, top, pen.measureText(text).width + 10, 24);
    pen.fillStyle = "black";
    pen.fillText(text, x + 4, top + 18);
  } else {
    pen.arc(x, y, start ? 1.5 : 3.5, 0, 2 * Math.PI);
    if (start) pen.lineTo(start.x, start.y);
  }
  pen.stroke();
}
