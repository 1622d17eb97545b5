export const $ = (id) => document.getElementById(id);

// Strings among the children become text, and never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const rounded = (x) => String(Number.isInteger(x) ? x : Number(x.toPrecision(4)));

// The server's descriptions put names in backticks.
export const prose = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part));
