// Joining the state to the page. Each key and button changes the state, and the page is then drawn from it.

const DOUBLE_TAP_MS = 450;
const state = new State(packet, () => localStorage);
const opened = new Set(); // The fields that were asked for on this card, though they are empty.
let drawn = null; // Which page or card is on the screen.
let raw = false;

function act(change) {
  state.recall();
  const result = change();
  draw();
  return result;
}

function draw() {
  const view = `${state.page} ${state.place}`;
  const moved = view !== drawn?.view;
  const count = packet.cards.length - state.left().length;
  byId("forgetful").hidden = !state.forgetful;
  byId("progress").value = count;
  fill(byId("tally"), [`${count} of ${packet.cards.length}`, make("span", {}, " answered")]);
  if (moved) {
    for (const id of ["welcome", "finish", "case"]) byId(id).hidden = id !== state.page;
    byId("dock").hidden = state.page !== "case";
    byId(state.page === "finish" ? "save-away" : "save-home").append(byId("save"));
    byId("save").classList.toggle("main", state.page === "finish");
    opened.clear();
    fieldPlace = null;
    if (state.card) drawCard();
    if (state.card?.case !== drawn?.case) scrollTo(0, 0);
    focusHeading();
    drawn = { view, case: state.card?.case };
  }
  if (state.page === "case") showEntry();
  if (state.page === "finish") showFinish(packet.cards.length - count);
  if (state.message) tell(state.card ? sideName(state.card, state.message.text) : state.message.text, state.message.trouble);
  if (state.field) byId(state.field).focus({ preventScroll: true });
  state.message = state.field = null;
}

function drawCard() {
  drawCase(state.card, raw, (step) => act(() => state.blame(step)));
  drawAbout(state.card);
  drawControls(state.card);
  watchWhatIsOutOfSight();
}

function showEntry() {
  const { card, entry, place } = state;
  const { tags, wrong, gold } = state.of(card.case);
  const standing = state.isAnswered(place) ? " · answered" : entry.verdict != null ? " · needs a reason" : entry.skipped ? " · skipped" : "";
  byId("place").textContent = `Question ${place + 1} of ${packet.cards.length}${standing}`;
  byId("place").ariaLabel = `${byId("place").textContent}. ${card.asks}`;
  byId("onward").textContent = entry.verdict == null ? "Skip" : "Next";
  showAnswer(entry, card);
  showWrongStep(wrong?.[0]);
  showFields(card, gold);
  for (const [id, text] of Object.entries({ note: entry.note, tags })) {
    if (text || state.field === id || (id === "note" && packet.disputes && entry.verdict != null)) opened.add(id);
    showText(byId(id), text ?? "");
    byId(`${id}-line`).hidden = !opened.has(id);
  }
}

function showFinish(left) {
  byId("finish").querySelector("h1").textContent = left ? "You have reached the end" : "That is all of them. Thank you.";
  byId("left").textContent = left ? `${left} of ${packet.cards.length} have no answer. You can go back to them, or leave them.` : "";
  byId("sending").textContent = state.unsaved
    ? "Now save your answers, and send the file to whoever sent you this page."
    : "Your answers are in the file that you saved. Send it to whoever sent you this page.";
  byId("resume").hidden = !left;
}

function focusHeading() {
  byId(state.page).querySelector("h1").focus({ preventScroll: true });
}

function save() {
  const [download, text] = state.save();
  make("a", { href: URL.createObjectURL(new Blob([text], { type: "application/json" })), download }).click();
  focusHeading();
}

const anywhere = {
  undo: () => state.undo(),
  redo: () => state.redo(),
  back: () => state.back(),
  help: () => byId("keys").showModal(),
};

const onACard = {
  skip: () => state.skip(),
  forward: () => state.forward(),
  note: () => (state.field = "note"),
  tag: () => (state.field = "tags"),
  raw() {
    raw = !raw;
    every("[data-action=raw]")[0].ariaPressed = String(raw);
    drawCard();
  },
  fields() {
    if (!state.card.fields.length || (fieldPlace !== null && state.asksAboutFields(state.place))) return;
    fieldPlace = fieldPlace === null ? 0 : null;
    drawCard();
    if (fieldPlace === 0) tell("1 accepts a field, and 2 corrects it.");
  },
  zoomIn: () => every(".frame").forEach((frame) => zoom(frame, 1.5)),
  zoomOut: () => every(".frame").forEach((frame) => zoom(frame, 1 / 1.5)),
  step: () => goToStep("details"),
  stepBack: () => goToStep("details", -1),
  turn: () => goToStep(".user, .assistant"),
  turnBack: () => goToStep(".user, .assistant", -1),
  call: () => goToStep(".tool, .retrieval"),
  callBack: () => goToStep(".tool, .retrieval", -1),
  error: () => goToStep(".failed"),
  mark: () => goToStep("mark"),
  fold: () => fold(false),
  foldAll: () => fold(true),
  wrong: () => (stepInFocus()?.step ? state.blame(stepInFocus().step) : tell("Go to a step first, with J.", true)),
  details: () => byId(sideBySide.matches ? "about" : "more").focus(),
};

