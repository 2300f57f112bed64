// The files of this folder stand one after another in the page, as one module.
// Elements are made only here, and a string only ever becomes a text node.

const packet = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const every = (selector) => [...document.querySelectorAll(selector)];

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  return fill(element, children);
}

function fill(element, children) {
  element.replaceChildren();
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

const keycap = (key) => key && [make("kbd", { "aria-hidden": "true" }, key), " "];

let fading = 0;

function tell(message, trouble = false) {
  clearTimeout(fading);
  if (message && !trouble) fading = setTimeout(tell, 5000, "");
  byId("status").textContent = message;
  byId("status").classList.toggle("trouble", trouble);
}
