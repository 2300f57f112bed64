// Drawing a case, and moving through its steps.

const GIST = 160;
const DEEPEST = 12; // Levels that are indented. Below them, the lines would have no width left.

const marksOf = (labels = []) => labels.map((label) => make("div", {}, make("mark", {}, `▲ ${label}`)));

// Each line of a plain text has a direction of its own. Code is always read from the left.
function textOf(content, kind = "") {
  const element = make("div", { class: `text ${kind}` }, content);
  const lines = element.childElementCount || !RIGHT_TO_LEFT.test(element.textContent) ? [] : element.textContent.split("\n");
  element.dir = kind === "literal" || /^\s*[{[]/.test(element.textContent) ? "ltr" : directionOf(element.textContent);
  return lines.length > 1 ? fill(element, lines.map((line) => make("div", { dir: directionOf(line) }, line || make("br", {})))) : element;
}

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
    return lead ? make("div", { class: "led", dir: text.dir }, make("span", {}, lead), text) : text;
  });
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
  const summary = make("summary", {}, title, make("span", { class: "gist", dir: directionOf(gist) }, gist));
  const button = block.step && make("button", { class: "blame", tabindex: -1, click: () => blame(block.step) });
  const drawn = make("details", { class: kind, open: !block.folded, "data-step": block.step?.[0] }, summary, body(), button);
  drawn.step = block.step;
  return drawn;
}

function drawCase(card, raw, blame) {
  const sides = [card.asked, ...card.answers].map((side) => {
    const hasFields = side !== card.asked && card.fields.length > 0;
    const isOpen = hasFields && fieldPlace !== null;
    const blocks = isOpen ? drawFields(card) : side.blocks.map((block) => drawBlock(block, raw, blame));
    const toggle = hasFields && make("button", { id: "check", click: () => act(() => run("fields")) }, keycap("G"), isOpen ? "Done" : "Check each field");
    const title = sideName(card, side.title);
    return make("section", { class: "side card", "aria-label": title }, make("h2", {}, title), side.attachments.map(drawAttachment), blocks, toggle);
  });
  fill(byId("sides"), sides).className = card.answers.length > 1 ? "pair" : "";
}

// The buttons that judge a case are always in sight, and parts of it may not be. Each of those gets a button.
let watcher = null;

function watchWhatIsOutOfSight() {
  const sections = every("#sides > section, #more:not([hidden])").map((each) => [each.firstChild, each.ariaLabel.split(" · ")[0].replace(/^(First|Second|Left|Right)$/, "$1 output")]);
  const ends = [["#question .end", "Rest of the question"], ["#about .end", "More"], ["#options > :last-child", "More options"]];
  const targets = new Map([...sections, ...ends.flatMap(([selector, name]) => every(selector).map((each) => [each, name]))]);
  const update = () => {
    const [top, bottom] = [every("header")[0].getBoundingClientRect().bottom, byId("dock").getBoundingClientRect().top];
    const away = [...targets].flatMap(([element, name]) => {
      const [box, holder] = [element.getBoundingClientRect(), element.parentElement.getBoundingClientRect()];
      const inDock = element.closest("#dock");
      const isBelow = inDock ? box.bottom > holder.bottom + 2 : box.bottom + 24 > bottom;
      const click = () => element.scrollIntoView({ block: inDock ? "nearest" : "start" });
      return isBelow || (!inDock && holder.bottom < top + 160 && box.bottom < top) ? [make("button", { click }, `${isBelow ? "↓" : "↑"} ${name}`)] : [];
    });
    if (away.map((each) => each.textContent).join("") !== byId("jumps").textContent) fill(byId("jumps"), away);
  };
  watcher?.abort();
  watcher = new AbortController();
  fill(byId("jumps"), []);
  addEventListener("scroll", update, { capture: true, passive: true, signal: watcher.signal });
  const sizes = new ResizeObserver(update);
  for (const id of ["sides", "dock"]) sizes.observe(byId(id));
  addEventListener("resize", update, { signal: watcher.signal });
  watcher.signal.addEventListener("abort", () => sizes.disconnect());
}

function showWrongStep(pointer) {
  for (const block of every("#sides [data-step]")) {
    const wrong = block.classList.toggle("wrong", block.dataset.step === pointer);
    block.lastChild.textContent = wrong ? "Take the mark off" : "Mark as the first wrong step";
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
