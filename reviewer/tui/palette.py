"""What the palette offers beside the keys: the jobs, and the things that are too rare for a key."""

import os
from functools import partial
from pathlib import Path
from typing import Protocol

from evaldocket.docket import COMMANDS
from evaldocket.project import Project
from evaldocket.review import promote, team
from evaldocket.review.answers import TaskKey
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.kinds import number_in
from evaldocket.rubrics.wording import plural
from evaldocket.text import wrap
from evaldocket.tui import keys
from evaldocket.tui.screens import forms
from evaldocket.tui.screens.base import BaseScreen, Choice, Host, Picker, Reader
from evaldocket.tui.screens.case_panes import CaseViewScreen

_RUBRIC = "rubric.yaml"
_COMMANDS = ("run", "grade", "shrink", "regress", "recheck", "split", "gate", "delete")
_OTHERS = {
    "import": "Import a file: a spreadsheet, JSON, or another tool's log",
    "calibration set": "Export the labels, for a grader's author",
    "packet": "Make a web page of cases for somebody else to label",
    "export": "Write out records, votes, a sheet, examples or regressions",
    "second opinion": "Have one more person answer this case, or those under this filter",
    "assign": "Have one person take the cases under this filter first",
    "save filter": "Give this filter a name",
    "reviewer": "Switch reviewer: go on under another name",
    "stop": "Stop the job that is running",
    "result": "Read what the last job said",
    "take back": "Delete the run that the last import made",
}
_PRESETS = {  # The command, and what its form begins with. An empty value must be filled in.
    "calibration set": ("export", {"what": "calibration", "out": "labels.csv"}),
    "packet": ("export", {"what": "packet", "reviewer": "", "count": "50", "out": "packet.html"}),
    "export": ("export", {"out": ""}),
}


class App(Host, Protocol):
    project: Project

    @property
    def front(self) -> BaseScreen: ...
    async def list_cases(self, chosen: str) -> None: ...
    def review_as(self, name: str) -> None: ...


async def open_palette(app: App) -> None:
    front, job = app.front, app.job
    choices = [
        Choice(action.hint, f"{action.description} ({keys.shown(name)})", handler)
        for name, action in keys.ACTIONS.items()
        if name not in ("answer", "palette") and (handler := front.handler(name))
    ]
    named = {name: COMMANDS[name].about.partition(". ")[0].removesuffix(".") for name in _COMMANDS} | _OTHERS
    offered = {
        "stop": job and job.status is None,
        "result": job and job.status is not None,
        "take back": job and job.new_runs(app.session.runs()),
    }
    choices += [Choice(name, about, partial(take, app, name)) for name, about in named.items() if offered.get(name, 1)]
    choices += [
        Choice(f"saved:{name}", f"List the cases of {text}", partial(app.list_cases, text))
        for name, text in team.saved_filters(app.session.store).items()
    ]
    here = keys.JOBS_OF.get(app.tab, ())
    first = [Choice(name, named[name], partial(take, app, name)) for name in here]
    choices = first + [each for each in choices if (each.name, each.about) not in {job[:2] for job in first}]
    await app.open(Picker("Command", choices, "Not here. `evaldocket --help` lists every command."))


async def take(app: App, action: str) -> None:
    """Do what the palette calls by this name. A command opens its form."""
    front, job = app.front, app.job
    if action == "palette":
        await open_palette(app)
    elif action == "stop" and job:
        job.stop()
        app.job_changed()
    elif action == "result" and job:
        text = f"$ {job.command}\n\n{job.output}"
        await app.open(Reader(job.state, lambda width: wrap([(text, "plain")], width)))
    elif action == "take back" and job:
        given = {"run": "".join(job.new_runs(app.session.runs())[:1]), "reason": "wrong import", "yes": ""}
        await app.open(forms.FormScreen("delete", given))
    elif action == "reviewer":
        front.ask("Review as", "", app.review_as)
    elif action == "second opinion":
        if isinstance(front, CaseViewScreen) and front.served:
            _second_opinion(app, front.served.question.key)
        else:
            front.ask("Second opinion on", _filter_of(front), partial(_second_opinion, app))
    elif action in ("assign", "save filter"):
        front.ask("Filter", _filter_of(front), partial(_name_filter, app, action))
    elif (
        action == "gate"
        and not app.project.rubric
        and (run := promote.lacks_rubric(app.session.context(), app.session.parsed(_filter_of(front))))
    ):
        front.ask("To ship, the % of outputs that must pass", "90", partial(_first_rubric, app, run))
        front.tell(
            f"{run} has no rubric to be judged by. This writes one, as {_RUBRIC}, and applies it.", "dim", lines=2
        )
    elif action == "import":
        found = [Choice(str(path), "", partial(_import, app, path)) for path in forms.files_to_import()]
        other = partial(front.ask, "File", "", partial(_import, app))
        await app.open(Picker("Import", [*found, Choice("(another file)", "Type its path", other)]))
    else:
        command, given = _PRESETS.get(action, (action, {}))
        given = given | ({"filter": chosen} if (chosen := _filter_of(front)) and command != "run" else {})
        await app.open(forms.FormScreen(command, app.project.defaults_for(command) | given, job))


async def _import(app: App, file: str | Path) -> None:
    await app.open(forms.ImportScreen(Path(os.fspath(file).strip()).expanduser(), app.project.defaults_for("import")))


def _first_rubric(app: App, run: str, text: str) -> None:
    if (percent := number_in(text.removesuffix("%").strip())) is None or not 1 < percent < 100:
        raise DocketError("Type a percentage between 1 and 100, such as 90.")
    promote.write_first_rubric(app.session.context(), run, round(percent / 100, 6), Path(_RUBRIC))
    app.start_job(["recheck", "--rubric", _RUBRIC, f"--run={run}"])
    app.job_changed()


def _filter_of(screen: BaseScreen) -> str:
    return str(screen.work.asked if isinstance(screen, CaseViewScreen) else getattr(screen, "filter", ""))


def _second_opinion(app: App, which: str | TaskKey) -> None:
    if count := team.ask_second_opinion(app.session.context(), which):
        app.front.tell(f"✓ Asked for one more vote on {plural(count, 'question')}.", "good")
    else:
        app.front.tell(
            "No question here can take another vote: a ruling is final, and so is an inherited label.", lines=2
        )


def _name_filter(app: App, action: str, text: str) -> None:
    if not app.session.parsed(text):
        raise DocketError("Type a filter, such as locale:de-DE.")

    def assign(name: str) -> None:
        left = team.assign(app.session.context(), text, name)
        app.front.tell(f"✓ {name.strip()} will be served {text} first: {plural(left, 'question')}.", "good")

    def save(name: str) -> None:
        team.save_filter(app.session.context(), name, text)
        app.front.tell(f"✓ saved:{name.strip().lower()} now stands for {text}.", "good")

    app.front.ask(*(("Assign to", "", assign) if action == "assign" else ("Its name", "", save)))
