"""Cases to label away from the store: a packet that is taken from the queue and held, or a spreadsheet."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from evaldocket.context import Context
from evaldocket.formats.packet_answers import KEY, LEFT, RIGHT
from evaldocket.formats.workbook import Form
from evaldocket.review.visibility import Visibility
from evaldocket.rubrics.criteria import CANT_TELL, Criterion
from evaldocket.rubrics.errors import DocketError, within
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import CHOICE, PAIR
from evaldocket.rubrics.values import Json, as_text
from evaldocket.rubrics.wording import plural
from evaldocket.store import journal
from evaldocket.store.database import Store
from evaldocket.store.queries import exports
from evaldocket.store.queries.cases import Case, Question
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue import holds, packets

MOST, DAYS = 1000, 7


@dataclass(frozen=True)
class PacketContents:
    """A packet with what is in it, in a random order."""

    store: str  # Its id.
    packet: holds.Packet
    cases: list[packets.Packed]


@contextmanager
def packed(
    context: Context, chosen: Filter, count: int | None, until: str | None, unseal: str | None
) -> Iterator[PacketContents]:
    """The cases stay held only if the block, which writes the file, ends well."""
    if count is None:
        raise DocketError("Say how many cases the packet takes, as in --count 50.")
    within("count", count, 1, MOST)
    end, disputes = _end_of(until), "disputed" in chosen.values("is")
    store = context.unsealed(unseal, "export packet")
    with store.write() as db:
        packet = holds.begin(db, context.who, end, disputes=disputes, blind=not chosen.gives_away)
    try:
        queue = packets.PacketQueue(store, packet, chosen, count)
        found = list(packets.disputes(store, packet, chosen, count) if disputes else queue.cases())
        if not found:
            raise DocketError(
                f"No {'dispute' if disputes else 'question'} is left for {packet.reviewer} here. "
                "`evaldocket reviewers` lists the packets that are out."
                + " Sealed cases need --unseal REASON."
                * bool(queue.left_out)
            )
        random.SystemRandom().shuffle(found)
        yield PacketContents(store.setting("id") or "", packet, found)
    except BaseException:
        with store.write() as db:
            holds.discard(db, packet)
        raise
    asked = [question for _, held in found for _, question in held]
    what = f"{plural(len(asked), 'question')} on {plural(len(found), 'case')} for {packet.reviewer}"
    with store.write() as db:
        journal.log(db, context.who, "packet", packet.token, what)
    context.warn(
        f"Packet {packet.token} holds {what} through {packet.last_day}." + " No more are left." * (len(found) < count)
    )
    if findings := sum(each.finding is not None for each in asked):
        context.warn(
            f"{findings:,} of them ask whether a finding is real. To send only a criterion, give --criterion NAME."
        )
    if queue.left_out:
        context.warn(
            f"It steps over {plural(queue.left_out, 'case')} of the holdout, which would need --unseal REASON."
        )


def _end_of(until: str | None) -> float:
    today = datetime.now(UTC).date()
    try:
        day = today + timedelta(DAYS) if until is None else date.fromisoformat(until.strip().replace("/", "-"))
    except ValueError:
        raise DocketError(f'--until "{until}" is not a date with the year first. Write it as {today}.') from None
    if day < today:
        raise DocketError(f"--until {day} is past. Name today or a later day.")
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp() + 86_400


_HOW = (
    "Each row of the sheet Cases is one question about one case. Choose or type your answer under verdict, and add a "
    "note if you like. You may sort, filter and stop at any point; leave the other columns as they are."
)


class Sheet:
    """The rows of a spreadsheet to label.

    Its `form` is whole once the rows have been read. Those of a packet come back by their key, and others by id.
    """

    def __init__(
        self, asked: Iterable[tuple[str | None, Case, Question]], reviewer: str, *, disputes: bool = False
    ) -> None:
        self._asked, self._reviewer, self._disputes = asked, reviewer, disputes
        how = _HOW + " These are disputes: the note is your reason, and is needed." * disputes
        self.form = Form([["What to do", how]], {}, by="criterion", answer="verdict")

    @classmethod
    def of_all(cls, store: Store, selection: Selection, reviewer: str) -> "Sheet":
        scope = selection.criterion_ids
        asked = (
            (None, case, each)
            for case, _ in exports.every_case(store, selection)
            for each in case.questions
            if each.asked and (each.key.criterion_id in scope if scope else not each.finding)
        )
        return cls(asked, reviewer)

    @classmethod
    def of_packet(cls, contents: PacketContents) -> "Sheet":
        packet = contents.packet
        asked = (
            (f"{packet.token}-{hold.number}-{n}", case, each)
            for n, (case, held) in enumerate(contents.cases, 1)
            for hold, each in held
        )
        return cls(asked, packet.reviewer, disputes=packet.disputes)

    def __iter__(self) -> Iterator[dict[str, Json]]:
        for key, case, question in self._asked:
            criterion, record = question.criterion, case.record
            visibility = Visibility.before_any_vote(question, self._reviewer)
            names = dict(zip(visibility.sides, (LEFT, RIGHT), strict=False)) if key else {}
            options = [LEFT, RIGHT, "tie"] if names else list(criterion.options)
            self._describe(criterion, options)
            row: dict[str, Json] = (
                {"run": case.run, "id": record.id, "attempt": record.attempt} if key is None else {"id": record.id}
            )
            row |= {"the input": record.input if visibility.shows("input") else None}
            sides = {
                "a": record.output if visibility.shows("output") else None,
                "b": (record.versus or {}).get("output"),
            }
            if names:
                row |= {f"the {names[side]} output": sides[side] for side in visibility.sides}
            else:
                row |= {"the output": sides["a"]} | ({"the other output (b)": sides["b"]} if record.versus else {})
            row |= {f"the {name}": text for name, text in _evidence(case, criterion, visibility) if text}
            if self._disputes:
                said = (f"{names.get(vote.verdict or '', vote.verdict)} {vote.note}".strip() for vote in question.votes)
                row["the votes"] = "\n".join(said)
            listed = " / ".join(options) if criterion.kind in (CHOICE, PAIR) else criterion.answers.wanted
            row |= {
                "criterion": criterion.id,
                "question": criterion.question,
                "options": listed,
                "verdict": "",
                "note": "",
            }
            yield row | ({"reviewer": self._reviewer} if key is None else {KEY: key})

    def _describe(self, criterion: Criterion, options: list[str]) -> None:
        if criterion.id not in self.form.choices:
            listed = criterion.kind in (CHOICE, PAIR)
            self.form.choices[criterion.id] = (
                [*options, CANT_TELL.replace("cant_", "can't ")] if listed else criterion.range
            )
            answers = (
                ", ".join(options) if listed else criterion.answers.wanted + ", or none" * (criterion.range is None)
            )
            about = [criterion.question, criterion.guidance, f"Answer: {answers}. If you cannot tell, say can't tell."]
            self.form.guidance.append([criterion.id, "\n\n".join(filter(None, about))])


def _evidence(case: Case, criterion: Criterion, visibility: Visibility) -> Iterator[tuple[str, Json]]:
    record = case.record
    if visibility.shows("steps"):
        told = ([step.get(key) for key in ("name", "input", "output", "error")] for step in record.steps)
        lines = (" → ".join(as_text(part) for part in parts if part is not None) for parts in told)
        yield (
            "steps",
            "\n".join(
                f"{n}. {step['kind']}: {line}"
                for n, (step, line) in enumerate(zip(record.steps, lines, strict=True), 1)
            ),
        )
    if visibility.shows("contexts"):
        texts = (each if isinstance(each, str) else each["text"] for each in record.contexts)
        yield "passages", "\n".join(f"[{n}] {text}" for n, text in enumerate(texts, 1))
    yield "gold", record.gold if "gold" in criterion.shows else None
    yield (
        "findings",
        "\n".join(f"{each.property.code}: {each.property.says} {each.message}".strip() for each in case.findings),
    )
