"""Production's repair function. It is the user's application, so it runs in a worker under their Python."""

from pathlib import Path

from evaldocket.rubrics.checks.functions import split_reference
from evaldocket.rubrics.errors import DocketError, Mistake
from evaldocket.rubrics.values import digest
from evaldocket.rubrics.workers.starting import function_command
from evaldocket.rubrics.workers.warm import Warm

SECONDS = 10


class Repair:
    def __init__(self, reference: str, folder: Path, python: str | None) -> None:
        path, name = split_reference(reference, folder, "app.py:repair")
        self.digest = digest([name, path.read_text(errors="replace")]).hex()
        try:
            self._worker = Warm(function_command(path, name, python), folder)
            started = self._worker.start()
            fault, self.files = started.get("error"), dict[str, str](started.get("read", {}))
        except (DocketError, OSError) as error:
            fault = str(error)
        if fault:
            raise Mistake(f"{reference} did not load: {fault}", "if it needs your packages, name them with --python")

    def __call__(self, raw: str) -> str | None:
        """None where the function raises, hangs or returns None: production would have had nothing either."""
        answer = self._worker.ask(raw, SECONDS)
        self.files |= answer.get("read", {})
        text: str | None = answer.get("text")
        return None if text == "null" else text