const KEYS = {
  u: "undo", U: "redo", ArrowLeft: "back", b: "back", ArrowRight: "forward", f: "forward", "?": "help",
  d: "skip", n: "note", "#": "tag", r: "raw", i: "details", J: "step", K: "stepBack", "}": "turn", "{": "turnBack",
  ")": "call", "(": "callBack", E: "error", m: "mark", h: "fold", H: "foldAll", X: "wrong",
  G: "fields", "+": "zoomIn", "-": "zoomOut",
};

function run(action) {
  const handler = anywhere[action] ?? (state.page === "case" && onACard[action]);
  if (handler) handler();
  return Boolean(handler);
}

// Whether the key was used. Only Enter and Escape leave a field.
function pressInField({ key, target }) {
  if (key !== "Enter" && key !== "Escape") return false;
  focusHeading();
  const isReason = target.id === "note" && packet.disputes && state.entry.verdict != null;
  if (key === "Enter" && (target.id === "number" || isReason)) state.confirm();
  return true;
}

function press(event) {
  const { key, target } = event;
  if (target.matches("#fields input")) return pressInFields(event);
  if (target.matches("input")) return pressInField(event);
  if (fieldPlace !== null && pressInFields(event)) return true;
  if (key !== "Enter") return state.press(key) || run(KEYS[key]);
  // Space ticks an option. Enter is Done there, whichever has the focus.
  const isTick = state.card?.kind === "multi" && target.matches(`#options [data-value]:not([data-value=${UNSURE}])`);
  if (target.matches("button, summary") && !isTick) return false;
  if (state.page === "case") state.confirm();
  else if (state.page === "welcome") state.advance(null);
  else save();
  return true;
}

addEventListener("keydown", (event) => {
  // AltGr, which some keyboards need for # and }, looks like Ctrl with Alt.
  const chord = event.metaKey || (event.ctrlKey !== event.altKey && /^(\w|Arrow\w+)$/.test(event.key));
  if (chord || event.isComposing || byId("keys").open) return;
  const held = event.repeat && (event.key === "Enter" || (/^[\p{Nd}.,duUX]$/u.test(event.key) && !event.target.matches("input")));
  if (held || act(() => press(event))) event.preventDefault();
});

// The second half of a double click would land on a card that nobody has seen, or take a tick off again.
let lastPress = { time: -Infinity };
let isRepeat = false;

addEventListener("pointerdown", ({ pointerType, timeStamp, clientX, clientY }) => {
  const isNear = Math.hypot(clientX - lastPress.x, clientY - lastPress.y) < 40;
  isRepeat = pointerType !== "mouse" && isNear && timeStamp - lastPress.time < DOUBLE_TAP_MS; // A tap is not always counted.
  lastPress = { time: timeStamp, x: clientX, y: clientY, view: drawn.view, before: lastPress.view, button: lastPress.button };
}, true);
addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button || !event.detail || button.closest("figure")) return; // Pressed by a key, or meant to be pressed again.
  const [isSame, hasMoved] = [button === lastPress.button, lastPress.before !== drawn.view];
  const isBrowsing = button.dataset.action === "back" && isSame;
  lastPress.button = button;
  if ((event.detail > 1 || isRepeat) && (isSame || hasMoved) && !isBrowsing) event.stopPropagation();
  if (button.closest("#dock, #sides")) focusHeading(); // Or Enter would press it again.
}, true);

addEventListener("beforeunload", (event) => state.unsaved && event.preventDefault());
addEventListener("storage", () => act(() => {}));
sideBySide.addEventListener("change", () => act(() => state.card && drawCard()));

const CLICKS = { start: () => state.advance(null), review: anywhere.back, resume: () => state.revisit(), help: anywhere.help, save };
for (const [id, change] of Object.entries(CLICKS)) byId(id).addEventListener("click", () => act(change));
for (const button of every("[data-action]")) button.addEventListener("click", () => act(() => run(button.dataset.action)));
for (const button of every(".load")) button.addEventListener("click", () => byId("file").click());
byId("close").addEventListener("click", () => byId("keys").close());
byId("note").addEventListener("input", ({ target }) => act(() => state.write(target.value)));
byId("tags").addEventListener("input", ({ target }) => act(() => state.tag(target.value)));
byId("file").addEventListener("change", async ({ target }) => {
  byId("keys").close();
  const text = await target.files[0].text();
  act(() => state.load(text));
  target.value = "";
});

draw();
