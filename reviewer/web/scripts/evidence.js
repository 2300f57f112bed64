// Drawing a case, and moving through its steps.

const GIST = 160;
const DEEPEST = 12; // Levels that are indented. Below them, the lines would have no width left.

const marksOf = (labels = []) => labels.map((label) => make("div", {}, make("mark", {}, `▲ ${label}`)));
const textOf = (pieces, kind = "") => make("div", { class: `text ${kind}`, dir: "auto" }, pieces);

function drawTree(node, depth = 0) {
  if (!node.fields && !node.items) {
    return [node.text ? textOf(node.text) : textOf(node.literal, "literal"), ...marksOf(node.marks)];
  }
  if (node.items) {
    return [...marksOf(node.marks), make("ol", { class: "items" }, node.items.map((item) => make("li", {}, drawTree(item, depth + 1))))];
  }
  const rows = node.fields.map(([name, item]) => {
    const deep = item.fields || item.items || depth > DEEPEST ? "deep" : null;
    return [make("dt", { class: deep }, make("bdi", {}, name)), make("dd", { class: deep }, drawTree(item, depth + 1))];
  });
  return [...marksOf(node.marks), make("dl", { class: "fields" }, rows)];
}

function drawProse(paragraphs) {
  return paragraphs.map(([lead, pieces]) => {
    const text = textOf(pieces.map(([words, role]) => make("span", { class: role }, words)));
    return lead ? make("div", { class: "led", dir: "auto" }, make("span", {}, lead), withoutDirection(text)) : text;
  });
}

// A list item takes its direction from its text, which would otherwise be passed over for having one of its own.
function withoutDirection(element) {
  element.removeAttribute("dir");
  return element;
}

function drawPart(part, raw) {
  const label = part.label && make("div", { class: `label ${part.label}` }, part.label);
  if (part.tree && !raw) return [label, ...drawTree(part.tree)];
  if (part.prose && !raw) return [label, ...marksOf(part.marks), ...drawProse(part.prose)];
  const pieces = part.raw.map(([text, mark]) => [text, mark && make("mark", {}, `▲ ${mark}`)]);
  const empty = !part.raw.some(([text]) => text) && make("span", { class: "dim" }, "(empty)");
  return [label, ...marksOf(part.marks), textOf([empty, ...pieces.flat()], raw ? "raw" : "")];
}

function drawBlock(block, raw, blame) {
  const body = () => [...marksOf(block.marks), ...block.parts.flatMap((part) => drawPart(part, raw))];
  const kind = `block ${block.role} ${block.title ? "titled" : ""} ${block.failed ? "failed" : ""}`;
  if (!block.title) return make("div", { class: kind }, body());
  const title = [block.number && `${block.number} · `, make("bdi", {}, block.title), block.failed && " · error"];
  const shown = block.parts.some((part) => part.stays) ? block.parts.filter((part) => part.stays) : block.parts;
  const gist = shown.map((part) => part.raw[0][0].slice(0, GIST)).join(" ");
  const summary = make("summary", {}, title, make("span", { class: "gist", dir: "auto" }, gist));
  const button = block.step && make("button", { class: "blame quiet", tabindex: -1, click: () => blame(block.step) });
  const drawn = make("details", { class: kind, open: !block.folded, "data-step": block.step?.[0] }, summary, body(), button);
  drawn.step = block.step;
  return drawn;
}

function drawCase(card, raw, blame) {
  const sides = [card.asked, ...card.answers].map((side) => {
    const blocks = side.blocks.map((block) => drawBlock(block, raw, blame));
    return make("section", { class: "side card", "aria-label": side.title }, make("h2", {}, side.title), blocks);
  });
  fill(byId("sides"), sides).className = card.answers.length > 1 ? "pair" : "";
  outputWatcher.disconnect();
  outputWatcher.observe(sides[1]);
}

// On a narrow screen the output can be out of sight, while the buttons that judge it are not.
const outputWatcher = new IntersectionObserver(
  (changes) => {
    const { isIntersecting, boundingClientRect } = changes.at(-1);
    byId("jump").hidden = isIntersecting || boundingClientRect.top < 0;
  },
  { rootMargin: "0px 0px -40% 0px" },
);

function showWrongStep(pointer) {
  for (const block of every("#sides [data-step]")) {
    const wrong = block.classList.toggle("wrong", block.dataset.step === pointer);
    block.lastChild.textContent = wrong ? "Unmark" : "First wrong step?";
  }
}

const stepInFocus = () => document.activeElement?.closest("#sides details");

function goToStep(selector, direction = 1) {
  const stops = every("#sides details, #sides mark");
  const here = stops.indexOf(document.activeElement.matches("mark") ? document.activeElement : stepInFocus());
  const onward = direction > 0 ? stops.slice(here + 1) : stops.slice(0, Math.max(here, 0)).reverse();
  const found = onward.find((stop) => stop.matches(selector));
  if (!found) return tell("There is no other.");
  const target = found.matches("mark") ? found : found.firstChild;
  if (target === found) target.tabIndex = -1;
  target.focus();
}

function fold(all) {
  const blocks = all ? every("#sides details") : [stepInFocus()].filter(Boolean);
  const open = blocks.some((block) => !block.open);
  for (const block of blocks) block.open = open;
}
