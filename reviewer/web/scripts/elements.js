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

// Setting the same text again would move the cursor.
function showText(field, text) {
  if (field.value !== text) field.value = text;
}

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

// That of most of its words. A browser goes by the first letter, and so turns an Arabic sentence that begins "iPhone".
function directionOf(text) {
  if (!RIGHT_TO_LEFT.test(text)) return "ltr";
  const words = text.match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const lead = 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length - words.length;
  return lead > 0 ? "rtl" : lead < 0 ? "ltr" : "auto";
}

let fading = 0;

function tell(message, trouble = false) {
  clearTimeout(fading);
  if (message && !trouble) fading = setTimeout(tell, 5000, "");
  byId("status").textContent = message;
  byId("status").classList.toggle("trouble", trouble);
}
