from evaldocket.formats.wire.messages import stop_of as stop_of
from evaldocket.formats.wire.messages import tokens_in as tokens_in
from evaldocket.rubrics.values import Json, dumps


def payload(arguments: list[Json], text: str) -> str:
    return "\n".join(each if isinstance(each, str) else dumps(each) for each in arguments) if arguments else text
