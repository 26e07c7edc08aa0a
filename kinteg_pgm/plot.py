"""Pictures of tables, fits and chains. They need matplotlib, from the `plot` extra."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .core.errors import InputError, KintegError, quoted
from .integration.cover import Cover, checked_families, minimal_cover
from .knowledge.base import KnowledgeBase
from .knowledge.display import counted
from .knowledge.domain import Label
from .knowledge.samples import hard
from .model.diagnostics import Diagnostics
from .model.model import Model
from .model.report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Past these counts, a picture is too crowded to read.
_MOST_NAMED_TABLES = 40
_MOST_HIGHLIGHTED_TABLES = 6
_MOST_TRACED_VARIABLES = 4
_MOST_TRACED_DRAWS = 150
_MOST_STATE_TICKS = 10

_DISTINCT_COLOURS = 10  # those of the "tab10" palette
_MOST_VECTOR_POINTS = 5000  # more would make a PDF or SVG slow to open
_SMALLEST_ERROR = 1e-17  # stands for zero on a logarithmic axis
_CHAIN_SHIFT = 0.12  # in states, so that chains in one state do not hide each other
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False}  # labels may have dollar signs


def overlap_graph(
    kb: KnowledgeBase, cover: Cover | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw the tables, joined where they share a variable, and coloured by family.

    Parameters
    ----------
    kb
        The knowledge base whose tables are the nodes.
    cover
        The families to colour by. By default, those of `minimal_cover`, or none if
        there are statements. Hard statements are squares.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    import networkx as nx

    ax = _axes(ax)
    graph = kb.overlap_graph()
    is_hard = hard(kb.table_set)
    has_families = cover is not None or not kb.table_set.statements
    if cover is not None:
        families = checked_families(kb, cover)
    elif has_families:
        families = minimal_cover(kb).families
    else:
        families = [list(range(len(kb)))]

    positions = nx.spring_layout(graph, seed=0)
    opacity = min(1, 30 / (1 + graph.size()) ** 0.75)  # fades from about 100 edges
    nx.draw_networkx_edges(graph, positions, ax=ax, edge_color="0.6", alpha=opacity)
    _draw_families(ax, families, positions, is_hard, has_families)
    if len(kb) <= _MOST_NAMED_TABLES:
        _draw_names(ax, kb.names, positions)
    ax.margins(0.15)
    ax.set_axis_off()
    title = f"{len(kb):,} tables in {len(families):,} families"
    if not has_families:
        title = f"{counted(len(kb), 'statement')}, {is_hard.sum():,} hard (squares)"
    ax.set_title(title)
    return ax


def fit(model: Model, ax: "Axes | None" = None) -> "Axes":
    """Plot every cell as given against the model's.

    The tables that moved most have colours of their own. A range is a line, and a
    mean is a share of its values' range.

    Parameters
    ----------
    model
        From `min_relative_entropy` or `barycenter`.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    report = _report(model)
    ax = _axes(ax)
    given = report.comparison.stated
    fitted = report.comparison.fitted

    top = 1.05 * max(given.max(), fitted.max())
    ax.plot([0, top], [0, top], color="0.7", linewidth=1, zorder=1)
    rasterized = len(given) > _MOST_VECTOR_POINTS
    ax.scatter(given, fitted, s=8, color="0.6", linewidths=0, rasterized=rasterized)
    if report.kb.table_set.statements:
        rows = report.kb.table_set.measurements
        ranges = rows.lows < rows.highs
        ends = (rows.lows[ranges], rows.highs[ranges])
        ax.hlines(fitted[ranges], *ends, color="0.6", zorder=1, rasterized=rasterized)
    _highlight_worst_tables(ax, report)
    ax.set(xlabel="given probability", ylabel="the model's", aspect="equal")
    ax.set_title(f"{report.method.capitalize()}: largest error {report.max_error:.2g}")
    return ax


def convergence(model: Model, ax: "Axes | None" = None) -> "Axes":
    """Plot the largest cell error after each of the solver's steps.

    Parameters
    ----------
    model
        From `min_relative_entropy`.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.
    """
    report = _report(model)
    if not len(report.errors):
        raise InputError(
            "This model was not fitted in steps. "
            "Only min_relative_entropy has a history."
        )
    ax = _axes(ax)
    errors = np.maximum(report.errors, _SMALLEST_ERROR)
    ax.semilogy(errors, marker=".", label="largest cell error")
    ax.axhline(report.tol, color="0.5", linestyle="--", label="tolerance")
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="step", ylabel="distance from the solver's targets")
    ax.legend()
    return ax


