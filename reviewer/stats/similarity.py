"""Which texts are alike: a varied order, groups of notes, and the nearest to some examples."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer

_WORDS, _KINDS = 5000, 30
_APART = 0.75  # The mean cosine distance at which two groups of notes stay two.
_STEM = 5  # Letters. "invents" and "invented" then meet, in any language that inflects at the end.


class Group(NamedTuple):
    members: list[int]  # Places among the texts.
    words: list[str]  # What they have most in common.


def varied(texts: Sequence[str], read: Collection[int]) -> list[int]:
    """The places of the texts that are not `read`: one of each kind in turn, the least read kinds first."""
    if not texts:
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer different texts than kinds.
        kinds = KMeans(min(_KINDS, len(texts)), n_init=1, max_iter=20, random_state=0).fit_predict(_vectors(texts))
    sizes, met, turns = Counter(kinds), Counter(kinds[n] for n in read), {}
    for n, kind in enumerate(kinds):
        if n not in read:
            turns[n] = (met[kind], -sizes[kind], kind)
            met[kind] += 1
    return sorted(turns, key=turns.__getitem__)


def groups(texts: Sequence[str]) -> list[Group]:
    """Groups of two or more, the largest first."""
    telling = [
        [word for word in text.split() if word not in ENGLISH_STOP_WORDS and not word.isdecimal()] for text in texts
    ]
    places = [n for n, words in enumerate(telling) if words]
    if len(places) < 2:
        return []
    vectors = _vectors([" ".join(word[:_STEM] for word in telling[n]) for n in places])
    model = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=_APART)
    found = defaultdict(list)
    for n, kind in zip(places, model.fit_predict(np.clip(1 - (vectors @ vectors.T).toarray(), 0, 1)), strict=True):
        found[kind].append(n)
    return [
        Group(members, [word for word, _ in shared.most_common(3)])
        for members in sorted(found.values(), key=len, reverse=True)
        for shared in [Counter(word for n in members for word in dict.fromkeys(telling[n]))]
        if len(members) > 1
    ]


def nearest(examples: Sequence[str], others: Sequence[str], most: int) -> list[int]:
    """The places of the others that have most of what sets the examples apart."""
    if not (examples and others):
        return []
    vectors = _vectors([*examples, *others])
    own, rest = vectors[: len(examples)], vectors[len(examples) :]
    centre = np.asarray(own.mean(axis=0)).ravel()
    scores, shared = rest @ (centre - np.asarray(rest.mean(axis=0)).ravel()), rest @ centre
    return [n for n in np.argsort(-scores, kind="stable").tolist() if shared[n] > 0][:most]


def _vectors(texts: Sequence[str]) -> Any:
    tool = TfidfVectorizer(analyzer=lambda text: text.split() or [""], sublinear_tf=True, max_features=_WORDS)
    return tool.fit_transform(texts)
