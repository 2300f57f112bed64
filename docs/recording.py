"""Records the app in a real terminal, as the README's moving picture. Run by `make docs`. The data is made up."""

import csv
import os
import tempfile
from contextlib import suppress
from html import escape
from itertools import accumulate, groupby
from pathlib import Path

from tests.terminal import Terminal

ANSWERS = [  # A question, a good reply and a bad one.
    ("Can I return the {}?", "Yes, within 30 days. Shall I send you a label?", "Ask somebody else."),
    ("The {} arrived broken.", "I am sorry. A new one leaves tomorrow.", "Thank you for your kind words!"),
    ("Where is the {} that I ordered?", "It left on Monday, and should reach you today.", "We sell many things."),
]
THINGS = ("lamp", "kettle", "chair", "mirror", "radio", "vase", "clock", "rug", "desk", "fan")
SCRIPT = [  # The keys, what they bring up, and the seconds that it stays.
    ("", "Who is reviewing?", 1.5),
    ("you\r", "Home · you", 1.5),
    ("\r", "replies.csv", 1),
    ("\r", "--map input=", 3),
    ("j\r", "Answer the questions", 2.5),
    ("R", "acceptable:", 1.5),
    *[(None, "", 0.9)] * 3,
    *[(None, "", 0.08)] * 127,
    ("L", "trust", 4),
    (":", "Command", 1.5),
    ("calibration set\r", "labels.csv", 1.5),
    ("\r", "export is done", 1),
    ("q~", "Release", 2),
    (":gate\r\x1570", "must pass", 2),
    ("\r", "recheck is done", 1),
    ("q", "replies.", 4),
]
CELL, LINE, BOLD = 8.4, 18, ' font-weight="bold"'


def write_replies():
    with Path("replies.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["Question", "Reply", "Judge verdict"])
        for n in range(400):
            asked, good, bad = ANSWERS[n % 3]
            asked = f"Order {4100 + n}: {asked.format(THINGS[n % 10])}"
            rows.writerow([asked, bad, "fail"] if n % 5 == 0 else [asked, good, "pass"])


def settle(terminal, seconds):
    with suppress(AssertionError):
        terminal.wait_for("\0", seconds)


def frame(screen):
    def colour(name, usual):
        return usual if name == "default" else f"#{name}"

    for y in range(screen.lines):
        x, cells = 0, [screen.buffer[y][column] for column in range(screen.columns)]
        for (fg, bg, bold, reverse), run in groupby(cells, lambda c: (c.fg, c.bg, c.bold, c.reverse)):
            text = "".join(cell.data for cell in run)
            ink, paper = (colour(fg, "#e0e0e0"), colour(bg, "#121212"))[:: -1 if reverse else 1]
            if paper != "#121212":
                left = f"{x * CELL:.1f}"
                yield f'<path d="M{left} {y * LINE}h{len(text) * CELL:.1f}v{LINE}H{left}z" fill="{paper}"/>'
            if shown := text.rstrip():
                place = f'x="{x * CELL:.1f}" y="{y * LINE + 14}" textLength="{len(shown) * CELL:.1f}"'
                yield f'<text {place} fill="{ink}"{BOLD * bold}>{escape(shown)}</text>'
            x += len(text)


def record(folder):
    os.environ.pop("EVALDOCKET_REVIEWER", None)
    with Terminal(env={"XDG_CONFIG_HOME": folder, "COLORTERM": "truecolor"}) as terminal:
        for place, (keys, shown, seconds) in enumerate(SCRIPT):
            if keys is None:
                keys = "2" if any(bad in terminal.text for _, _, bad in ANSWERS) else "1"
            terminal.send(keys)
            terminal.wait_for(shown)
            settle(terminal, 0.25 if seconds < 1 else 1.5)
            if seconds > 0.1 or place % 16 == 0:
                yield "".join(frame(terminal.screen)), max(seconds, 0.3)


def picture(frames):
    width, height, ends = 80 * CELL, 24 * LINE, list(accumulate(seconds for _, seconds in frames))
    starts = [0, *ends[:-1]]
    steps = "".join(
        f"{100 * at / ends[-1]:.2f}%{{transform:translateY({-n * height}px)}}" for n, at in enumerate(starts)
    )
    style = f"@keyframes play{{{steps}100%{{transform:translateY({-(len(frames) - 1) * height}px)}}}}"
    style += f"#film{{animation:play {ends[-1]:.1f}s step-end infinite}}text{{font:14px monospace;white-space:pre}}"
    style += "text[font-weight]{font-weight:bold}"
    drawn = "\n".join(f'<g transform="translate(0 {n * height})">{body}</g>' for n, (body, _) in enumerate(frames))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width:.0f} {height}" width="{width:.0f}" '
        f'xml:space="preserve"><style>{style}</style><path d="M0 0h{width:.0f}v{height}H0z" fill="#121212"/>'
        f'<g id="film">\n{drawn}\n</g></svg>\n'
    )


if __name__ == "__main__":
    out = Path(__file__).resolve().with_suffix(".svg")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_replies()
        out.write_text(picture(list(record(folder))), encoding="utf-8")
