"""Saved models: a zip file with one JSON description and flat arrays. docs/saved-models.md has the format."""

import json
import zipfile
import zlib
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np

from ..core.errors import InputError, KintegError, TooLargeError
from ..core.layout import Layout, Scope
from ..core.potential import Potential
from ..inference.mcmc import Mixture
from ..integration.barycenter import Barycenter
from ..integration.cover import checked_families
from ..knowledge.base import KnowledgeBase
from ..knowledge.domain import Domain
from ..model.model import Model, as_model
from ..model.report import Report
from .files import MAX_BYTES, FilePath, read_bytes, replacing
from .labels import from_json, to_json

FORMAT, VERSION = "kinteg_pgm model", 1
_DESCRIPTION = "model.json"
# What a file that is cut short, altered or foreign makes the libraries raise.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, LookupError, TypeError, ValueError,
           AttributeError, ArithmeticError)  # fmt: skip


def save(model: Any, path: FilePath) -> None:
    """Write a model with its tables and report. An existing file is replaced only once the new one is whole."""
    description, arrays = _taken_apart(as_model(model))
    members = {_DESCRIPTION: json.dumps(description).encode()}
    members |= {
        f"{name}.f8": np.asarray(array, "<f8").tobytes()
        for name, array in arrays.items()
    }
    _check_size(sum(map(len, members.values())), "The model")
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def load(path: FilePath) -> Model:
    """A model that `save` wrote. Nothing in the file is run."""
    content = read_bytes(path)
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            _check_size(
                sum(member.file_size for member in archive.infolist()), str(path)
            )
            description = json.loads(archive.read(_DESCRIPTION))
            _require(
                description["format"] == FORMAT and description["version"] >= 1,
                "format",
            )
            if (version := description["version"]) <= VERSION:
                return _Parts(archive, description).model()
    except _DAMAGE as error:
        cause = (
            error
            if isinstance(error, KintegError | zipfile.BadZipFile)
            else repr(error)
        )
        raise InputError(
            f"{path} is damaged, or is no saved model ({str(cause)[:100]}). "
            "A model comes from save, or from `kinteg integrate -o`."
        ) from None
    raise InputError(
        f"{path} has format version {version}, and this release reads up to {VERSION}. Upgrade kinteg_pgm."
    )


def is_saved(path: FilePath) -> bool:
    """Whether a file is meant as a saved model. A workbook is a zip file too."""
    with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        return _DESCRIPTION in archive.namelist()
    return False


def _taken_apart(model: Model) -> tuple[dict[str, Any], dict[str, Any]]:
    domain, kb, report, mixture = model.domain, model.kb, model._report, model.mixture
    description: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "variables": [
            {
                "name": to_json(name),
                "states": list(map(to_json, labels)),
                "shown": shown,
            }
            for name, labels, shown in zip(domain.names, domain.labels, domain.shown)
        ],
        "shown": domain.unobserved({}),
        "scopes": model.potential.layout.scopes,
        "memory_limit": min(model.memory_limit, 1e300),
    }
    arrays = {"potential": model.potential.values, "constant": model.potential.constant}
    if kb:
        description["tables"] = {
            "names": list(map(to_json, kb.names)),
            "axes": kb.axes,
            "order": kb.order.tolist(),
            "whole": kb.whole.tolist(),
            "weighted": kb.weighted,
            "declared": [domain.index[name] for name in kb.declared or ()],
            "smoothing": kb.smoothing,
        }
        arrays |= {
            "probabilities": kb.probabilities,
            "totals": kb.totals,
            "weights": kb.weights,
        }
    if report:
        description["report"] = {
            "method": report.method,
            "converged": bool(report.converged),
            "tol": float(report.tol),
        }
        arrays |= {"marginals": report.marginals, "history": report.errors}
        if report.standard_errors is not None:
            arrays["standard_errors"] = report.standard_errors
    if mixture:
        arrays |= {"mixture_shares": mixture.shares, "mixture_weights": mixture.weights}
    if isinstance(model, Barycenter):
        description["barycenter"] = {"families": model.families, "seed": model.seed}
        arrays["gamma"] = model.gamma
    return description | {"arrays": list(arrays)}, arrays


