"""Ranking a grader's likely mistakes, in this process or in one that ends with each fit.

scikit-learn takes more memory than all the rest of the app, and loading it would hold up a vote.
"""

import os
import pickle
import subprocess
import sys
from typing import TYPE_CHECKING

from evaldocket.stats.graded import Graded

if TYPE_CHECKING:
    from evaldocket.stats.grader_models import ErrorModel


class Suspects:
    """The first grades that it is given settle the model's words, and are the ones worth ranking."""

    def __init__(self) -> None:
        self._model: ErrorModel | None = None

    def ranked(self, new: list[Graded], wrong: dict[int, bool]) -> list[int]:
        from evaldocket.stats.grader_models import ErrorModel

        if self._model is None:
            self._model = ErrorModel(new)
        elif new:
            self._model.add(new)
        return self._model.ranked(wrong)

    def close(self) -> None:
        """There is no process to end."""


class SuspectsApart:
    """The same ranking. Between fits the model is kept as bytes, which this process never opens."""

    def __init__(self) -> None:
        self._kept = pickle.dumps(Suspects())
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def ranked(self, new: list[Graded], wrong: dict[int, bool]) -> list[int]:
        command, pipe = [sys.executable, "-P", "-c", f"from {__name__} import fit; fit()"], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as self._process:
            answer, said = self._process.communicate(pickle.dumps((self._kept, new, wrong)))
        if self._closed:
            return []
        if status := self._process.returncode:
            last_line = said.decode(errors="replace").strip().rpartition("\n")[2]
            raise ChildProcessError(last_line or f"its process ended with status {status}")
        self._kept, ranking = pickle.loads(answer)
        return list(ranking)

    def close(self) -> None:
        self._closed = True
        if self._process:
            self._process.kill()


def fit() -> None:
    os.nice(10)
    kept, new, wrong = pickle.load(sys.stdin.buffer)
    ranking = (suspects := pickle.loads(kept)).ranked(new, wrong)
    pickle.dump((pickle.dumps(suspects), ranking), sys.stdout.buffer)
