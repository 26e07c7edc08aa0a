"""Results as readable text or as JSON."""

import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from ..model.model import Model
    from ..model.report import Report


class Output:
    """Collects a command's results, and prints them only once all are there."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._texts: list[str] = []
        self._data: dict[str, Any] = {}

    def add(self, name: str, text: str, data: Any) -> None:
        self._texts.append(text)
        self._data[name] = data

    def report(self, report: "Report") -> None:
        facts = {
            name: getattr(report, name)
            for name in ("method", "converged", "consistent", "max_error")
        }
        self.add(
            "report",
            repr(report),
            facts | {"tables": records(report.tables.reset_index())},
        )

    def query(
        self,
        model: "Model",
        variables: list[Any],
        evidence: dict[Any, Any],
        seed: int | None,
    ) -> None:
        table = model.table(variables, evidence, seed).to_frame()
        if model.diagnostics:
            table["standard_error"] = model.diagnostics.standard_error.to_numpy()
        self._distribution(variables, evidence, table)

    def marginals(
        self, model: "Model", evidence: dict[Any, Any], seed: int | None
    ) -> None:
        for name, series in model.marginal_tables(evidence, seed).items():
            table = series.to_frame()
            if model.diagnostics:
                table["standard_error"] = model.diagnostics.standard_error[
                    name
                ].to_numpy()
            self._distribution([name], evidence, table)

    def _distribution(
        self, variables: list[Any], evidence: dict[Any, Any], table: "pd.DataFrame"
    ) -> None:
        given = (
            " | " + ", ".join(f"{name}={state}" for name, state in evidence.items())
            if evidence
            else ""
        )
        text = f"P({', '.join(map(str, variables))}{given})\n{table.to_string(float_format='{:.6g}'.format)}"
        states = (
            table.index if len(variables) > 1 else [(state,) for state in table.index]
        )
        cells = [
            {"states": list(cell), **values}
            for cell, values in zip(states, records(table))
        ]
        data = {
            "variables": variables,
            "given": {str(name): state for name, state in evidence.items()},
            "cells": cells,
        }
        self._texts.append(text)
        self._data.setdefault("queries", []).append(data)

    def print(self) -> None:
        print(
            json.dumps(self._data, indent=1, default=str)
            if self._as_json
            else "\n\n".join(self._texts)
        )


def records(frame: "pd.DataFrame") -> list[dict[Any, Any]]:
    """JSON has no infinity, so that becomes null."""
    finite = frame.notna() & ~frame.isin([float("inf")])
    return frame.astype(object).where(finite, None).to_dict("records")
