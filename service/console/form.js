// A form for a descriptor, made from its schema. A field that is left empty is left out.
import { element } from "./dom.js";
import { fieldsOf, typeOf } from "./schema.js";

export function formFor(schema, given = {}, prefix = "") {
  const parts = fieldsOf(schema).map((field) => ({
    name: field.name,
    ...(field.properties ? group : single)(field, given[field.name], prefix + field.name),
  }));
  return {
    nodes: parts.map((part) => part.node),
    read: () => Object.fromEntries(parts.map((part) => [part.name, part.read()]).filter(([, x]) => x !== undefined)),
  };
}

function group(field, given, path) {
  const inner = formFor(field, given, `${path}.`);
  const node = element("details", { open: Boolean(given) }, element("summary", {}, field.name), ...inner.nodes);
  return { node, read: () => (Object.keys(inner.read()).length ? inner.read() : undefined) };
}

function single(field, given, path) {
  const choices = field.type === "boolean" ? ["true", "false"] : field.enum;
  const hint = field.isRequired ? "required" : field.default == null ? "" : asText(field.default);
  const control = choices
    ? element("select", {}, new Option(hint && `(${hint})`, ""), ...choices.map((x) => new Option(asText(x))))
    : element("input", { placeholder: hint, autocapitalize: "off", spellcheck: false });
  Object.assign(control, { name: path, value: given === undefined ? "" : asText(given) });
  return {
    node: element("label", { title: field.description ?? typeOf(field) }, field.name, control),
    read: () => (control.value === "" ? undefined : field.type === "string" ? control.value : fromText(control.value)),
  };
}

export const asText = (x) => (typeof x === "string" ? x : JSON.stringify(x));

// What is no JSON goes as text, and the server says if that is wrong.
function fromText(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
