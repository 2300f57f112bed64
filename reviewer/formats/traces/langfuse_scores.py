"""Langfuse's pages of scores, which join their traces by id."""

from collections.abc import Iterator

from evaldocket.formats.source import Entry, Source
from evaldocket.formats.tools.converting import Item
from evaldocket.formats.traces.exports import PARTS, additions, gathered
from evaldocket.formats.traces.langfuse import NAME, first_row_keys, rows, score_of
from evaldocket.rubrics.values import Json


def recognises(source: Source) -> bool:
    keys = first_row_keys(source)
    return keys >= {"name", "source", "dataType"} and bool(keys & {"subject", "traceId"})


def read(source: Source) -> Iterator[Entry]:
    def traces() -> Iterator[Item]:
        for line, trace in gathered(source, NAME, rows(source), _trace_of):
            if trace["id"]:
                yield line, trace
            else:
                source.note(f"Scores that were left out because they are on no single trace: {len(trace[PARTS]):,}.")

    return additions(source, NAME, traces, score_of)


def _trace_of(score: Json) -> Json:
    subject = score.get("subject") or score
    return subject.get("traceId") or (subject["id"] if subject.get("kind") == "trace" else "")
