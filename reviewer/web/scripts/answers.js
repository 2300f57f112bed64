// What the reviewer has said: kept in the browser at once, and saved as a file on request.
// Each entry has the time of its last change, and wherever two meet, the later one stands.

const UNDO_STEPS = 500;
const UNSAID = { verdict: null, skipped: false, wrong: ["", "", ""] };

class Answers {
  entries = new Map();
  undone = [];
  done = [];
  clock = 0;
  savedAt = 0;
  #name = `evaldocket:${packet.packet}`;
  #known = new Set(packet.cards.map((card) => card.question));

  constructor() {
    this.done = this.recall()?.done ?? [];
    this.#keep();
  }

  of(question) {
    return this.entries.get(question) ?? { question };
  }

  get unsaved() {
    return this.clock > this.savedAt;
  }

  change(question, facts, { undoable = false } = {}) {
    this.recall();
    const before = this.of(question);
    if (undoable) {
      this.done = [...this.done.slice(-UNDO_STEPS), this.#reverse(before, facts)];
      this.undone = [];
    }
    this.clock = Math.max(Date.now(), this.clock + 1);
    this.entries.set(question, { ...before, ...facts, at: this.clock });
    this.#keep();
  }

  // Moves one step between the two stacks, and returns its question.
  step(from, to) {
    const last = from.pop();
    if (!last) return null;
    to.push(this.#reverse(this.of(last.question), last));
    this.change(last.question, last);
    return last.question;
  }

  // Takes in what this page has kept, perhaps in another tab.
  recall() {
    try {
      const kept = JSON.parse(localStorage.getItem(this.#name));
      this.#merge(kept?.answers ?? []);
      this.savedAt = Math.max(this.savedAt, kept?.savedAt ?? 0);
      return kept;
    } catch {
      return null;
    }
  }

  save() {
    this.recall();
    const file = { evaldocket_answers: 1, store: packet.store, packet: packet.packet, reviewer: packet.reviewer };
    const text = JSON.stringify({ ...file, answers: [...this.entries.values()] }, null, 1);
    const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
    const name = `answers-${packet.reviewer.replace(/[^\p{L}\p{M}\p{N}]+/gu, "-").slice(0, 40)}-${packet.packet}.json`;
    make("a", { href, download: name }).click();
    this.savedAt = this.clock;
    this.#keep();
    return name;
  }

  load(text) {
    let file = null;
    try {
      file = JSON.parse(text);
    } catch {}
    if (!Array.isArray(file?.answers)) throw new Error("That is not a file that this page saved.");
    if (file.packet !== packet.packet) throw new Error("That file is for other cases. Open the page that saved it.");
    const unsaved = this.unsaved;
    this.#merge(file.answers);
    if (!unsaved) this.savedAt = this.clock;
    this.#keep();
  }

  // What an entry must be given to undo a change of these facts. Notes and tags are never undone.
  #reverse(entry, facts) {
    const names = Object.keys(UNSAID).filter((name) => name in facts);
    return Object.fromEntries([["question", entry.question], ...names.map((name) => [name, entry[name] ?? UNSAID[name]])]);
  }

  #merge(entries) {
    for (const entry of entries) {
      if (this.#known.has(entry?.question) && entry.at > (this.of(entry.question).at ?? 0)) {
        this.entries.set(entry.question, entry);
        this.clock = Math.max(this.clock, entry.at);
      }
    }
  }

  #keep() {
    try {
      const state = { answers: [...this.entries.values()], done: this.done, savedAt: this.savedAt };
      localStorage.setItem(this.#name, JSON.stringify(state));
      byId("forgetful").hidden = true;
    } catch {
      byId("forgetful").hidden = false;
    }
  }
}
