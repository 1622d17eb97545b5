// The picture, with the points, flow and boxes among the outputs.
import { note } from "./dom.js";
import { captioned } from "./figures.js";
import { painted } from "./pictures.js";
import { isTensor } from "./tensors.js";

const MARK = "#19e6a4";

// `starts` are the points that flow began at.
export function marked({ canvas, explanation }, outputs, starts, labels = []) {
  const lists = Object.values(outputs).filter(Array.isArray).map((records) => records.map(fromPrediction));
  if (isTensor(outputs.boxes) && isTensor(outputs.scores)) lists.push(detections(outputs, labels));
  if (!lists.length || lists.flat().some((record) => record.x === undefined)) return [];
  const drawn = painted(canvas.width, canvas.height, (pen) => {
    pen.drawImage(canvas, 0, 0);
    Object.assign(pen, { strokeStyle: MARK, lineWidth: 2.5, font: "26px sans-serif" });
    for (const records of lists) {
      for (const [n, record] of records.entries()) mark(pen, record, starts?.[n]);
    }
  });
  return [captioned(`${lists.flat().filter((record) => record.tracking_status !== 0).length} found`, drawn, note(explanation))];
}

function fromPrediction(record) {
  const { x_min: x, y_min: y, x_max, y_max, confidence, label } = record;
  return x === undefined ? record : { x, y, width: x_max - x, height: y_max - y, score: confidence, label };
}

function detections({ boxes, scores, classes }, labels) {
  return Array.from(scores.values, (score, n) => {
    const [x, y, right, bottom] = Array.from(boxes.values.subarray(4 * n, 4 * n + 4), Number), kind = classes?.values[n] ?? 0;
    return { x, y, width: right - x, height: bottom - y, score: Number(score), label: labels[kind] ?? kind };
  });
}

function mark(pen, { x, y, width, height, score, label = "", tracking_status }, start) {
  if (tracking_status === 0) return;
  pen.beginPath();
  if (width !== undefined) {
    pen.rect(x, y, width, height);
    const text = `${label} ${score.toFixed(2)}`.trim(), top = Math.max(0, y - 32);
    pen.fillStyle = MARK;
    pen.fillRect(x - 1, top, pen.measureText(text).width + 10, 32);
    pen.fillStyle = "black";
    pen.fillText(text, x + 4, top + 25);
  } else {
    pen.arc(x, y, start ? 1.5 : 3.5, 0, 2 * Math.PI);
    if (start) pen.lineTo(Number(start.x?.text ?? start.x), Number(start.y?.text ?? start.y));
  }
  pen.stroke();
}
