"""A cover as users see it, and the check of one that they supply."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import pandas as pd

from ...core.errors import InputError, quoted
from ...knowledge.base import KnowledgeBase
from ...knowledge.display import Displayed


@dataclass(frozen=True, repr=False)
class Cover(Displayed):
    """A partition of the tables into families in which no two share a variable.

    Parameters
    ----------
    families
        The tables of each family, as indices into `kb.names` and `kb.factors`.
    lower_bound
        No cover has fewer families.
    """

    families: list[list[int]]
    lower_bound: int

    @property
    def gap(self) -> int:
        """The most families that a better cover could save."""
        return len(self.families) - self.lower_bound

    @property
    def optimal(self) -> bool:
        """Whether the cover is proved minimal."""
        return self.gap == 0

    def _headline(self) -> str:
        noun = "family" if len(self.families) == 1 else "families"
        verdict = "proved minimal" if self.optimal else "not proved minimal"
        return (
            f"Cover of {len(self.families):,} {noun}, "
            f"lower bound {self.lower_bound:,}, gap {self.gap:,}: {verdict}"
        )

    def _details(self) -> pd.DataFrame:
        rows = [(len(family), quoted(family)) for family in self.families]
        return pd.DataFrame(rows, columns=["size", "tables"]).rename_axis("family")


def checked_families(
    kb: KnowledgeBase, cover: Cover | Iterable[Iterable[int]]
) -> list[list[int]]:
    """A copy of the families of a user's cover, in the order given.

    They need not be the fewest.
    """
    given = cover.families if isinstance(cover, Cover) else cover
    listed = _as_list(given, "cover", "a Cover or a list of families")
    families = [_checked_indices(kb, f, family) for f, family in enumerate(listed)]
    _check_partition(kb, families)
    for f, family in enumerate(families):
        _check_disjoint(kb, f, family)
    return families


def _as_list(value: Any, name: str, wanted: str) -> list[Any]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise InputError(f"{name} is {value!r}; give {wanted}.")
    return list(value)


def _checked_indices(kb: KnowledgeBase, f: int, family: Any) -> list[int]:
    name = f"Family {f} of the cover"
    indices = _as_list(family, name, "a list of indices into kb.factors")
    if not indices:
        raise InputError(f"{name} is empty; drop it.")
    for i in indices:
        is_integer = isinstance(i, Integral) and not isinstance(i, bool)
        if not is_integer or not 0 <= int(i) < len(kb):
            raise InputError(
                f"{name} has {i!r}; give indices into kb.factors, 0 to {len(kb) - 1}."
            )
    return [int(i) for i in indices]


def _check_partition(kb: KnowledgeBase, families: list[list[int]]) -> None:
    remedy = "Put each table in exactly one family."
    family_of: dict[int, int] = {}
    for f, family in enumerate(families):
        for i in family:
            if i in family_of:
                raise InputError(
                    f"The cover has {_describe(kb, i)} in family {family_of[i]} "
                    f"and again in {f}. {remedy}"
                )
            family_of[i] = f
    missing = [i for i in range(len(kb)) if i not in family_of]
    if missing:
        others = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise InputError(
            f"The cover leaves out {_describe(kb, missing[0])}{others}. {remedy}"
        )


def _check_disjoint(kb: KnowledgeBase, f: int, family: list[int]) -> None:
    owners: dict[int, int] = {}
    for i in family:
        for v in kb.axes[i]:
            if v in owners:
                raise InputError(
                    f"Family {f} of the cover has {_describe(kb, owners[v])} and "
                    f"{_describe(kb, i)}, which share the variable "
                    f"{kb.domain.names[v]!r}. Put them in different families."
                )
            owners[v] = i


def _describe(kb: KnowledgeBase, i: int) -> str:
    return f"table {kb.names[i]!r} (index {i})"
