"""Variables that are functions of another, on integers. No potential has them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .errors import InfeasibleError
from .layout import Layout
from .potential import Evidence

Array = np.ndarray


class Function(NamedTuple):
    """A variable's code for each code of an ordinary one."""

    source: int
    codes: Array
    card: int


class Derived:
    """The derived variables of a model. Their numbers follow the ordinary ones'."""

    def __init__(self, cards: Sequence[int], functions: Sequence[Function] = ()):
        self.ordinary = len(cards)
        self.functions = dict(enumerate(functions, self.ordinary))
        self.cards = (*cards, *[function.card for function in functions])

    def __bool__(self) -> bool:
        return bool(self.functions)

    def source(self, v: int) -> int:
        """The ordinary variable behind any variable."""
        return v if v < self.ordinary else self.functions[v].source

    def codes(self, v: int) -> Array:
        """Any variable's code for each code of its source."""
        if v < self.ordinary:
            return np.arange(self.cards[v])
        return self.functions[v].codes

    def singles(self) -> Layout:
        """One table for each variable, ordinary or derived."""
        return Layout(self.cards, ()).singles()

    def appended(self, states: Array, axis: int = 0) -> Array:
        """States of the ordinary variables along `axis`, and then of the derived."""
        if not self:
            return states
        more = [
            codes.astype(states.dtype)[states.take([source], axis)]
            for source, codes, _ in self.functions.values()
        ]
        return np.concatenate([states, *more], axis)

    def completed(self, states: Evidence) -> dict[int, int]:
        """Some variables' states, with those that follow from them."""
        following = {
            v: int(codes[states[source]])
            for v, (source, codes, _) in self.functions.items()
            if source in states
        }
        return {**following, **states}

    def resolved(self, evidence: Evidence) -> tuple[Evidence, dict[int, Array]]:
        """The evidence on ordinary variables, and which states the rest leaves."""
        states = {v: state for v, state in evidence.items() if v < self.ordinary}
        subsets = self._subsets(evidence)
        if not all(subset.any() for subset in subsets.values()):
            raise InfeasibleError("The evidence contradicts itself.")
        return states, {v: subset for v, subset in subsets.items() if v not in states}

    def contradiction(self, evidence: Evidence) -> list[int]:
        """Observed variables with one source, of which no state agrees with all."""
        for source, subset in self._subsets(evidence).items():
            if not subset.any():
                return [v for v in evidence if self.source(v) == source]
        return []

    def given(self, evidence: Evidence) -> Derived:
        """Those that go with `Potential.given`, where an observed state is code 0."""
        ordinary = self.cards[: self.ordinary]
        cards = [1 if v in evidence else card for v, card in enumerate(ordinary)]
        functions = [
            Function(v, codes[[evidence[v]]] if v in evidence else codes, card)
            for v, codes, card in self.functions.values()
        ]
        return Derived(cards, functions)

    def _subsets(self, evidence: Evidence) -> dict[int, Array]:
        """For each source of an observed derived variable, the states that agree."""
        subsets: dict[int, Array] = {
            self.source(v): np.array(True) for v in evidence if v >= self.ordinary
        }
        for v, state in evidence.items():
            source = self.source(v)
            if source in subsets:
                subsets[source] = subsets[source] & (self.codes(v) == state)
        return subsets
