"""The demo: conflicting tables from three parts of one survey."""

from typing import TYPE_CHECKING

from .output import Output

if TYPE_CHECKING:
    import pandas as pd

    from ..knowledge.base import KnowledgeBase

# Each variable's column in the survey, the edges of its bins, and their labels.
_VARIABLES = {
    "party": ("PID", [-1, 1, 4, 6], ["Democrat", "independent", "Republican"]),
    "views": ("selfLR", [0, 3, 4, 7], ["liberal", "moderate", "conservative"]),
    "education": ("educ", [0, 3, 5, 7], ["school", "college", "degree"]),
    "vote": ("vote", [-1, 0, 1], ["Clinton", "Dole"]),
    "age": ("age", [0, 37, 52, 200], ["under 38", "38 to 52", "over 52"]),
}
_SCOPES_BY_AGE = {
    "under 38": [("party", "vote"), ("views", "education")],
    "38 to 52": [("views", "vote"), ("party", "education")],
    "over 52": [("party", "views")],
}


def demo() -> None:
    """Integrate conflicting tables from a real survey, by both methods."""
    import kinteg_pgm as kp

    voters = _voters()
    kb = kp.KnowledgeBase(_tables(voters))
    _introduce(kb, len(voters))

    evidence = {"education": "degree", "views": "moderate"}
    for model in (kp.min_relative_entropy(kb), kp.barycenter(kb)):
        assert model.report is not None
        print(f"\n=== {model.report.method.capitalize()} ===\n")
        output = Output(as_json=False)
        output.add_query(model, ["vote"], evidence, seed=None)
        output.add_report(model.report)
        output.print()


def _voters() -> "pd.DataFrame":
    import pandas as pd
    from statsmodels.datasets import anes96

    survey = anes96.load_pandas().data
    voters = pd.DataFrame()
    for name, (column, edges, labels) in _VARIABLES.items():
        voters[name] = pd.cut(survey[column], edges, labels=labels)
    return voters


def _tables(voters: "pd.DataFrame") -> "dict[str, pd.DataFrame]":
    import pandas as pd

    tables = {}
    for age, scopes in _SCOPES_BY_AGE.items():
        group = voters[voters["age"] == age]
        for a, b in scopes:
            tables[f"{a} x {b}, {age}"] = pd.crosstab(group[a], group[b])
    return tables


def _introduce(kb: "KnowledgeBase", voters: int) -> None:
    worst = kb.conflicts().iloc[0]
    print(
        "American National Election Studies, 1996 (public domain): "
        f"{voters} voters in three age groups.\n"
        "Each table is from one group, and none has both education and vote.\n\n"
        f"{kb!r}\n\n"
        f"The tables conflict. The share of {worst.variables[0]}={worst.cell[0]} is\n"
        f"{worst.probability:.3f} in '{worst.table}' and "
        f"{worst.other_probability:.3f} in '{worst.other}'."
    )
