"""Taking a packet's answers in. They count as if they had been given in the queue."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from evaldocket.formats.packet_answers import LEFT, RIGHT, Answer, PacketAnswers
from evaldocket.rubrics.checks.gold import as_value
from evaldocket.rubrics.checks.gold_fields import fields_of, typed_value, with_field
from evaldocket.rubrics.criteria import CANT_TELL, fold
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.kinds import PAIR, A, B, comma_advice
from evaldocket.rubrics.record import MAX_NAME
from evaldocket.rubrics.values import MISSING, Json, at, canonical, digest, dumps, steps
from evaldocket.rubrics.wording import clipped, plural
from evaldocket.store import gold as stored_gold
from evaldocket.store import notes, votes
from evaldocket.store.database import Connection, Store
from evaldocket.store.queries import cases
from evaldocket.store.queries.cases import Case, Question
from evaldocket.store.queue import holds
from evaldocket.store.queue.holds import Hold, Packet
from evaldocket.store.splits import reach_sealed


@dataclass
class AnswerCounts:
    votes: int = 0  # Or rulings.
    changed: int = 0  # Of those, the ones that took an earlier one's place.
    skipped: int = 0
    withdrawn: int = 0
    fields: int = 0  # That were given a gold.
    unexplained: int = 0  # Rulings with no reason, which stay open.
    older: int = 0  # Answers that a later file has replaced.
    refused: list[str] = field(default_factory=list)
    said: list[str] = field(default_factory=list)


class _TrialError(Exception):
    """Ends the transaction of a dry run."""


def take(store: Store, files: Sequence[PacketAnswers], *, skip_bad: bool, dry_run: bool) -> AnswerCounts:
    """All of it or nothing, unless it may `skip_bad` answers."""
    taken, own = AnswerCounts(), store.setting("id")
    try:
        with reach_sealed(store).write() as db:
            for file in files:
                for token, answers in file.packets.items():
                    if file.store not in (None, own) or not (found := holds.find(db, token)):
                        raise file.source.error(
                            1, f"these answers are for another store than {store.name}; name it with --store"
                        )
                    taken.said += _take_packet(db, file, *found, answers, taken)
            if taken.refused and not skip_bad:
                more = [f"… and {len(taken.refused) - 10:,} more."] * (len(taken.refused) > 10)
                raise DocketError(
                    "\n".join([*taken.refused[:10], *more, "Nothing was imported. --skip-bad takes the others."])
                )
            if dry_run:
                raise _TrialError
    except _TrialError:
        taken.said.append("Nothing was stored.")
    return taken


def _take_packet(
    db: Connection,
    file: PacketAnswers,
    packet: Packet,
    held: dict[int, Hold],
    answers: list[Answer],
    taken: AnswerCounts,
) -> Iterator[str]:
    before, met = replace(taken), dict[int, Answer]()
    if file.is_sheet:
        stamp = _stamp(db, packet, held, answers, file.saved)
        answers = [answer.model_copy(update={"at": stamp}) for answer in answers]
    for answer in answers:
        try:
            first = met.setdefault(answer.question, answer)
            if (hold := held.get(answer.question)) is None:
                raise DocketError("this question is not in the packet, or its run was deleted")
            if first.verdict != answer.verdict:
                raise DocketError(f"row {first.line} gives this question another answer; keep one")
            is_first = first is answer
            if packet.disputes and answer.verdict is not None and not (answer.note.strip() or file.is_sheet):
                taken.unexplained += 1
                answer = answer.model_copy(update={"verdict": None, "takes_back": answer.at})
            # A skip or a note, however late, says nothing against an answer that its browser never had.
            latest = hold.stamp if answer.verdict is not None else max(hold.stamp, hold.touched or 0)
            erases = answer.verdict is None and 0 < hold.stamp <= answer.takes_back
            if is_first and (
                answer.at > latest or erases or (answer.verdict is None and answer.takes_back > hold.stamp)
            ):
                _take_one(db, packet, hold, answer, taken)
            taken.older += answer.at < hold.stamp and answer.verdict is not None
        except DocketError as error:
            taken.refused.append(str(file.source.error(answer.line, str(error))))
    new, skipped, older = taken.votes - before.votes, taken.skipped - before.skipped, taken.older - before.older
    out = sum(each.state == holds.OUT for each in (holds.find(db, packet.token) or (None, held))[1].values())
    what = plural(new, "ruling" if packet.disputes else "vote")
    yield f"Added {what} of {packet.reviewer}, from packet {packet.token}." + f" {skipped:,} skipped." * bool(skipped)
    if changed := taken.changed - before.changed:
        yield f"Of those, {changed:,} changed an earlier answer."
    if fields := taken.fields - before.fields:
        yield f"Set the gold of {plural(fields, 'field')}."
    if withdrawn := taken.withdrawn - before.withdrawn:
        yield f"Took back {plural(withdrawn, 'answer')} that had been undone."
    if unexplained := taken.unexplained - before.unexplained:
        yield f"Left open, for want of a reason: {plural(unexplained, 'ruling')}."
    if older:
        yield f"A later file has been imported, so {plural(older, 'answer')} here changed nothing."
    if out:
        where = "still held" if packet.until > time.time() else "back in the queue"
        yield f"Not yet answered, and {where}: {out:,} of {plural(len(held), 'question')}."


def _stamp(db: Connection, packet: Packet, held: dict[int, Hold], answers: list[Answer], saved: float | None) -> float:
    """A sheet's place among those of its packet. Copying a file changes its time, so that plays no part.

    One that has come before keeps its place. A new one is the latest, unless a workbook that was saved later has come.
    """
    said = sorted(dumps([each.question, each.verdict, each.note, each.tags]) for each in answers)
    name, sheets = digest(said).hex(), holds.sheets_of(db, packet)
    if same := next((each for each in sheets if (each.digest, each.saved) == (name, saved)), None):
        return same.stamp
    if not sheets:  # Answers that are here already have only their own times to go by.
        sheets = [holds.Sheet("", stamp, stamp) for stamp in {hold.stamp for hold in held.values()} if stamp]
    later = min((each.stamp for each in sheets if saved and each.saved and each.saved > saved), default=None)
    earlier = max((each.stamp for each in sheets if later is None or each.stamp < later), default=0.0)
    stamp = earlier + 1 if later is None else (earlier + later) / 2
    holds.keep_sheets(db, packet, [*sheets, holds.Sheet(name, saved, stamp)])
    return stamp


def _take_one(db: Connection, packet: Packet, hold: Hold, answer: Answer, taken: AnswerCounts) -> None:
    (case,) = cases.load(db, [hold.output_id])
    question, who = next((each for each in case.questions if each.key == hold.key), None), packet.reviewer
    is_latest, is_blank = answer.at > max(hold.stamp, hold.touched or 0), answer.verdict is None
    times = {"stamp": max(hold.stamp, answer.takes_back if is_blank else answer.at), "touched": hold.touched}
    times["touched"] = answer.at if is_latest else hold.touched
    if (
        is_blank
        and not (answer.skipped or answer.note or answer.tags or answer.wrong or answer.gold)
        and hold.state == holds.OUT
    ):
        holds.change(db, packet, hold, **times)
        return
    if question is None or not question.current or (question.criterion.is_finding and not question.finding):
        raise DocketError(f"the question on {case.record.id} has changed since the packet was made; send a new packet")
    verdict, names, step = (
        _verdict(question, hold, answer),
        notes.parse_tags(answer.tags or ""),
        _wrong_step(case, answer),
    )
    gold, fields = _gold(case, answer, replacing=is_latest)
    stands = is_blank and hold.stamp > answer.takes_back and _has_answer(packet, question)
    state = holds.BACK if verdict or answer.skipped or stands else holds.OUT
    if packet.disputes and not stands:
        hold = _rule(db, packet, hold, case, question, verdict, answer.note.strip(), taken)
    elif not packet.disputes:
        _vote(db, packet, hold, question, verdict, answer, taken, stands=stands)
    if answer.tags is not None and (
        is_latest or not any(each.reviewer == who for each in notes.tags_on(db, [case.id]))
    ):
        notes.replace_tags(db, case.id, who, names)
    mark = notes.wrong_steps_on(db, case.id).get(who)
    if answer.wrong and not case.purged and mark != step and (is_latest or mark is None):
        notes.mark_wrong_step(db, case.id, who, step)
    if fields:
        stored_gold.change(db, stored_gold.sharing(db, case), who, gold)
        taken.fields += fields
    holds.change(db, packet, hold, state=state, ruling_id=hold.ruling_id, **times)


def _gold(case: Case, answer: Answer, *, replacing: bool) -> tuple[Json, int]:
    """The case's gold with the fields that were checked, and how many those change. An older file only fills gaps."""
    gold, output, count = as_value(case.record.gold), as_value(case.record.output), 0
    known = {each.pointer: each.gold for each in fields_of(output, gold)}
    for each in fields_of(output, None) if answer.gold and not case.purged else ():
        # A list whose gold has another length is left to the app, where both can be seen.
        if (said := answer.gold.get(each.pointer)) and each.pointer in known:
            try:
                value = each.said if said is True else typed_value(said.strip(), each.said)
            except DocketError as error:
                raise DocketError(f"{case.record.id}, {each.pointer}: {error} Correct it, and save again") from None
            before = known[each.pointer]
            if before is MISSING or (replacing and canonical(before) != canonical(value)):
                gold, count = with_field(gold, output, each.path, value), count + 1
    return gold, count


