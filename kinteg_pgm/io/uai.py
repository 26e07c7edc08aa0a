"""The UAI competition's format for Markov and Bayesian networks, and its evidence files."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.errors import InputError, check_cells
from ..core.potential import Potential, log
from ..core.runtime import building
from ..knowledge.domain import Domain, Label
from ..model.model import Model, as_model
from .files import FilePath, read_text, replacing

_MOST_STATES = 10_000_000
_LARGEST_LOG = 700


def read_uai(path: FilePath, evidence: FilePath | None = None, **options: Any) -> Model:
    """A model whose variables and states are the integers from 0.

    With the path of an `evidence` file, the model is conditioned on it. `options` are those of `Model`.
    """
    kind, *words = read_text(path).split(None, 1) or [""]
    if kind.upper() not in ("MARKOV", "BAYES"):
        raise InputError(
            f"{path} starts with {kind[:20]!r}, where a UAI file has MARKOV or BAYES."
        )
    numbers = _Numbers(path, "".join(words))
    cards = numbers.wholes(
        numbers.whole("the number of variables", 1), "a number of states", 1
    )
    check_cells(
        sum(cards), f"The variables of {path}", "Check its header.", _MOST_STATES
    )
    scopes = [
        _scope(numbers, j, len(cards))
        for j in range(numbers.whole("the number of factors"))
    ]
    shapes = [[cards[v] for v in scope] for scope in scopes]
    check_cells(
        sum(map(math.prod, shapes)), f"The factors of {path}", "Check its header."
    )
    if (widest := max(map(len, scopes), default=0)) > 60:
        raise numbers.refuse(f"a factor has {widest} variables, and the limit is 60.")
    tables = []
    for j, (scope, shape) in enumerate(zip(scopes, shapes)):
        if (size := numbers.whole(f"the size of factor {j}")) != math.prod(shape):
            raise InputError(
                f"{path}: factor {j} lists {size} values, but its variables have {math.prod(shape)} states."
            )
        order = sorted(range(len(scope)), key=scope.__getitem__)
        tables.append(
            (
                tuple(sorted(scope)),
                numbers.logs(size, f"factor {j}").reshape(shape).transpose(order),
            )
        )
    numbers.finish()
    domain = Domain({v: range(card) for v, card in enumerate(cards)})
    potential = Potential.from_tables(cards, tables)
    if evidence is not None:
        observed = domain.evidence(dict(read_uai_evidence(evidence).items()))
        potential = Potential(
            potential.layout, potential.masked(observed), potential.constant
        )
    return Model(domain, potential, **options)


def read_uai_evidence(path: FilePath) -> dict[int, int]:
    """An evidence file, as `{variable: state}`."""
    numbers = _Numbers(path, read_text(path))
    values = numbers.values
    if len(values) > 1 and len(values) % 2 == 0 and values[0] == 1:
        numbers.whole("the number of cases")  # the older form
    pairs = numbers.wholes(
        2 * numbers.whole("the number of observed variables"), "a variable or state"
    )
    numbers.finish()
    evidence: dict[int, int] = {}
    for v, state in zip(pairs[::2], pairs[1::2]):
        if evidence.setdefault(v, state) != state:
            raise InputError(
                f"{path} gives variable {v} the states {evidence[v]} and {state}. Keep one."
            )
    return evidence


@building()
def write_uai(
    model: Any, path: FilePath, evidence: Mapping[Label, Label] | None = None
) -> None:
    """Write a `Model` or pgmpy model, and any evidence to `path` + ".evid".

    The format has no labels: variables and states are numbered as in `variables` and `state_names`.
    """
    model = as_model(model)
    domain, potential = model.domain, model.exact.well_scaled()
    place = {v: i for i, v in enumerate(domain.unobserved({}))}
    observed = [
        n
        for v, s in domain.evidence(evidence).items()
        for n in (place[v], domain.shown[v].index(s))
    ]
    lines: list[list[Any]] = [
        ["MARKOV"],
        [len(place)],
        [domain.cards[v] for v in place],
        [len(potential.layout)],
    ]
    lines += [
        [len(scope), *(place[v] for v in scope)] for scope in potential.layout.scopes
    ]
    for scope, table in potential.tables():
        logs = domain.arranged(scope, table).ravel() + potential.constant / len(
            potential.layout
        )
        excess = logs.max() if _LARGEST_LOG < abs(logs.max()) < np.inf else 0
        lines += [[], [table.size], np.exp(logs - excess).tolist()]
    with replacing(path) as draft:
        draft.write_text("".join(" ".join(map(str, line)) + "\n" for line in lines))
        if evidence is not None:
            with replacing(f"{path}.evid") as other:
                other.write_text(
                    " ".join(map(str, [len(observed) // 2, *observed])) + "\n"
                )


class _Numbers:
    """A file's numbers, taken in turn."""

    def __init__(self, path: FilePath, text: str) -> None:
        self._path, self._at = path, 0
        try:
            self.values = np.array(text.split(), dtype=np.float64)
        except ValueError as error:
            raise InputError(
                f"{path} holds text where a UAI file has numbers ({str(error)[:80]})."
            ) from None
        if not (good := np.isfinite(self.values) & (self.values >= 0)).all():
            raise InputError(
                f"{path} holds {self.values[good.argmin()]}. Every number must be finite and at least 0."
            )
        self._logs = log(self.values)

    def whole(self, what: str, least: int = 0) -> int:
        return self.wholes(1, what, least)[0]

    def wholes(self, count: int, what: str, least: int = 0) -> list[int]:
        values = self.values[self._take(count, what)].tolist()
        for value in values:
            if value < least or not value.is_integer():
                raise InputError(
                    f"{self._path} has {value:g} for {what}; that must be a whole number from {least}."
                )
        return list(map(int, values))

    def logs(self, count: int, what: str) -> np.ndarray:
        return self._logs[self._take(count, what)]

    def finish(self) -> None:
        if extra := len(self.values) - self._at:
            raise InputError(
                f"{self._path} has {extra:,} more numbers than its header calls for. Check the counts."
            )

    def _take(self, count: int, what: str) -> slice:
        self._at += count
        if self._at > len(self.values):
            raise InputError(
                f"{self._path} ends before {what}. The file is cut short, or a count is wrong."
            )
        return slice(self._at - count, self._at)

    def refuse(self, problem: str) -> InputError:
        return InputError(f"{self._path}: {problem}")


def _scope(numbers: _Numbers, j: int, variables: int) -> list[int]:
    scope = numbers.wholes(
        numbers.whole(f"the scope of factor {j}"), f"a variable of factor {j}"
    )
    if len(set(scope)) < len(scope) or max(scope, default=0) >= variables:
        raise numbers.refuse(
            f"factor {j} has the variables {scope[:20]}; they must be distinct and below {variables}."
        )
    return scope
