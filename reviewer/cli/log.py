import time

from evaldocket.cli.options import DEFAULT_STORE, JsonOption, StoreOption
from evaldocket.cli.output import print_json, say


def log(store: StoreOption = DEFAULT_STORE, json: JsonOption = False) -> None:
    """List the backups, purges, looks at the holdout and other acts on the whole store."""
    from evaldocket.store.engine import journal
    from evaldocket.store.engine.database import Store

    with Store.open(store) as opened, opened.read() as db:
        entries = journal.entries(db)
    if json:
        print_json({"log": [entry._asdict() for entry in entries]})
        return
    for entry in entries:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.time))
        say(f"{when}  {entry.who}  {entry.act}  {entry.subject}  {entry.reason}".rstrip())
    if not entries:
        say("Nothing has been logged.")