def _has_answer(packet: Packet, question: Question) -> bool:
    if packet.disputes:
        return question.ruling is not None and question.ruling.reviewer == packet.reviewer
    return (mine := question.answers.get(packet.reviewer)) is not None and mine.verdict is not None


def _verdict(question: Question, hold: Hold, answer: Answer) -> str | None:
    if answer.verdict is None:
        return None
    criterion, written = (
        question.criterion,
        answer.verdict if isinstance(answer.verdict, str) else dumps(answer.verdict),
    )
    wanted, found = criterion.answers.wanted, criterion.vote(written)
    if criterion.kind == PAIR:  # The file never knew which side was which.
        sides = dict(zip((LEFT, RIGHT), (B, A) if hold.swapped else (A, B), strict=True))
        wanted, found = f"one of: {LEFT}, {RIGHT}, tie", sides.get(fold(written), None if found in (A, B) else found)
    if found is None:
        advice = f".{comma_advice(written)}".rstrip(".")
        raise DocketError(f'"{clipped(written, 60)}" is no answer to {criterion.id}; write {wanted}{advice}')
    return found


def _wrong_step(case: Case, answer: Answer) -> notes.WrongStep | None:
    if not (answer.wrong and answer.wrong[0]) or case.purged:
        return None
    if at({"steps": case.record.steps, "input": case.record.input}, steps(answer.wrong[0])) is MISSING:
        raise DocketError(f"{case.record.id} has no step {clipped(answer.wrong[0], 60)}; save the answers again")
    return notes.WrongStep(*(each[:MAX_NAME] for each in answer.wrong))


