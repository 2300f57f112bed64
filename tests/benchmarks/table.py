from typing import NamedTuple


class Row(NamedTuple):
    what: str
    found: str
    target: str
    met: bool

    def __str__(self):
        return f"  {self.what:<52} {self.found:<48} {self.target:<14} {'met' if self.met else 'MISSED'}"


def ratio(what, ours, floor, most, unit="ms"):
    scale = 1000 if unit == "ms" else 1
    spelled = " against ".join(f"{scale * each:,.{1 if scale * each < 100 else 0}f}" for each in (ours, floor))
    return Row(what, f"{ours / floor:.2f}× ({spelled} {unit})", f"≤ {most}×", ours <= most * floor)
