// The API's page: every route of the OpenAPI document, with its fields and a way to try it.
import { $, element, prose } from "./dom.js";
import { fieldsOf, jsonBody, resolved, spec, typeOf } from "./schema.js";
import { send } from "./server.js";

const MOST_SHOWN = 20000;

// Its content is made when it is first opened, since schemas nest deeply.
function folded(heading, content) {
  const node = element("details", {}, element("summary", {}, ...heading));
  node.addEventListener("toggle", () => node.append(...content()), { once: true });
  return node;
}

const note = (text) => element("span", { className: "note" }, ...prose(text));

function described(schema) {
  return fieldsOf(schema).map((field) => {
    const isPlain = field.default != null && !field.properties;
    const usual = field.isRequired ? ", required" : !isPlain ? "" : `, by default ${JSON.stringify(field.default)}`;
    const line = [element("code", {}, field.name), note(` ${typeOf(field)}${usual}. ${field.description ?? ""}`)];
    const inner = [field, ...(field.anyOf ?? []), field.items ?? field.additionalProperties ?? {}]
      .map(resolved).find((choice) => choice.properties);
    return inner ? folded(line, () => described(inner)) : element("div", {}, ...line);
  });
}

function trial(path, method, operation) {
  const example = jsonBody(operation)?.example, reply = element("pre", { role: "status" });
  const address = element("input", { value: path, ariaLabel: "Path" });
  const text = element("textarea", { value: JSON.stringify(example) ?? "", ariaLabel: "Body", hidden: !example });
  const file = element("input", { type: "file", ariaLabel: "A file as the body", hidden: !operation.requestBody });
  async function onclick() {
    const body = operation.requestBody && (file.files[0] ?? text.value);
    try {
      const answer = await send(`.${address.value}`, { method, body });
      reply.textContent = `${answer.status}\n${(await answer.text()).slice(0, MOST_SHOWN)}`;
    } catch (error) {
      reply.textContent = error.message;
    }
  }
  return element("div", {}, element("h2", {}, "Try it"), address, text, file, element("button", { onclick }, "Send"), reply);
}

function route(path, method, operation) {
  const body = Object.values(operation.requestBody?.content ?? {})[0];
  const reply = operation.responses[200]?.content["application/json"];
  const query = (operation.parameters ?? []).filter((parameter) => parameter.in === "query")
    .map(({ name, schema, description }) => [name, { ...schema, description }]);
  const part = (title, content) => (content ? [element("h2", {}, title), ...described(resolved(content.schema))] : []);
  return folded([element("b", {}, method), " ", element("code", {}, path)], () => [
    element("p", {}, ...prose(operation.description ?? operation.summary)),
    ...part("Query", query.length && { schema: { properties: Object.fromEntries(query) } }),
    ...part("Request", body),
    ...part("Reply", reply),
    trial(path, method, operation),
  ]);
}

const sections = new Map();
for (const [path, methods] of Object.entries(spec.paths)) {
  for (const [method, operation] of Object.entries(methods)) {
    const [tag] = operation.tags;
    if (!sections.has(tag)) sections.set(tag, element("section", {}, element("h2", {}, tag)));
    sections.get(tag).append(route(path, method.toUpperCase(), operation));
  }
}
$("routes").append(...sections.values());
$("search").oninput = () => {
  for (const section of sections.values()) {
    const routes = [...section.querySelectorAll(":scope > details")];
    for (const node of routes) node.hidden = !node.firstChild.textContent.includes($("search").value.trim());
    section.hidden = routes.every((node) => node.hidden);
  }
};
