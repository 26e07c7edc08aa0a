"""A prior and a knowledge base, of which only one derives some variable."""

import numpy as np

from ..core.errors import InputError, check_cells, quoted
from ..core.potential import Potential
from ..knowledge.assembly import derived_series
from ..knowledge.base import KnowledgeBase
from ..knowledge.domain import Domain


def with_derived_of(kb: KnowledgeBase, prior: Domain) -> KnowledgeBase:
    """The knowledge base, in which the prior's derived variables are derived too."""
    for name in prior.derived:
        if (
            kb.domain.derivations.get(name, prior.derivations[name])
            != (prior.derivations[name])
        ):
            raise InputError(
                f"The prior and the knowledge base derive {name!r} in different ways. "
                "Derive it alike, or rename one."
            )
    if prior.derived.keys() <= kb.domain.derived.keys():
        return kb
    sources = prior.names_of(axis.source for axis in prior.derived.values())
    states = {v: prior.state_names[v] for v in sources if v not in kb.domain.index}
    return KnowledgeBase([kb], None, states or None, derived_series(prior))


def on_sources(
    domain: Domain, own: Domain, potential: Potential
) -> tuple[Domain, Potential]:
    """A prior over `own`, with each variable that `domain` derives put on its source.

    A source's states that the prior cannot tell apart share their probability evenly.
    """
    axes = {name: domain.derived[name] for name in own.names if name in domain.derived}
    if not axes:
        return own, potential
    states = {name: s for name, s in own.state_names.items() if name not in axes}
    for source in domain.names_of(axis.source for axis in axes.values()):
        states.setdefault(source, domain.state_names[source])
    fine = Domain(states)

    # Each of the prior's variables: its source in `fine`, and its code for each state.
    functions = []
    for name, codes in zip(own.names, own.codes):
        source, mapping = domain.derivations.get(name, (name, {}))
        v = fine.index[source]
        labels = [mapping.get(state, state) for state in fine.labels[v]]
        odd = set(labels).symmetric_difference(codes)
        if odd:
            raise InputError(
                f"The prior and derived list different states for {name!r}: only one "
                f"has {quoted(sorted(odd, key=repr))}. Correct the labels."
            )
        functions.append((v, np.array([codes[label] for label in labels])))

    tables = []
    for scope, table in potential.tables():
        sources = sorted({functions[u][0] for u in scope})
        shape = [fine.cards[v] for v in sources]
        check_cells(int(np.prod(shape, dtype=object)), "The prior", "Use fewer states.")
        grid = dict(zip(sources, np.indices(shape, sparse=True)))
        index = [codes[grid[v]] for v, codes in (functions[u] for u in scope)]
        tables.append((tuple(sources), table[tuple(index)]))
    for v in range(len(fine.names)):
        told = np.array([codes for source, codes in functions if source == v])
        _, classes, sizes = Domain.distinct(told)
        tables.append(((v,), -np.log(sizes[classes])))
    return fine, Potential.from_tables(fine.cards, tables)
