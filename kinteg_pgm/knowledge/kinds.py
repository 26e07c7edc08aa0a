"""What kind of thing each statement is, in words."""

from .statements import Mean, Probability, Statement
from .table_set import TableSet

PLAIN = "table"

_TABLE_KINDS = {
    "exact": "exact",
    "given": "conditional",
    "where": "partial",
    "rounded": "rounded",
    "noise": "noisy",
}


def kinds(table_set: TableSet) -> list[str]:
    """By place, such as "table", "exact conditional table" or "mean"."""
    found = [PLAIN] * len(table_set.names)
    for place, measured in table_set.statements.items():
        found[place] = _kind(measured.statement)
    return found


def described_statements(table_set: TableSet, most: int = 12) -> str:
    """All that are no plain tables, by name and kind, for a message."""
    named = zip(table_set.names, kinds(table_set))
    found = [f"{name!r} ({kind})" for name, kind in named if kind != PLAIN]
    more = f" and {len(found) - most:,} more" if len(found) > most else ""
    return ", ".join(found[:most]) + more


def _kind(statement: Statement) -> str:
    if isinstance(statement, Probability):
        return "probability"
    if isinstance(statement, Mean):
        return "mean"
    words = [word for name, word in _TABLE_KINDS.items() if getattr(statement, name)]
    if words:
        return " ".join([*words, PLAIN])
    if statement.total is not None:
        return "table with a stated total"
    return "table of derived variables"
