import json
import sys
from types import SimpleNamespace

import pytest

from tests.benchmarks.__main__ import main
from tests.benchmarks.table import Row, ratio


def rows(time, speed, lost):
    yield ratio("time", time, 1, 2)
    yield Row("speed", f"{speed}× (a second)", "≥ 1.2×", speed >= 1.2)
    yield Row("kills", f"{lost} lost", "none", not lost)


@pytest.mark.parametrize(
    ("now", "worse"),
    [((1.3, 0.45, 0), None), ((1.9, 0.5, 0), "time"), ((1.1, 0.3, 0), "speed"), ((1.1, 0.5, 1), "kills")],
)
def test_the_benchmark_fails_for_what_got_worse_and_lists_old_misses_apart(tmp_path, monkeypatch, capsys, now, worse):
    def measured(*figures, accept=False):
        module = SimpleNamespace(measure=lambda: rows(*figures), __doc__="Made up.")
        monkeypatch.setitem(sys.modules, "tests.benchmarks.made_up", module)
        return main(["made_up"], path, accept)

    (path := tmp_path / "accepted.json").write_text("{}")
    assert not measured(1.1, 0.5, 0, accept=True)
    assert json.loads(path.read_text()) == {"made_up": {"time": 1.1, "speed": 0.5}}
    assert measured(*now) == bool(worse)
    missed, listed = capsys.readouterr().out.rpartition("as before:")[2].split("Clearly worse")
    assert (worse or "none") in listed and ("speed" in missed) == (worse != "speed")
