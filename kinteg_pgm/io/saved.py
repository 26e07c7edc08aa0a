"""Saved models: a zip file with one JSON description and flat arrays.

docs/saved-models.md has the format.
"""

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
from ..knowledge.table_set import TableSet
from ..model.model import Model, as_model
from ..model.report import Report
from .files import MAX_BYTES, FilePath, read_bytes, replacing
from .labels import from_json, to_json

Json = dict[str, Any]

FORMAT = "kinteg_pgm model"
VERSION = 1

_DESCRIPTION = "model.json"
_FLOATS = "<f8"  # little-endian on every machine
_UNLIMITED = 1e300  # JSON has no infinity
_ZIP_OVERHEAD = 10_000  # bytes, for the zip file's own entries
_LONGEST_CAUSE = 100  # characters, since an error can quote much of a damaged file
# What a file that is cut short, altered or foreign makes the libraries raise.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def save(model: Any, path: FilePath) -> None:
    """Write a model, with its tables and report, to a file that `load` reads.

    Parameters
    ----------
    model : Model or discrete pgmpy model
        What to save. Its labels keep their types.
    path : str or path
        An existing file is replaced only once the new one is whole.

    Raises
    ------
    InputError
        If a label is of a type that cannot be saved.
    TooLargeError
        If the file would be too large to load again.
    """
    model = as_model(model)
    arrays = _arrays(model)
    description = _description(model) | {"arrays": list(arrays)}
    members = {_DESCRIPTION: json.dumps(description).encode()}
    for name, array in arrays.items():
        members[f"{name}.f8"] = np.asarray(array, _FLOATS).tobytes()
    _check_size(sum(map(len, members.values())), "The model")
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in members.items():
            # A bare ZipInfo has a fixed date, so one model always gives one file.
            archive.writestr(zipfile.ZipInfo(name), content)


def load(path: FilePath) -> Model:
    """Read a model that `save` wrote. Nothing in the file is run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Model
        A `Barycenter` if one was saved. A seed gives the same rows as before saving.

    Raises
    ------
    InputError
        If the file is damaged, is no saved model, or comes from a newer release.
    """
    content = read_bytes(path)
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
            _check_size(unpacked, str(path))
            description = json.loads(archive.read(_DESCRIPTION))
            _require(description["format"] == FORMAT, "format")
            version = description["version"]
            _require(version >= 1, "format")
            if version <= VERSION:
                return _Reader(archive, description).model()
    except _DAMAGE as error:
        raise _damaged(path, error) from None
    raise InputError(
        f"{path} has format version {version}, and this release reads up to "
        f"{VERSION}. Upgrade kinteg_pgm."
    )


def is_saved(path: FilePath) -> bool:
    """Whether a file is meant as a saved model. A workbook is a zip file too."""
    with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        return _DESCRIPTION in archive.namelist()
    return False


def _description(model: Model) -> Json:
    """All of a model but its arrays of floats."""
    domain = model.domain
    description: Json = {
        "format": FORMAT,
        "version": VERSION,
        "variables": [
            {"name": to_json(name), "states": [*map(to_json, labels)], "shown": shown}
            for name, labels, shown in zip(domain.names, domain.labels, domain.shown)
        ],
        "shown": domain.unobserved({}),
        "scopes": model.potential.layout.scopes,
        "memory_limit": min(model.memory_limit, _UNLIMITED),
    }
    kb = model.kb
    if kb:
        description["tables"] = {
            "names": [to_json(name) for name in kb.names],
            "axes": kb.axes,
            "order": kb.order.tolist(),
            "whole": kb.whole.tolist(),
            "weighted": kb.weighted,
            "declared": domain.numbers_of(kb.declared),
            "smoothing": kb.smoothing,
        }
    report = model._report  # `report` would make a barycenter work its own out
    if report:
        description["report"] = {
            "method": report.method,
            "converged": bool(report.converged),
            "likeliest": report.likeliest,
            "tol": float(report.tol),
        }
    if isinstance(model, Barycenter):
        description["barycenter"] = {"families": model.families, "seed": model.seed}
    return description


def _arrays(model: Model) -> dict[str, Any]:
    """A model's floats, by the name of their member of the zip file."""
    arrays: dict[str, Any] = {
        "potential": model.potential.values,
        "constant": model.potential.constant,
    }
    if model.kb:
        arrays["probabilities"] = model.kb.probabilities
        arrays["totals"] = model.kb.totals
        arrays["weights"] = model.kb.weights
    report = model._report
    if report:
        arrays["marginals"] = report.marginals
        arrays["history"] = report.errors
        if report.standard_errors is not None:
            arrays["standard_errors"] = report.standard_errors
    if model.mixture:
        arrays["mixture_shares"] = model.mixture.shares
        arrays["mixture_weights"] = model.mixture.weights
    if isinstance(model, Barycenter):
        arrays["gamma"] = model.gamma
    return arrays


