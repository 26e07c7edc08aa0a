"""One spelling for names and labels that differ only in case or outer spaces."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ...knowledge.domain import Label, sort_key
from ...knowledge.table import LabelledArray


def key(label: Label) -> str:
    """What all spellings of a label share."""
    return unicodedata.normalize("NFKC", str(label)).strip().casefold()


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()


def commonest(uses: Mapping[Label, int]) -> Label:
    """A choice that does not depend on the order in which the spellings were met."""
    return min(
        uses, key=lambda label: (-uses[label], str(label).isupper(), sort_key(label))
    )


def renamed(table: LabelledArray, rename: Mapping[Label, Label]) -> LabelledArray:
    old = _spellings([table.variables], rename)
    return table._replace(
        variables=tuple(rename.get(old[name], name) for name in table.variables)
    )


def respelled(
    tables: Sequence[LabelledArray],
    names: Iterable[Label],
    states: Mapping[Label, Iterable[Label]],
) -> list[LabelledArray]:
    """The tables with one spelling for each variable and state: that of `names` and `states`, or the commonest."""
    spelled = _spellings([table.variables for table in tables], names)
    lists = defaultdict(list)
    for table in tables:
        for name, labels in zip(table.variables, table.states):
            lists[spelled[name]].append(labels)
    labelled = {name: _spellings(lists[name], states.get(name, ())) for name in lists}
    return [
        table._replace(
            variables=tuple(spelled[name] for name in table.variables),
            states=tuple(
                tuple(map(labelled[spelled[v]].get, s))
                for v, s in zip(table.variables, table.states)
            ),
        )
        for table in tables
    ]


def _spellings(
    lists: Sequence[Sequence[Label]], preferred: Iterable[Label]
) -> dict[Label, Label]:
    """Each label's spelling. Labels that one list holds side by side are different things, and stay as they are."""
    preferred = list(preferred)
    uses = Counter(label for labels in lists for label in labels)
    keys = {label: key(label) for label in (*uses, *preferred)}
    apart = {
        k
        for labels in (*lists, preferred)
        for k, n in Counter(map(keys.get, labels)).items()
        if n > 1
    }
    rivals: dict[str, dict[Label, int]] = defaultdict(dict)
    for label, n in uses.items():
        rivals[keys[label]][label] = n
    chosen = {k: commonest(group) for k, group in rivals.items()} | {
        keys[label]: label for label in preferred
    }
    return {
        label: label if keys[label] in apart else chosen[keys[label]] for label in uses
    }
