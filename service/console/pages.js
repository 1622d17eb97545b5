// Values and records as text, a page at a time.
import { button, element, table } from "./dom.js";
import { asText } from "./json.js";
import { exactly, sizeOf } from "./tensors.js";

export const VALUES_A_PAGE = 64;
const RECORDS_A_PAGE = 10;

// `draw` takes the page's first item and the one after its last. `locate` turns a typed place into an item's number.
function paged(count, each, draw, locate = Number) {
  if (count <= each) return [draw(0, count)];
  const page = element("div"), shown = element("span", { className: "note" });
  const place = element("input", { placeholder: "Go to", ariaLabel: "Go to", oninput: () => show(locate(place.value)) });
  const back = button("Previous", () => show(first - each)), on = button("Next", () => show(first + each));
  let first = 0;
  function show(wanted) {
    if (!Number.isInteger(wanted)) return;
    first = Math.max(0, Math.min(wanted, count - 1));
    const end = Math.min(first + each, count);
    page.replaceChildren(draw(first, end));
    shown.textContent = `${first} to ${end - 1}`;
    [back.disabled, on.disabled] = [first === 0, end === count];
  }
  show(0);
  return [page, element("div", { className: "tools" }, back, on, place, shown)];
}

// A line holds one row. Where there are several pages, it starts with the indices of its first value.
export function valuePages({ values, shape }) {
  const steps = shape.map((_, axis) => sizeOf(shape.slice(axis + 1))), width = shape.at(-1) ?? 1;
  const indices = (n) => `[${steps.map((step, axis) => Math.floor(n / step) % shape[axis]).join(", ")}]  `;

  function draw(first, end) {
    const lines = [];
    for (let n = first; n < end; n++) {
      if (n === first || n % width === 0) lines.push(values.length > VALUES_A_PAGE ? indices(n) : "");
      lines[lines.length - 1] += `${exactly(values[n], values)}  `;
    }
    return element("pre", {}, lines.map((line) => line.trimEnd()).join("\n"));
  }

  // One number counts all the values. Several are indices, outermost first.
  function locate(text) {
    const numbers = (text.match(/\d+/g) ?? [0]).map(Number);
    return numbers.length === 1 ? numbers[0] : numbers.reduce((n, index, axis) => n + index * steps[axis], 0);
  }
  return paged(values.length, VALUES_A_PAGE, draw, locate);
}

export function recordPages(records) {
  if (!records.length) return [];
  const fields = Object.keys(records[0]), cells = (record) => fields.map((field) => asText(record[field]));
  return paged(records.length, RECORDS_A_PAGE, (first, end) => table(fields, records.slice(first, end).map(cells)));
}