class _Reader:
    """Kernels do not check indices, so all that they will read is checked here."""

    def __init__(self, archive: zipfile.ZipFile, description: Json) -> None:
        self._archive = archive
        self._description = description
        self._domain = _read_domain(description)

    def model(self) -> Model:
        potential = self._potential()
        kb = self._knowledge_base()
        options = {
            "report": self._report(kb),
            "mixture": self._mixture(),
            "memory_limit": self._description["memory_limit"],
        }
        if kb is None or "barycenter" not in self._description:
            return Model(self._domain, potential, kb, **options)
        facts = self._description["barycenter"]
        families = checked_families(kb, facts["families"])
        gamma = self._array("gamma", len(families))
        return Barycenter(kb, potential, families, gamma, int(facts["seed"]), **options)

    def _potential(self) -> Potential:
        scopes = self._description["scopes"]
        layout = Layout(self._domain.cards, map(self._scope, scopes))
        singles = layout.singles().scopes
        _require(layout.scopes == tuple(map(tuple, scopes)), "scopes")
        _require(layout.scopes[: len(singles)] == singles, "scopes")
        values = self._array("potential", layout.size)
        constant = float(self._array("constant", 1)[0])
        _require(values.max() < np.inf and constant < np.inf, "potential")
        return Potential(layout, values, constant)

    def _knowledge_base(self) -> KnowledgeBase | None:
        if "tables" not in self._description:
            return None
        tables = self._description["tables"]
        domain = self._domain
        names = [from_json(name) for name in tables["names"]]
        axes = [tuple(variables) for variables in tables["axes"]]
        stored = _reordered(axes, tables["order"])
        layout = Layout(domain.cards, map(self._scope, stored))
        order = np.array(tables["order"], int)
        whole = np.array(tables["whole"], bool)
        _require(whole.shape == order.shape == (len(names),), "tables")
        probabilities = self._array("probabilities", layout.size)
        _require(probabilities.min() >= 0, "tables")
        declared = domain.names_of(tables["declared"])
        smoothing = tables["smoothing"]
        table_set = TableSet(
            domain=domain,
            names=names,
            axes=axes,
            totals=self._array("totals", len(names)),
            whole=whole,
            weights=self._array("weights", len(names)),
            layout=layout,
            probabilities=probabilities,
            order=order,
            weighted=bool(tables["weighted"]),
            declared={name: domain.state_names[name] for name in declared},
            smoothing=None if smoothing is None else float(smoothing),
        )
        return KnowledgeBase(table_set)

    def _report(self, kb: KnowledgeBase | None) -> Report | None:
        if kb is None or "report" not in self._description:
            return None
        facts = self._description["report"]
        standard_errors = None
        if self._has("standard_errors"):
            standard_errors = self._array("standard_errors", kb.layout.size)
        return Report(
            kb,
            method=str(facts["method"]),
            converged=bool(facts["converged"]),
            likeliest=bool(facts.get("likeliest")),
            tol=float(facts["tol"]),
            marginals=self._array("marginals", kb.layout.size),
            standard_errors=standard_errors,
            errors=self._array("history").tolist(),
        )

    def _mixture(self) -> Mixture | None:
        if not self._has("mixture_weights"):
            return None
        weights = self._array("mixture_weights")
        states = sum(self._domain.cards)
        shares = self._array("mixture_shares", states * len(weights))
        _require(weights.min() > 0 and shares.min() > 0, "mixture")
        return Mixture(shares.reshape(states, -1), weights)

    def _scope(self, variables: Any) -> Scope:
        count = len(self._domain.cards)
        _require(all(type(v) is int and 0 <= v < count for v in variables), "scopes")
        _require(_some_and_distinct(variables), "scopes")
        return tuple(sorted(variables))

    def _has(self, name: str) -> bool:
        return name in self._description["arrays"]

    def _array(self, name: str, size: int | None = None) -> np.ndarray:
        stored = np.frombuffer(self._archive.read(f"{name}.f8"), _FLOATS)
        _require(size is None or size == len(stored), name)
        return stored.astype(np.float64)


def _read_domain(description: Json) -> Domain:
    variables = description["variables"]
    names = [from_json(variable["name"]) for variable in variables]
    labels = [tuple(map(from_json, variable["states"])) for variable in variables]
    _require(all(map(_some_and_distinct, [names, *labels])), "labels")
    shown = {
        names[v]: _reordered(labels[v], variables[v]["shown"])
        for v in _reordered(range(len(names)), description["shown"])
    }
    return Domain(shown, numbered=dict(zip(names, labels)))


def _some_and_distinct(items: Any) -> bool:
    return 0 < len(set(items)) == len(items)


def _reordered(items: Any, order: list[int]) -> list[Any]:
    _require(sorted(order) == list(range(len(items))), "order")
    return [items[i] for i in order]


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise InputError(f"the {part} is not valid")


def _damaged(path: FilePath, error: Exception) -> InputError:
    readable = isinstance(error, KintegError | zipfile.BadZipFile)
    cause = str(error) if readable else repr(error)
    return InputError(
        f"{path} is damaged, or is no saved model ({cause[:_LONGEST_CAUSE]}). "
        "A model comes from save, or from `kinteg integrate -o`."
    )


def _check_size(size: int, what: str) -> None:
    if size > MAX_BYTES - _ZIP_OVERHEAD:
        raise TooLargeError(
            f"{what} holds {size:,} bytes, and a saved model may hold {MAX_BYTES:,}."
        )
