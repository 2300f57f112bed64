"""The filter `where:`, which is a CEL expression over a record's input and output."""

from contextlib import suppress

from evaldocket.rubrics.checks.expressions import Broken, Scope
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.errors import Mistake
from evaldocket.rubrics.filters import FilterError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json


def parsed(output: Json) -> Json:
    """A response that is a JSON object or list is parsed. Any other stays as it is."""
    if isinstance(output, str) and output.lstrip().startswith(("{", "[")):
        with suppress(ParseError):
            return parse_strictly(output)
    return output


def variables(record: Record) -> dict[str, Json]:
    return {"input": record.input, "output": parsed(record.output)}


class Where:
    """A record on which the expression breaks, as for want of a field, does not match."""

    def __init__(self, source: str) -> None:
        self._scope, self._complaint, self._worked = Scope("input", "output"), "", False
        try:
            self._expression = self._scope.compile(source)
        except Mistake as mistake:
            raise FilterError(f"In where:, {mistake.what}; {mistake.remedy}.") from None

    def holds(self, record: Record) -> bool:
        try:
            found = self._expression.holds(self._scope.bind(variables(record)))
        except Broken as error:
            self._complaint = self._complaint or str(error)
            return False
        self._worked = True
        return found

    def require_one_answer(self) -> None:
        """A misspelt field would otherwise match nothing, in silence."""
        if self._complaint and not self._worked:
            raise FilterError(f"where: gives no answer on any output: {self._complaint}. Check its fields' names.")
