// The server's OpenAPI document.
export const spec = await (await fetch("openapi.json")).json();

// Without its references and its null. What remains of a choice is in `anyOf`.
export function resolved(schema) {
  const { $ref, anyOf, ...own } = schema;
  if ($ref) return { ...resolved(spec.components.schemas[$ref.split("/").pop()]), ...own };
  const choices = anyOf?.filter((choice) => choice.type !== "null");
  return choices?.length === 1 ? { ...resolved(choices[0]), ...own } : { ...own, anyOf: choices };
}

export function fieldsOf(schema) {
  return Object.entries(schema.properties ?? {}).map(([name, field]) => ({
    ...resolved(field), name, isRequired: schema.required?.includes(name) ?? false,
  }));
}

export function typeOf(schema) {
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.anyOf) return [...new Set(schema.anyOf.map((choice) => typeOf(resolved(choice))))].join(" or ");
  return schema.properties ? schema.title : schema.type ?? "any";
}

export const jsonBody = (operation) => operation.requestBody?.content["application/json"];
