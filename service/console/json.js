// JSON whose numbers keep their digits. JavaScript's own would change an integer past 2^53.

export class Digits {
  constructor(text) {
    this.text = text;
  }
}

const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|NaN|[-+]?(?:Infinity|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)/g;

export const isObject = (x) => x?.constructor === Object;

// It also reads numbers as people type them, such as .5, +1 and NaN.
export function parse(text) {
  const withNumbers = (change) => text.replace(STRING_OR_NUMBER, (token) => (token[0] === '"' ? token : change(token)));
  const numbers = [];
  try {
    // Each number stands aside while the browser reads the rest.
    const numbered = withNumbers((token) => ` ${numbers.push(token) - 1} `);
    return JSON.parse(numbered, (_, x) => (typeof x === "number" ? numberFrom(numbers[x]) : x));
  } catch {
    throw new Error(`this is not JSON${placeOfFault(withNumbers((token) => "0".padEnd(token.length)))}`);
  }
}

function placeOfFault(text) {
  try {
    JSON.parse(text);
  } catch (error) {
    const place = /line \d+ column \d+/.exec(error.message);
    if (place) return `, at ${place[0]}`;
  }
  return "";
}

function numberFrom(token) {
  const signed = token.replace(/^\+/, "");
  if (/NaN|Infinity/.test(signed)) return signed;
  const [, sign, whole, fraction, exponent] = /^(-?)0*(\d*)\.?(\d*)(.*)/.exec(signed);
  return new Digits(`${sign}${whole || 0}${fraction && `.${fraction}`}${exponent}`);
}

const PYTHON = new Map([[null, "None"], [true, "True"], [false, "False"]]);

function written(x, words) {
  if (x instanceof Digits) return x.text;
  if (Array.isArray(x)) return `[${x.map((y) => written(y, words)).join(", ")}]`;
  if (!isObject(x)) return words?.get(x) ?? JSON.stringify(x);
  const fields = Object.entries(x).filter(([, y]) => y !== undefined);
  return `{${fields.map(([name, y]) => `${JSON.stringify(name)}: ${written(y, words)}`).join(", ")}}`;
}

export const asJson = (x) => written(x);
export const asPython = (x) => written(x, PYTHON);
export const asText = (x) => (typeof x === "string" ? x : asJson(x));
