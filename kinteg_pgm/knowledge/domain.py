"""Variables and their labelled states, and the integers that stand for them."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.derived import Derived, Function
from ..core.errors import InputError, check_cells, quoted
from ..core.layout import Scope, code_type
from ..core.runtime import building, on_threads
from ..inference.exact.matrix import LARGE_MATRIX, take_cells
from .columns import column, factorize, threads_for
from .labels import (
    MOST_CHOICES,
    Label,
    Ordered,
    as_states,
    label_index,
    sort_key,
    state_index,
)

if TYPE_CHECKING:
    from pgmpy.factors.discrete import DiscreteFactor

_MOST_LABELS_SHOWN = 6  # of each variable in an overview, to fit a line
_NEVER_MISSING = (str, int, tuple)  # these skip pd.isna, which is slow
_UNKNOWN = -1  # the code of a label that is no state


class Node(NamedTuple):
    """A variable as its prior had it, so that an exported network can have it so."""

    states: tuple[Label, ...]
    parents: tuple[Label, ...] = ()


class Axis(NamedTuple):
    """A variable as a function of an ordinary one, which may be itself."""

    source: int
    of_source: np.ndarray
    """Its code for each code of the source."""
    labels: tuple[Label, ...]
    codes: dict[Label, int]
    shown: list[int]
    """Its codes in the order to show."""


class Domain:
    """The variables of a model and the states of each.

    Users see both in the order that they gave. The integers follow the sorted labels
    instead, so that no result depends on that order.

    Parameters
    ----------
    state_names : dict
        Each variable's states, with both in the order to show.
    numbered : dict, optional
        The same in the order of the integers, where that is already fixed.
    derived : dict, optional
        For each derived variable, the ordinary one that it derives from, and its label
        for each of that one's. No potential has these variables. Only `axis`, `frame`,
        `overview`, `functions` and `with_derived` know of them.
    nodes : dict, optional
        The variables that come from a prior or a network, in its order.

    Attributes
    ----------
    names, index
        The name of each variable's number, and the number of each name.
    labels, codes
        For each variable, the label of each code, and the code of each label.
    cards
        For each variable, how many states it has.
    shown
        For each variable, its codes in the order to show.
    """

    def __init__(
        self,
        state_names: Mapping[Label, Sequence[Label]],
        numbered: Mapping | None = None,
        derived: Mapping[Label, tuple[Label, Mapping[Label, Label]]] | None = None,
        nodes: Mapping[Label, Node] | None = None,
    ) -> None:
        self.state_names = {name: as_states(own) for name, own in state_names.items()}
        self.nodes = nodes or {}
        for name, states in self.state_names.items():
            _check_not_missing(name, states)
        if not numbered:
            names = _sorted(state_names)
            numbered = {name: _sorted(state_names[name]) for name in names}
        self.names = tuple(numbered)
        self.index = {name: v for v, name in enumerate(self.names)}
        self.labels = list(numbered.values())
        self.codes = [
            {label: code for code, label in enumerate(labels)} for labels in self.labels
        ]
        self.cards = tuple(map(len, self.labels))
        self.shown = [
            [codes[label] for label in self.state_names[name]]
            for name, codes in zip(self.names, self.codes)
        ]
        self.derivations = derived or {}
        self.derived = {
            name: self._derived_axis(*derivation)
            for name, derivation in self.derivations.items()
        }

    def _derived_axis(self, source: Label, mapping: Mapping[Label, Label]) -> Axis:
        v = self.index[source]
        shown = dict.fromkeys(mapping[state] for state in self.state_names[source])
        labels = _sorted(shown)
        codes = {label: code for code, label in enumerate(labels)}
        of_source = np.array([codes[mapping[state]] for state in self.labels[v]])
        return Axis(v, of_source, labels, codes, [codes[label] for label in shown])

    @property
    def with_derived(self) -> Domain:
        """The domain of questions and answers, where derived variables count as any.

        The ordinary ones come first, and keep their numbers.
        """
        return self._with_derived if self.derived else self

    @cached_property
    def _with_derived(self) -> Domain:
        shown = {
            name: tuple([axis.labels[code] for code in axis.shown])
            for name, axis in self.derived.items()
        }
        numbered = dict(zip(self.names, self.labels))
        numbered |= {name: self.derived[name].labels for name in _sorted(self.derived)}
        return Domain(self.state_names | shown, numbered, nodes=self.nodes)

    @property
    def without_derived(self) -> Domain:
        """The ordinary variables alone, which keep their numbers."""
        numbered = dict(zip(self.names, self.labels))
        return Domain(self.state_names, numbered, nodes=self.nodes)

    @cached_property
    def functions(self) -> Derived:
        """The derived variables for the engines, numbered as in `with_derived`."""
        axes = [self.derived[name] for name in _sorted(self.derived)]
        functions = [Function(a.source, a.of_source, len(a.labels)) for a in axes]
        return Derived(self.cards, functions)

    # From labels to integers

    def axis(self, name: Label) -> Axis:
        """Any variable that a user named, ordinary or derived."""
        if isinstance(name, Hashable) and name in self.derived:
            return self.derived[name]
        v = self.variable(name)
        identity = np.arange(self.cards[v])
        return Axis(v, identity, self.labels[v], self.codes[v], self.shown[v])

    def variable(self, name: Label) -> int:
        """The number of a variable that a user named."""
        try:
            return self.index[name]
        except KeyError, TypeError:
            raise self._no_variable(name) from None

    def state(self, v: int, label: Label) -> int:
        """The code of a state that a user named."""
        try:
            return self.codes[v][label]
        except KeyError, TypeError:
            name = self.names[v]
            raise InputError(
                f"Variable {name!r} has no state {label!r}. "
                f"Its states are {quoted(self.state_names[name], MOST_CHOICES)}."
            ) from None

    def numbers_of(self, names: Iterable[Label]) -> tuple[int, ...]:
        """The numbers of variables that are known to exist."""
        return tuple([self.index[name] for name in names])

    def evidence(self, evidence: Mapping[Label, Label] | None) -> dict[int, int]:
        """A user's evidence as codes, in the order of the variables' numbers."""
        if evidence is None:
            return {}
        if not isinstance(evidence, (dict, Mapping, pd.Series)):  # dict is quickest
            raise InputError(
                f"evidence is {evidence!r}; give a dict such as {{variable: state}}."
            )
        labels = {self.variable(name): label for name, label in evidence.items()}
        return {v: self.state(v, labels[v]) for v in sorted(labels)}

    def split_evidence(self, evidence: Any) -> tuple[Any, dict[int, np.ndarray]]:
        """The evidence of single labels, and a mask of codes for each set of labels."""
        if not isinstance(evidence, (dict, Mapping, pd.Series)):
            return evidence, {}
        single = {}
        subsets = {}
        for name, labels in evidence.items():
            if type(labels) in (str, int) or not pd.api.types.is_list_like(labels):
                single[name] = labels
                continue
            v = self.variable(name)
            if isinstance(labels, Hashable) and labels in self.codes[v]:
                single[name] = labels
                continue
            codes = [self.state(v, label) for label in labels]
            if not codes:
                raise InputError(f"evidence lists no label for {name!r}; give some.")
            subsets[v] = np.isin(np.arange(self.cards[v]), codes)
        return single, subsets

    def variables(self, names: Any, observed: Iterable[int] = ()) -> list[int]:
        """The variables of a query, in the order asked. One name may stand alone."""
        if self._is_one_name(names):
            names = [names]
        asked = [self.variable(name) for name in names]
        distinct = set(asked)
        if not asked or len(distinct) < len(asked):
            raise InputError(
                f"The variables asked for are [{self.describe(asked)}]; "
                "name each once, and at least one."
            )
        both = distinct.intersection(observed)
        if both:
            raise InputError(
                f"{self.describe(sorted(both))} is both asked for and given as "
                "evidence; drop it from one."
            )
        return asked

    def unobserved(self, observed: Mapping[int, int]) -> list[int]:
        """The variables without evidence, in the order shown."""
        return [v for v in self.numbers_of(self.state_names) if v not in observed]

    def align(
        self,
        variables: Sequence[Label],
        states: Sequence[Sequence[Label]],
        values: np.ndarray,
    ) -> tuple[Scope, np.ndarray]:
        """A labelled table in the engines' order. A state that it lacks gets zeros."""
        axes = self.numbers_of(variables)
        if any(tuple(labels) != self.labels[v] for v, labels in zip(axes, states)):
            values = self._by_code(axes, states, values)
        order = sorted(range(len(axes)), key=axes.__getitem__)
        return tuple(sorted(axes)), values.transpose(order)

    def encode(self, frame: pd.DataFrame, variables: Iterable[int]) -> np.ndarray:
        """Some columns of labels as codes, [variable, row].

        A missing value gets the code after the variable's last, and so does every
        row of the other variables.
        """
        missing = np.array(self.cards, code_type(self.cards))
        columns = np.repeat(missing[:, None], len(frame), axis=1)

        def fill(v: int) -> None:
            places, labels = factorize(column(frame, self.names[v]))
            codes = [self.codes[v].get(label, _UNKNOWN) for label in labels]
            if _UNKNOWN in codes:
                self._check_used_labels(v, places, labels)
            # The place of a missing value is -1, which wraps round to the last entry.
            lookup = np.array([*codes, self.cards[v]]).astype(columns.dtype)
            lookup.take(places, out=columns[v], mode="wrap")

        on_threads(fill, list(variables), threads_for(frame))
        return columns

    @staticmethod
    def distinct(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct rows of [variable, row], which each row is, and their counts."""
        rows = np.ascontiguousarray(columns.T)
        as_bytes = rows.view(f"V{rows.itemsize * len(columns)}")  # far quicker to sort
        _, firsts, inverse, repeats = np.unique(
            as_bytes, return_index=True, return_inverse=True, return_counts=True
        )
        return columns.take(firsts, axis=1), inverse.ravel(), repeats.astype(float)

    # From integers to labels

    def names_of(self, variables: Iterable[int]) -> tuple[Label, ...]:
        """The names of some variables."""
        return tuple([self.names[v] for v in variables])

    def decode(self, states: Mapping[int, int]) -> dict[Label, Label]:
        """The label of each variable's code, by name."""
        return {self.names[v]: self.labels[v][code] for v, code in states.items()}

    def describe(self, variables: Iterable[int]) -> str:
        """Some variables, for a message."""
        return quoted(self.names[v] for v in variables)

    def describe_cell(self, states: Mapping[int, int]) -> str:
        """A state of some variables, for a message."""
        labels = self.decode(states)
        return ", ".join(f"{name}={label!r}" for name, label in labels.items())

    def overview(self) -> pd.DataFrame:
        """For each variable, how many states it has, the first ones, and any source."""
        if self.derived:
            sources = [self.names[axis.source] for axis in self.derived.values()]
            overview = self.with_derived.overview()
            overview["derived from"] = label_index([""] * len(self.names) + sources)
            return overview
        rows = [
            (len(states), quoted(states, _MOST_LABELS_SHOWN))
            for states in self.state_names.values()
        ]
        index = label_index(self.state_names).rename("variable")
        return pd.DataFrame(rows, index, ["states", "labels"])

    def arranged(self, variables: Sequence[int], table: np.ndarray) -> np.ndarray:
        """A copy of an engine's table, with axes as listed and states as shown."""
        scope = sorted(variables)
        table = table.reshape([self.cards[v] for v in scope])
        table = table.transpose([scope.index(v) for v in variables])
        if table.ndim == 2 and table.size > LARGE_MATRIX:
            matrix = np.empty(table.shape)
            rows, columns = (np.array(self.shown[v]) for v in variables)
            take_cells(table, rows, columns, matrix, n_jobs=1)
            return matrix
        is_copy = False
        for axis, v in enumerate(variables):
            if self.shown[v] != sorted(self.shown[v]):
                table = table.take(self.shown[v], axis)
                is_copy = True
        return table if is_copy else table.copy()

    def factor(self, variables: Sequence[int], table: np.ndarray) -> "DiscreteFactor":
        """An engine's table as a pgmpy factor."""
        # Importing pgmpy takes a second, which the command avoids.
        from pgmpy.factors.discrete import DiscreteFactor

        names = [self.names[v] for v in variables]
        values = self.arranged(variables, table)
        states = {name: list(self.state_names[name]) for name in names}
        return DiscreteFactor(names, values.shape, values, states)

    def series(self, variables: Sequence[int], table: np.ndarray) -> pd.Series:
        """An engine's table as a Series, with an index level for each variable."""
        names = [self.names[v] for v in variables]
        levels = [state_index(self.state_names[name]) for name in names]
        if len(names) > 1:
            index = pd.MultiIndex.from_product(levels, names=names)
        else:
            index = levels[0].rename(names[0])
        values = self.arranged(variables, table).ravel()
        return pd.Series(values, index, name="probability", copy=False)

    @building()
    def frame(self, columns: np.ndarray) -> pd.DataFrame:
        """Rows given as [variable, row], as categorical columns, the derived too."""
        if self.derived:
            return self.with_derived.frame(self.functions.appended(columns))
        # Making a dtype costs more than filling its column, so variables share them.
        dtypes: dict[tuple, pd.CategoricalDtype] = {}
        data = []
        for name, states in self.state_names.items():
            key = (states, type(states), *map(type, states))  # as 1 == 1.0 == True
            if key not in dtypes:
                is_ordered = isinstance(states, Ordered)
                dtypes[key] = pd.CategoricalDtype(label_index(states), is_ordered)
            v = self.index[name]
            data.append(self._categorical(v, columns[v], dtypes[key]))
        frame = pd.DataFrame(dict(enumerate(data)), copy=False)
        return frame.set_axis(label_index(self.state_names), axis=1)

    def values(self, v: int, codes: np.ndarray, like: Any = None) -> Any:
        """A column of labels. It is categorical if they are ordered, or if `like` is.

        The categories of that dtype are kept, and any other state follows them.
        """
        states = self.state_names[self.names[v]]
        if isinstance(like, pd.CategoricalDtype):
            listed = dict.fromkeys(like.categories.tolist())
            if not listed.keys() >= set(states):
                is_part = like.ordered and listed.keys() <= set(states)
                both = states if is_part else listed | dict.fromkeys(states)
                like = pd.CategoricalDtype(label_index(both), like.ordered)
            labels = pd.Categorical(label_index(self.labels[v]), dtype=like)
            return labels.take(codes)
        return state_index(states).array.take(np.argsort(self.shown[v]).take(codes))

    def _no_variable(self, name: Label) -> InputError:
        if isinstance(name, Hashable) and name in self.derived:
            source = self.names[self.derived[name].source]
            return InputError(
                f"{name!r} is derived from {source!r}, and only an ordinary variable "
                f"will do here. Name {source!r} instead."
            )
        names = quoted([*self.state_names, *self.derived], MOST_CHOICES)
        return InputError(f"There is no variable {name!r}. The variables are {names}.")

    def _is_one_name(self, names: Any) -> bool:
        """Text is one name, and so is a tuple if a variable is called that."""
        if isinstance(names, tuple):
            return all(isinstance(n, Hashable) for n in names) and names in self.index
        return isinstance(names, str) or not isinstance(names, Iterable)

    def _by_code(
        self,
        axes: Sequence[int],
        states: Sequence[Sequence[Label]],
        values: np.ndarray,
    ) -> np.ndarray:
        """A table with all the states of each axis, in the order of their codes."""
        shape = [self.cards[v] for v in axes]
        what = f"The table over {self.describe(axes)}"
        check_cells(math.prod(shape), what, "Declare fewer states.")
        codes = [
            [self.state(v, label) for label in labels]
            for v, labels in zip(axes, states)
        ]
        full = np.zeros(shape)
        full[np.ix_(*codes)] = values
        return full

    def _check_used_labels(
        self, v: int, places: np.ndarray, labels: Sequence[Label]
    ) -> None:
        """Refuse a label that is no state, unless it is only an unused category."""
        for place in np.flatnonzero(np.bincount(places[places >= 0])).tolist():
            self.state(v, labels[place])

    def _categorical(
        self, v: int, codes: np.ndarray, dtype: pd.CategoricalDtype
    ) -> pd.Categorical:
        # pandas stores int8 where that is enough, and would copy any other type.
        small = self.cards[v] < np.iinfo(np.int8).max
        places = np.argsort(self.shown[v]).astype(np.int8 if small else np.int32)
        return pd.Categorical.from_codes(
            places.take(codes), dtype=dtype, validate=False
        )


class Labelled:
    """Something over a domain."""

    domain: Domain

    @property
    def variables(self) -> list[Label]:
        """The names of the variables as they were first given, then the derived."""
        return list(self.domain.with_derived.state_names)

    @property
    def state_names(self) -> dict[Label, list[Label]]:
        """Each variable's states, in the order in which results show them."""
        state_names = self.domain.with_derived.state_names
        return {name: list(states) for name, states in state_names.items()}


def _sorted(labels: Iterable[Label]) -> tuple[Label, ...]:
    listed: list[Any] = list(labels)
    if set(map(type, listed)) in ({int}, {str}):  # ten times as quick without a key
        return tuple(sorted(listed))
    return tuple(sorted(listed, key=sort_key))


def _check_not_missing(name: Label, states: Sequence[Label]) -> None:
    for label in states:
        if type(label) not in _NEVER_MISSING and pd.isna(label):
            raise InputError(
                f"Variable {name!r} has a missing label among {quoted(states)}. "
                "Name that state."
            )
