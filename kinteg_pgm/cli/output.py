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
        """One result, both as text and as the JSON to put under `name`."""
        self._texts.append(text)
        self._data[name] = data

    def add_table(self, name: str, table: "pd.DataFrame") -> None:
        text = table.to_string(index=False, float_format="{:.4f}".format)
        self.add(name, text, records(table))

    def add_report(self, report: "Report") -> None:
        data = {
            "method": report.method,
            "converged": report.converged,
            "consistent": report.consistent,
            "max_error": report.max_error,
            "tables": records(report.tables.reset_index()),
        }
        self.add("report", repr(report), data)

    def add_query(
        self,
        model: "Model",
        variables: list[Any],
        evidence: dict[Any, Any],
        seed: int | None,
    ) -> None:
        """The joint distribution of some variables."""
        table = model.table(variables, evidence, seed).to_frame()
        if model.diagnostics:
            table["standard_error"] = model.diagnostics.standard_error.to_numpy()
        self._add_distribution(variables, evidence, table)

    def add_marginals(
        self, model: "Model", evidence: dict[Any, Any], seed: int | None
    ) -> None:
        """The distribution of each variable alone."""
        for name, series in model.marginal_tables(evidence, seed).items():
            table = series.to_frame()
            if model.diagnostics:
                errors = model.diagnostics.standard_error[name]
                table["standard_error"] = errors.to_numpy()
            self._add_distribution([name], evidence, table)

    def print(self) -> None:
        if self._as_json:
            print(json.dumps(self._data, indent=1, default=str))
        else:
            print("\n\n".join(self._texts))

    def _add_distribution(
        self, variables: list[Any], evidence: dict[Any, Any], table: "pd.DataFrame"
    ) -> None:
        body = table.to_string(float_format="{:.6g}".format)
        self._texts.append(f"{_heading(variables, evidence)}\n{body}")

        cells = []
        for index, values in zip(table.index, records(table)):
            states = list(index) if len(variables) > 1 else [index]
            cells.append({"states": states, **values})
        given = {str(name): state for name, state in evidence.items()}
        query = {"variables": variables, "given": given, "cells": cells}
        self._data.setdefault("queries", []).append(query)


def records(frame: "pd.DataFrame") -> list[dict[Any, Any]]:
    """A frame's rows for JSON, which has neither NaN nor infinity: both become null."""
    finite = frame.notna() & ~frame.isin([float("inf")])
    return frame.astype(object).where(finite, None).to_dict("records")


def _heading(variables: list[Any], evidence: dict[Any, Any]) -> str:
    """Such as `P(vote | education=degree)`."""
    asked = ", ".join(map(str, variables))
    if not evidence:
        return f"P({asked})"
    given = ", ".join(f"{name}={state}" for name, state in evidence.items())
    return f"P({asked} | {given})"
