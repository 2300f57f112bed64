"""Opening the app on a store, and opening it again under another name or on a store that a job has made."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evaldocket.context import reviewer_given, reviewer_named
from evaldocket.docket import Docket
from evaldocket.project import Project
from evaldocket.review.answers import ReviewQueue
from evaldocket.review.orders import QUEUE
from evaldocket.review.review_session import NoStoreError
from evaldocket.tui import keys
from evaldocket.tui.app import DocketApp


def run_app(
    docket: Docket,
    project: Project,
    reviewer: str | None,
    screen: str,
    filter: str,
    order: str,
    *,
    practice: bool,
    may_be_new: bool,
    **opening: Any,
) -> int:
    """Run it until the user quits, and give the exit status. `opening` is for `Docket.review_session`."""
    (theme, graphics), job, seen = keys.apply_settings(), None, set[int]()
    named, reviewer = reviewer_given(reviewer) is not None, reviewer_named(reviewer)
    while True:
        with ExitStack() as stack:
            opened = partial(docket.review_session, reviewer=reviewer, **opening)
            try:
                session = stack.enter_context(opened())
            except NoStoreError:
                if not may_be_new:
                    raise
                # An empty store stands in, so that opening the app in the wrong folder leaves nothing there.
                folder = stack.enter_context(TemporaryDirectory())
                scratch = stack.enter_context(Docket.open(Path(folder, "empty.db"), create=True))
                session = stack.enter_context(scratch.review_session(reviewer=reviewer))
                session.is_scratch = True
            session.exposed = seen  # Under a new name, the same person may be at the keys.
            session.project = project
            if graphics and session.has_attachments():
                from evaldocket.tui.graphics import ask_terminal

                ask_terminal()
            chosen = session.parsed(filter)
            work = ReviewQueue(session, chosen if screen == "review" else None, practice=practice, order=order)
            app = DocketApp(work, (screen, chosen), theme, project=project, job=job, named=named)
            again_as, job = app.run(), app.job
        if again_as is None:
            if job:
                job.wait()
            return app.return_code or 0
        if named and again_as != reviewer:  # Somebody else takes over, and begins with their own work.
            screen, filter, order = "review", "", QUEUE
        elif app.tab == "review":
            screen, filter, order = "review", str(app.review.work.asked), app.review.work.order
        elif app.tab != screen:
            screen, filter = app.tab, ""
        reviewer, named = again_as, True
