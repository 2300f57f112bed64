"""Who is acting, where they have not said."""

import getpass
import os

from evaldocket.rubrics.errors import DocketError


def reviewer_named(name: str | None) -> str:
    try:
        return (os.environ.get("EVALDOCKET_REVIEWER") or getpass.getuser()) if name is None else name
    except (KeyError, OSError) as error:
        raise DocketError("You have no login name here. Say who reviews with --as NAME.") from error


def someone() -> str:
    """For the log of a command that has no --as, and must work in a container with no login name."""
    try:
        return reviewer_named(None)
    except DocketError:
        return "(unknown)"
