from typing import NamedTuple


class Row(NamedTuple):
    what: str
    found: str
    target: str
    met: bool

    def __str__(self):
        return f"  {self.what:<52} {self.found:<48} {self.target:<14} {'met' if self.met else 'MISSED'}"
