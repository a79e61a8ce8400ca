// Elements are built from nodes and strings alone, so that no text is ever parsed as markup.

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child));
  return node;
}

export const badge = (tone, text) => element("span", `badge ${tone}`, text);
export const small = (...children) => element("small", "", ...children);

// Control characters, direction overrides and other invisible ones would let a name pass for another.
const invisible = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/u;
const maxShown = 256;

// name shows a text that a stranger chose.
export function name(text) {
  if (!text) return element("span", "muted", "–");
  const parts = text.slice(0, maxShown).split(invisible).map((part, i) =>
    i % 2 ? element("span", "escape", `\\u{${part.codePointAt(0).toString(16)}}`) : part);
  const node = element("bdi", "name", ...parts, text.length > maxShown && "…");
  node.title = node.textContent;
  return node;
}

export const count = (n) => n.toLocaleString("en-US");

export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const value = bytes / 1024 ** power;
  return `${value.toFixed(power && value < 10 ? 1 : 0)} ${units[power]}`;
}

export function duration(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  for (const [length, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)} ${unit}`;
  }
  return `${Math.floor(seconds)} s`;
}

// table takes columns as [heading, cell, className]; cell returns a node, a string or a list of them.
export function table(rows, empty, columns) {
  if (!rows.length) return element("p", "empty", empty);
  const head = element("tr", "", ...columns.map(([heading, , className]) => element("th", className, heading)));
  const body = rows.map((row) =>
    element("tr", "", ...columns.map(([, cell, className]) => element("td", className, ...[cell(row)].flat()))));
  return element("table", "", element("thead", "", head), element("tbody", "", ...body));
}

// show leaves alone what has not changed, or what the reader is selecting to copy.
export function show(id, ...children) {
  const target = document.getElementById(id);
  const fresh = target.cloneNode(false);
  fresh.append(...children);
  const selection = getSelection();
  if (fresh.isEqualNode(target) || (!selection.isCollapsed && target.contains(selection.anchorNode))) return;
  target.replaceChildren(...fresh.childNodes);
}
