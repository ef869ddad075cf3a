// Describes the page as plain objects and patches the DOM to match, so that a live update keeps
// focus, selection and scroll. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked"]);
const rendered = new WeakMap();

/** `h("a.button", {href}, "text", child, [more])`. The attributes are optional; false and null children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const given = rest[0]?.constructor === Object ? rest.shift() : {};
  const attributes = { ...given, class: [...classes, given.class].filter(Boolean).join(" ") };
  const children = rest.flat(Infinity).filter((child) => child || child === 0);
  return new Element(tag, attributes, children);
}

// A class of its own, so that no object from the API can pass for an element.
class Element {
  constructor(tag, { key, ...attributes }, children) {
    this.tag = tag;
    this.key = `${tag} ${key ?? attributes.class.split(" ")[0]}`;
    this.attributes = attributes;
    this.children = children.map((child) => (child instanceof Element ? child : String(child)));
  }
}

export function render(parent, ...children) {
  patchChildren(parent, h("div", children).children);
}

function patchChildren(parent, children) {
  // Nearly always the same children are there in the same order, and only their content differs.
  const nodes = inSameOrder(parent, children) ?? rearrange(parent, children);
  children.forEach((child, index) => patch(nodes[index], child));
}

const keyOf = (node) => rendered.get(node)?.key;

function inSameOrder(parent, children) {
  const nodes = [];
  for (let node = parent.firstChild; node; node = node.nextSibling) nodes.push(node);
  const same = nodes.length === children.length && nodes.every((node, index) => keyOf(node) === children[index].key);
  return same ? nodes : null;
}

function rearrange(parent, children) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const nodes = children.map((child) => spare.get(child.key)?.shift() ?? create(parent, child));
  // Moving a node costs it the focus, so the leftovers go first and the rest then stay where they are.
  for (const leftovers of spare.values()) leftovers.forEach((node) => node.remove());
  let cursor = parent.firstChild;
  for (const node of nodes) {
    if (node === cursor) cursor = cursor.nextSibling;
    else parent.insertBefore(node, cursor);
  }
  return nodes;
}

function create(parent, child) {
  if (!(child instanceof Element)) return document.createTextNode("");
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

function patch(node, child) {
  if (!(child instanceof Element)) {
    if (node.data !== child) node.data = child;
    return;
  }
  const before = rendered.get(node);
  if (before === child) return;
  rendered.set(node, child);
  patchChildren(node, child.children);
  for (const name of Object.keys({ ...before?.attributes, ...child.attributes })) {
    const value = child.attributes[name];
    if (name.startsWith("on") || PROPERTIES.has(name)) {
      if (node[name] !== value) node[name] = value;
    } else if (value !== before?.attributes[name]) {
      if (value || value === 0) node.setAttribute(name, value === true ? "" : value);
      else node.removeAttribute(name);
    }
  }
}
