"""The demo: conflicting tables from three parts of one survey."""

from .output import Output

_LABELS = {
    "party": ("PID", [-1, 1, 4, 6], ["Democrat", "independent", "Republican"]),
    "views": ("selfLR", [0, 3, 4, 7], ["liberal", "moderate", "conservative"]),
    "education": ("educ", [0, 3, 5, 7], ["school", "college", "degree"]),
    "vote": ("vote", [-1, 0, 1], ["Clinton", "Dole"]),
}
_TABLES = {
    "under 38": [("party", "vote"), ("views", "education")],
    "38 to 52": [("views", "vote"), ("party", "education")],
    "over 52": [("party", "views")],
}


def demo() -> None:
    """Integrate conflicting tables from a real survey, by both methods."""
    import pandas as pd
    from statsmodels.datasets import anes96

    import kinteg_pgm as kp

    raw = anes96.load_pandas().data
    people = pd.DataFrame(
        {
            name: pd.cut(raw[code], cuts, labels=labels)
            for name, (code, cuts, labels) in _LABELS.items()
        }
    )
    ages = pd.cut(raw["age"], [0, 37, 52, 200], labels=list(_TABLES))
    kb = kp.KnowledgeBase({
        f"{a} x {b}, {age}": pd.crosstab(people[a][ages == age], people[b][ages == age])
        for age, scopes in _TABLES.items()
        for a, b in scopes
    })  # fmt: skip
    worst, evidence = (
        kb.conflicts().iloc[0],
        {"education": "degree", "views": "moderate"},
    )
    print(
        f"American National Election Studies, 1996 (public domain): {len(people)} voters in three age groups.\n"
        "Each table is from one group, and none has both education and vote.\n\n"
        f"{kb!r}\n\nThe tables conflict. The share of {worst.variables[0]}={worst.cell[0]} is\n"
        f"{worst.probability:.3f} in '{worst.table}' and {worst.other_probability:.3f} in '{worst.other}'."
    )
    for model in (kp.min_relative_entropy(kb), kp.barycenter(kb)):
        assert model.report is not None
        output = Output(as_json=False)
        print(f"\n=== {model.report.method.capitalize()} ===\n")
        output.query(model, ["vote"], evidence, None)
        output.report(model.report)
        output.print()
