"""A few requests that together make every pair of choices that an operator accepts.

They are random requests with their choices changed. Only the operator's own rule says what is valid.
"""

import itertools
import os
import pickle
import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

from schemas import OpserveError
from tests.kernels.choices import Draft, descriptor_choices, input_choices
from tests.kernels.strategies import REQUESTS

_RUNS = 6
# Enough for whole vectors and a rest, and still quick under an emulator.
_BEST_SIZE = 600
_TRIES = 3
"""How many requests that already make one choice of a pair are asked to take the other."""


class Valid(NamedTuple):
    draft: Draft
    values: dict

    @property
    def pairs(self):
        return set(itertools.combinations(self.values.items(), 2))


class Cover:
    def __init__(self, operator):
        self.operator, self.random = operator, random.Random(0)
        drafts = sorted(_drawn(operator), key=_awkwardness)
        names = {name for draft in drafts for name in draft.infos}
        self.choices = input_choices(operator, names) | descriptor_choices(operator.descriptor)
        self.known = defaultdict(list)
        """The valid requests that make each choice."""
        self.starts = [self._remember(Valid(draft, draft.check(operator, self.choices))) for draft in drafts]
        self.accepted = {
            path: [value for value in values if self.known[path, value] or self._making({path: value}, self._varied())]
            for path, values in self.choices.items()
        }

    def requests(self):
        singles = [(path, value) for path, values in self.accepted.items() for value in values]
        pairs = [(a, b) for a, b in itertools.combinations(singles, 2) if a[0] != b[0]]
        # The pairs of the longest lists need the most requests, and the others can ride along with them.
        pairs.sort(key=lambda pair: -len(self.accepted[pair[0][0]]) * len(self.accepted[pair[1][0]]))
        wanted = set(pairs)
        for pair in pairs:
            if pair in wanted and (found := self._making(dict(pair), self.random.choices(self.starts[:12], k=2))):
                found = self._enriched(found, dict(pair), wanted)
                wanted -= found.pairs
                yield found

    def _varied(self):
        """One valid request for each choice that has been made so far."""
        return list({id(some[0]): some[0] for some in self.known.values() if some}.values())

    def _making(self, pinned, starts):
        """A valid request that makes the `pinned` choices, if one is found."""
        having = [self.known[choice] for choice in pinned.items()]
        having_all = [valid for valid in having[0] if pinned.items() <= valid.values.items()]
        for start in [*starts, *having_all[:1], *(valid for some in having for valid in some[:_TRIES])]:
            if found := self._changed(start, pinned):
                return self._remember(found)
        return None

    def _changed(self, start, pinned):
        draft = start.draft
        try:
            for path, value in pinned.items():
                if start.values.get(path) != value:
                    draft = draft.changed(path, value)
        except OpserveError:
            return None
        return self._mended(draft, pinned)

    def _mended(self, draft, pinned):
        """A refusal that blames a choice which is not pinned is met with others, such as weights of a fitting type."""
        try:
            values = draft.check(self.operator, self.choices)
        except OpserveError as error:
            blamed = error.field.removesuffix(".data_type") if error.field.startswith("inputs.") else error.field
        else:
            return Valid(draft, values) if pinned.items() <= values.items() else None
        if blamed not in self.choices or blamed in pinned:
            return None
        seen = [value for value in self.choices[blamed] if self.known[blamed, value] or value in pinned.values()]
        for value in sorted(seen, key=lambda value: value not in pinned.values()):
            try:
                other = draft.changed(blamed, value)
            except OpserveError:
                continue
            if found := self._mended(other, pinned | {blamed: value}):
                return found
        return None

    def _enriched(self, found, pinned, wanted):
        """With the other choices set so as to make more of the `wanted` pairs."""
        for path in [path for path in self.accepted if path not in pinned]:
            gains = {
                value: sum(
                    (other, (path, value)) in wanted or ((path, value), other) in wanted for other in pinned.items()
                )
                for value in self.accepted[path]
            }
            best = max(self.random.sample(list(gains), len(gains)), key=gains.get, default=None)
            if gains.get(best, 0) > gains.get(found.values.get(path), 0):
                found = self._changed(found, pinned | {path: best}) or found
            if path in found.values:
                pinned = pinned | {path: found.values[path]}
        return found

    def _remember(self, valid):
        for choice in valid.values.items():
            self.known[choice].append(valid)
        return valid


def choices_and_requests(operator):
    """Finding the requests takes longer than running them, so runs that name one folder in TEST_PAIRS share them."""
    folder = os.environ.get("TEST_PAIRS")
    if folder and (path := Path(folder, operator.name)).exists():
        return pickle.loads(path.read_bytes())
    cover = Cover(operator)
    found = cover.choices, list(cover.requests())
    if folder:
        # Another run must never see half a file.
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(found))
        partial.replace(path)
    return found


def _drawn(operator):
    drafts = []

    # Hypothesis starts with the simplest request and goes on to vary earlier ones, so many short runs differ more.
    for number in range(_RUNS):

        @seed(number)
        @settings(max_examples=3, phases=[Phase.generate])
        @given(st.tuples(*4 * [REQUESTS[operator.name]]))
        def collect(requests):
            drafts.extend(Draft.of(*request) for request in requests)

        collect()
    return drafts


def _awkwardness(draft):
    size = 1 + sum(info.size for info in draft.infos.values())
    return max(size / _BEST_SIZE, _BEST_SIZE / size)
