"""Our shrinker beside Hypothesis's, from the same 2 KB requests; then ours against a flaky target."""

import random
from statistics import median
from tempfile import TemporaryDirectory

from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st

from evaldocket import Docket
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.rubrics.values import canonical, pack
from tests.benchmarks.table import Row
from tests.planted import BUGS, IDS, LOCALES, WORDS, Simulated, request_with, two_causes, with_two_causes
from tests.support import REFUND

SEEDS = 3
_TEXT = st.lists(st.lists(st.sampled_from(WORDS), min_size=1).map(" ".join)).map(". ".join)


@st.composite
def requests(draw):
    request = {
        "message": draw(_TEXT.filter(bool)),
        "capturedCents": draw(st.integers(0, 50_000)),
        "canRefund": draw(st.booleans()),
    }
    request["allowedDocumentIds"] = ids = draw(st.lists(st.sampled_from(IDS)))
    if draw(st.booleans()):
        request["locale"] = draw(st.sampled_from(LOCALES))
    if ids and draw(st.booleans()):
        request["documents"] = draw(st.lists(st.fixed_dictionaries({"id": st.sampled_from(ids), "text": _TEXT})))
    return request


def by_hypothesis(rubric, bug, seed):
    """It can shrink only what it drew, so its first failure of 1.8 to 2.4 KB is where both shrinkers start.

    Like ours, it pays nothing for an input that it has tried before or that is outside the domain.
    """
    start, tried = [], set()

    def fails(request):
        if rubric.outside_domain(request, bug.code):
            return False
        if not start and bug.present(request) and 1800 <= len(pack(request)) <= 2400:
            start.append(request)
        if start:
            tried.add(canonical(request))
        return bool(start) and bug.present(request)

    how = settings(
        database=None,
        max_examples=50_000,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
    )
    result = find(requests(), fails, settings=how, random=random.Random(seed))
    return start[0], result, len(tried)


def explained():
    with TemporaryDirectory() as folder, Docket.open(f"{folder}/store.db", create=True) as docket:
        docket.add(two_causes(), run="run", rubric=REFUND)
        found = docket.shrink(rubric=REFUND, target=with_two_causes)
    amount = max(each["shrunk"]["capturedCents"] for each in found["shrinks"])
    yield Row("a threshold at 123,457 shrinks to", f"{amount:,}", "123,457", amount == 123_457)
    counts, calls = [each["explains"] for each in found["causes"]], sum(each["calls"] for each in found["shrinks"])
    said = f"{counts}, {found['unexplained']} unexplained, in {calls} calls"
    yield Row("two causes behind one code", said, "[95, 5]", counts == [95, 5] and not found["unexplained"])


def measure():
    rubric = load_rubric(REFUND)
    ours, theirs, sizes, outside = [], [], [], 0
    for bug in BUGS:
        for seed in range(SEEDS):
            original, result, calls = by_hypothesis(rubric, bug, seed)
            oracle = Simulated(rubric, bug, original)
            shrunk = oracle.shrink()
            ours.append(len(oracle.called))
            theirs.append(calls)
            sizes.append(len(pack(shrunk)) / len(pack(result)))
            outside += sum(bool(rubric.outside_domain(request, bug.code)) for request in oracle.called)
    ratio = median(ours) / median(theirs)
    yield Row(
        "median calls", f"{median(ours):.0f} against {median(theirs):.0f}: {ratio:.2f}×", "≤ 0.15×", ratio <= 0.15
    )
    yield Row(
        "size of the result", f"median {median(sizes):.2f}×, worst {max(sizes):.2f}×", "≤ 1.1×", max(sizes) <= 1.1
    )
    yield Row("calls outside the domain", str(outside), "0", not outside)
    yield from explained()
    for bug in BUGS:
        runs = [Simulated(rubric, bug, request_with(bug, seed), (0.7, 0.02), seed) for seed in range(100)]
        results = [run.shrink() for run in runs]
        real, calls = sum(map(bug.present, results)), median(len(run.called) for run in runs)
        found = f"{real} of 100 real, at {calls:.0f} calls and {median(len(pack(each)) for each in results):.0f} B"
        yield Row(f"flaky, {bug.name}", found, "≥ 98", real >= 98)
