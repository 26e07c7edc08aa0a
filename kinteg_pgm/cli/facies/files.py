"""The files that the facies commands read and write."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.errors import InputError
from .options import parse_vector

if TYPE_CHECKING:
    import numpy as np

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

    def write(self, path: Path, grids: "np.ndarray", names: list[str]) -> None:
        from ...facies import write_grid

        write_grid(path, grids, names, origin=self.origin, spacing=self.spacing)


def read_image(path: Path, shape: str | None, variable: str | None) -> "np.ndarray":
    """The training image, as [z, y, x]."""
    from ...facies import read_grid

    sizes = None if shape is None else parse_vector("--image-shape", shape, int)
    return read_grid(path, sizes, variable)


def choose_grid(
    path: Path,
    image: "np.ndarray",
    shape: str | None,
    origin: str | None,
    spacing: str | None,
) -> Grid:
    """The grid of the image at `path`, except where the options say otherwise."""
    from ...facies import read_geometry

    geometry = read_geometry(path, image.shape)
    image_shape = image.shape[1:] if len(image) == 1 else image.shape
    grid = Grid(image_shape, geometry.origin, geometry.spacing)
    if shape is not None:
        grid.shape = parse_vector("--shape", shape, int)
    if origin is not None:
        grid.origin = parse_vector("--origin", origin, float)
    if spacing is not None:
        grid.spacing = parse_vector("--spacing", spacing, float)
    return grid


def check_outputs(picture: Path | None, output: Path | None = None) -> None:
    """Fail before the long work, not after it."""
    from ...facies.pictures import new_figure

    for path in (picture, output):
        if path and not path.expanduser().parent.is_dir():
            raise InputError(
                f"Cannot write {path}: there is no folder {path.parent}. "
                "Create it first."
            )
    if picture:
        formats = new_figure().canvas.get_supported_filetypes()
        if picture.suffix.removeprefix(".").lower() not in formats:
            raise InputError(
                f"--picture is {str(picture)!r}; end its name with .png, .pdf or .svg."
            )


def write_picture(path: Path, image: "np.ndarray", **shown: Any) -> None:
    """Save what `facies.plot` draws of the image and of `shown`."""
    from ...facies import plot
    from ...io.files import replacing

    with replacing(path) as draft:
        plot(image, **shown).savefig(draft, dpi=_PICTURE_DPI)
