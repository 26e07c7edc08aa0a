"""Pictures of an image, realisations and probability maps."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError, KintegError
from .grids import Data, Image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Array = np.ndarray

_COLUMNS = 4
_MOST_REALISATIONS = 3
_MOST_MAPS = 12


def plot(
    image: Any, realizations: Any = None, probabilities: Any = None, data: Data = None
) -> "Figure":
    """A figure of the image, the first three realisations and the probability maps, with hard data as dots.

    Each 3-D grid is shown by its middle layer, above its middle section along x.

    Parameters
    ----------
    realizations
        As from `simulate`.
    probabilities
        As from `estimate_grid`. By default, how often several realisations have each facies.
    """
    figure, image = new_figure(), Image.of(image)
    drawn, maps = (
        _stack(realizations, "realizations"),
        _stack(probabilities, "probabilities"),
    )
    if probabilities is not None and len(maps) != len(image.facies):
        raise InputError(
            f"probabilities has {len(maps)} maps; give one for each of the {len(image.facies)} facies."
        )
    if not np.isin(shown := drawn[:_MOST_REALISATIONS], image.facies).all():
        raise InputError(
            f"realizations has codes other than the image's, {image.facies.tolist()}. Give its own."
        )
    if probabilities is None and len(drawn) > 1:
        maps = np.array(
            [(drawn == code).mean(axis=0) for code in image.facies[:_MOST_MAPS]]
        )
    panels = [("Training image", image.states)]
    panels += [
        (f"Realisation {i}", np.searchsorted(image.facies, grid))
        for i, grid in enumerate(shown, 1)
    ]
    panels += [
        (f"P(facies {code})", grid.astype(float))
        for code, grid in zip(image.facies, maps[:_MOST_MAPS])
    ]
    _arrange(figure, panels, image, *image.data(data))
    return figure


def new_figure() -> "Figure":
    """One that needs no display, and that pyplot does not keep alive."""
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise KintegError(
            'Pictures need matplotlib. Install the extra, as in: pip install ".[plot]"'
        ) from None
    return Figure(layout="constrained")


def _stack(grids: Any, name: str) -> Array:
    """As [grid, z, y, x]."""
    stack = np.empty((0, 1, 1)) if grids is None else np.asarray(grids)
    if (
        stack.ndim not in (3, 4)
        or stack.dtype.kind not in "biuf"
        or 0 in stack.shape[1:]
    ):
        raise InputError(
            f"{name} has the shape {stack.shape}; give numbers as [grid, y, x] or [grid, z, y, x]."
        )
    return stack if stack.ndim == 4 else stack[:, None]


def _arrange(
    figure: "Figure",
    panels: list[tuple[str, Array]],
    image: Image,
    places: Array,
    states: Array,
) -> None:
    from matplotlib import colormaps
    from matplotlib.patches import Patch

    count, cuts = len(image.facies), 1 + any(len(grid) > 1 for _, grid in panels)
    palette = colormaps[
        "cividis" if count <= 3 else "viridis" if count <= 6 else "turbo"
    ].resampled(max(count, 2))
    style = {"cmap": palette, "vmin": -0.5, "vmax": palette.N - 0.5}
    columns, rows = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    figure.set_size_inches(3.4 * columns + 0.6, 3.3 * rows * (cuts + 1) / 2 + 0.5)
    cells = figure.add_gridspec(
        rows * cuts, columns, height_ratios=[2, 1][:cuts] * rows
    )
    for i, (title, grid) in enumerate(panels):
        is_map = grid.dtype.kind == "f"
        for axis in range(cuts):
            axes, middle = (
                figure.add_subplot(cells[i // columns * cuts + axis, i % columns]),
                grid.shape[axis] // 2,
            )
            look = {"cmap": "magma", "vmin": 0, "vmax": 1} if is_map else style
            picture = _show(axes, grid.take(middle, axis), look, "yz"[axis])
            axes.set_title(
                f"{title}, {'zy'[axis]} = {middle}" if cuts > 1 else title, fontsize=10
            )
            if i and (here := places[:, axis] == middle).any():
                _mark(axes, places[here][:, [2, 1 - axis]], states[here], style)
    if is_map:
        figure.colorbar(picture, cax=axes.inset_axes((1.04, 0, 0.05, 1)))
    patches = [
        Patch(color=palette(k), label=f"facies {code}")
        for k, code in enumerate(image.facies[:_MOST_MAPS])
    ]
    figure.legend(
        handles=patches, loc="outside lower center", ncols=2 * columns, frameon=False
    )


def _show(axes: Any, section: Array, look: Mapping[str, Any], upward: str) -> Any:
    axes.set(xlabel="x", ylabel=upward)
    return axes.imshow(section, origin="lower", interpolation="nearest", **look)


def _mark(axes: Any, points: Array, states: Array, style: Mapping[str, Any]) -> None:
    axes.autoscale(False)
    axes.scatter(
        *points.T,
        c=states,
        s=min(22, 3000 / len(points)),
        edgecolors="white",
        linewidths=0.6,
        **style,
    )
