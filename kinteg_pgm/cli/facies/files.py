"""The files that the facies commands read and write."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from ..options import Texts
from .options import parse_proportions, parse_vector

if TYPE_CHECKING:
    import numpy as np

    from ...facies import FaciesModel, Geometry

_PICTURE_DPI = 130  # a panel then has a pixel for each of some 400 cells across


@dataclass
class Grid:
    """The size of the grid to fill, and where it lies."""

    shape: tuple[int, ...]
    origin: tuple[float, ...]
    spacing: tuple[float, ...]

    def read_data(
        self, path: Path | None, variable: str | None
    ) -> dict[tuple[int, ...], int]:
        """The hard data in a point set, by the index of their cell."""
        from ...facies import hard_data, read_points

        if path is None:
            return {}
        points = read_points(path)
        return hard_data(points, self.shape, self.origin, self.spacing, variable)

    def read_proportions(self, proportion: Texts, trend: Path | None) -> Any:
        """What `proportions` takes, from either option."""
        if proportion and trend:
            raise InputError("Give either --proportion or --trend.")
        return parse_proportions(proportion) if proportion else self.read_maps(trend)

    def read_maps(self, path: Path | None) -> "np.ndarray | None":
        """A file's columns. One whose header has no size must have the grid's."""
        from ...facies import read_realizations

        return None if path is None else read_realizations(path, self._shape_of(path))

    def read_mask(self, path: Path | None) -> "np.ndarray | None":
        from ...facies import read_grid

        return None if path is None else read_grid(path, self._shape_of(path))

    def _shape_of(self, path: Path) -> tuple[int, ...]:
        from ...facies import read_geometry

        with suppress(InputError):
            return read_geometry(path).shape
        return self.shape

    def write(self, path: Path, grids: "np.ndarray", names: list[str]) -> None:
        from ...facies import write_grid

        write_grid(path, grids, names, origin=self.origin, spacing=self.spacing)


@dataclass
class Source:
    """A training image and where it lies, or a saved model."""

    content: Any
    geometry: "Geometry | None" = None

    @classmethod
    def read(
        cls,
        path: Path,
        shape: str | None,
        variable: str | None,
        realization: int | None,
        nodata: float | None,
    ) -> Source:
        from ...facies import load, read_geometry
        from ...facies.saving import CONTAINER

        if CONTAINER.holds(path.expanduser()):
            return cls(load(path))
        image = read_image(path, shape, variable, realization, nodata)
        return cls(image, read_geometry(path, image.shape))

    def model(
        self,
        method: str | None,
        neighbours: int | None,
        radius: int | None,
        n_jobs: int = -1,
    ) -> "FaciesModel":
        from ...facies.calls import as_model

        options = {
            "method": method,
            "neighbours": neighbours,
            "radius": radius,
            "n_jobs": n_jobs,
        }
        given = {name: value for name, value in options.items() if value is not None}
        return as_model(self.content, given)[0]


def read_image(
    path: Path,
    shape: str | None,
    variable: str | None,
    realization: int | None,
    nodata: float | None,
) -> "np.ndarray":
    """The training image, as [z, y, x]."""
    from ...facies import read_grid

    sizes = None if shape is None else parse_vector("--image-shape", shape, int)
    return read_grid(path, sizes, variable, realization=realization, nodata=nodata)


def choose_grid(
    image: "Geometry | None", shape: str | None, origin: str | None, spacing: str | None
) -> Grid:
    """The grid of any image, except where the options say otherwise."""
    if image:
        sizes = image.shape[1:] if image.shape[0] == 1 else image.shape
        grid = Grid(sizes, image.origin, image.spacing)
    elif shape is None:
        raise InputError(
            "Without an image, give the grid's --shape, and its --origin and --spacing "
            "unless they are 0 and 1."
        )
    else:
        grid = Grid((), (0.0,) * 3, (1.0,) * 3)
    if shape is not None:
        grid.shape = parse_vector("--shape", shape, int)
    if origin is not None:
        grid.origin = parse_vector("--origin", origin, float)
    if spacing is not None:
        grid.spacing = parse_vector("--spacing", spacing, float)
    return grid


def check_outputs(
    other: Path | None = None, picture: Path | None = None, grid: Path | None = None
) -> None:
    """Fail before the long work, not after it."""
    from ...facies.pictures import new_figure
    from ...io.gslib.columns import checked_extension
    from ...io.gslib.grids import GRID_EXTENSIONS

    for path in (other, picture, grid):
        if path and not path.expanduser().parent.is_dir():
            raise InputError(
                f"Cannot write {path}: there is no folder {path.parent}. "
                "Create it first."
            )
    if grid:
        checked_extension(grid, GRID_EXTENSIONS)
    if picture:
        formats = new_figure().canvas.get_supported_filetypes()
        if picture.suffix.removeprefix(".").lower() not in formats:
            raise InputError(
                f"--picture is {str(picture)!r}; end its name with .png, .pdf or .svg."
            )


def write_picture(path: Path, image: Any, **shown: Any) -> None:
    """Save what `facies.plot` draws of the image and of `shown`."""
    from ...facies import plot
    from ...io.files import replacing

    with replacing(path) as draft:
        plot(image, **shown).savefig(draft, dpi=_PICTURE_DPI)
