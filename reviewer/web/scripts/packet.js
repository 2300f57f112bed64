// The way through the cards: which is in view, and what each key and button does.

const answers = new Answers();
const cards = packet.cards;
let place = null; // The card in view; null on the first and the last page.
let controls = null;
let shownAt = 0;
let raw = false;
let revisiting = false; // The reviewer has gone back for those that they skipped.
let unexplained = null; // A ruling that waits for its reason.

const entryAt = (n) => answers.of(cards[n].question);
const isAnswered = (n) => entryAt(n).verdict != null;
const placesLeft = () => [...cards.keys()].filter((n) => !isAnswered(n));

function showPage(name) {
  for (const id of ["welcome", "finish", "case"]) byId(id).hidden = id !== name;
  byId("dock").hidden = name !== "case";
  byId(name === "finish" ? "save-away" : "save-home").append(byId("save"));
  byId("save").classList.toggle("main", name === "finish");
  const count = cards.length - placesLeft().length;
  byId("progress").value = count;
  byId("tally").textContent = `${count} of ${cards.length} answered`;
  byId(name).querySelector("h1").focus({ preventScroll: true });
}

function show(n) {
  const card = cards[n];
  const sameCase = place !== null && cards[place].case === card.case;
  const { verdict, skipped, note = "" } = entryAt(n);
  const { tags = "", wrong } = answers.of(card.case);
  [place, shownAt, unexplained] = [n, performance.now(), null];
  byId("place").textContent = `Question ${n + 1} of ${cards.length}${verdict != null ? " · answered" : skipped ? " · skipped" : ""}`;
  byId("place").ariaLabel = `${byId("place").textContent}. ${card.asks}`;
  byId("onward").textContent = verdict == null ? "Skip" : "Next";
  drawCase(card, raw, blame);
  showWrongStep(wrong?.[0]);
  drawAbout(card);
  controls = new Controls(card, verdict, answer);
  for (const [id, text] of Object.entries({ note, tags })) {
    byId(id).value = text;
    byId(`${id}-line`).hidden = !text;
  }
  showPage("case");
  if (!sameCase) scrollTo(0, 0);
}

function finish() {
  const left = placesLeft().length;
  place = null;
  byId("finish").querySelector("h1").textContent = left ? "You have reached the end" : "That is all of them. Thank you.";
  byId("left").textContent = left ? `${left} of ${cards.length} have no answer. You can go back to them, or leave them.` : "";
  byId("sending").textContent = answers.unsaved
    ? "Now save your answers, and send the file to whoever sent you this page."
    : "Your answers are in the file that you saved. Send it to whoever sent you this page.";
  byId("resume").hidden = !left;
  showPage("finish");
}

// On to the next card without an answer. One that was skipped waits until the end.
function advance(from) {
  const left = placesLeft();
  const again = from !== null && revisiting;
  const next = left.find((n) => n > (from ?? -1) && (again || !entryAt(n).skipped)) ?? left.find((n) => !entryAt(n).skipped);
  if (next === undefined) finish();
  else show(next);
}

function answer(verdict, name) {
  if (packet.disputes && !byId("note").value.trim()) {
    unexplained = [verdict, name];
    tell(`Why “${name}”? Write your reason, and press Enter.`, true);
    return write("note");
  }
  const seconds = Math.round(performance.now() - shownAt) / 1000;
  answers.change(cards[place].question, { verdict, skipped: false, seconds }, { undoable: true });
  tell(`✓ Question ${place + 1}: ${name}`);
  advance(place);
}

function blame(step) {
  const first = cards[place].case;
  const wrong = answers.of(first).wrong?.[0] === step[0] ? UNSAID.wrong : step;
  answers.change(first, { wrong }, { undoable: true });
  showWrongStep(wrong[0]);
  tell(wrong[0] ? "✓ Marked as the first step that went wrong." : "The mark is gone.");
}

function write(id) {
  byId(`${id}-line`).hidden = false;
  byId(id).focus();
}

function stepThrough(from, to, did) {
  const question = answers.step(from, to);
  if (question === null) return tell(`Nothing to ${did.slice(0, -2).toLowerCase()}.`);
  show(cards.findIndex((card) => card.question === question));
  tell(`${did}.`);
}

const anywhere = {
  undo: () => stepThrough(answers.done, answers.undone, "Undone"),
  redo: () => stepThrough(answers.undone, answers.done, "Redone"),
  back: () => (place === 0 ? showWelcome() : byId("welcome").hidden && show((place ?? cards.length) - 1)),
  help: () => byId("keys").showModal(),
};

