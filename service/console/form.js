// A form for a descriptor, made from its schema. A field that is left empty is left out.
import { element, note, prose } from "./dom.js";
import { asText, parse } from "./json.js";
import { fieldsOf, typeOf } from "./schema.js";

export function formFor(schema, given = {}, prefix = "descriptor.") {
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
  const inner = formFor(field, given, `${path}.`), help = note(...prose(field.description ?? ""));
  const node = element("details", { open: Boolean(given) }, element("summary", {}, field.name), help, ...inner.nodes);
  return { node, read: () => (Object.keys(inner.read()).length ? inner.read() : undefined) };
}

function single(field, given, path) {
  const choices = field.type === "boolean" ? ["true", "false"] : field.enum;
  const hint = field.isRequired ? "required" : field.default == null ? "" : asText(field.default);
  const control = choices
    ? element("select", {}, new Option(hint && `(${hint})`, ""), ...choices.map((x) => new Option(asText(x))))
    : element("input", { placeholder: hint, autocapitalize: "off", spellcheck: false });
  Object.assign(control, { name: path, value: given === undefined ? "" : asText(given) });
  const help = note(...prose(field.description ?? (choices ? "" : typeOf(field))));
  help.id = `help.${path}`;
  control.setAttribute("aria-describedby", help.id);

  function read() {
    if (field.type === "string") return control.value || undefined;
    return control.value.trim() ? fromText(control.value) : undefined;
  }
  return { node: element("div", {}, element("label", {}, field.name, control), help), read };
}

// What is no JSON goes as text, and the server says if that is wrong.
function fromText(text) {
  try {
    return parse(text);
  } catch {
    return text.trim();
  }
}
