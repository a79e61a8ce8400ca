// Elements are built from nodes and strings alone, so that no text is ever parsed as markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter(Boolean);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  for (const child of present(children)) node.append(child);
  return node;
}

// keyed says what a node stands for, so that a refresh never turns it into another one.
export function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

export const badge = (tone, text) => element("span", `badge ${tone}`, text);
export const small = (...children) => element("small", "", children);
export const empty = (...children) => element("p", "empty", children);
export const link = (href, ...children) => Object.assign(element("a", "", children), { href });
export const button = (label, onclick, className) => keyed(label, Object.assign(element("button", className, label), { type: "button", onclick }));

// facts takes pairs of a term and its value, and leaves out those without one.
export const facts = (...pairs) => element("dl", "facts",
  pairs.filter(([, value]) => value).map(([term, value]) => keyed(term, element("div", "", element("dt", "", term), element("dd", "", value)))));

// table takes columns as [heading, cell, className]. Each cell carries its heading, for narrow screens.
export function table(rows, key, whenEmpty, columns) {
  if (!rows.length) return empty(whenEmpty);
  const shown = columns.filter(Boolean);
  const cells = (row) => shown.map(([heading, cell, className]) => {
    const node = element("td", className, cell(row));
    node.dataset.label = heading;
    return node;
  });
  return element("table", "",
    element("thead", "", element("tr", "", shown.map(([heading, , className]) => element("th", className, heading)))),
    element("tbody", "", rows.map((row) => keyed(key(row), element("tr", "", cells(row))))));
}

// show changes only what differs, so that the reader's selection and focus outlast a refresh.
export function show(id, ...children) {
  patchChildren(byId(id), element("div", "", children));
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
const inUse = (node) => node.contains(document.activeElement) || node.contains(getSelection().anchorNode);

function patchChildren(target, model) {
  const spare = new Map();
  for (const node of target.childNodes) {
    if (!spare.has(identity(node))) spare.set(identity(node), []);
    spare.get(identity(node)).push(node);
  }
  const wanted = [...model.childNodes].map((fresh) => patch(spare.get(identity(fresh))?.shift(), fresh));
  for (const node of [...spare.values()].flat()) node.remove();
  let place = target.firstChild;
  for (const node of wanted) {
    // To move a node would end its selection and focus, so the ones before it make way.
    if (node !== place && node.parentNode === target && inUse(node)) {
      while (place !== node) {
        place = place.nextSibling;
        place.previousSibling.remove();
      }
    }
    if (node === place) place = place.nextSibling;
    else target.insertBefore(node, place);
  }
}

function patch(node, model) {
  if (!node) return model;
  if (node instanceof Text) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    const isReadersChoice = name === "open";
    if (!model.hasAttribute(name) && !isReadersChoice) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  node.onclick = model.onclick;
  patchChildren(node, model);
  return node;
}
