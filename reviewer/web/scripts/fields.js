// An output's fields, checked one at a time. What is said of each comes back as gold.

let fieldPlace = null; // The field in hand. null while the output is shown as usual.

function drawFields(card) {
  const row = ({ pointer, text, isNumber }, n) => {
    const focus = () => act(() => (fieldPlace = n));
    const input = ({ target }) => act(() => state.check(pointer, target.value || null));
    const facts = { dir: "auto", autocomplete: "off", placeholder: "Correct it", "aria-label": `The right ${pointer}` };
    const right = make("button", { "aria-label": `${pointer} is right`, click: () => act(() => acceptField(n)) }, "✓ Right");
    const answer = make("div", { class: "answer" }, right, make("input", { ...facts, inputmode: isNumber && "decimal", focus, input }));
    return make("li", {}, make("bdi", { class: "dim" }, pointer.slice(1)), textOf(text), answer);
  };
  return make("ol", { id: "fields" }, card.fields.map(row));
}

function showFields(card, checked = {}) {
  every("#fields > li").forEach((row, n) => {
    const said = checked[card.fields[n].pointer];
    row.classList.toggle("here", n === fieldPlace);
    row.querySelector("button").ariaPressed = String(said === true);
    showText(row.querySelector("input"), typeof said === "string" ? said : "");
  });
}

function goToField(place) {
  fieldPlace = Math.min(Math.max(place, 0), state.card.fields.length);
  every("#fields > li")[fieldPlace]?.scrollIntoView({ block: "nearest" });
  if (fieldPlace === state.card.fields.length) tell("That was the last field. Press Done, and answer the question.");
}

function acceptField(place) {
  if (!state.card.fields[place]) return;
  state.check(state.card.fields[place].pointer, true);
  goToField(place + 1);
}

// Whether the key was used. While the fields are open, no digit answers the question.
function pressInFields({ key, target }) {
  if (target.matches("#fields input")) {
    if (key !== "Enter" && key !== "Escape") return false;
    if (state.asksAboutFields(state.place)) return true;
    tell("");
    focusHeading();
    if (key === "Enter") goToField(fieldPlace + 1);
  } else if (key === "1") acceptField(fieldPlace);
  else if (key === "2") every("#fields input")[fieldPlace]?.focus();
  else if (key === "ArrowDown" || key === "ArrowUp") goToField(fieldPlace + (key === "ArrowDown" ? 1 : -1));
  else if (key === "Escape") run("fields");
  else return /^[\p{Nd}.]$/u.test(key);
  return true;
}
