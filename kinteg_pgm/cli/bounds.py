"""The bounds that the command shows beside an answer, where they are cheap."""

from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.errors import KintegError

if TYPE_CHECKING:
    import numpy as np

    from ..model.model import Model
    from ..model.report import Report

_MOST_WORK = 3 * 10**9  # about three seconds, for all the answers of one command
_MOST_PROGRAMS = 30  # each is set up at a cost that grows with the whole model
_MOST_BYTES = 2e8  # merely planning a larger program takes seconds


class Shown(NamedTuple):
    """Bounds on the cells of one answer."""

    lower: "np.ndarray"
    upper: "np.ndarray"
    sharp: bool


def bounds_of_answers(
    model: "Model",
    answers: list[tuple[list[Any], "np.ndarray"]],
    evidence: dict[Any, Any],
) -> list[Shown | None]:
    """For each answer's variables and probabilities; None where they are too costly."""
    report = model.report
    assert report is not None
    is_open = [not _in_one_table(report, [*names, *evidence]) for names, _ in answers]
    programs = sum(is_open)
    found: list[Shown | None] = []
    for (names, probabilities), needs_program in zip(answers, is_open):
        if not needs_program:
            found.append(Shown(probabilities, probabilities, True))
        elif programs > _MOST_PROGRAMS:
            found.append(None)
        else:
            found.append(_solved(model, report, names, evidence, _MOST_WORK / programs))
    return found


def _in_one_table(report: "Report", names: list[Any]) -> bool:
    """Whether a full table has them all, so that the answer is its own bounds."""
    table_set = report.kb.table_set
    layout = table_set.layout
    sources = {table_set.domain.axis(name).source for name in names}
    for slot in layout.tables_of[min(sources)]:
        statement = table_set.statements.get(int(table_set.order[slot]))
        is_full = statement is None or statement.is_full
        if is_full and sources.issubset(layout.scopes[slot]):
            return True
    return False


def _solved(
    model: "Model",
    report: "Report",
    names: list[Any],
    evidence: dict[Any, Any],
    most_work: float,
) -> Shown | None:
    from ..knowledge.bounds import bounds_of_cells

    is_sampled = report.standard_errors is not None
    try:
        lower, upper, sharp = bounds_of_cells(
            report.kb.table_set,
            report.marginals,
            names,
            evidence,
            margin=report.tol if is_sampled else 0.0,
            relax=is_sampled and report.relaxed_mass > 0,
            memory_limit=min(model.memory_limit, _MOST_BYTES),
            most_work=most_work,
        )
    except KintegError:  # the answer stands without them, and the output says so
        return None
    return Shown(lower, upper, bool(sharp.all()))
