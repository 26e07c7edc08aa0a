"""Variables and their labelled states, and the integers that stand for them in the engines."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_cells, quoted
from ..core.layout import Scope, code_type
from ..core.runtime import building, on_threads

if TYPE_CHECKING:
    from pgmpy.factors.discrete import DiscreteFactor

Label = Hashable


class Domain:
    """The variables of a model and the states of each.

    Users see both in the order that they gave. The integers follow the sorted labels instead, so that no
    result depends on that order.
    """

    def __init__(
        self,
        state_names: Mapping[Label, Sequence[Label]],
        numbered: Mapping | None = None,
    ) -> None:
        """`numbered` lists the variables and their states in the integers' order, where that is already fixed."""
        self.state_names = {name: tuple(states) for name, states in state_names.items()}
        for name, states in self.state_names.items():
            if any(
                type(label) not in (str, int, tuple) and pd.isna(label)
                for label in states
            ):
                raise InputError(
                    f"Variable {name!r} has a missing label among {quoted(states)}. Name that state."
                )
        numbered = numbered or {
            name: _sorted(state_names[name]) for name in _sorted(state_names)
        }
        self.names, self.labels = tuple(numbered), list(numbered.values())
        self.index = {name: v for v, name in enumerate(self.names)}
        self.codes = [
            {label: code for code, label in enumerate(labels)} for labels in self.labels
        ]
        self.cards = tuple(map(len, self.labels))
        # For each variable, its codes in the order shown.
        self.shown = [
            [codes[s] for s in self.state_names[name]]
            for name, codes in zip(self.names, self.codes)
        ]

    def variable(self, name: Label) -> int:
        if not isinstance(name, Hashable) or name not in self.index:
            raise InputError(
                f"There is no variable {name!r}. The variables are {quoted(self.state_names, 40)}."
            )
        return self.index[name]

    def state(self, v: int, label: Label) -> int:
        if not isinstance(label, Hashable) or label not in self.codes[v]:
            name = self.names[v]
            raise InputError(
                f"Variable {name!r} has no state {label!r}. Its states are {quoted(self.state_names[name], 40)}."
            )
        return self.codes[v][label]

    def evidence(self, evidence: Mapping[Label, Label] | None) -> dict[int, int]:
        if evidence is None:
            return {}
        if not isinstance(evidence, Mapping | pd.Series):
            raise InputError(
                f"evidence is {evidence!r}; give a dict such as {{variable: state}}."
            )
        observed = {self.variable(name): label for name, label in evidence.items()}
        return {v: self.state(v, observed[v]) for v in sorted(observed)}

    def variables(self, names: Any, observed: Iterable[int] = ()) -> list[int]:
        """The variables of a query, in the order asked. One name stands for a list of one."""
        alone = isinstance(names, str) or not isinstance(names, Iterable)
        if alone or (
            isinstance(names, tuple)
            and all(isinstance(n, Hashable) for n in names)
            and names in self.index
        ):
            names = [names]
        asked = [self.variable(name) for name in names]
        if not asked or len(set(asked)) < len(asked):
            raise InputError(
                f"The variables asked for are [{self.describe(asked)}]; name each once, and at least one."
            )
        if both := sorted(set(asked).intersection(observed)):
            raise InputError(
                f"{self.describe(both)} is both asked for and given as evidence; drop it from one."
            )
        return asked

    def unobserved(self, observed: Mapping[int, int]) -> list[int]:
        """The variables without evidence, in the order shown."""
        return [
            v for name in self.state_names if (v := self.index[name]) not in observed
        ]

    def names_of(self, variables: Iterable[int]) -> tuple[Label, ...]:
        return tuple([self.names[v] for v in variables])

    def numbers_of(self, names: Iterable[Label]) -> tuple[int, ...]:
        return tuple([self.index[name] for name in names])

    def describe(self, variables: Iterable[int]) -> str:
        return quoted(self.names[v] for v in variables)

    def describe_cell(self, states: Mapping[int, int]) -> str:
        return ", ".join(
            f"{name}={label!r}" for name, label in self.decode(states).items()
        )

    def overview(self) -> pd.DataFrame:
        rows = [
            (len(states), quoted(states, 6)) for states in self.state_names.values()
        ]
        return pd.DataFrame(
            rows, label_index(self.state_names).rename("variable"), ["states", "labels"]
        )

    def decode(self, states: Mapping[int, int]) -> dict[Label, Label]:
        return {self.names[v]: self.labels[v][state] for v, state in states.items()}

    def align(
        self,
        variables: Sequence[Label],
        states: Sequence[Sequence[Label]],
        values: np.ndarray,
    ) -> tuple[Scope, np.ndarray]:
        """A labelled table in the engines' order. A state that it lacks gets zeros."""
        axes = [self.index[name] for name in variables]
        if any(tuple(labels) != self.labels[v] for v, labels in zip(axes, states)):
            shape = [self.cards[v] for v in axes]
            check_cells(
                math.prod(shape),
                f"The table over {quoted(variables)}",
                "Declare fewer states.",
            )
            full = np.zeros(shape)
            full[
                np.ix_(
                    *(
                        [self.state(v, s) for s in labels]
                        for v, labels in zip(axes, states)
                    )
                )
            ] = values
            values = full
        order = sorted(range(len(axes)), key=axes.__getitem__)
        return tuple([axes[i] for i in order]), values.transpose(order)

    def arranged(self, variables: Sequence[int], table: np.ndarray) -> np.ndarray:
        """A copy of an engine's table, with axes in the order of `variables` and states in the order shown."""
        scope = sorted(variables)
        table = table.reshape([self.cards[v] for v in scope]).transpose(
            [scope.index(v) for v in variables]
        )
        for axis, v in enumerate(variables):
            table = table.take(self.shown[v], axis)
        return table

    def factor(self, variables: Sequence[int], table: np.ndarray) -> "DiscreteFactor":
        from pgmpy.factors.discrete import (
            DiscreteFactor,  # takes a second, which the command avoids
        )

        names = [self.names[v] for v in variables]
        values = self.arranged(variables, table)
        return DiscreteFactor(
            names,
            values.shape,
            values,
            {name: list(self.state_names[name]) for name in names},
        )

    def series(self, variables: Sequence[int], table: np.ndarray) -> pd.Series:
        names = [self.names[v] for v in variables]
        levels = [label_index(self.state_names[name]) for name in names]
        index = (
            pd.MultiIndex.from_product(levels, names=names)
            if len(names) > 1
            else levels[0].rename(names[0])
        )
        return pd.Series(
            self.arranged(variables, table).ravel(), index, name="probability"
        )

    @building()
    def frame(self, columns: np.ndarray) -> pd.DataFrame:
        """Rows given as [variable, row], as categorical columns."""
        types: dict[
            tuple, pd.CategoricalDtype
        ] = {}  # building one costs more than filling its column
        data = []
        for name, states in self.state_names.items():
            v, key = self.index[name], (states, tuple(map(type, states)))
            if key not in types:
                types[key] = pd.CategoricalDtype(label_index(states))
            places = np.argsort(self.shown[v]).astype(
                np.int8 if len(states) < 127 else np.int32
            )
            data.append(
                pd.Categorical.from_codes(
                    places.take(columns[v]), dtype=types[key], validate=False
                )
            )
        frame = pd.DataFrame(dict(enumerate(data)), copy=False)
        return frame.set_axis(label_index(self.state_names), axis=1)

    def encode(self, frame: pd.DataFrame, variables: Iterable[int]) -> np.ndarray:
        """Labels as codes, [variable, row]. A missing value gets the number of the variable's states."""
        columns = np.repeat(
            np.array(self.cards, code_type(self.cards))[:, None], len(frame), axis=1
        )

        def fill(v: int) -> None:
            found, labels = factorize(column(frame, self.names[v]))
            known = [self.codes[v].get(label, -1) for label in labels]
            for place in (
                np.unique(found[np.isin(found, np.flatnonzero(np.less(known, 0)))])
                if -1 in known
                else ()
            ):
                self.state(v, labels[place])  # raises; an unused category is no error
            np.array([*known, self.cards[v]]).astype(columns.dtype).take(
                found, out=columns[v], mode="wrap"
            )

        on_threads(fill, list(variables), -1 if len(frame) > 100_000 else 1)
        return columns

    @staticmethod
    def distinct(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct rows of [variable, row], which of them each row is, and how often each occurs."""
        rows = np.ascontiguousarray(columns.T)
        _, firsts, inverse, repeats = np.unique(
            rows.view(f"V{rows.itemsize * len(columns)}"), True, True, True
        )
        return columns.take(firsts, axis=1), inverse.ravel(), repeats.astype(float)


class Labelled:
    """Something over a domain."""

    domain: Domain

    @property
    def variables(self) -> list[Label]:
        return list(self.domain.state_names)

    @property
    def state_names(self) -> dict[Label, list[Label]]:
        return {name: list(states) for name, states in self.domain.state_names.items()}


def label_index(labels: Iterable[Label]) -> pd.Index:
    """An index that keeps each label as it is: tuples stay tuples, and 1 beside 2.5 stays whole."""
    labels = list(labels)
    mixed = len(set(map(type, labels))) > 1
    return pd.Index(labels, dtype=object if mixed else None, tupleize_cols=False)


def column(frame: pd.DataFrame, name: Label) -> pd.Series:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"Expected a DataFrame of records, not a {type(frame).__name__}."
        )
    if name not in frame.columns:
        raise InputError(
            f"The data has no column {name!r}. Its columns are {quoted(frame.columns, 40)}."
        )
    place = frame.columns.get_loc(name)
    if not isinstance(place, int):
        raise InputError(
            f"The data has several columns named {name!r}; rename or drop all but one."
        )
    return frame.iloc[:, place]


def factorize(values: pd.Series | pd.Index) -> tuple[np.ndarray, list[Label]]:
    """Each value's place among the labels (-1 if missing), and the labels: categories, or as first seen."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.asarray(values.array.codes), values.dtype.categories.tolist()
    try:
        codes, labels = pd.factorize(values)
    except TypeError as error:
        raise InputError(
            f"Variable {values.name!r} has a value that cannot be a label ({error})."
        ) from None
    return codes, labels.tolist()


def sort_key(label: Any) -> tuple:
    """An order on labels of any types."""
    if isinstance(label, str):
        return (1, label)
    if isinstance(
        label, (int, Real, np.bool_)
    ):  # int first, which is far quicker to test
        return (0, label)
    if isinstance(label, tuple):
        return (2, tuple(map(sort_key, label)))
    if isinstance(label, frozenset):
        return (3, sorted(map(sort_key, label)))
    return (4, type(label).__name__, repr(label))


def _sorted(labels: Iterable[Label]) -> tuple[Label, ...]:
    return tuple(sorted(labels, key=sort_key))