def _vote(
    db: Connection,
    packet: Packet,
    hold: Hold,
    question: Question,
    verdict: str | None,
    answer: Answer,
    taken: AnswerCounts,
    *,
    stands: bool,
) -> None:
    """An answer that `stands` came in another file, which this one knows nothing of."""
    who, note = packet.reviewer, answer.note.strip()
    mine = question.answers.get(who)
    stands |= bool(verdict is None and mine and mine.verdict and not hold.stamp)  # So does one given in the app.
    if verdict is None and (stands or not answer.skipped):
        if mine and not stands and hold.state == holds.BACK:
            votes.withdraw(db, hold.key, who)
            taken.withdrawn += mine.verdict is not None
        if note and note != question.note_of(who):
            votes.keep_note(db, hold.key, who, note)
    elif mine is None or (mine.verdict, mine.note) != (verdict, note):
        blind = packet.blind and (bool(mine.blind) if mine and hold.stamp else not question.revealed_to(who))
        swapped = hold.swapped if question.criterion.kind == PAIR else None
        votes.cast(db, hold.key, who, verdict, note=note, blind=blind, seconds=answer.seconds, swapped=swapped)
        taken.changed += bool(verdict and mine and mine.verdict)
        taken.votes, taken.skipped = taken.votes + (verdict is not None), taken.skipped + (verdict is None)


def _rule(
    db: Connection,
    packet: Packet,
    hold: Hold,
    case: Case,
    question: Question,
    verdict: str | None,
    reason: str,
    taken: AnswerCounts,
) -> Hold:
    ruling, ruled = question.ruling, None if verdict == CANT_TELL else verdict
    own = ruling is not None and ruling.reviewer == packet.reviewer and ruling.time > packet.created
    if (verdict is None and not own) or (
        own and ruling and verdict and (ruling.verdict, ruling.note) == (ruled, reason)
    ):
        return hold
    if (ruling.id if ruling else None) != hold.ruling_id:
        raise DocketError(f"somebody has ruled on {case.record.id} since the packet was made")
    if verdict and not reason:
        raise DocketError(f"the ruling on {case.record.id} has no reason; write it as the note")
    if own:
        votes.take_back(db, hold.key, packet.reviewer, hold.ruling_id)
    if verdict:
        votes.rule(db, hold.key, packet.reviewer, ruled, reason)
        taken.votes += 1
    now = cases.load(db, [case.id])[0].question(hold.criterion_id).ruling
    return hold._replace(ruling_id=now.id if now else None)
