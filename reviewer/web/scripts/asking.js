// Putting a question: its words, and the controls of its kind.

const UNSURE = "cant_tell";

function drawAbout(card) {
  const finding = (each) =>
    make("p", { dir: "auto" }, make("mark", {}, `▲ ${each.code}`), ` ${each.says} `, make("span", { class: "dim" }, each.message));
  const vote = ([verdict, note], n) => make("p", {}, make("b", {}, `Vote ${n + 1}: ${verdict} `), note && make("bdi", {}, `“${note}”`));
  const name = card.asks === "What is your verdict?" || card.findings.some((each) => each.asked) ? `${card.name}: ` : "";
  fill(byId("about"), [
    make("h2", { id: "asks", dir: "auto" }, name + card.asks),
    card.findings.filter((each) => each.asked).map(finding),
    card.guidance && make("p", { class: "text dim", dir: "auto" }, card.guidance),
    card.votes.map(vote),
    card.findings.filter((each) => !each.asked).map(finding),
  ]).scrollTop = 0;
}

// The controls of one card. `answer` is called with a verdict once there is a whole one.
class Controls {
  constructor(card, given, answer) {
    Object.assign(this, { card, answer, ticked: new Set(Array.isArray(given) ? given : []) });
    this.buttons = card.options.map((option) => {
      const pressed = String(option.value === given || this.ticked.has(option.value));
      const facts = { "aria-pressed": pressed, "aria-keyshortcuts": option.key, click: () => this.choose(option) };
      return make("button", facts, keycap(card.typed ? null : option.key), make("bdi", {}, option.name));
    });
    const done = make("button", { class: "main", click: () => this.confirm() }, keycap("Enter"), "Done");
    const range = card.range ? `${card.range[0]} to ${card.range[1]}` : "A number";
    const own = card.options.some((option) => option.value === given) ? "" : given;
    const facts = { id: "number", inputmode: "decimal", autocomplete: "off", placeholder: range, value: own };
    this.number = card.kind === "number" && make("input", { ...facts, "aria-label": `Your answer: ${range}` });
    const unsure = this.buttons.at(-1);
    fill(byId("options"), [this.buttons.slice(0, -1), this.number, (this.number || card.kind === "multi") && done, unsure]);
  }

  choose(option) {
    if (this.card.kind !== "multi" || option.value === UNSURE) return this.answer(option.value, option.name);
    if (!this.ticked.delete(option.value)) this.ticked.add(option.value);
    this.buttons[this.card.options.indexOf(option)].ariaPressed = String(this.ticked.has(option.value));
  }

  // Whether the key was one of this question's. The first character of a number only opens its field.
  press(key) {
    if (this.card.typed && /^[\d.-]$/.test(key)) {
      this.number.focus();
      this.number.value = key;
      return true;
    }
    const option = this.card.options.find((each) => each.key === key || (key === "." && each.value === UNSURE));
    if (option) this.choose(option);
    else if (/^\d$/.test(key)) tell(`This question has no option ${key}.`, true);
    return Boolean(option);
  }

  confirm() {
    if (this.card.kind === "multi") return this.answer([...this.ticked], [...this.ticked].join(", ") || "none");
    if (!this.number) return;
    const text = this.number.value.trim().replace(/^([-+]?\d*),(\d{1,2})$/, "$1.$2");
    if (text === ".") return this.choose(this.card.options.at(-1));
    const [low, high] = this.card.range ?? [-Number.MAX_VALUE, Number.MAX_VALUE];
    if (/^[-+]?(\d+\.?\d*|\.\d+)$/.test(text) && low <= +text && +text <= high) return this.answer(String(+text), text);
    if (text) tell(`“${text}” is not a number${this.card.range ? ` from ${low} to ${high}` : ""}.`, true);
    this.number.focus();
  }
}
