import re
from typing import NamedTuple

# A ratio can differ by a fifth from one run to the next. So clearly worse is by a half, or by less if it also misses.
WORSE, WORSE_AND_MISSED = 1.5, 1.3
MISSED = "missed"


class Row(NamedTuple):
    what: str
    found: str
    target: str
    met: bool

    @property
    def value(self):
        """What is kept of it once it is accepted: its ratio, or else only that it missed."""
        found = re.match(r"([\d.]+)×", self.found)
        return float(found[1]) if found else None if self.met else MISSED

    def is_worse_than(self, accepted):
        if not isinstance(self.value, float) or not isinstance(accepted, float):
            return not self.met and accepted != MISSED
        higher, lower = (accepted, self.value) if self.target.startswith("≥") else (self.value, accepted)
        return higher > (WORSE if self.met else WORSE_AND_MISSED) * (lower + 0.01)

    def __str__(self):
        return f"  {self.what:<52} {self.found:<48} {self.target:<14} {'met' if self.met else 'MISSED'}"


def ratio(what, ours, floor, most, unit="ms"):
    scale = 1000 if unit == "ms" else 1
    spelled = " against ".join(f"{scale * each:,.{1 if scale * each < 100 else 0}f}" for each in (ours, floor))
    return Row(what, f"{ours / floor:.2f}× ({spelled} {unit})", f"≤ {most}×", ours <= most * floor)
