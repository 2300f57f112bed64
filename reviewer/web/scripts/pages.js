// An attachment's pages, which zoom by their buttons, by + and -, or between two fingers.

const MOST_ZOOM = 8;

function zoom(frame, factor, [x, y] = [frame.clientWidth / 2, 0]) {
  const [before, now] = [frame.zoom, Math.min(Math.max(frame.zoom * factor, 1), MOST_ZOOM)];
  const [left, top] = [frame.scrollLeft + x, frame.scrollTop + y];
  frame.zoom = now;
  frame.firstChild.style.width = `${100 * now}%`;
  frame.scrollTo((left * now) / before - x, (top * now) / before - y); // What was under that point stays there.
}

function pinching(frame) {
  let gap = 0;
  const follow = (event) => {
    if (event.touches.length !== 2) return (gap = 0);
    event.preventDefault();
    const [[a, b], box] = [event.touches, frame.getBoundingClientRect()];
    const now = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (gap && now) zoom(frame, now / gap, [(a.clientX + b.clientX) / 2 - box.left, (a.clientY + b.clientY) / 2 - box.top]);
    gap = now;
  };
  for (const name of ["touchstart", "touchmove"]) frame.addEventListener(name, follow, { passive: false });
}

function drawAttachment(name) {
  const { pages, count } = packet.attachments[name];
  const images = pages.map((src, n) => make("img", { src, alt: `Page ${n + 1} of ${count}` }));
  const frame = make("div", { class: "frame", tabindex: 0, role: "group", "aria-label": "Attachment" }, make("div", {}, images));
  frame.zoom = 1;
  pinching(frame);
  const button = (text, label, factor) => make("button", { class: "quiet", "aria-label": label, click: () => zoom(frame, factor) }, text);
  const about = count > pages.length ? `The first ${pages.length} of ${count} pages` : count > 1 && `${count} pages`;
  return make("figure", {}, make("figcaption", { class: "dim" }, about, button("−", "Zoom out", 1 / 1.5), button("+", "Zoom in", 1.5)), frame);
}
