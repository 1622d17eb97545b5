// The controls of one input: where it comes from, and its text if it is typed.
import { element } from "./dom.js";
import { asJson, parse } from "./json.js";
import { blaming } from "./server.js";
import { SOURCES, ones } from "./sources.js";

// `example` is a tensor to start the text with. A model's input also has a `spec`, with a type and a shape.
export function inputControl({ name, source, example, spec }) {
  const sources = spec ? { ones: ones(spec), ...SOURCES } : SOURCES;
  const options = ["left out", "typed", ...Object.keys(sources)].map((x) => new Option(x));
  const select = element("select", { name: `sources.${name}` }, ...options);
  const text = element("textarea", { name: `inputs.${name}`, ariaLabel: `${name} as JSON`, spellcheck: false });
  select.value = source ?? (example ? "typed" : "left out");
  text.value = example ? asJson(example) : "";
  select.oninput = () => (text.hidden = select.value !== "typed");
  select.oninput();

  function read(picture) {
    const source = sources[select.value];
    if (source) return [{ name, source, tensor: source.make(picture) }];
    try {
      return text.hidden ? [] : [{ name, tensor: parse(text.value) }];
    } catch (error) {
      throw blaming(text.name, error.message);
    }
  }
  return { node: element("div", {}, element("label", {}, name, select), text), read };
}
