"""`make bench`, or `make bench ONLY=shrinking`. Exits 1 if a figure is clearly worse than the accepted one.

With ACCEPT=1, what was measured becomes the accepted figures.
"""

import json
import os
import sys
from importlib import import_module
from pathlib import Path

ACCEPTED = Path(__file__).with_name("accepted.json")

BENCHMARKS = (
    "speed",
    "importing",
    "traces",
    "packets",
    "attachments",
    "generating",
    "shrinking",
    "crashes",
    "watching",
    "growth",
    "estimates",
    "kinds",
    "learning",
    "gate",
    "stopping",
    "alerts",
)


def main(names, path=ACCEPTED, accept=False):
    accepted, missed, worse = json.loads(path.read_text(encoding="utf-8")), [], []
    for name in names:
        module, before = import_module(f"tests.benchmarks.{name}"), accepted.get(name, {})
        print(f"{name}: {module.__doc__.splitlines()[0]}")
        measured = {}
        for row in module.measure():
            print(row, flush=True)
            measured[row.what] = row.value
            if row.is_worse_than(was := before.get(row.what)) and not accept:
                worse.append(f"  {name}, {row.what}: {row.found}; accepted: {was or row.target}")
            elif not row.met:
                missed.append(f"  {name}, {row.what}: {row.found}; target: {row.target}")
        if accept:
            accepted[name] = {what: value for what, value in (before | measured).items() if value is not None}
            kept = {name: figures for name, figures in sorted(accepted.items()) if figures}
            path.write_text(json.dumps(kept, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    for heading, lines in (("Targets that are missed, as before", missed), ("Clearly worse than accepted", worse)):
        print(f"\n{heading}:", *lines or ["  none"], sep="\n")
    return bool(worse)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or BENCHMARKS, accept=bool(os.environ.get("ACCEPT"))))
