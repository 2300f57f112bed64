"""`make bench`, or `make bench ONLY=shrinking`. Exits 1 if a target is missed."""

import sys
from importlib import import_module

BENCHMARKS = (
    "speed",
    "traces",
    "packets",
    "attachments",
    "generating",
    "shrinking",
    "crashes",
    "watching",
    "estimates",
    "kinds",
    "learning",
    "gate",
    "stopping",
    "alerts",
)

if __name__ == "__main__":
    missed = 0
    for name in sys.argv[1:] or BENCHMARKS:
        module = import_module(f"tests.benchmarks.{name}")
        print(f"{name}: {module.__doc__.splitlines()[0]}")
        for row in module.measure():
            print(row, flush=True)
            missed += not row.met
    sys.exit(bool(missed))
