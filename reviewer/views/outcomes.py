"""What a job did, in plain lines."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from evaldocket.rubrics.inert import one_line
from evaldocket.rubrics.values import Json, dumps, pack
from evaldocket.rubrics.wording import clipped, counted, plural

if TYPE_CHECKING:  # Each of these loads libraries that the others' commands do without.
    from evaldocket.calibrating.splitting import Dealt
    from evaldocket.campaign.grading.marking import Graded
    from evaldocket.campaign.regress import Result
    from evaldocket.campaign.retesting import Retested
    from evaldocket.campaign.shrinking.budgeting import Shrunk
    from evaldocket.campaign.shrinking.causes import Ledger
    from evaldocket.campaign.shrinking.shrinker import Shrinks
    from evaldocket.importing.pairing import Paired
    from evaldocket.importing.rechecking import RecheckedRun
    from evaldocket.keeping.erasing import Purged


def log_lines(log: dict[str, Json]) -> Iterator[str]:
    for entry in log["log"]:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry["time"]))
        line = "  ".join([when, *(entry[part] for part in ("who", "act", "subject", "reason"))]).rstrip()
        yield line + "  (unfinished: run the same command again)" * entry["unfinished"]
    if not log["log"]:
        yield "Nothing has been logged."


def paired(made: "Paired") -> str:
    sides = f"a is {made.a}, and b is {made.b}"
    return f"{made.run} has {plural(made.pairs, 'pair')}: {sides}. Review them, then see `evaldocket agreement`."


def purged(done: "Purged") -> str:
    said = f"Erased the text of {plural(done.outputs, 'output')}" + f", and of {counted(done.besides)}" * bool(
        done.besides
    )
    return f"{said}." + " Earlier backups, exports and packets still hold it." * bool(done.outputs or done.besides)


def rechecked_lines(done: "RecheckedRun") -> Iterator[str]:
    yield f"{done.run}: rechecked {plural(done.outputs, 'output')}; with findings: {done.failing:,}."
    yield from (f"Adopted the {plural(labels, 'label')} of {name}." for name, labels in done.adopted.items())


def dealt_lines(dealt: "Dealt") -> Iterator[str]:
    yield f"{'':<9}{'families':>9}{'new':>9}{'outputs':>9}"
    for name in ("train", "dev", "holdout"):
        yield f"{name:<9}{dealt.families[name]:>9,}{dealt.added[name]:>9,}{dealt.outputs.get(name, 0):>9,}"
    if dealt.holdout:
        yield f"The holdout is sealed. {dealt.holdout.seen:,} of its outputs are of families that had been seen before."


def graded(done: "Graded") -> str:
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in done.verdicts.most_common())
    return f"{done.grader} on {done.criterion}: {tally or 'no new grade'}, in {plural(done.calls, 'call')}."


def regression_lines(result: "Result") -> Iterator[str]:
    yield f"{result.verdict:<30} {result.regression.id}"
    yield from (f"    {line}" for text in (result.regression.explanation, result.detail) for line in text.splitlines())


def unfixed_lines(result: "Result") -> Iterator[str]:
    case = result.regression
    yield one_line(f"{case.code}: {result.verdict}. {case.explanation}".rstrip(), 600)
    yield from failure_lines(case.input, "(no response)" if result.output is None else result.output, result.findings)
    if result.detail not in (each["message"] for each in result.findings):
        yield f"  {one_line(result.detail, 2000)}"


def retested(done: "Retested") -> str:
    unrun = f" {done.sealed} more, in the holdout, did not run." * bool(done.sealed)
    return f"{done.fixed} of {len(done.results)} fixed.{unrun}"


def shrunk_lines(shrunk: "Shrunk") -> Iterator[str]:
    job, (hits, trials) = shrunk.job, shrunk.replayed
    yield f"{job.failure} in {job.record.id}"
    if shrunk.in_domain is False:
        yield f"  Not shrunk, as it is outside the domain: {shrunk.objection}"
    elif shrunk.noise:
        yield f"  Seen in only {hits} of {trials} calls, so left as noise. To shrink it: --case '{job.record.id}'."
    elif not hits and shrunk.unchecked:
        stops = ", ".join(dict.fromkeys(shrunk.unchecked))
        yield f"  Not checked: {len(shrunk.unchecked)} of {trials} replies never reached the check, because of {stops}."
    elif not hits and trials >= 5:
        yield f"  Not reproduced in {trials} calls."
    elif not hits:
        why = "the budget allowed no more" if shrunk.exhausted else "then the calls failed"
        yield f"  Not seen in {trials}; {why}."
    else:
        for name, value, limit in (("before", job.record.input, 400), ("after", shrunk.shrunk, 2000)):
            yield f"  {name:<6} {len(pack(value)):>6,} B  {clipped(dumps(value), limit)}"
        domain = shrunk.objection or ("in the domain" if shrunk.in_domain else "domain not declared")
        tallies = f"replayed {hits} of {trials}; the result reproduces {shrunk.reproduced[0]} of {shrunk.reproduced[1]}"
        yield f"  {shrunk.calls} calls; {tallies}; {domain}." + " The budget ended it early." * shrunk.exhausted
        if cause := shrunk.cause:
            yield f"  cause  {clipped(cause.condition, 2000)}"
    yield from (f"  A different failure turned up. Shrink it with --case '{name}'." for name in shrunk.met)
    yield ""


def shrinks_lines(found: "Shrinks", review: str) -> Iterator[str]:
    """`review` is the command that opens the app on them."""
    if found.done:
        offered = any(shrunk.replayed[0] or not shrunk.replayed[1] for shrunk in found.done)
        yield from cause_lines(found.ledger)
        spent = plural(sum(shrunk.calls for shrunk in found.done), "call")
        yield f"{spent} spent." + f" To confirm: `{review}`, then S." * offered


def cause_lines(ledger: "Ledger") -> Iterator[str]:
    for each in ledger.to_json()["causes"]:
        wide = f" It also holds for {plural(each['passing'], 'passing output')}." * bool(each["passing"])
        failure = f"{each['code']} {each['pointer']}".strip()
        yield f"{failure}: {plural(each['explains'], 'failure')} where {clipped(each['condition'], 2000)}.{wide}"
    if left := +ledger.unexplained:
        yield f"No cause explains: {', '.join(f'{count:,} of {code}' for code, count in left.items())}."


def failure_lines(input: Json, output: Json, findings: list[dict[str, Json]]) -> Iterator[str]:
    """A failed test, so that nobody has to open the store to understand it."""
    for name, value in (("input", input), ("output", output)):
        yield f"  {name + ':':<8} {one_line(value if isinstance(value, str) else dumps(value), 2000)}"
    for each in findings:
        where = f" at {each['pointer']}" if each["pointer"] else ""
        yield "  " + one_line(f"finding: {each['code']}{where} ({each['severity']}): {each['says']}".rstrip(": "), 600)
        if each["message"] != each["says"]:
            yield f"           {one_line(each['message'], 600)}"
