"""Li and Deutsch's section 5 and Figure 3: how close do pairs come to an image's joint?

python examples/ld_figure3.py [GSLIB file] [--spacing 2] [--picture ld_figure3.png]
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

import kinteg_pgm as kp

SWEEPS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 40]  # closest where the fit changes most


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "file", nargs="?", help="a GSLIB grid; by default an image is generated"
    )
    parser.add_argument(
        "--shape", type=int, nargs="+", help="[nz] ny nx, if the file does not give it"
    )
    parser.add_argument(
        "--spacing", type=int, default=2, help="of the 3x3 template, in cells"
    )
    parser.add_argument("--picture", default="ld_figure3.png")
    return parser.parse_args()


def generated_image() -> np.ndarray:
    """Three facies in one layer, cut from a smooth random field."""
    noise = np.random.default_rng(0).normal(size=(150, 150))
    field = gaussian_filter(noise, sigma=(2.5, 5))
    return np.digitize(field, np.quantile(field, [0.5, 0.75]))[None]


def scaled(kb: kp.KnowledgeBase, sweeps: int) -> kp.Model:
    """The paper's iterative scaling, stopped early."""
    try:
        return kp.min_relative_entropy(kb, solver="scaling", max_iter=sweeps)
    except kp.ConvergenceError as stopped:
        return stopped.model


def print_table(
    joint: pd.Series, independence: kp.Model, stages: list[kp.Model], model: kp.Model
) -> None:
    print(f"{'':22}{'error of the pair tables':>26}{'KL of the scanned joint':>26}")
    print(f"{'independence':48}{kp.facies.divergence(joint, independence):26.3f}")
    fits = {f"scaling, sweep {n}": stage for n, stage in zip(SWEEPS, stages)}
    fits["converged"] = model
    for name, fit in fits.items():
        divergence = kp.facies.divergence(joint, fit)
        print(f"{name:22}{fit.report.max_error:26.1e}{divergence:26.3f}")


def draw_image(ax: Axes, image: np.ndarray) -> None:
    middle_layer = image[len(image) // 2]
    ax.imshow(middle_layer, origin="lower", cmap="cividis", interpolation="nearest")
    ax.set(title="Training image")


def draw_patterns(ax: Axes, joint: pd.Series, model: kp.Model) -> None:
    patterns = joint.index.to_frame(index=False)
    ax.loglog(joint, np.exp(model.log_probability(patterns)), ".", alpha=0.4)
    top = joint.max()
    ax.axline((top, top), (top / 2, top / 2), color="grey", linewidth=1)
    ax.set(
        title="Probability of each pattern",
        xlabel="scanned",
        ylabel="estimated from pairs",
    )


def draw_divergences(
    ax: Axes, joint: pd.Series, stages: list[kp.Model], model: kp.Model
) -> None:
    ax.plot(SWEEPS, [kp.facies.divergence(joint, stage) for stage in stages], "o-")
    limit = kp.facies.divergence(joint, model)
    ax.axhline(limit, color="grey", linestyle="--", label="limit")
    ax.set(
        title="Figure 3, left: the joint",
        xlabel="sweep",
        ylabel="KL(scanned || estimated), nats",
        ylim=0,
    )
    ax.legend()


def draw_errors(ax: Axes, scaling: kp.Model, model: kp.Model) -> None:
    ax.semilogy(scaling.report.history["error"], label="scaling: 36 passes a sweep")
    ax.semilogy(model.report.history["error"], label="default solver: a pass a step")
    ax.set(
        title="Figure 3, right: the pair tables",
        xlabel="iteration",
        ylabel="largest cell error",
    )
    ax.legend()


def main() -> None:
    arguments = parse_arguments()
    if arguments.file:
        image = kp.facies.read_grid(arguments.file, arguments.shape)
    else:
        image = generated_image()
    steps = (-arguments.spacing, 0, arguments.spacing)
    offsets = [(0, y, x) for y, x in product(steps, repeat=2)]

    kb = kp.facies.scan(image, offsets)
    joint = kp.facies.scan_joint(image, offsets)
    model = kp.min_relative_entropy(kb)
    stages = [scaled(kb, sweeps) for sweeps in SWEEPS]
    independence = kp.min_relative_entropy(kp.facies.scan(image, offsets, order=1))
    print_table(joint, independence, stages, model)

    figure = Figure((11, 8), layout="constrained")
    axes = figure.subplots(2, 2)
    draw_image(axes[0, 0], image)
    draw_patterns(axes[0, 1], joint, model)
    draw_divergences(axes[1, 0], joint, stages, model)
    draw_errors(axes[1, 1], stages[-1], model)
    figure.savefig(arguments.picture, dpi=110)
    print(
        "The pair tables are reproduced; the joint is only approached. "
        f"Wrote {arguments.picture}."
    )


if __name__ == "__main__":
    try:
        main()
    except kp.KintegError as error:
        raise SystemExit(str(error)) from None
