// The page's one state. It uses no DOM: the page draws it, and the saved file is written from it.
//
// Whatever is typed or ticked is in an entry at once, so nothing on the screen can be lost. An entry has the `typed`
// text of its number, its `verdict`, `skipped`, its `note`, and for a case's first question its `tags`, `wrong` step
// and `gold`, which has true for each field that is right and the typed text for each that is not.
// `at` is when it last changed. `takes_back` is the `at` of its newest answer that is in a file: an entry with no
// verdict erases an answer from elsewhere only if it is no newer than that, so a skip in another browser erases none.

const UNSURE = "cant_tell";
const NO_STEP = ["", "", ""];
const UNDO_STEPS = 500;
const UNDONE = { verdict: null, typed: "", skipped: false, wrong: NO_STEP, gold: {} };
const ONE_NUMBER_MS = 1200; // Keys that follow each other this closely may be one number, as in 3.5.

// A typed number, as {value} or {trouble}. Neither, if nothing is typed.
function readNumber(typed, range) {
  const digit = (character) => {
    let zero = character.codePointAt(0); // Unicode keeps each script's digits in a row, from zero.
    while (/\p{Nd}/u.test(String.fromCodePoint(zero - 1))) zero -= 1;
    return (character.codePointAt(0) - zero) % 10;
  };
  let text = typed.normalize("NFKC").trim().replace(/\p{Nd}/gu, digit).replace("−", "-").replace("٫", ".").replace("،", ",");
  if (!text) return {};
  const [low, high] = range ?? [-Number.MAX_VALUE, Number.MAX_VALUE];
  const fits = (number) => low <= number && number <= high;
  const [, whole, sign, rest] = /^([-+]?[1-9]\d{0,2})([.,])(\d{3})$/.exec(text) ?? [];
  if (sign === "," || (sign && range && fits(+(whole + rest)))) {
    const fraction = `${whole}.${rest}`.replace(/\.?0+$/, "");
    return { trouble: `“${typed}” could be ${whole + rest} or ${fraction}. Type ${whole + rest}, or ${fraction.length > whole.length + 3 ? `${fraction}0` : fraction}.` };
  }
  if (/^[-+]?\d{1,3}([,\s'’٬]\d{3})+(\.\d*)?$/.test(text) && !/^[-+]?0/.test(text)) text = text.replace(/[,\s'’٬]/g, "");
  else if (/^[-+]?\d{1,3}([.\s]\d{3})+,\d*$/.test(text)) text = text.replace(/[.\s]/g, "");
  text = text.replace(",", ".");
  if (/^[-+]?(\d+\.?\d*|\.\d+)$/.test(text) && fits(+text)) return { value: String(+text) };
  return { trouble: `“${typed}” is not a number${range ? ` from ${low} to ${high}` : ""}.` };
}

const sameVerdict = (one, other) => JSON.stringify(one ?? null) === JSON.stringify(other ?? null);

class State {
  entries = new Map();
  done = [];
  undone = [];
  clock = 0;
  savedAt = 0;
  page = "welcome"; // Or "case", or "finish".
  place = null; // The card in view.
  message = null; // {text, trouble}, until the page has shown it.
  field = null; // The field that should get the cursor, until the page has put it there.
  forgetful = false; // The browser keeps nothing.
  #shownAt = 0;
  #revisiting = false; // The reviewer has gone back for those that they skipped.
  #digit = null; // The last answer that was a number given by one key: {place, key, time}.
  #refusedAt = -Infinity; // When a fraction was refused, whose other digits may still be coming.

  // `storage` gives the browser's localStorage, or throws. `now` gives the time in milliseconds.
  constructor(packet, storage, now = Date.now) {
    Object.assign(this, { packet, cards: packet.cards, storage, now, name: `evaldocket:${packet.packet}` });
    this.recall();
    this.#keep();
    if (this.entries.size) this.advance(null);
  }

  get card() {
    return this.cards[this.place];
  }

  get entry() {
    return this.of(this.card.question);
  }

  get unsaved() {
    return this.clock > this.savedAt;
  }

  of(question) {
    return this.entries.get(question) ?? { question };
  }

  // A ruling is whole only with its reason.
  isAnswered(place) {
    const { verdict, note } = this.of(this.cards[place].question);
    return verdict != null && !(this.packet.disputes && !note?.trim());
  }

  left() {
    return [...this.cards.keys()].filter((place) => !this.isAnswered(place));
  }

  // Answering.

  choose(value) {
    if (this.card.kind === "multi" && value !== UNSURE) {
      const ticked = Array.isArray(this.entry.verdict) ? this.entry.verdict : [];
      const now = ticked.includes(value) ? ticked.filter((each) => each !== value) : [...ticked, value];
      return this.#decide(now.length ? now : null, "", true);
    }
    this.#decide(value, "");
    this.#finishCard();
  }

  type(typed) {
    this.#decide(readNumber(typed, this.card.range).value ?? null, typed, true);
  }

  // Enter, or Done.
  confirm() {
    const { verdict, typed } = this.entry;
    if (typed?.trim() === ".") return this.choose(UNSURE);
    if (this.#asksAbout(this.place)) return;
    if (verdict == null && this.card.kind === "multi") this.#decide([], "");
    if (this.entry.verdict != null) this.#finishCard();
    else if (this.card.kind === "number") this.field = "number";
  }

  write(note) {
    const { verdict = null, reasonFor } = this.entry;
    this.#change(this.card.question, { note, reasonFor: verdict ?? reasonFor });
  }

  tag(tags) {
    this.#change(this.card.case, { tags });
  }

  check(pointer, said) {
    this.#change(this.card.case, { gold: { ...this.of(this.card.case).gold, [pointer]: said } }, said === true ? "step" : "typing");
  }

  // Whether a corrected number cannot be read, in which case the reviewer is told why.
  asksAboutFields(place) {
    const card = this.cards[place];
    const typed = (field) => this.of(card.case).gold?.[field.pointer];
    const numbers = (card.fields ?? []).filter((field) => field.isNumber && typeof typed(field) === "string" && typed(field).trim() !== "null");
    const trouble = numbers.map((field) => readNumber(typed(field)).trouble).find(Boolean);
    if (trouble) this.#tell(trouble, true);
    return Boolean(trouble);
  }

  blame(step) {
    const wrong = this.of(this.card.case).wrong?.[0] === step[0] ? NO_STEP : step;
    this.#change(this.card.case, { wrong }, "step");
    this.#tell(wrong[0] ? "✓ Marked as the first step that went wrong." : "The mark is gone.");
  }

  // Whether the key was one that answers.
  press(key) {
    const [digit, time] = [this.#digit, this.now()];
    this.#digit = null;
    if (/^[.,٫]$/.test(key) && digit && time - digit.time < ONE_NUMBER_MS) return this.#reopen(digit, time);
    if (/^\p{Nd}$/u.test(key) && time - this.#refusedAt < ONE_NUMBER_MS) return Boolean((this.#refusedAt = time));
    if (this.page !== "case") return false;
    if (this.card.typed && /^[\p{Nd}.,-]$/u.test(key)) {
      this.type(key);
      return Boolean((this.field = "number"));
    }
    const plain = /^\p{Nd}$/u.test(key) ? readNumber(key).value : key;
    const option = this.card.options.find((each) => each.key === plain || (key === "." && each.value === UNSURE));
    if (option && /^\d+$/.test(option.value) && this.card.kind !== "multi") this.#digit = { place: this.place, key: option.value, time };
    if (option) this.choose(option.value);
    else if (/^\d$/.test(plain)) this.#tell(`This question has no option ${plain}.`, true);
    return Boolean(option);
  }

  // Moving.

  // On to the next card without an answer. One that was skipped waits until the end.
  advance(from) {
    const left = this.left();
    const fresh = (place) => !this.of(this.cards[place].question).skipped;
    const again = from !== null && this.#revisiting;
    this.show(left.find((place) => place > (from ?? -1) && (again || fresh(place))) ?? left.find(fresh) ?? this.cards.length);
  }

  show(place) {
    const { verdict, note, reasonFor } = this.page === "case" ? this.entry : {};
    if (verdict != null && note && reasonFor == null) this.entry.reasonFor = verdict;
    this.page = place < 0 ? "welcome" : place < this.cards.length ? "case" : "finish";
    [this.place, this.#shownAt] = [this.page === "case" ? place : null, this.now()];
  }

  back() {
    if (this.page !== "welcome" && !(this.page === "case" && this.#asksAbout(this.place))) this.show((this.place ?? this.cards.length) - 1);
  }

  forward() {
    if (this.#asksAbout(this.place)) return;
    if (this.isAnswered(this.place) || this.entry.skipped) this.show(this.place + 1);
    else if (this.entry.verdict != null) this.#finishCard();
    else this.#tell("Answer this one, or skip it with d.", true);
  }

  skip() {
    if (this.entry.verdict != null) return this.forward();
    if (this.#asksAbout(this.place)) return;
    this.#change(this.card.question, { skipped: true }, "step");
    this.#tell(`Skipped question ${this.place + 1}.`);
    this.advance(this.place);
  }

  revisit() {
    this.#revisiting = true;
    this.show(this.left()[0]);
  }

  undo() {
    this.#step(this.done, this.undone, "undo", "Undone.");
  }

  redo() {
    this.#step(this.undone, this.done, "redo", "Redone.");
  }

  // Files, and what the browser keeps.

  // Gives the file's name and text. What is not yet an answer is left out of it, and is asked for again.
  save() {
    const { store, packet, reviewer } = this.packet;
    const answers = this.cards.flatMap(({ question }, place) => {
      const entry = this.entries.get(question);
      if (entry && this.isAnswered(place)) entry.takes_back = entry.at;
      return entry ? [{ takes_back: 0, ...entry, ...this.#goldOf(place, entry), verdict: this.isAnswered(place) ? entry.verdict : null }] : [];
    });
    const name = `answers-${reviewer.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").slice(0, 40)}-${packet}.json`;
    this.savedAt = this.clock;
    this.#keep();
    this.#tell(`✓ Saved ${name} to your downloads.`);
    const lacksReason = (place) => this.of(this.cards[place].question).verdict != null;
    const open = [this.place, ...this.left()].find((place) => place !== null && !this.isAnswered(place) && (lacksReason(place) || this.#troubleAt(place)));
    if (open !== undefined) {
      this.show(open);
      this.#tell(`Saved, but without this question. ${this.#troubleAt(open) ?? "Its ruling needs a reason."}`, true);
      this.field = this.#troubleAt(open) ? "number" : "note";
    }
    return [name, JSON.stringify({ evaldocket_answers: 1, store, packet, reviewer, answers }, null, 1)];
  }

  load(text) {
    let file = null;
    try {
      file = JSON.parse(text);
    } catch {}
    if (!Array.isArray(file?.answers)) return this.#tell("That is not a file that this page saved.", true);
    if (file.packet !== this.packet.packet) return this.#tell("That file is for other cases. Open the page that saved it.", true);
    const unsaved = this.unsaved;
    for (const entry of file.answers) if (this.cards.some((card) => card.question === entry?.question)) this.#merge(entry);
    if (!unsaved) this.savedAt = this.clock;
    [this.done, this.undone] = [[], []]; // Their steps led to other entries than these.
    this.#keep();
    this.advance(null);
    this.#tell("✓ The file's answers are loaded.");
  }

  // Numbers go into the file as JSON has them. One that cannot be read is left out.
  #goldOf(place, { gold }) {
    const read = ({ pointer, isNumber }, said = gold[pointer]) =>
      [pointer, isNumber && typeof said === "string" && said.trim() !== "null" ? readNumber(said).value : said];
    const fields = this.cards.find((card) => card.case === this.cards[place].case && card.fields?.length)?.fields ?? [];
    return gold ? { gold: Object.fromEntries(fields.map((field) => read(field)).filter(([, said]) => said)) } : {};
  }

  // Another tab may have the same page open, so what the browser has kept is read before each action.
  recall() {
    try {
      const kept = this.forgetful ? null : JSON.parse(this.storage().getItem(this.name));
      if (!kept) return;
      this.entries = new Map(kept.answers.map((entry) => [entry.question, entry]));
      [this.done, this.undone, this.savedAt] = [kept.done, kept.undone ?? [], kept.savedAt];
      this.clock = Math.max(this.clock, ...kept.answers.map((entry) => entry.at));
    } catch {}
  }

  #keep() {
    try {
      const { done, undone, savedAt } = this;
      this.storage().setItem(this.name, JSON.stringify({ answers: [...this.entries.values()], done, undone, savedAt }));
      this.forgetful = false;
    } catch {
      this.forgetful = true;
    }
  }

  // As the store does with two files.
  #merge(theirs) {
    const mine = this.of(theirs.question);
    const [older, newer] = theirs.at > (mine.at ?? 0) ? [mine, theirs] : [theirs, mine];
    const stands = newer.verdict == null && older.verdict != null && older.at > (newer.takes_back ?? 0);
    const entry = stands ? { ...newer, ...older } : { ...older, verdict: null, typed: "", skipped: false, ...newer };
    const inFile = theirs.verdict == null ? 0 : theirs.at;
    if (older.gold || newer.gold) entry.gold = { ...older.gold, ...newer.gold };
    this.entries.set(theirs.question, { ...entry, takes_back: Math.max(mine.takes_back ?? 0, theirs.takes_back ?? 0, inFile) });
    this.clock = Math.max(this.clock, theirs.at);
  }

  // The rest.

  // With `undo` as "step" the change is one step to undo. As "typing", it joins the step before, if that was too.
  #change(question, facts, undo = null) {
    const [before, last] = [this.of(question), this.done.at(-1)];
    const joins = undo === "typing" && last?.typing === this.#shownAt && last.question === question && "gold" in last === "gold" in facts;
    if (undo && !joins) this.done = [...this.done.slice(-UNDO_STEPS), { ...this.#reverse(before, facts), typing: undo === "typing" && this.#shownAt }];
    if (joins && "note" in facts && !("note" in last)) Object.assign(last, { note: before.note, reasonFor: before.reasonFor });
    if (undo) this.undone = [];
    this.clock = Math.max(this.now(), this.clock + 1);
    this.entries.set(question, { ...before, ...facts, at: this.clock });
    this.#keep();
  }

  // What an entry must be given to undo a change of these facts.
  #reverse(entry, facts) {
    const names = Object.keys(facts).filter((name) => !["question", "seconds", "typing"].includes(name));
    return Object.fromEntries([["question", entry.question], ...names.map((name) => [name, entry[name] ?? UNDONE[name] ?? null])]);
  }

  #step(from, to, verb, did) {
    const last = from.pop();
    if (!last) return this.#tell(`Nothing to ${verb}.`);
    const { typing, ...facts } = last;
    to.push(this.#reverse(this.of(last.question), facts));
    this.#change(last.question, facts);
    this.show(this.cards.findIndex((card) => card.question === last.question));
    this.#tell(did);
  }

  #decide(verdict, typed, typing = false) {
    const { note, reasonFor } = this.entry;
    const facts = { verdict, typed, skipped: false, seconds: Math.round(this.now() - this.#shownAt) / 1000 };
    // A reason was given for one verdict, and does not pass to another.
    const outdated = this.packet.disputes && note && verdict != null && reasonFor != null && !sameVerdict(reasonFor, verdict);
    this.#change(this.card.question, outdated ? { ...facts, note: "", reasonFor: null } : facts, typing ? "typing" : "step");
  }

  #finishCard() {
    const { verdict } = this.entry;
    if (this.asksAboutFields(this.place)) return;
    const called = (value) => this.card.options.find((option) => option.value === value)?.name ?? value;
    const name = Array.isArray(verdict) ? verdict.map(called).join(", ") || "none" : called(verdict);
    if (!this.isAnswered(this.place)) {
      this.field = "note";
      return this.#tell(`Why “${name}”? Write your reason, and press Enter.`, true);
    }
    if (this.packet.disputes) this.write(this.entry.note);
    this.#tell(`✓ Question ${this.place + 1}: ${name}`);
    this.advance(this.place);
  }

  // A point after a digit: the digit was no whole answer, and what follows is not for the next card.
  #reopen({ place, key }, time) {
    this.undo();
    this.show(place);
    if (this.card.kind === "number") {
      this.type(`${key}.`);
      [this.field, this.message] = ["number", { text: "Finish the number, and press Enter.", trouble: false }];
    } else {
      this.#refusedAt = time;
      this.#tell("This question takes one of its options, and no fraction. Choose again.", true);
    }
    return true;
  }

  #troubleAt(place) {
    const card = this.cards[place];
    return readNumber(this.of(card.question).typed ?? "", card.range).trouble;
  }

  // Whether the number on this card cannot be read, in which case the reviewer is told why.
  #asksAbout(place) {
    const trouble = this.#troubleAt(place);
    if (trouble) [this.field, this.message] = ["number", { text: trouble, trouble: true }];
    return Boolean(trouble);
  }

  #tell(text, trouble = false) {
    this.message = { text, trouble };
  }
}