const onACard = {
  skip() {
    if (isAnswered(place)) return onACard.forward();
    answers.change(cards[place].question, { skipped: true }, { undoable: true });
    tell(`Skipped question ${place + 1}.`);
    advance(place);
  },
  forward() {
    if (!isAnswered(place) && !entryAt(place).skipped) tell("Answer this one, or skip it with d.", true);
    else if (place + 1 < cards.length) show(place + 1);
    else finish();
  },
  note: () => write("note"),
  tag: () => write("tags"),
  raw() {
    raw = !raw;
    every("[data-action=raw]")[0].ariaPressed = String(raw);
    drawCase(cards[place], raw, blame);
    showWrongStep(answers.of(cards[place].case).wrong?.[0]);
  },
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
  wrong: () => (stepInFocus()?.step ? blame(stepInFocus().step) : tell("Go to a step first, with J.", true)),
  details: () => byId("about").focus(),
};

const KEYS = {
  u: "undo", U: "redo", ArrowLeft: "back", b: "back", ArrowRight: "forward", f: "forward", "?": "help",
  d: "skip", n: "note", "#": "tag", r: "raw", i: "details", J: "step", K: "stepBack", "}": "turn", "{": "turnBack",
  ")": "call", "(": "callBack", E: "error", m: "mark", h: "fold", H: "foldAll", X: "wrong",
};

function act(action) {
  const handler = anywhere[action] ?? (place !== null && onACard[action]);
  if (handler) handler();
  return Boolean(handler);
}

function showWelcome() {
  place = null;
  showPage("welcome");
}

// Whether the key was used. Only Enter and Escape leave a field.
function pressInField({ key, target }) {
  if (key !== "Enter" && key !== "Escape") return false;
  byId("place").focus({ preventScroll: true });
  if (key === "Enter" && target.id === "number") controls.confirm();
  else if (key === "Enter" && unexplained) answer(...unexplained);
  else if (key === "Escape") unexplained = null;
  return true;
}

function press(event) {
  const { key, target } = event;
  if (target.matches("input")) return pressInField(event);
  if (key !== "Enter") return (place !== null && controls.press(key)) || act(KEYS[key]);
  if (target.matches("button, summary")) return false;
  if (place !== null) controls.confirm();
  else if (!byId("welcome").hidden) advance(null);
  else byId("save").click();
  return true;
}

addEventListener("keydown", (event) => {
  // AltGr, which some keyboards need for # and }, looks like Ctrl with Alt.
  const chord = event.metaKey || (event.ctrlKey !== event.altKey && /^(\w|Arrow\w+)$/.test(event.key));
  const held = event.repeat && /^(\d|\.|d|Enter)$/.test(event.key) && !event.target.matches("input");
  if (!chord && !held && !event.isComposing && !byId("keys").open && press(event)) event.preventDefault();
});
addEventListener("beforeunload", (event) => answers.unsaved && event.preventDefault());
addEventListener("storage", () => answers.recall());

for (const button of every("[data-action]")) button.addEventListener("click", () => act(button.dataset.action));
for (const button of every(".load")) button.addEventListener("click", () => byId("file").click());
byId("note").addEventListener("input", ({ target }) => answers.change(cards[place].question, { note: target.value }));
byId("tags").addEventListener("input", ({ target }) => answers.change(cards[place].case, { tags: target.value }));
byId("jump").addEventListener("click", () => byId("sides").children[1].scrollIntoView());
byId("start").addEventListener("click", () => advance(null));
byId("review").addEventListener("click", anywhere.back);
byId("help").addEventListener("click", anywhere.help);
byId("close").addEventListener("click", () => byId("keys").close());
byId("resume").addEventListener("click", () => {
  revisiting = true;
  show(placesLeft()[0]);
});
byId("save").addEventListener("click", () => {
  tell(`✓ Saved ${answers.save()} to your downloads.`);
  if (!byId("finish").hidden) finish();
  else byId(place === null ? "start" : "place").focus({ preventScroll: true });
});
byId("file").addEventListener("change", async ({ target }) => {
  byId("keys").close();
  try {
    answers.load(await target.files[0].text());
    advance(null);
    tell("✓ The file's answers are loaded.");
  } catch (error) {
    tell(error.message, true);
  }
  target.value = "";
});

if (answers.entries.size) advance(null);
else showWelcome();
