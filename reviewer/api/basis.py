"""What all of a docket's methods share: the store, and turning Python's values into a job's."""

from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from evaldocket.desk.listening import Listener
from evaldocket.desk.setting import Desk

if TYPE_CHECKING:
    from evaldocket.campaign.equipping import TargetSource

PathName: TypeAlias = str | PathLike[str]
Names: TypeAlias = str | Iterable[str] | None  # One name does for a list of one.
TargetLike: TypeAlias = PathName | Callable[[Any], object]


class Basis:
    _home: Desk

    def _desk(self, reviewer: str | None = None, python: str | None = None) -> Desk:
        """One for each call, so that threads do not hear each other's warnings."""
        return Desk(self._home.store, Listener(), reviewer=reviewer, python=python)


def names(given: Names) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())


def path(given: PathName | None) -> Path | None:
    return None if given is None else Path(given)


def target_from(given: TargetLike, version: str | None) -> "TargetSource":
    from evaldocket.campaign.targets.in_process import InProcess

    return InProcess(given, version) if callable(given) else Path(given)
