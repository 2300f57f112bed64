// Drawing a question: its words, what goes with it, and the controls of its kind.

// Side by side, a pair's outputs are Left and Right. On a narrow screen one stands above the other.
const sideBySide = matchMedia("(min-width: 60rem)");
const STACKED = { left: "First", right: "Second" };

function sideName(card, text) {
  if (card.answers.length < 2 || sideBySide.matches) return text;
  return text.replace(/(?<=^|“|: )(left|right)\b/i, (side) => STACKED[side.toLowerCase()]);
}

function drawAbout(card) {
  const finding = (each) =>
    make("p", { dir: directionOf(each.says) }, make("mark", {}, `▲ ${each.code}`), ` ${each.says} `, make("span", { class: "dim" }, each.message));
  const vote = ([verdict, note], n) =>
    make("p", {}, make("b", {}, `Vote ${n + 1}: ${sideName(card, verdict)} `), note && make("bdi", { dir: directionOf(note) }, `“${note}”`));
  const name = card.asks === "What is your verdict?" || card.findings.some((each) => each.asked) ? `${card.name}: ` : "";
  const asks = make("h2", { id: "asks", dir: directionOf(card.asks) }, name + card.asks);
  const more = [
    card.findings.filter((each) => each.asked).map(finding),
    card.guidance && textOf(card.guidance, "dim"),
    card.votes.map(vote),
    card.findings.filter((each) => !each.asked).map(finding),
  ].flat().filter(Boolean);
  // The dock of a narrow screen has room for the question alone, so the rest follows the case.
  const title = card.votes.length ? "Votes" : card.findings.length ? "Findings" : "Guidance";
  fill(byId("question"), [asks, make("div", { class: "end" })]).scrollTop = 0;
  fill(byId("about"), sideBySide.matches && more.length ? [more, make("div", { class: "end" })] : []).scrollTop = 0;
  fill(byId("more"), sideBySide.matches ? [] : [make("h2", {}, title), more]).hidden = sideBySide.matches || !more.length;
  byId("more").ariaLabel = title;
}

function drawControls(card) {
  const buttons = card.options.map((option) => {
    const facts = { "data-value": option.value, "aria-keyshortcuts": option.key, click: () => act(() => state.choose(option.value)) };
    return make("button", facts, keycap(card.typed ? null : option.key), make("bdi", {}, sideName(card, option.name)));
  });
  const done = make("button", { id: "done", class: "main", click: () => act(() => state.confirm()) }, keycap("Enter"), make("span", {}));
  const range = card.range ? `${card.range[0]} to ${card.range[1]}` : "A number";
  const facts = { id: "number", inputmode: card.range?.[0] >= 0 ? "decimal" : null, autocomplete: "off", placeholder: range };
  const input = ({ target }) => act(() => state.type(target.value));
  const number = card.kind === "number" && make("input", { ...facts, "aria-label": `Your answer: ${range}`, input });
  fill(byId("options"), [buttons.slice(0, -1), number, (number || card.kind === "multi") && done, buttons.at(-1)]).scrollTop = 0;
}

function showAnswer({ verdict = null, typed = "" }, card) {
  const chosen = Array.isArray(verdict) ? verdict : [verdict];
  for (const button of every("#options [data-value]")) button.ariaPressed = String(chosen.includes(button.dataset.value));
  const hasButton = card.options.some((option) => option.value === verdict);
  if (byId("number")) showText(byId("number"), typed || (hasButton ? "" : (verdict ?? "")));
  const none = card.kind === "multi" && Array.isArray(verdict) && !verdict.length;
  if (byId("done")) byId("done").lastChild.textContent = none ? "Done: none of these" : "Done";
}
