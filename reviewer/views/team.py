"""Reviewers, a few lines each."""

from evaldocket.reviewing.team import Team
from evaldocket.views.figures import figure_line
from evaldocket.views.lines import Page, plural

_WITH = {"others": "agrees with others", "rulings": "agrees with rulings", "practice": "right in practice"}


def draw_team(page: Page, team: Team) -> None:
    if not (members := team.members):
        page.say("Nobody has voted yet. Answer some questions on the Review screen.")
    for member in members:
        page.heading(member.name + " (votes set aside)" * member.aside)
        pace = "" if member.seconds is None else f"; {member.seconds:.1f} s each at the median"
        page.say(f"{plural(member.votes, 'vote')}, {member.cant_tell:,} of them “can't tell”{pace}.")
        for kind, (n, figure) in member.agreement.items():
            if n:
                figure_line(page, _WITH[kind], figure, [(f" n {n:,}", "dim")], name_width=20)
    if any(member.agreement["rulings"][0] for member in members):
        page.add([])
        page.say("Rulings are made on disputed cases, so everybody agrees with them less often.", "dim")
    if team.packets:
        page.heading("Packets that are out")
        for each in team.packets:
            back = f"{each.answered:,} of {plural(each.questions, 'question')} back"
            page.say(f"{each.packet}  {each.reviewer}: {back}, held through {each.until}")
        page.say("`evaldocket reviewers --recall PACKET` calls one back.", "dim")
