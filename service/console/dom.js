export const $ = (id) => document.getElementById(id);

// Strings among the children become text, and never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (text, onclick) => element("button", { type: "button", onclick }, text);
export const note = (...content) => element("p", { className: "note" }, ...content);
export const row = (cells, tag = "td") => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
export const table = (titles, rows) => element("table", {}, row(titles, "th"), ...rows.map((cells) => row(cells)));

export const counted = (count, thing) => `${count.toLocaleString("en")} ${thing}${count === 1 ? "" : "s"}`;
export const milliseconds = (ms) => `${ms < 100 ? Number(ms.toPrecision(3)) : Math.round(ms)} ms`;

// The server's descriptions put names in backticks.
export const prose = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part));

// The file is made only when it is asked for, since it may be large.
export function saving(text, name, makeFile) {
  return button(text, () => {
    const href = URL.createObjectURL(makeFile());
    element("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
}