def traces(
    source: Any, variables: Sequence[Label] | None = None, chains: int = 4
) -> "list[Axes]":
    """Plot the states of a few chains over their first draws.

    Parameters
    ----------
    source
        A sampler or a model whose last answer came from chains, or its `Diagnostics`.
    variables
        Those to show. By default, the four that mix worst.
    chains
        How many chains to show.

    Returns
    -------
    list of matplotlib.axes.Axes
        One for each variable, in a new figure.
    """
    diagnostics = getattr(source, "diagnostics", source)
    if not isinstance(diagnostics, Diagnostics):
        raise InputError(
            "There are no chains to show. "
            "Run a sampler first; an exact answer has none."
        )
    if variables is None:
        variables = _worst_mixing(diagnostics)
    draws = diagnostics.draws
    unknown = [name for name in variables if name not in draws]
    if unknown:
        raise InputError(
            f"The chains have no variable {quoted(unknown)}. "
            f"They have {quoted(draws, 40)}."
        )

    inches = (8, 0.6 + 1.6 * len(variables))
    _, grid = _pyplot().subplots(
        len(variables), squeeze=False, sharex=True, figsize=inches, layout="constrained"
    )
    axes = list(grid[:, 0])
    for ax, name in zip(axes, variables):
        shown = draws[name][:chains, :_MOST_TRACED_DRAWS]
        _draw_chains(ax, shown, diagnostics.state_names[name])
        ax.set_title(str(name), loc="left", fontsize=10, **_PLAIN_TEXT)
    axes[-1].set_xlabel("draw")
    return axes


def _draw_families(
    ax: "Axes",
    families: list[list[int]],
    positions: dict[int, np.ndarray],
    is_hard: np.ndarray,
    with_legend: bool,
) -> None:
    few = len(families) <= _DISTINCT_COLOURS
    palette = _pyplot().get_cmap("tab10" if few else "turbo")
    area = min(200, 10 + 4000 / len(positions))  # shrinks from about 20 tables
    for i, family in enumerate(families):
        colour = palette(i if few else i / len(families))
        x, y = np.array([positions[j] for j in family]).T
        squares = is_hard[family]
        style = {"s": area, "color": colour, "zorder": 3}
        ax.scatter(x[~squares], y[~squares], label=f"family {i}", **style)
        if squares.any():
            ax.scatter(x[squares], y[squares], marker="s", **style)
    if few and with_legend:
        ax.legend(
            loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, markerscale=0.7
        )


def _draw_names(ax: "Axes", names: Sequence[Label], positions: dict[int, Any]) -> None:
    for j, name in enumerate(names):
        ax.annotate(
            str(name),
            positions[j],
            xytext=(0, 10),
            textcoords="offset points",
            ha="center",
            fontsize=8,
            **_PLAIN_TEXT,
        )


def _highlight_worst_tables(ax: "Axes", report: Report) -> None:
    kb = report.kb
    errors = report.tables["max_error"].to_numpy()
    worst = np.argsort(-errors, kind="stable")[:_MOST_HIGHLIGHTED_TABLES]
    rows = report.comparison
    marks = []
    for i in worst:
        own = rows.rows_of(i)
        marks.append(ax.scatter(rows.stated[own], rows.fitted[own], s=20))
    legend = ax.legend(marks, [str(kb.names[i]) for i in worst], fontsize=8)
    for text in legend.get_texts():
        text.set(**_PLAIN_TEXT)


def _worst_mixing(diagnostics: Diagnostics) -> list[Label]:
    r_hat = diagnostics.table["r_hat"].groupby(level=0, sort=False).max()
    return r_hat.fillna(0).nlargest(_MOST_TRACED_VARIABLES).index.tolist()


def _draw_chains(ax: "Axes", chains: np.ndarray, states: Sequence[Label]) -> None:
    shifts = np.linspace(-_CHAIN_SHIFT, _CHAIN_SHIFT, len(chains))
    for chain, shift in zip(chains, shifts):
        ax.step(range(len(chain)), chain + shift, where="mid", linewidth=0.8)
    ticks = range(0, len(states), 1 + len(states) // _MOST_STATE_TICKS)
    ax.set_yticks(ticks, [str(states[tick]) for tick in ticks], **_PLAIN_TEXT)


def _report(model: Model) -> Report:
    report = getattr(model, "report", None)
    if report is None:
        raise InputError(
            "Expected a model that was made from tables, "
            "by min_relative_entropy or barycenter."
        )
    return report


def _axes(ax: "Axes | None") -> "Axes":
    if ax is None:
        _, ax = _pyplot().subplots(layout="constrained")
    return ax


def _pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise KintegError(
            'Plots need matplotlib. Install the extra, as in: pip install ".[plot]"'
        ) from None
    return pyplot