class _Parts:
    """Kernels do not check indices, so everything that they will read is checked here."""

    def __init__(self, archive: zipfile.ZipFile, description: dict[str, Any]) -> None:
        self._archive, self._description = archive, description
        variables = description["variables"]
        names = [from_json(variable["name"]) for variable in variables]
        labels = [tuple(map(from_json, variable["states"])) for variable in variables]
        _require(
            bool(names)
            and all(0 < len(set(each)) == len(each) for each in [names, *labels]),
            "labels",
        )
        shown = {
            names[v]: _reordered(labels[v], variables[v]["shown"])
            for v in _reordered(range(len(names)), description["shown"])
        }
        self._domain = Domain(shown, dict(zip(names, labels)))

    def model(self) -> Model:
        description, cards = self._description, self._domain.cards
        layout = Layout(cards, map(self._scope, description["scopes"]))
        _require(layout.scopes == tuple(map(tuple, description["scopes"])), "scopes")
        _require(layout.scopes[: len(cards)] == layout.singles().scopes, "scopes")
        values, constant = (
            self._array("potential", layout.size),
            float(self._array("constant", 1)[0]),
        )
        _require(values.max() < np.inf and constant < np.inf, "potential")
        kb = (
            self._knowledge_base(description["tables"])
            if "tables" in description
            else None
        )
        report = (
            self._report(kb, description["report"])
            if kb and "report" in description
            else None
        )
        parts = (
            self._domain,
            Potential(layout, values, constant),
            kb,
            report,
            self._mixture(),
        )
        if "barycenter" not in description or kb is None:
            return Model(*parts, memory_limit=description["memory_limit"])
        model = Barycenter(*parts, memory_limit=description["memory_limit"])
        model.families = checked_families(kb, description["barycenter"]["families"])
        model.gamma, model.seed = (
            self._array("gamma", len(model.families)),
            int(description["barycenter"]["seed"]),
        )
        return model

    def _knowledge_base(self, tables: dict[str, Any]) -> KnowledgeBase:
        kb, domain = KnowledgeBase.__new__(KnowledgeBase), self._domain
        kb.domain, kb.names, kb.axes = (
            domain,
            list(map(from_json, tables["names"])),
            list(map(tuple, tables["axes"])),
        )
        kb.layout = Layout(
            domain.cards, map(self._scope, _reordered(kb.axes, tables["order"]))
        )
        kb.order, kb.whole = (
            np.array(tables["order"], int),
            np.array(tables["whole"], bool),
        )
        kb.weighted, kb.smoothing = (
            bool(tables["weighted"]),
            tables["smoothing"] and float(tables["smoothing"]),
        )
        kb.declared = {
            domain.names[v]: domain.state_names[domain.names[v]]
            for v in tables["declared"]
        }
        kb.probabilities = self._array("probabilities", kb.layout.size)
        kb.totals, kb.weights = (
            self._array("totals", len(kb)),
            self._array("weights", len(kb)),
        )
        _require(
            kb.whole.shape == (len(kb),) == kb.order.shape
            and kb.probabilities.min() >= 0,
            "tables",
        )
        return kb

    def _report(self, kb: KnowledgeBase, report: dict[str, Any]) -> Report:
        errors = (
            self._array("standard_errors", kb.layout.size)
            if self._has("standard_errors")
            else None
        )
        facts = str(report["method"]), bool(report["converged"]), float(report["tol"])
        return Report(
            kb,
            *facts,
            self._array("marginals", kb.layout.size),
            errors,
            self._array("history").tolist(),
        )

    def _mixture(self) -> Mixture | None:
        if not self._has("mixture_weights"):
            return None
        weights, states = self._array("mixture_weights"), sum(self._domain.cards)
        shares = self._array("mixture_shares", states * len(weights)).reshape(
            states, -1
        )
        _require(weights.min() > 0 and shares.min() > 0, "mixture")
        return Mixture(shares, weights)

    def _scope(self, variables: Any) -> Scope:
        known = all(
            type(v) is int and 0 <= v < len(self._domain.cards) for v in variables
        )
        _require(known and 0 < len(set(variables)) == len(variables), "scopes")
        return tuple(sorted(variables))

    def _has(self, name: str) -> bool:
        return name in self._description["arrays"]

    def _array(self, name: str, size: int | None = None) -> np.ndarray:
        array = np.frombuffer(self._archive.read(f"{name}.f8"), "<f8").astype(
            np.float64
        )
        _require(size in (None, len(array)), name)
        return array


def _reordered(items: Any, order: list[int]) -> list[Any]:
    _require(sorted(order) == list(range(len(items))), "order")
    return [items[i] for i in order]


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise InputError(f"the {part} is not valid")


def _check_size(size: int, what: str) -> None:
    if size > MAX_BYTES - 10_000:  # room for the zip file's own entries
        raise TooLargeError(
            f"{what} holds {size:,} bytes, and a saved model may hold {MAX_BYTES:,}."
        )
