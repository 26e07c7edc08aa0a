"""Pictures of tables, fits and chains. They need matplotlib, from the `plot` extra."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .core.errors import InputError, KintegError, quoted
from .integration.cover import Cover, checked_families, minimal_cover
from .knowledge.base import KnowledgeBase
from .knowledge.domain import Label
from .model.diagnostics import Diagnostics
from .model.model import Model
from .model.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 40
_MOST_KEYS = 10
_PLAIN: dict[str, Any] = {"parse_math": False}  # a label with dollar signs stays text


def overlap_graph(
    kb: KnowledgeBase, cover: Cover | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The tables, joined where they share a variable, and coloured by family."""
    import networkx as nx

    ax, graph, pyplot = _axes(ax), kb.overlap_graph(), _pyplot()
    families = (
        minimal_cover(kb).families if cover is None else checked_families(kb, cover)
    )
    places = nx.spring_layout(graph, seed=0)
    nx.draw_networkx_edges(
        graph,
        places,
        ax=ax,
        edge_color="0.6",
        alpha=min(1, 30 / (1 + graph.size()) ** 0.75),
    )
    few = len(families) <= _MOST_KEYS
    for i, family in enumerate(families):
        colour = (
            pyplot.get_cmap("tab10")(i)
            if few
            else pyplot.get_cmap("turbo")(i / len(families))
        )
        x, y = np.array([places[j] for j in family]).T
        ax.scatter(
            x,
            y,
            s=min(200, 10 + 4000 / len(kb)),
            color=colour,
            zorder=3,
            label=f"family {i}",
        )
    for j, name in enumerate(kb.names if len(kb) <= _MOST_NAMES else ()):
        ax.annotate(
            str(name),
            places[j],
            (0, 10),
            textcoords="offset points",
            ha="center",
            fontsize=8,
            **_PLAIN,
        )
    if few:
        ax.legend(
            loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, markerscale=0.7
        )
    ax.margins(0.15)
    ax.set_axis_off()
    ax.set_title(f"{len(kb):,} tables in {len(families):,} families")
    return ax


def fit(model: Model, ax: "Axes | None" = None) -> "Axes":
    """Every cell as given against the model's. The tables that moved most have colours of their own."""
    report, ax = _report(model), _axes(ax)
    kb, given, fitted = report.kb, report.kb.probabilities, report.marginals
    top = 1.05 * max(given.max(), fitted.max())
    ax.plot([0, top], [0, top], color="0.7", linewidth=1, zorder=1)
    ax.scatter(
        given, fitted, s=8, color="0.6", linewidths=0, rasterized=len(given) > 5000
    )
    worst = np.argsort(-report.tables["max_error"].to_numpy(), kind="stable")[:6]
    marks = [
        ax.scatter(given[span], fitted[span], s=20)
        for span in (kb.layout.spans[kb.slots[i]] for i in worst)
    ]
    for text in ax.legend(
        marks, [str(kb.names[i]) for i in worst], fontsize=8
    ).get_texts():
        text.set(**_PLAIN)
    ax.set(xlabel="given probability", ylabel="the model's", aspect="equal")
    ax.set_title(f"{report.method.capitalize()}: largest error {report.max_error:.2g}")
    return ax


def convergence(model: Model, ax: "Axes | None" = None) -> "Axes":
    """The largest cell error after each of the solver's steps."""
    report = _report(model)
    if not len(report.errors):
        raise InputError(
            "This model was not fitted in steps. Only min_relative_entropy has a history."
        )
    ax = _axes(ax)
    ax.semilogy(
        np.maximum(report.errors, 1e-17), marker=".", label="largest cell error"
    )
    ax.axhline(report.tol, color="0.5", linestyle="--", label="tolerance")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="step", ylabel="distance from the solver's targets")
    ax.legend()
    return ax


def traces(
    source: Any, variables: Sequence[Label] | None = None, chains: int = 4
) -> "list[Axes]":
    """The states of a few chains over their draws. `source` is a sampler, a model or their diagnostics."""
    diagnostics = getattr(source, "diagnostics", source)
    if not isinstance(diagnostics, Diagnostics):
        raise InputError(
            "There are no chains to show. Run a sampler first; an exact answer has none."
        )
    draws = diagnostics.draws
    if variables is None:  # those that mix worst
        variables = (
            diagnostics.table["r_hat"]
            .groupby(level=0, sort=False)
            .max()
            .fillna(0)
            .nlargest(4)
            .index.tolist()
        )
    if unknown := [name for name in variables if name not in draws]:
        raise InputError(
            f"The chains have no variable {quoted(unknown)}. They have {quoted(draws, 40)}."
        )
    size = (8, 0.6 + 1.6 * len(variables))
    axes = list(
        _pyplot().subplots(
            len(variables),
            squeeze=False,
            sharex=True,
            figsize=size,
            layout="constrained",
        )[1][:, 0]
    )
    for ax, name in zip(axes, variables):
        shown, states = draws[name][:chains, :150], diagnostics.state_names[name]
        for chain, offset in zip(shown, np.linspace(-0.12, 0.12, len(shown))):
            ax.step(range(len(chain)), chain + offset, where="mid", linewidth=0.8)
        step = 1 + len(states) // 10
        ax.set_yticks(
            range(0, len(states), step), list(map(str, states[::step])), **_PLAIN
        )
        ax.set_title(str(name), loc="left", fontsize=10, **_PLAIN)
    axes[-1].set_xlabel("draw")
    return axes


def _report(model: Model) -> Report:
    if (report := getattr(model, "report", None)) is None:
        raise InputError(
            "Expected a model that was made from tables, by min_relative_entropy or barycenter."
        )
    return report


def _axes(ax: "Axes | None") -> "Axes":
    return ax or _pyplot().subplots(layout="constrained")[1]


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise KintegError(
            'Plots need matplotlib. Install the extra, as in: pip install ".[plot]"'
        ) from None
    return pyplot
