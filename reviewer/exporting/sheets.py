"""Cases to label in a spreadsheet, with no grade and no vote in view."""

from collections.abc import Iterable, Iterator

from evaldocket.exporting.packets import Parcel
from evaldocket.formats.answers import KEY, LEFT, RIGHT
from evaldocket.formats.workbook_writer import Form
from evaldocket.reviewing.sight import Sight
from evaldocket.rubrics.contract.criteria import CANT_TELL, Criterion
from evaldocket.rubrics.contract.kinds import CHOICE, PAIR
from evaldocket.rubrics.values import Json, as_text
from evaldocket.store.engine.database import Store
from evaldocket.store.queries import streams
from evaldocket.store.queries.cases import Case, Question
from evaldocket.store.queries.selection import Selection

_HOW = (
    "Each row of the sheet Cases is one question about one case. Choose or type your answer under verdict, and add a "
    "note if you like. You may sort, filter and stop at any point; leave the other columns as they are."
)


class Sheet:
    """Its `form` is whole once the rows have been read. Those of a packet come back by their key, and others by id."""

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
            for case, _ in streams.every_case(store, selection)
            for each in case.questions
            if each.asked and (each.key.criterion_id in scope if scope else not each.finding)
        )
        return cls(asked, reviewer)

    @classmethod
    def of_packet(cls, parcel: Parcel) -> "Sheet":
        packet = parcel.packet
        asked = (
            (f"{packet.token}-{hold.number}-{n}", case, each)
            for n, (case, held) in enumerate(parcel.cases, 1)
            for hold, each in held
        )
        return cls(asked, packet.reviewer, disputes=packet.disputes)

    def __iter__(self) -> Iterator[dict[str, Json]]:
        for key, case, question in self._asked:
            criterion, record = question.criterion, case.record
            sight = Sight.before_any_vote(question, self._reviewer)
            names = dict(zip(sight.sides, (LEFT, RIGHT), strict=False)) if key else {}
            options = [LEFT, RIGHT, "tie"] if names else list(criterion.options)
            self._describe(criterion, options)
            row: dict[str, Json] = (
                {"run": case.run, "id": record.id, "attempt": record.attempt} if key is None else {"id": record.id}
            )
            row |= {"the input": record.input if sight.shows("input") else None}
            sides = {"a": record.output if sight.shows("output") else None, "b": (record.versus or {}).get("output")}
            if names:
                row |= {f"the {names[side]} output": sides[side] for side in sight.sides}
            else:
                row |= {"the output": sides["a"]} | ({"the other output (b)": sides["b"]} if record.versus else {})
            row |= {f"the {name}": text for name, text in _evidence(case, criterion, sight) if text}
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


def _evidence(case: Case, criterion: Criterion, sight: Sight) -> Iterator[tuple[str, Json]]:
    record = case.record
    if sight.shows("steps"):
        told = ([step.get(key) for key in ("name", "input", "output", "error")] for step in record.steps)
        lines = (" → ".join(as_text(part) for part in parts if part is not None) for parts in told)
        yield (
            "steps",
            "\n".join(
                f"{n}. {step['kind']}: {line}"
                for n, (step, line) in enumerate(zip(record.steps, lines, strict=True), 1)
            ),
        )
    if sight.shows("contexts"):
        texts = (each if isinstance(each, str) else each["text"] for each in record.contexts)
        yield "passages", "\n".join(f"[{n}] {text}" for n, text in enumerate(texts, 1))
    yield "gold", record.gold if "gold" in criterion.shows else None
    yield (
        "findings",
        "\n".join(f"{each.property.code}: {each.property.says} {each.message}".strip() for each in case.findings),
    )
